"""Labelled text, in whatever layout it comes, as blocks of Arrow columns."""
