"""Classifiers: training them on a dataset, storing them, and predicting from raw text."""
