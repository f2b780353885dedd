"""One module for each group of jobs."""
