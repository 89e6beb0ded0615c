"""A zero-mean multivariate Gaussian, fitted to and conditioned on rows with missing values.

With precision matrix P, a row's missing entries m are distributed, given its observed entries o, as

    x_m | x_o ~ N(-P_mm⁻¹ P_mo x_o, P_mm⁻¹)
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from mfp_exp.settings import Storable
from mfp_exp.utils.threads import run_over_range

# An EM iteration costs the cube of the width, so a matrix up to this width gets twice as many.
EM_ITERATIONS, MAX_NARROW_WIDTH = 10, 24
# The covariance is shrunk towards its diagonal with the weight of this many rows.
PRIOR_ROWS = 2.0
MIN_VARIANCE = 1e-6
_EMPTY = np.empty((0, 0), np.float32)


@dataclass(frozen=True)
class Gaussian(Storable):
    """N(0, `covariance`)."""

    covariance: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, initial: "Gaussian | None" = None) -> "Gaussian":
        """Fit by expectation-maximisation (EM).

        Args:
            x: float32 rows x features, with NaN where missing.
            initial: A warm start. The default is the covariance of pairwise complete rows.
        """
        if not x.shape[1]:
            return cls(np.eye(0))
        x = x[~np.isnan(x).all(1)]
        observed_mask = (~np.isnan(x)).astype(np.float64)
        values, pair_counts = np.nan_to_num(x).astype(np.float64), observed_mask.T @ observed_mask
        products = values.T @ values
        variance = (np.diag(products) + 1e-3) / (np.diag(pair_counts) + 1e-3) + MIN_VARIANCE
        prior_weight = PRIOR_ROWS * len(x) / max(1.0, float(pair_counts.mean()))
        fitted = initial or cls(
            _make_positive_definite(products / (pair_counts + 2 * PRIOR_ROWS), variance)
        )
        iteration_count = EM_ITERATIONS * (2 if x.shape[1] <= MAX_NARROW_WIDTH else 1)
        for _ in range(iteration_count // (2 if initial else 1)):
            completed, covariance_sum = x.copy(), np.zeros_like(products)
            _condition_rows(fitted.precision, completed, _EMPTY, 0, 0, _EMPTY, covariance_sum)
            completed = completed.astype(np.float64)
            scatter = completed.T @ completed + covariance_sum + prior_weight * np.diag(variance)
            covariance = scatter / (len(x) + prior_weight + 1e-9)
            fitted = cls(covariance + MIN_VARIANCE * np.eye(len(covariance)))
        return fitted

    @cached_property
    def precision(self) -> np.ndarray:
        return np.linalg.inv(self.covariance)

    def condition(
        self, x: np.ndarray, span: slice = slice(0), noise: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Condition each row's missing entries on its observed ones.

        Args:
            x: Rows x features, with NaN where missing.
            span: The features whose standard deviations are returned.
            noise: Standard normal values shaped like `x`. With them, a draw replaces the means.

        Returns:
            A copy of `x` with conditional means in place of NaN, and the conditional standard
            deviations (rows x `span`), which are 0 where `x` is observed.
        """
        completed, (start, stop, _) = np.array(x, np.float32, order="C"), span.indices(x.shape[1])
        deviations = np.zeros((len(x), stop - start), np.float32)

        def condition_range(first_row: int, end_row: int) -> None:
            rows = slice(first_row, end_row)
            row_noise = _EMPTY if noise is None else noise[rows]
            outputs = completed[rows], deviations[rows]
            _condition_rows(self.precision, *outputs, start, stop, row_noise, np.empty((0, 0)))

        run_over_range(condition_range, len(x), grain=2000)
        return completed, deviations


def _make_positive_definite(covariance: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Clip the eigenvalues of a pairwise estimate, and set its diagonal to `variance`."""
    scale = np.sqrt(np.outer(variance, variance))
    correlation = covariance / scale
    np.fill_diagonal(correlation, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    correlation = (eigenvectors * eigenvalues.clip(max(0.01, -eigenvalues[0] / 2))) @ eigenvectors.T
    return correlation * scale / np.sqrt(np.outer(np.diag(correlation), np.diag(correlation)))


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _condition_rows(
    precision: np.ndarray,
    x: np.ndarray,
    deviations: np.ndarray,
    start: int,
    stop: int,
    noise: np.ndarray,
    covariance_sum: np.ndarray,
) -> None:
    """Set x_m = L⁻ᵀ(noise - L⁻¹ P_mo x_o) in place in each row, where LLᵀ = P_mm.

    `deviations` receives those of the features from `start` to `stop`. Unless it is empty,
    `covariance_sum` accumulates each row's P_mm⁻¹. An empty `noise` stands for 0.
    """
    width = x.shape[1]
    missing, size = np.zeros(width, np.int64), 0
    observed, solution = np.empty(width), np.empty(width)
    factor, inverse = np.empty((width, width)), np.empty((width, width))
    for row in range(len(x)):
        missing_count, same_pattern = 0, True
        for feature in range(width):
            observed[feature] = x[row, feature]
            if np.isnan(observed[feature]):
                same_pattern &= missing[missing_count] == feature
                observed[feature], missing[missing_count] = 0.0, feature
                missing_count += 1
        # A row with the previous row's missing pattern reuses its Cholesky factor.
        if not same_pattern or missing_count != size:
            size = missing_count
            _factorise(precision, missing, size, factor)
            for a in range(size):
                if len(covariance_sum) or start <= missing[a] < stop:
                    _invert_column(factor, a, size, inverse[a])
        for a in range(size):
            total = -_dot(precision[missing[a]], observed, 0, width)
            solution[a] = (total - _dot(factor[a], solution, 0, a)) / factor[a, a]
        for a in range(size if len(noise) else 0):
            solution[a] += noise[row, missing[a]]
        for a in range(size - 1, -1, -1):
            value = solution[a] / factor[a, a]
            x[row, missing[a]] = value
            for b in range(a):
                solution[b] -= factor[a, b] * value
            if start <= missing[a] < stop:
                deviations[row, missing[a] - start] = _dot(inverse[a], inverse[a], a, size) ** 0.5
            for b in range(a + 1 if len(covariance_sum) else 0):
                value = _dot(inverse[a], inverse[b], a, size)
                covariance_sum[missing[a], missing[b]] += value
                covariance_sum[missing[b], missing[a]] += value * (a != b)


@njit(forceinline=True, fastmath={"reassoc", "contract"})
def _dot(left: np.ndarray, right: np.ndarray, start: int, stop: int) -> float:
    total = 0.0
    for index in range(np.uint64(start), np.uint64(stop)):
        total += left[index] * right[index]
    return total


@njit(forceinline=True)
def _factorise(precision: np.ndarray, missing: np.ndarray, size: int, factor: np.ndarray) -> None:
    """Write the lower Cholesky factor of `precision`, restricted to `missing[:size]`."""
    for a in range(size):
        for b in range(a + 1):
            remainder = precision[missing[a], missing[b]] - _dot(factor[a], factor[b], 0, b)
            factor[a, b] = remainder / factor[b, b] if b < a else max(remainder, 1e-12) ** 0.5


@njit(forceinline=True)
def _invert_column(factor: np.ndarray, column: int, size: int, out: np.ndarray) -> None:
    """Write one column of the inverse of the lower triangular `factor` to `out`."""
    for b in range(column, size):
        out[b] = ((b == column) - _dot(factor[b], out, column, b)) / factor[b, b]
