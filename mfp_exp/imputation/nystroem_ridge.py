"""Kernel ridge regression with the Nyström approximation."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from mfp_exp.settings import Storable
from mfp_exp.utils.ridge import fit_ridge_loo, predict_linear

# The bandwidth is this quantile of the distances between landmarks.
BANDWIDTH_QUANTILE = 0.3
# This fraction of the largest relevance is added to every feature's.
MIN_RELEVANCE = 0.1
# The scale of the Nyström features, relative to the ridge penalties.
FEATURE_SCALE = 16
CHUNK_ROWS = 1000


@dataclass(frozen=True)
class NystroemRidge(Storable):
    """f(x) = Σⱼ wⱼ k(x, landmark j) + b, with k = exp(-d²) + 1 / (5 + 75 d²).

    d is the scaled Euclidean distance. The second term is a narrow peak for near-duplicate rows.
    """

    feature_scales: np.ndarray
    """Each feature's scale in d."""
    landmarks: np.ndarray
    """Landmarks x features, scaled."""
    weights: np.ndarray
    """w, and then b."""

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, relevance: np.ndarray, max_landmarks: int
    ) -> tuple["NystroemRidge", np.ndarray]:
        """Return the model of `y` on `x` (rows x features), and its leave-one-out predictions.

        `relevance` is each feature's weight in d².
        """
        scales = np.sqrt(relevance + MIN_RELEVANCE * relevance.max()).astype(np.float32)
        sample = x[np.linspace(0, len(x) - 1, min(max_landmarks, len(x))).astype(int)]
        squares = _compute_squared_distances(sample * scales, sample * scales)
        bandwidth = np.quantile(squares[::4], BANDWIDTH_QUANTILE) + 1e-3 * squares.mean() + 1e-6
        scales /= bandwidth**0.5
        landmarks, identity = sample * scales, np.eye(len(sample))
        precise = landmarks.astype(np.float64)
        factor = np.linalg.cholesky(_compute_kernel(precise, precise) + 0.01 * identity)
        inverse = solve_triangular(factor, FEATURE_SCALE * identity, lower=True)
        whitening = inverse.T.astype(np.float32)
        features = _compute_kernel(x * scales, landmarks) @ whitening
        weights, loo = fit_ridge_loo(features, y[:, None].astype(np.float32))
        return cls(scales, landmarks, np.append(whitening @ weights[:-1], weights[-1])), loo[:, 0]

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return f for each row of `x`."""
        chunks = np.split(x * self.feature_scales, range(CHUNK_ROWS, len(x), CHUNK_ROWS))
        kernels = (_compute_kernel(chunk, self.landmarks) for chunk in chunks)
        return np.concatenate([predict_linear(self.weights, kernel) for kernel in kernels])


def _compute_kernel(x: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    squares = _compute_squared_distances(x, landmarks)
    return np.exp(-squares.clip(max=60)) + 1 / (5 + 75 * squares)


def _compute_squared_distances(x: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    squares = x @ (-2 * landmarks.T)
    squares += (x**2).sum(1)[:, None]
    squares += (landmarks**2).sum(1)
    return squares.clip(0, out=squares)
