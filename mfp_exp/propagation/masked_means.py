"""Neighbour means that skip missing values: W^k (M * X) / (W^k M), with M the observed mask."""

from collections.abc import Callable

import numpy as np

# A mean of few observed values shrinks towards 0, as if this fraction of the usual number of
# observed neighbours had been added with the value 0.
SHRINKAGE = 0.1
# Avoids 0 / 0 for a column without any observed value, whose shrinkage term is 0.
EPSILON = 1e-9


def stack_with_observed_mask(x: np.ndarray) -> np.ndarray:
    """Return [M * X, M], shape (nodes, 2 * columns), for `x` with NaN for a missing value.

    One propagation of it yields the `totals` and the `coverage` of `compute_shrunk_mean`.
    """
    return np.hstack([np.nan_to_num(x), ~np.isnan(x)])


def compute_shrunk_mean(
    totals: np.ndarray, coverage: np.ndarray, shrinkage: np.ndarray | float
) -> np.ndarray:
    """Return the mean of the observed values, shrunk towards 0 where they are few.

    Args:
        totals: W^k (M * X), shape (..., columns).
        coverage: W^k M, broadcastable to `totals`.
        shrinkage: `SHRINKAGE` times the observed fraction: a scalar, or shape (columns,).
    """
    return totals / (coverage + np.asarray(shrinkage, coverage.dtype) + EPSILON)


def compute_masked_mean(x: np.ndarray, aggregate: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return the unshrunk mean of the observed values, with NaN where there is none.

    Args:
        x: Shape (nodes, columns), with NaN for a missing value.
        aggregate: Multiplies a (nodes, columns) matrix by W^k.
    """
    totals, coverage = np.hsplit(aggregate(stack_with_observed_mask(x)), 2)
    with np.errstate(invalid="ignore"):
        return totals / coverage
