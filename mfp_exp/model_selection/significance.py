"""A paired significance test of two models' losses on the same held-out rows."""

from typing import NamedTuple

import numpy as np


class Improvement(NamedTuple):
    """The mean amount by which a candidate's loss is below a baseline's."""

    mean: float
    standard_error: float

    def is_significant(self, z_score: float, minimum: float = 0.0) -> bool:
        """Return whether the mean exceeds both `z_score` standard errors and `minimum`."""
        return bool(self.mean > max(minimum, z_score * self.standard_error))


def compare_losses(
    baseline_losses: np.ndarray, candidate_losses: np.ndarray, *, small_sample: bool = False
) -> Improvement:
    """Estimate the candidate's improvement over the baseline from paired losses.

    Args:
        baseline_losses: The baseline's loss on each row, of shape (rows,).
        candidate_losses: The candidate's loss on the same rows.
        small_sample: Use the unbiased variance, and add that of one more row with a difference
            of 1, so that a few equal differences are not taken as certain. It requires at least
            2 rows, and losses of order 1.
    """
    differences = baseline_losses - candidate_losses
    row_count = len(differences)
    variance = differences.var(ddof=int(small_sample)) / row_count + small_sample / row_count**2
    return Improvement(float(differences.mean()), float(variance**0.5))
