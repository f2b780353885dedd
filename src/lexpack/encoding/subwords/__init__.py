"""Compiled forms of Hugging Face tokenizers: WordPiece, byte-level BPE and Unigram."""
