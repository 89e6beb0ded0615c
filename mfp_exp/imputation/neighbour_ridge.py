"""Ridge regression of one encoded feature on its own neighbourhood statistics."""

from dataclasses import dataclass

import numpy as np

from mfp_exp.imputation.neighbour_features import CONFIDENCE
from mfp_exp.settings import Storable
from mfp_exp.utils.ridge import fit_ridge_loo, predict_linear

# The candidate prior means of the weight of the diffused mean.
PRIOR_SLOPES = np.array([0, 0.6, 1], np.float32)
# A mean of many neighbours has little variance, so it is scaled up to escape the penalty.
TARGET_DEVIATION, MAX_SCALE = 0.4, 8
# An unobserved region has far fewer observed neighbours than any training row, so that statistic
# is clipped to these quantiles.
EXCESS_QUANTILES = (0.05, 0.95)
# A chunk's inputs fit in the CPU cache.
CHUNK_ROWS = 2**14


@dataclass(frozen=True)
class NeighbourRidge(Storable):
    """f = w · [m, (2c - 1) m, e] + b, on the statistics of `compute_neighbour_features`.

    m holds the means, c is the confidence, and e the excess of observed neighbours. The product
    lets the one-hop mean gain weight as more neighbours are observed.
    """

    excess_bounds: np.ndarray
    """The range that e is clipped to."""
    weights: np.ndarray
    """w, and then b."""

    @classmethod
    def fit(cls, statistics: np.ndarray, y: np.ndarray) -> tuple["NeighbourRidge", np.ndarray]:
        """Return the model of `y` on `statistics` (rows first), and leave-one-out predictions."""
        excess = statistics[:, -1].astype(np.float32) if len(y) else [0]
        bounds = np.quantile(excess, EXCESS_QUANTILES).astype(np.float32)
        x = _build_inputs(statistics, bounds)
        scales = np.ones(x.shape[1] + 1, np.float32)
        if len(y) > 1:
            scales[1:-2] = (TARGET_DEVIATION / x[:, 1:-1].std(0).clip(1e-6)).clip(1, MAX_SCALE)
        weights, loo = fit_ridge_loo(x * scales[:-1], y[:, None], PRIOR_SLOPES)
        return cls(bounds, weights[:, 0] * scales), loo[:, 0]

    def predict(self, statistics: np.ndarray) -> np.ndarray:
        """Return f for each row of `statistics`."""
        chunks = np.split(statistics, range(CHUNK_ROWS, len(statistics), CHUNK_ROWS))
        inputs = (_build_inputs(chunk, self.excess_bounds) for chunk in chunks)
        return np.concatenate([predict_linear(self.weights, x) for x in inputs])


def _build_inputs(statistics: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    statistics = statistics.astype(np.float32, copy=False)
    means, confidence = statistics[:, 1:-1], 2 * statistics[:, CONFIDENCE, None] - 1
    return np.hstack([means, confidence * means, statistics[:, -1:].clip(*bounds)])
