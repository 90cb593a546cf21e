"""The data of a call, as the dense arrays that the trainer takes."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

MOST_DENSE_BYTES = 2**30


def dense(array: Any, dtype: Any) -> Any:
    if not issparse(array):
        return np.ascontiguousarray(array, dtype=dtype)
    if (size := array.shape[0] * array.shape[1] * np.dtype(dtype).itemsize) > MOST_DENSE_BYTES:
        raise ValueError(
            f"Training makes sparse data dense, and this matrix of shape {array.shape} would take {size / 2**30:.1f} "
            "GiB. Give partial_fit a part of the rows at a time, or reduce the columns with TruncatedSVD."
        )
    return array.astype(dtype).toarray(order="C")


def with_weights(d: Any, sample_weight: Any) -> Any:
    """The targets, and each row's weight in a last column."""
    table = np.ones((len(d), d.shape[1] + 1), d.dtype)
    table[:, :-1] = d
    if sample_weight is None:
        return table
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(d), sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=d.dtype, input_name="sample_weight")
    if weights.shape != (len(d),):
        raise ValueError(f"sample_weight has shape {weights.shape}. Give one number for each of the {len(d)} rows.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero, so there is nothing to learn. Give some row a weight above 0.")
    table[:, -1] = weights
    return table
