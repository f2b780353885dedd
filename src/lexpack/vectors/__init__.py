"""Pretrained word vectors: reading their files, and the embedding matrix of a lexicon."""
