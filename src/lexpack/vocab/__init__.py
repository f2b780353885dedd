"""Lexicons and vocabularies: choosing their tokens, storing them, and other tools' files."""
