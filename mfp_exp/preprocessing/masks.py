"""Masks that make entries missing for an experiment."""

from dataclasses import dataclass

import numpy as np
import torch

from mfp_exp.data.adjacency import as_tensor
from mfp_exp.data.coded_matrix import FeatureMatrix
from mfp_exp.errors import InputError
from mfp_exp.propagation import keyed_random
from mfp_exp.propagation.columns import compute_observed_moments, iter_row_chunks

# Under a missing-not-at-random pattern, the odds of being masked are this many times higher for
# values above their column's mean, or for nodes whose class index is odd.
ODDS_RATIO = 4


@dataclass(frozen=True)
class Mask:
    """Masks a fraction `sparsity` of the entries according to `pattern`.

    uniform: independent entries. structural: entire rows. by_value, by_class: see `ODDS_RATIO`.
    """

    sparsity: float = 0.0
    pattern: str = "uniform"

    def apply(
        self,
        x: FeatureMatrix,
        seed: int,
        out: torch.Tensor,
        *,
        feature_to_column: np.ndarray | None = None,
        y: np.ndarray | None = None,
    ) -> torch.Tensor:
        """Copy `x` into `out` with NaN at the masked entries, and return `out`.

        Args:
            x: Shape (nodes, features).
            seed: Determines the mask.
            out: Shaped like `x`, on any device.
            feature_to_column: The ascending source column of each feature, shape (features,). The
                features of one column are masked together. None means one column per feature.
            y: Class indices, shape (nodes,), required by the by_class pattern.
        """
        feature_to_column = (
            np.arange(x.shape[1]) if feature_to_column is None else feature_to_column
        )
        keys = keyed_random.derive_keys(
            seed, keyed_random.Stream.MASK, feature_to_column * (self.pattern != "structural")
        )
        high_risk_mask = self._find_high_risk_entries(x, feature_to_column, y)
        probabilities = (self.sparsity,) * 2
        if high_risk_mask is not None:
            probabilities = _solve_probabilities(
                self.sparsity, float(high_risk_mask.count_nonzero()) / high_risk_mask.numel()
            )
        for rows in iter_row_chunks(*x.shape):
            out[rows] = as_tensor(x[rows])
            if self.sparsity:
                variates = keyed_random.sample_uniform(
                    keys, range(rows.start, rows.stop), out.device
                )
                probability = (
                    probabilities[0]
                    if high_risk_mask is None
                    else torch.where(high_risk_mask[rows], *probabilities).to(variates)
                )
                out[rows].masked_fill_(variates < probability, torch.nan)
        return out

    def _find_high_risk_entries(
        self, x: FeatureMatrix, feature_to_column: np.ndarray, y: np.ndarray | None
    ) -> torch.Tensor | None:
        if self.pattern == "by_value":
            values = as_tensor(np.asarray(x))
            above_mean = values > compute_observed_moments(values)[0]
            # A categorical column is represented by its first category.
            return above_mean[:, np.searchsorted(feature_to_column, feature_to_column)]
        if self.pattern == "by_class":
            if y is None or y.dtype.kind == "f":
                actual = "no labels" if y is None else f"labels of dtype {y.dtype}"
                raise InputError(f"sparsity=by_class requires class labels, got {actual}")
            return torch.from_numpy((y > 0) & (y % 2 == 1))[:, None]
        return None


def _solve_probabilities(sparsity: float, high_risk_fraction: float) -> tuple[float, float]:
    """Return the masking probabilities of high-risk and other entries, with mean `sparsity`."""
    from scipy.optimize import brentq

    def scale_odds(base_probability: float) -> float:
        return ODDS_RATIO * base_probability / (1 + (ODDS_RATIO - 1) * base_probability)

    base_probability = brentq(
        lambda probability: (
            probability + high_risk_fraction * (scale_odds(probability) - probability) - sparsity
        ),
        0,
        1,
    )
    return scale_odds(base_probability), base_probability
