"""The two ways to convolve and pool, against a plain model and against each other."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lexpack.models.neural.convolution import pool_distinct, pool_padded

TOKENS, DIMENSIONS, FILTERS = 7, 5, 35
rows = st.lists(st.lists(st.integers(0, TOKENS - 1), max_size=8), min_size=1, max_size=5)
widths = st.lists(st.integers(1, 5), min_size=1, max_size=3)


def weights(widths):
    generator = torch.Generator().manual_seed(0)
    shapes = [(TOKENS, DIMENSIONS), *((width, FILTERS, DIMENSIONS) for width in widths)]
    return [torch.randn(shape, generator=generator, requires_grad=True) for shape in shapes]


def padded(rows, extra=0, filler=0):
    width = max(map(len, rows)) + extra
    ids = [row + [filler] * (width - len(row)) for row in rows]
    mask = [[1] * len(row) + [0] * (width - len(row)) for row in rows]
    return torch.tensor(ids, dtype=torch.int64), torch.tensor(mask, dtype=torch.int64)


def plain_pool(row, embedding, bank):
    best = torch.full([FILTERS], -math.inf)
    for start in range(1 - len(bank), len(row)) if row else ():
        taps = [tap for tap in range(len(bank)) if 0 <= start + tap < len(row)]
        best = best.maximum(sum(bank[tap] @ embedding[row[start + tap]] for tap in taps))
    return best


@pytest.mark.parametrize("pool", [pool_distinct, pool_padded])
@given(rows=rows, widths=widths, extra=st.integers(0, 3), filler=st.integers(0, TOKENS - 1))
def test_scores_are_the_best_window_whatever_the_padding(pool, rows, widths, extra, filler):
    embedding, *banks = weights(widths)
    expected = [torch.cat([plain_pool(row, embedding, bank) for bank in banks]) for row in rows]
    scores = pool(*padded(rows, extra, filler), embedding, banks)
    torch.testing.assert_close(scores, torch.stack(expected))


@given(rows=rows, widths=widths)
def test_gradients_are_those_of_dense_convolution(rows, widths):
    embedding, *banks = inputs = weights(widths)
    gradients = []
    for pool in (pool_distinct, pool_padded):
        loss = pool(*padded(rows), embedding, banks).relu().sin().sum()
        gradients.append(torch.autograd.grad(loss, inputs))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
