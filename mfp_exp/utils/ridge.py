"""Ridge regression: with a fixed penalty, by leave-one-out, and by generalised cross-validation."""

import numpy as np
from scipy.special import softmax

LOO_PENALTIES = np.array([3.0, 30, 100, 300, 1e3, 3e3, 1e4, 1e5])
# The log-likelihood that each step towards a weaker penalty must gain.
LOO_LOG_PRIOR_STEP = 0.5
GCV_PENALTIES = np.logspace(-2, 7, 10)
# Plain GCV overfits small samples, so each degree of freedom counts this many times.
GCV_DEGREE_COST = 1.4
_ZERO_PRIOR = np.zeros(1, np.float32)


def solve_ridge(gram: np.ndarray, moments: np.ndarray, penalty: float) -> np.ndarray:
    """Solve the normal equations (XᵀX + penalty · I) W = XᵀY. Leading axes are batch axes.

    Args:
        gram: XᵀX, of shape (..., features, features).
        moments: XᵀY, of shape (..., features, outputs) or (features,).
        penalty: The L2 penalty on every weight.

    Returns:
        W, in the shape of `moments`.
    """
    return np.linalg.solve(gram + penalty * np.eye(gram.shape[-1]), moments)


def predict_linear(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Apply a linear model to the rows of `x`. The last row of `weights` is the intercept."""
    return x @ weights[:-1] + weights[-1]


def fit_ridge_loo(
    x: np.ndarray, y: np.ndarray, prior_slopes: np.ndarray = _ZERO_PRIOR
) -> tuple[np.ndarray, np.ndarray]:
    """Average ridge regressions over penalties, weighted by their leave-one-out likelihood.

    With few rows, an average is more accurate than the single best penalty.

    Args:
        x: Features, of shape (rows, features).
        y: Targets, of shape (rows, outputs). Each output has its own average.
        prior_slopes: Candidate prior means of the first weight, which are averaged over too.
            The other weights have a prior mean of 0.

    Returns:
        The weights, of shape (features + 1, outputs) with the intercept last, and the
        leave-one-out predictions, in the shape of `y`.
    """
    if len(x) < 2:
        return np.zeros((x.shape[1] + 1, y.shape[1]), np.float32), np.zeros_like(y)
    x_mean, y_mean = x.mean(0), y.mean(0)
    x, y = x - x_mean, y - y_mean
    eigenvalues, eigenvectors = _decompose_gram(x)
    rotated = x @ eigenvectors.astype(np.float32)
    inverses = (1 / (eigenvalues.clip(0)[:, None] + LOO_PENALTIES)).astype(np.float32)
    # A candidate is a pair of a prior slope and a penalty.
    slope_count, penalty_count = len(prior_slopes), len(LOO_PENALTIES)
    one_minus_leverage = np.tile((1 - 1 / len(x) - rotated**2 @ inverses).clip(1e-3), slope_count)
    candidate_slopes = np.repeat(prior_slopes, penalty_count)
    log_priors = LOO_LOG_PRIOR_STEP * np.tile(np.arange(penalty_count), slope_count)
    weights, loo_predictions = np.empty((x.shape[1], y.shape[1])), np.empty_like(y)
    for output in range(y.shape[1]):
        targets = y[:, [output]] - x[:, :1] * prior_slopes
        solutions = (rotated.T @ targets)[:, :, None] * inverses[:, None]
        solutions = solutions.reshape(len(inverses), -1)
        residuals = np.repeat(targets, penalty_count, 1) - rotated @ solutions
        loo_residuals = residuals / one_minus_leverage
        mean_squares = (loo_residuals**2).mean(0, np.float64)
        posterior = softmax(log_priors - len(x) / 2 * np.log(mean_squares + 1e-12))
        weights[:, output] = eigenvectors @ (solutions @ posterior)
        weights[0, output] += candidate_slopes @ posterior
        loo_predictions[:, output] = y[:, output] - loo_residuals @ posterior
    intercept = y_mean - x_mean @ weights
    return np.vstack([weights, intercept]).astype(np.float32), loo_predictions + y_mean


class RidgeGCV:
    """Ridge regression of many targets on one feature matrix, which is decomposed once.

    Each target gets the penalty with the lowest generalised cross-validation (GCV) error.

    Args:
        x: Features, of shape (rows, features).
        train_count: The number of leading rows that are training rows.
    """

    def __init__(self, x: np.ndarray, train_count: int) -> None:
        x = x - x[:train_count].mean(0)
        eigenvalues, eigenvectors = _decompose_gram(x[:train_count])
        nonzero = eigenvalues > 1e-9 * max(1, eigenvalues.max(initial=0))
        eigenvalues, eigenvectors = eigenvalues[nonzero], eigenvectors[:, nonzero]
        self._basis, self._train_count = x @ (eigenvectors / eigenvalues**0.5), train_count
        self._shrinkage = eigenvalues / (eigenvalues + GCV_PENALTIES[:, None])

    def fit_predict(self, y: np.ndarray) -> np.ndarray:
        """Fit the centred targets `y`, of shape (train_count, outputs), and predict all rows."""
        shrinkage, projections = self._shrinkage, self._basis[: self._train_count].T @ y
        squared_errors = (y**2).sum(0) - (shrinkage * (2 - shrinkage)) @ projections**2
        residual_degrees = (self._train_count - 1 - GCV_DEGREE_COST * shrinkage.sum(1)).clip(1e-9)
        best = (squared_errors.clip(1e-9) / residual_degrees[:, None] ** 2).argmin(0)
        return self._basis @ (shrinkage[best].T * projections)


def _decompose_gram(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues and eigenvectors of XᵀX, which solve the problem at any penalty."""
    return np.linalg.eigh((x.T @ x).astype(np.float64))
