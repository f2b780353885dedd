"""Convolution over tokens followed by max-pooling, as one operation.

Every window that overlaps a text counts, with zero vectors beyond both of its ends. So padding is
never read, and a text may be shorter than a filter. An empty text has no window, and scores -inf.

Filters are shaped [width, filter, dimension]: a tap is a filter's vector for one place in a window.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lexpack.runtime.buffers import Array, offsets_from
from lexpack.runtime.jit import float_kernel, inline


def pool_padded(ids: Tensor, mask: Tensor, embedding: Tensor, banks: Iterable[Tensor]) -> Tensor:
    """Return each filter's highest score on each row, by dense convolution. It suits a GPU."""
    vectors = functional.embedding(ids, embedding) * mask.unsqueeze(2)
    # One more place, so that a batch of empty texts still has a shape to convolve.
    vectors = functional.pad(vectors.transpose(1, 2), (0, 1))
    lengths = mask.sum(1).view(-1, 1, 1)
    pooled = []
    for bank in banks:
        scores = functional.conv1d(vectors, bank.permute(1, 2, 0), padding=len(bank) - 1)
        starts = torch.arange(scores.shape[2], device=ids.device) - (len(bank) - 1)
        outside = (starts >= lengths) | (lengths == 0)
        pooled.append(scores.masked_fill(outside, -torch.inf).max(2).values)
    return torch.cat(pooled, 1)


def pool_distinct(ids: Tensor, mask: Tensor, embedding: Tensor, banks: Iterable[Tensor]) -> Tensor:
    """Return the same as `pool_padded` for a fraction of the arithmetic, on a CPU only.

    Each distinct token meets each tap once, in a matrix product, and a window's score is a sum of
    those products. Going back, only the window that won a filter has a gradient.
    """
    real = mask.numpy() != 0
    distinct, tokens = np.unique(ids.numpy()[real], return_inverse=True)
    offsets = offsets_from(real.sum(1))
    vectors = functional.embedding(torch.from_numpy(distinct), embedding)
    pool: Any = _Pool.apply
    return torch.cat([pool(vectors, bank, tokens, offsets) for bank in banks], 1)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, vectors: Tensor, bank: Tensor, tokens: Array, offsets: Array
    ) -> Tensor:
        width, filters, _ = bank.shape
        products = (vectors @ bank.flatten(0, 1).T).view(len(vectors), width, filters)
        best = np.full((len(offsets) - 1, filters), -np.inf, np.float32)
        winners = np.zeros(best.shape, np.int32)
        _find_winners(
            products.numpy(), tokens, offsets, np.empty(filters, np.float32), best, winners
        )
        context.save_for_backward(vectors, bank)
        context.windows = tokens, offsets, winners
        return torch.from_numpy(best)

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        inputs = [tensor.detach().contiguous() for tensor in context.saved_tensors]
        gradients = [torch.zeros_like(tensor) for tensor in inputs]
        tensors = (upstream[0].contiguous(), *inputs, *gradients)
        _credit_winners(*context.windows, *(tensor.numpy() for tensor in tensors))
        return *gradients, None, None


@float_kernel
def _find_winners(
    products: Array, tokens: Array, offsets: Array, scores: Array, best: Array, winners: Array
) -> None:
    """Record each filter's highest score on each row, and where in the row that window starts.

    For a filter of width 1 that scores a row's tokens 1, 4 and 2, these are 4 and 1.
    """
    _, width, filters = products.shape
    for row in range(len(offsets) - 1):
        first, length = offsets[row], offsets[row + 1] - offsets[row]
        if length == 0:
            continue
        for start in range(1 - width, length):
            for index in range(filters):
                scores[index] = 0
            for tap in range(max(0, -start), min(width, length - start)):
                product = products[tokens[first + start + tap], tap]
                for index in range(filters):
                    scores[index] += product[index]
            for index in range(filters):
                score, highest, winner = scores[index], best[row, index], winners[row, index]
                winners[row, index] = np.int32(start) if score > highest else winner
                best[row, index] = max(score, highest)


@float_kernel
def _credit_winners(
    tokens: Array,
    offsets: Array,
    winners: Array,
    upstream: Array,
    vectors: Array,
    bank: Array,
    vector_gradients: Array,
    bank_gradients: Array,
) -> None:
    """Add the gradient of each winning window to its tokens' vectors and to its filter.

    With an upstream gradient of 2, the token gains twice the filter, and the filter twice the
    token's vector.
    """
    width, filters, _ = bank.shape
    # A few filters and one row's tokens fit the nearest cache together.
    for block in range(0, filters, 32):
        for row in range(len(offsets) - 1):
            first, length = offsets[row], offsets[row + 1] - offsets[row]
            for index in range(block, min(block + 32, filters)):
                gradient, start = upstream[row, index], winners[row, index]
                if gradient == 0:  # Dropout and ReLU leave fewer than half.
                    continue
                for tap in range(max(0, -start), min(width, length - start)):
                    token = tokens[first + start + tap]
                    _add_scaled(vector_gradients[token], bank[tap, index], gradient)
                    _add_scaled(bank_gradients[tap, index], vectors[token], gradient)


@inline
def _add_scaled(target: Array, source: Array, scale: float) -> None:
    for index in range(len(target)):
        target[index] += scale * source[index]
