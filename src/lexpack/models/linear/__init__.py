"""The `fasttext` model: a linear classifier over hashed n-grams, which needs no torch."""
