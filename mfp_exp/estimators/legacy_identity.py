"""Whether a later graph's rows are the fitted nodes, for a model that has no `Fingerprint`."""

import numpy as np

from mfp_exp.data.coded_matrix import FeatureMatrix
from mfp_exp.data.target import Labels
from mfp_exp.propagation.columns import iter_row_chunks

MIN_SHARED_LABELS = 10
# The median squared z-score of the means is 0.91 for a separate graph from one distribution, and
# 0.11 for the same graph with a fifth of its values newly missing.
MAX_MEDIAN_SQUARED_Z = 0.35


def have_conflicting_labels(fitted: Labels, later: Labels) -> bool:
    """Return whether enough nodes are in both, and agree nearer to the random rate than to 1."""
    _, old, new = np.intersect1d(fitted.nodes, later.nodes, return_indices=True)
    if len(old) < MIN_SHARED_LABELS:
        return False
    before, after = fitted.y[old], later.y[new]
    random_agreement = np.isclose(before, np.random.default_rng(0).permutation(before)).mean()
    return bool(np.isclose(before, after).mean() < (1 + random_agreement) / 2)


def has_fitted_means(
    x: FeatureMatrix, rows: np.ndarray, mean: np.ndarray, deviation: np.ndarray
) -> bool:
    """Return whether the `rows` of `x` have the fitted `mean` more closely than a new sample."""
    sums, counts = np.zeros((2, x.shape[1]))
    for chunk in iter_row_chunks(len(rows), x.shape[1]):
        values = np.asarray(x[rows[chunk]], np.float64)
        sums += np.nansum(values, 0)
        counts += (~np.isnan(values)).sum(0)
    # A feature that was not standardised has the mean 0 and the deviation 1.
    usable = (counts > 0) & (mean != 0)
    if not usable.any():
        return True
    squared_z = ((sums - counts * mean) / deviation)[usable] ** 2 / counts[usable]
    return bool(np.median(squared_z) <= MAX_MEDIAN_SQUARED_Z)
