"""The split of a table's rows into training, validation and test rows."""

from typing import NamedTuple

import numpy as np
import torch

from mfp_exp.imputation.features import ImputationFeatures
from mfp_exp.imputation.joint_model import (
    MAX_TRAIN_ROWS,
    JointGaussianModel,
    JointRows,
    sample_nodes,
)
from mfp_exp.propagation import keyed_random

MAX_HELD_OUT_ROWS = 5000


class ColumnSplit(NamedTuple):
    """Indices of the nodes at which one column is observed."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @property
    def held_out(self) -> np.ndarray:
        return np.append(self.validation, self.test)


class HoldoutSplit:
    """Holds out whole rows: validation rows select a strategy, and test rows measure its error.

    Args:
        held_out: The fraction of test rows. That fraction of the others are validation rows.
    """

    def __init__(self, features: ImputationFeatures, held_out: float) -> None:
        self.features, observed = features, features.observed
        keys = keyed_random.derive_keys(observed.seed, keyed_random.Stream.HOLDOUT, np.arange(2))
        variates = keyed_random.sample_uniform(
            keys, observed.adjacency.random_keys, torch.device("cpu")
        ).numpy()
        split_variates, self._masking_variates = variates.T
        self.test_mask = split_variates < held_out
        self.train_mask = split_variates >= held_out * (2 - held_out)
        self.observed_mask = np.column_stack([~np.isnan(c.data) for c in features.columns])

    def split_column(self, column: int) -> ColumnSplit:
        """Return a sample of each part's nodes at which `column` is observed."""
        mask, seed = self.observed_mask[:, column], self.features.observed.seed
        return ColumnSplit(
            self.sample_train_nodes(column, self.train_mask),
            sample_nodes(mask & ~self.train_mask & ~self.test_mask, seed, MAX_HELD_OUT_ROWS),
            sample_nodes(mask & self.test_mask, seed, MAX_HELD_OUT_ROWS),
        )

    def sample_train_nodes(self, column: int, mask: np.ndarray | bool = True) -> np.ndarray:
        """Return a sample of the nodes in `mask` at which `column` is observed."""
        # The trees have three rows for each cell of a multiclass column.
        is_multiclass = len(self.features.extractor.encoders[column].codes) > 2
        max_count = MAX_TRAIN_ROWS // (3 if is_multiclass else 1)
        seed = self.features.observed.seed
        return sample_nodes(self.observed_mask[:, column] & mask, seed, max_count)

    def build_masked_rows(
        self,
        joint_model: JointGaussianModel,
        prior_means: np.ndarray,
        column: int,
        nodes: np.ndarray,
    ) -> JointRows:
        """Mask `column` at `nodes`, and other columns as often as they are missing with it."""
        hidden_mask = self._masking_variates[nodes, None] < self.compute_masking_rates(column)
        return joint_model.condition_rows(self.features, prior_means, column, nodes, hidden_mask)

    def compute_masking_rates(self, column: int) -> np.ndarray:
        """Return each column's rate that makes rows with `column` resemble those without it."""
        mask, seed = self.observed_mask[:, column], self.features.observed.seed
        missing_rows = self.observed_mask[sample_nodes(~mask, seed)]
        observed_rows = self.observed_mask[sample_nodes(mask, seed)]
        rates = np.zeros(self.observed_mask.shape[1])
        if len(missing_rows):
            if_missing, if_observed = missing_rows.mean(0), observed_rows.mean(0)
            pooled = np.vstack([missing_rows, observed_rows]).mean(0)
            variance = pooled * (1 - pooled) * (1 / len(missing_rows) + 1 / len(observed_rows))
            significant = if_observed - if_missing > 3 * np.sqrt(variance)
            rates[significant] = 1 - if_missing[significant] / if_observed[significant]
        rates[column] = 1
        return rates
