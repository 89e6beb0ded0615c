"""Map values to the normal quantiles of their ranks, which removes skew and limits outliers."""

import numpy as np
from scipy.special import ndtri

QUANTILE_KNOT_COUNT, TAIL_KNOT_COUNT = 256, 16

Knots = tuple[np.ndarray, np.ndarray]
"""Values and their scores, to interpolate between."""


def fit_normal_knots(values: np.ndarray) -> Knots:
    """Fit the transform to `values`, shape (rows,), so that their scores are standardised.

    NaN is ignored, and ties get their mean rank.
    """
    sorted_values = np.sort(values[~np.isnan(values)]).astype(np.float64)
    if not len(sorted_values):
        return np.zeros(1), np.zeros(1)
    quantiles = sorted_values[
        np.linspace(0, len(sorted_values) - 1, QUANTILE_KNOT_COUNT).astype(int)
    ]
    knots = np.unique(
        np.concatenate(
            [sorted_values[:TAIL_KNOT_COUNT], quantiles, sorted_values[-TAIL_KNOT_COUNT:]]
        )
    )
    ranks = np.searchsorted(sorted_values, knots) + np.searchsorted(sorted_values, knots, "right")
    scores = ndtri(ranks / (2 * len(sorted_values)))
    all_scores = np.interp(sorted_values, knots, scores)
    return knots, (scores - all_scores.mean()) / (all_scores.std() or 1)


def compute_normal_scores(values: np.ndarray, knots: Knots) -> np.ndarray:
    """Return the scores of `values`, in their shape. NaN stays NaN."""
    return np.where(np.isnan(values), np.nan, np.interp(values, *knots))
