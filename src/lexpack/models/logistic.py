"""Logistic regression on dense features, such as a frozen encoder's."""

from typing import Any

import numpy as np
from scipy import optimize, sparse, special
from scipy.linalg import blas

from lexpack.models.calibration import normalised
from lexpack.models.model import Targets
from lexpack.runtime.buffers import Array

_CONSTANT = 0.3  # The value of a feature that every row has, whose weight is the intercept.
_MOST_STEPS = 40
_SCORES_AT_ONCE = 1 << 22


def label_matrix(targets: Targets, rows: int, classes: int) -> sparse.csr_array:
    """Return float32 [rows, classes] with the probability of each row's labels."""
    cells = targets.probabilities.astype(np.float32), (targets.rows, targets.labels)
    return sparse.csr_array(cells, (rows, classes))


def fit_logistic(
    features: Array, truth: sparse.csr_array, cost: float, multi_label: bool
) -> tuple[Array, Array]:
    """Return weights [features, classes] and intercepts, for centred rows of about length 1.

    `cost` weighs the loss against large weights, as scikit-learn's C does.
    """
    rows, classes = truth.shape
    # Independent labels start from their frequencies, which saves many steps.
    shares = (truth.sum(0) + 0.5) / (rows + 1)
    start = (special.logit(shares) * multi_label).astype(np.float32)
    step = max(_SCORES_AT_ONCE // classes, 1)

    def unpacked(flat: Array) -> tuple[Array, Array]:
        weights = flat.reshape(-1, classes).astype(np.float32)
        return weights[:-1], start + _CONSTANT * weights[-1]

    def loss_and_gradient(flat: Array) -> tuple[float, Array]:
        weights, intercepts = unpacked(flat)
        loss, gradient = float(np.square(flat).sum()) / (2 * cost), flat.reshape(-1, classes) / cost
        for first in range(0, rows, step):
            block, wanted = features[first : first + step], truth[first : first + step].toarray()
            logits = _product(block, weights) + intercepts
            errors = normalised(logits, multi_label)
            if multi_label:
                loss += float((np.logaddexp(0, logits) - wanted * logits).sum(dtype=np.float64))
            else:
                cells = wanted.nonzero()
                loss -= float(
                    (wanted[cells] * np.log(errors[cells].clip(1e-30))).sum(dtype=np.float64)
                )
                errors *= wanted.sum(1, keepdims=True)
            errors -= wanted
            gradient[:-1] += _product(block.T, errors)
            gradient[-1] += _CONSTANT * errors.sum(0)
        return loss, gradient.ravel()

    zeros = np.zeros((features.shape[1] + 1) * classes)
    limits: Any = {"maxiter": _MOST_STEPS, "maxcor": 5}
    return unpacked(
        optimize.minimize(loss_and_gradient, zeros, jac=True, method="L-BFGS-B", options=limits).x
    )


def _product(left: Array, right: Array) -> Array:
    """Multiply with SciPy's BLAS, as the optimiser does. NumPy's has rival threads."""
    sgemm: Any = blas.sgemm
    is_flipped = not left.flags.c_contiguous  # Fortran order is passed without a copy.
    product: Array = sgemm(1, right.T, left if is_flipped else left.T, trans_b=is_flipped).T
    return product
