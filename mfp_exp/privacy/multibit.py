"""A baseline: the multi-bit mechanism (Sajadmanesh and Gatica-Perez, 2021), with missing values."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np

from mfp_exp.privacy.noise import draw_uniform
from mfp_exp.propagation.columns import iter_row_chunks

# The budget for one column that minimises the estimate's variance.
OPTIMAL_COLUMN_EPSILON = 2.18
# This keeps every probability far from the sampler's resolution of 2^-53.
MAX_COLUMN_EPSILON = 20.0


@dataclass(frozen=True)
class MultiBit:
    """Each row reports one bit for each of `sample_size` columns, sampled independently of it.

    A bit is 1 with a probability from 1 / (E + 1) to E / (E + 1), where E = e^`column_epsilon`.
    So any two rows give any output with probabilities within a factor of e^ε.
    A missing value is reported as the midpoint of its bounds, and is indistinguishable from it.

    Args:
        low: The lower bounds, of shape (columns,).
        high: The upper bounds, of the same shape.
    """

    epsilon: float
    low: np.ndarray
    high: np.ndarray

    @property
    def sample_size(self) -> int:
        return max(1, min(len(self.low), int(self.epsilon / OPTIMAL_COLUMN_EPSILON)))

    @property
    def column_epsilon(self) -> float:
        return min(self.epsilon / self.sample_size, MAX_COLUMN_EPSILON)

    def compute_bit_probability(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the probability of reporting 1 for each of `values`, which are from `columns`."""
        low, high = self.low[columns], self.high[columns]
        scaled = (2 * values.astype(np.float64) - low - high) / (high - low)
        keep_probability = math.tanh(self.column_epsilon / 2)
        return (1 + keep_probability * np.nan_to_num(scaled, nan=0).clip(-1, 1)) / 2

    def write_reports(self, x: np.ndarray, out: np.ndarray, random: Random) -> None:
        """Write to `out`, of the shape of `x`, a bit for each sampled entry and NaN elsewhere."""
        width = x.shape[1]
        for rows in iter_row_chunks(*x.shape):
            values, reports = x[rows], out[rows]
            reports[:] = np.nan
            nodes = np.arange(len(values))
            # Floyd's algorithm: a uniform sample of columns without replacement.
            for last in range(width - self.sample_size, width):
                candidates = (draw_uniform(len(nodes), random) * (last + 1)).astype(int)
                columns = np.where(np.isnan(reports[nodes, candidates]), candidates, last)
                probability = self.compute_bit_probability(values[nodes, columns], columns)
                reports[nodes, columns] = draw_uniform(len(nodes), random) < probability
