"""What scikit-learn passes as `X`, as Arrow texts."""

from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.dataset.encoder import as_arrow


def texts_of(X: Any) -> pa.Array:
    """Take strings or lists of tokens, alone or as the only column of a table. Nulls are empty."""
    if getattr(X, "shape", ())[1:] == (1,):
        X = np.asarray(X, object).ravel()
    return as_arrow(X, nulls_are_empty=True)


def taking_texts(tags: Any) -> Any:
    """Tell scikit-learn that an estimator takes one string a row."""
    tags.input_tags.string, tags.input_tags.two_d_array = True, False
    return tags
