"""Vocabulary files: lexpack's own, and those of other tools."""
