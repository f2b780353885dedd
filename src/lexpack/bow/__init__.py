"""Bag-of-words corpora: counted from ids, stored as a sharded matrix, and in other tools' files."""
