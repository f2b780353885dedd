"""Building, opening and reading datasets."""
