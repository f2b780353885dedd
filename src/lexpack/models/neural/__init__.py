"""The classifiers that need torch, and the training loop that they share."""

from lexpack.runtime.extras import require

require("torch", "torch")
