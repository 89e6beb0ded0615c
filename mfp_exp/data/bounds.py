"""Find the bounds that a numeric label clearly has, such as 0 for a count or 100 for a score."""

import numpy as np

MIN_LABEL_COUNT = 10
# A point mass is at least this many equal labels at an extreme, and this fraction of all labels.
MIN_MASS_COUNT, MIN_MASS_FRACTION = 3, 0.01
# Up to this many integer levels make a rating scale, if each end has a point mass.
MAX_SCALE_LEVELS = 11
# The number of labels from which the density at an extreme is estimated.
BOUNDARY_LABEL_COUNT = 5
# The labels that are needed to infer a bound from a high density at an extreme.
MIN_DENSITY_LABEL_COUNT = 50
MIN_SKEWNESS = 0.5
LOWER_LIMITS, UPPER_LIMITS = (0.0,), (0.0, 1.0, 100.0)


def find_label_bounds(y: np.ndarray) -> tuple[float, float]:
    """Return a lower and an upper bound, each infinite where the labels `y` show none."""
    y = np.sort(y.astype(np.float64))
    if len(y) < MIN_LABEL_COUNT or y[0] == y[-1]:
        return -np.inf, np.inf
    low = _find_lower_bound(y, LOWER_LIMITS)
    high = 0.0 - _find_lower_bound(-y[::-1], tuple(-limit for limit in UPPER_LIMITS))
    if y[0] >= 0:
        is_integer, deviation = not (y % 1).any(), y.std()
        is_count = is_integer and y[0] <= max(1, deviation / 2) and not _is_even_grid(y)
        near_both_limits = max(y[0], 1 - y[-1]) <= deviation
        if y[-1] <= 1 and (near_both_limits or low >= 0 or high <= 1):
            low, high = max(low, 0.0), min(high, 1.0)
        elif is_count or high == UPPER_LIMITS[-1]:
            low = max(low, 0.0)
    return low, high


def _find_lower_bound(y: np.ndarray, limits: tuple[float, ...]) -> float:
    """Return a lower bound of the sorted `y`, or -inf. `limits` are the candidate natural ones."""
    if _has_point_mass(y):
        return float(y[0])
    if _is_even_grid(y):
        return -np.inf
    limit = max((candidate for candidate in limits if candidate <= y[0]), default=-np.inf)
    gap, boundary_width = y[0] - limit, y[BOUNDARY_LABEL_COUNT] - y[0]
    # Unlike a tail, a boundary is about as dense as the rest of the distribution.
    if gap <= boundary_width <= 3 * BOUNDARY_LABEL_COUNT / len(y) * (y[-1] - y[0]):
        return limit
    twentieth, quarter, top = np.quantile(y, [0.05, 0.25, 0.95]) - y[0]
    # An exponential distribution has ratios of 0.18 and 0.10, a uniform one 0.20 and 0.26.
    if len(y) >= MIN_DENSITY_LABEL_COUNT and twentieth <= 0.3 * quarter and quarter <= 0.14 * top:
        return limit if gap <= quarter else float(y[0])
    # Labels that are skewed away from a nearby limit, as prices do from 0.
    skewness = np.mean(((y - y.mean()) / y.std()) ** 3)
    is_skewed = skewness > max(MIN_SKEWNESS, 2 * (6 / len(y)) ** 0.5)
    return limit if is_skewed and gap <= (1 if limit else 4) * y.std() else -np.inf


def _has_point_mass(y: np.ndarray) -> bool:
    """Return whether the minimum of `y` far outnumbers the next values, or ends a scale."""
    levels, counts = np.unique(y, return_counts=True)
    if counts[0] < max(MIN_MASS_COUNT, MIN_MASS_FRACTION * len(y)):
        return False
    is_scale = len(levels) <= MAX_SCALE_LEVELS and (np.diff(levels) == 1).all()
    typical_count = counts[1 : 1 + BOUNDARY_LABEL_COUNT].mean()
    is_level = is_scale and counts[0] >= counts.mean() / 3
    return bool(is_level or counts[0] >= typical_count + 3 * (2 * (typical_count - 1)) ** 0.5 + 2)


def _is_even_grid(y: np.ndarray) -> bool:
    """Return whether sorted `y` rises in equal steps, as a noiseless trend does."""
    return bool(np.allclose(np.diff(y), (y[-1] - y[0]) / (len(y) - 1), atol=0))
