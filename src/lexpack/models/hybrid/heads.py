"""Simple classifiers on a text's embeddings. Each is best for some amount and kind of data.

| head | reads | is best with |
|---|---|---|
| linear discriminant | the inner layers; the last layer | a few rows a label |
| logistic regression | all layers | many rows |
| nearest prototype | the last layer | labels that have several kinds of text |
| label frequency | nothing | undoing the others' bias for or against common labels |

Their scores are scaled to a like size, since the weights that mix them start out equal.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from lexpack.models.arrays import checked_array, checked_offsets
from lexpack.models.logistic import fit_logistic
from lexpack.runtime.buffers import Array, offsets_from

_SHRINKAGE_ROWS = 600  # A covariance is shrunk as if this many rows had no correlations.
_COST = 50
_ROWS_A_PROTOTYPE, _MOST_PROTOTYPES, _CLUSTERING_STEPS = 8, 64, 5
_COSINE_SCALE, _LOGIT_SCALE = 2, 0.2
_CELLS_AT_ONCE = 1 << 22


def unit_length(vectors: Array) -> Array:
    """Scale along the last axis to length 1, in place. Zeros stay zeros."""
    vectors /= np.sqrt(np.einsum("...i,...i", vectors, vectors)).clip(1e-9)[..., None]
    return vectors


class Linear(NamedTuple):
    """A linear function of all views, side by side."""

    weights: Array
    intercepts: Array

    def __call__(self, views: Array) -> Array:
        scores: Array = views.reshape(len(views), -1) @ self.weights + self.intercepts
        return scores


class Prototypes(NamedTuple):
    """Means of similar rows. Label `i` has `vectors[starts[i]:starts[i + 1]]`, one at least."""

    vectors: Array
    starts: Array

    def __call__(self, views: Array) -> Array:
        step = max(_CELLS_AT_ONCE // len(self.vectors), 1)
        blocks = (views[at : at + step, -1] @ self.vectors.T for at in range(0, len(views), step))
        return np.concatenate([np.maximum.reduceat(each, self.starts[:-1], 1) for each in blocks])


@dataclass(frozen=True)
class Heads:
    """Every head, fitted to centred views [rows, views, width] of length 1."""

    linear: Sequence[Linear]
    prototypes: Prototypes

    @classmethod
    def fit(cls, views: Array, truth: sparse.csr_array, multi_label: bool) -> Self:
        flat, inner = views.reshape(len(views), -1), (views.shape[1] - 1) * views.shape[2]
        scale = views.shape[1] ** -0.5
        weights, intercepts = fit_logistic(flat * scale, truth, _COST, multi_label)
        frequencies = np.log(truth.sum(0) + 0.5, dtype=np.float32)
        linear = [
            Linear(weights * (scale * _LOGIT_SCALE), intercepts * _LOGIT_SCALE),
            *(_discriminant(flat, truth, each) for each in _spans(inner, flat.shape[1])),
            Linear(np.zeros_like(weights), (frequencies - frequencies.max()) * _LOGIT_SCALE),
        ]
        return cls(linear, _prototypes(views[:, -1], truth))

    def scores(self, views: Array) -> list[Array]:
        """Return each head's [rows, labels]. The last is that of the labels' frequencies."""
        return [_COSINE_SCALE * self.prototypes(views), *(head(views) for head in self.linear)]

    def mixed(self, slopes: Sequence[float], offset: float) -> Mixture:
        """Return the weighted sum of `scores`, as one function."""
        pairs = list(zip(slopes[1:], self.linear, strict=True))
        weights = np.sum([slope * head.weights for slope, head in pairs], 0)
        intercepts = np.sum([slope * head.intercepts for slope, head in pairs], 0) + offset
        return Mixture(Linear(weights, intercepts), self.prototypes, _COSINE_SCALE * slopes[0])


@dataclass(frozen=True)
class Mixture:
    """What is kept of the heads: one linear function, and the prototypes with their weight."""

    linear: Linear
    prototypes: Prototypes
    nearness: float

    def __call__(self, views: Array) -> Array:
        return self.linear(views) + self.nearness * self.prototypes(views)

    def export(self) -> dict[str, Array]:
        return {
            "dense_weights": self.linear.weights,
            "dense_intercepts": self.linear.intercepts,
            "prototypes": self.prototypes.vectors,
            "prototype_starts": self.prototypes.starts,
            "nearness": np.array([self.nearness]),
        }

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], views: int, width: int, classes: int) -> Self:
        weights = checked_array(arrays, "dense_weights", np.float32, views * width, classes)
        linear = Linear(weights, checked_array(arrays, "dense_intercepts", np.float32, classes))
        vectors = checked_array(arrays, "prototypes", np.float32, None, width)
        starts = checked_offsets(arrays, "prototype_starts", np.int64, classes, len(vectors))
        if not np.diff(starts).all():
            raise ValueError("prototype_starts leaves out a label")
        (nearness,) = checked_array(arrays, "nearness", np.float64, 1).tolist()
        return cls(linear, Prototypes(vectors, starts), nearness)


def _spans(inner: int, whole: int) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise((0, inner, whole)) if start < stop]


def _discriminant(flat: Array, truth: sparse.csr_array, span: slice) -> Linear:
    """Score the nearness to each label's mean, once the spread within labels is whitened."""
    features = np.ascontiguousarray(flat[:, span])
    means = (truth.T @ features) / truth.sum(0).clip(1)[:, None]
    residuals = features - (truth @ means) / truth.sum(1).clip(1)[:, None]
    spread = residuals.T @ residuals
    shrinkage = _SHRINKAGE_ROWS / (_SHRINKAGE_ROWS + len(flat))
    spread *= (1 - shrinkage) / max(spread.diagonal().mean(), 1e-9)
    spread[np.diag_indices_from(spread)] += shrinkage
    directions = np.linalg.solve(spread, means.T)
    views = np.square(features).sum(1).max(initial=1)  # Each view has length 1.
    lengths = np.sqrt((means.T * directions).sum(0).clip(1e-9) * views)
    weights = np.zeros((flat.shape[1], len(means)), np.float32)
    weights[span] = _COSINE_SCALE * directions / lengths
    return Linear(weights, np.zeros(len(means), np.float32))


def _prototypes(vectors: Array, truth: sparse.csr_array) -> Prototypes:
    """Cluster each label's rows by spherical k-means."""
    by_label, found = (truth > 0.5).tocsc(), []
    for start, stop in pairwise(by_label.indptr):
        own = vectors[by_label.indices[start:stop]]
        count = min(len(own) // _ROWS_A_PROTOTYPE, _MOST_PROTOTYPES)
        if count < 2:
            found.append(unit_length(own.sum(0, keepdims=True)))
            continue
        centres = own[np.linspace(0, len(own) - 1, count).astype(int)]
        for _ in range(_CLUSTERING_STEPS):
            members = np.eye(count, dtype=np.float32)[(own @ centres.T).argmax(1)]
            centres = unit_length(members.T @ own)
        found.append(centres)
    return Prototypes(np.concatenate(found), offsets_from(np.array(list(map(len, found)))))
