"""Statistics of a dataset, as data, as tables and as a page."""
