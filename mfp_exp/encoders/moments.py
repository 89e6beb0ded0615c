"""A column's mean and standard deviation, independent of the order of its rows to the last bit."""

import math

import numpy as np
from numba import njit

import mfp_exp.utils.threads  # noqa: F401 (configures the kernel cache)


def compute_moments(values: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """Return the mean and the standard deviation of the finite float32 `values` that are not NaN.

    `low` and `high` are their minimum and maximum.
    """
    mean = _compute_mean(values, 0.0, max(-low, high), is_squared=False)
    variance = _compute_mean(values, mean, max(mean - low, high - mean) ** 2, is_squared=True)
    return mean, variance**0.5


def _compute_mean(values: np.ndarray, center: float, max_term: float, *, is_squared: bool) -> float:
    # Integer addition is associative, so fixed-point terms need no sort. Their sum fits int64.
    scale = 2.0 ** (62 - len(values).bit_length() - math.frexp(max_term)[1])
    total, count = _sum_fixed_point(values, center, scale, is_squared)
    return total / scale / count


@njit(cache=True, nogil=True)
def _sum_fixed_point(
    values: np.ndarray, center: float, scale: float, is_squared: bool
) -> tuple[int, int]:
    total = count = 0
    for index in range(len(values)):
        difference = values[index] - center
        is_observed = difference == difference
        term = difference * (difference if is_squared else 1.0) * scale
        total += int(np.rint(term if is_observed else 0.0))
        count += is_observed
    return total, count
