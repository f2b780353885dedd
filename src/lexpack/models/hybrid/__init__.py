"""The hybrid model: hashed n-grams together with a frozen pretrained encoder."""
