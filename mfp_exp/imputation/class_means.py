"""Target encoding of a high-cardinality column: another feature's mean within each category."""

from dataclasses import dataclass

import numpy as np

from mfp_exp.imputation.neighbour_features import FOLD_COUNT
from mfp_exp.settings import Storable

# A column keeps this many encodings, each of which explains this fraction of its target's variance.
MAX_ENCODINGS, MIN_EXPLAINED_VARIANCE = 6, 0.05


@dataclass(frozen=True)
class ClassMeans(Storable):
    """Encodes category c as `sum(y in c) / (count(c) + λ)`, where y is a standardised feature.

    λ is the ratio of y's variance within categories to that between them.
    """

    column: int
    feature_index: int
    """The index of the encoded feature y."""
    means: np.ndarray
    """(Folds + 1) x categories. Row f excludes fold f, and the last none. NaN without data."""
    r_squared: float
    """The out-of-fold R² of y."""

    @classmethod
    def fit(
        cls,
        column: int,
        ranks: np.ndarray,
        feature_index: int,
        values: np.ndarray,
        folds: np.ndarray,
    ) -> "ClassMeans":
        """Fit to each node's category rank (-1 if missing), value of y (or NaN) and fold."""
        complete_mask, category_count = (ranks >= 0) & ~np.isnan(values), ranks.max() + 1
        flat_indices = folds[complete_mask] * category_count + ranks[complete_mask]
        y = values[complete_mask].astype(np.float64)
        counts, sums = (
            np.bincount(flat_indices, weights, FOLD_COUNT * category_count).reshape(FOLD_COUNT, -1)
            for weights in (None, y)
        )
        total_counts, total_sums = counts.sum(0), sums.sum(0)
        degrees_of_freedom = len(y) - np.count_nonzero(total_counts)
        within_squares = (y**2).sum() - (total_sums**2 / total_counts.clip(1)).sum()
        within_variance = (within_squares + 1) / (degrees_of_freedom + 1)
        shrinkage = within_variance / max(1 - within_variance, 0.01)
        counts = np.vstack([total_counts - counts, total_counts])
        sums = np.vstack([total_sums - sums, total_sums])
        means = np.where(counts > 0, sums / (counts + shrinkage), np.nan).astype(np.float32)
        residuals = y - np.nan_to_num(means.ravel()[flat_indices])
        r_squared = float(1 - ((residuals**2).sum() + 1) / ((y**2).sum() + 1))
        return cls(column, feature_index, means, r_squared)

    def transform(self, ranks: np.ndarray, values: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Return each node's encoding. Where y is observed, it excludes the node's fold."""
        rows = np.where(np.isnan(values), FOLD_COUNT, folds)
        return np.where(ranks < 0, np.nan, self.means[rows, ranks])


def select_class_means(candidates: list[ClassMeans]) -> list[ClassMeans]:
    """Return the most predictive of `candidates`, best first."""
    best = sorted(candidates, key=lambda candidate: -candidate.r_squared)[:MAX_ENCODINGS]
    return [candidate for candidate in best if candidate.r_squared >= MIN_EXPLAINED_VARIANCE]
