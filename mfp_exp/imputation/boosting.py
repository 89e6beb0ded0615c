"""Gradient-boosted trees that are kept only if they reduce a validation loss."""

from dataclasses import dataclass

import numpy as np

from mfp_exp.data.target import Target
from mfp_exp.learners.tabular.base import FoldEnsemble
from mfp_exp.learners.tabular.gbdt import GBDTFoldEnsemble, Trees
from mfp_exp.model_selection.folds import Folds
from mfp_exp.model_selection.significance import compare_losses
from mfp_exp.settings import Storable

# With fewer training or validation rows, trees only fit noise.
MIN_ROW_COUNT = 20
# The trees must remove this fraction of the validation loss, and by this many standard errors.
MIN_GAIN, MIN_STANDARD_ERRORS = 0.01, 1.0


@dataclass(frozen=True, kw_only=True)
class FastGBDT(Trees):
    """The predictor's GBDT, with settings that are cheap enough to fit for every column."""

    learning_rate: float = 0.15
    rounds: int = 200
    candidate_params = ({"extra_trees": True, "feature_fraction": 0.6, "lambda_l2": 10},)
    # Computing the bins from more rows would take as long as training the trees.
    bin_sample_size = 1500


@dataclass(frozen=True)
class Boosting(Storable):
    """Fitted trees. `rounds` is 0 if they were rejected."""

    rounds: int = 0
    trees: FoldEnsemble | None = None

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        y: np.ndarray,
        target: Target,
        validation_mask: np.ndarray,
        seed: int,
        selected: "Boosting | None",
    ) -> "Boosting":
        """Fit trees to `x` (rows x features) and `y` (rows).

        Args:
            validation_mask: The rows for early stopping, and for the test against predicting 0.
            selected: The result of such a fit. If given, all rows train for its number of rounds.
        """
        smaller_part = min(validation_mask.sum(), (~validation_mask).sum())
        if not (selected.rounds if selected else smaller_part >= MIN_ROW_COUNT):
            return cls()
        masks = [np.ones_like(validation_mask) if selected else validation_mask]
        folds = Folds(target, y, masks, 0, seed, {})
        trees = (FastGBDT(rounds=selected.rounds) if selected else FastGBDT()).fit(x, folds)
        assert isinstance(trees, GBDTFoldEnsemble)
        if selected is None:
            outputs = trees.compute_outputs(x[validation_mask])
            baseline_losses = folds.compute_losses(0 * outputs, y[validation_mask])
            improvement = compare_losses(
                baseline_losses, folds.compute_losses(outputs, y[validation_mask])
            )
            min_improvement = MIN_GAIN * baseline_losses.mean()
            if not improvement.is_significant(MIN_STANDARD_ERRORS, min_improvement):
                return cls()
        return cls(trees.rounds, trees)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return each row's value, or for a binary target its log-odds of class 1."""
        assert self.trees is not None
        outputs = self.trees.compute_outputs(x)
        return outputs[:, -1] * outputs.shape[1]
