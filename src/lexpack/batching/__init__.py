"""Which rows make each batch, and how ragged ids become padded arrays."""
