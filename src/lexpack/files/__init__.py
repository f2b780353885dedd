"""Opening compressed files and archives, and replacing files atomically."""
