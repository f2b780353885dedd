"""The classifiers that need torch, and the training loop that they share."""
