"""Bytes on the disk: paths, compression, lines, shards, manifests and atomic publishing."""
