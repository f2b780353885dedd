"""Text to ids: tokenizers, fields and labels."""
