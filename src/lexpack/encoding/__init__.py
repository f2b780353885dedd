"""Text to ids: tokenizers, interning, fields and the `Encoder`."""
