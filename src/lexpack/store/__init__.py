"""Folders of checksummed files under a versioned manifest, published whole or not at all."""
