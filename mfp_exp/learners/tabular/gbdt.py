"""Gradient-boosted decision trees (GBDT), by LightGBM."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mfp_exp.learners.lightgbm_backend import (
    EarlyStopping,
    load_boosters,
    make_dataset,
    make_params,
    predict_booster,
    train_booster,
)
from mfp_exp.learners.tabular.base import (
    MAX_SAMPLE_ROWS,
    FoldEnsemble,
    TabularLearner,
    to_output_columns,
)
from mfp_exp.model_selection.folds import Folds
from mfp_exp.preprocessing.roles import Role
from mfp_exp.settings import AtLeastTwo, Count, Positive

if TYPE_CHECKING:
    from lightgbm import Booster

# Random thresholds suit noisy labels, and optimal thresholds suit deterministic rules.
CANDIDATE_PARAMS: tuple[dict[str, Any], ...] = (
    {"extra_trees": True, "feature_fraction": 0.4, "lambda_l2": 5},
    {"feature_fraction": 0.8, "lambda_l2": 1},
)
# Early stopping: this many rounds must remove this fraction of a constant prediction's loss.
STOPPING_ROUNDS, MIN_RELATIVE_GAIN = 20, 1e-3
# Exact thresholds matter on a node's raw values. Aggregates are noisy, so more bins only cost time.
RAW_COLUMN_BINS, AGGREGATE_COLUMN_BINS = 255, 63
# `feature_fraction` is a fraction of at most this many columns.
MAX_EFFECTIVE_COLUMNS = 200
# Threads synchronise at every split, which makes them slower on a smaller matrix.
MIN_MULTITHREADED_CELLS = 2_000_000


@dataclass(frozen=True)
class GBDTFoldEnsemble(FoldEnsemble):
    """One LightGBM booster for each fold."""

    model_strings: list[str]
    """Each booster's model string."""
    width: int
    """The number of output columns."""

    @cached_property
    def _boosters(self) -> list["Booster"]:
        return load_boosters(self.model_strings)

    @property
    def rounds(self) -> int:
        """The number of boosting rounds of the first fold."""
        return self._boosters[0].current_iteration()

    def compute_outputs(self, x: np.ndarray, fold: int | None = None) -> np.ndarray:
        boosters = self._boosters if fold is None else [self._boosters[fold]]
        raw_scores = [predict_booster(booster, x, raw_score=True) for booster in boosters]
        return to_output_columns(np.mean(raw_scores, 0), self.width)


@dataclass(frozen=True, kw_only=True)
class Trees(TabularLearner):
    """Gradient-boosted trees, with early stopping on each fold's validation rows.

    With more than two classes, a round adds one tree per class. To save time, `leaves` is then
    halved and `learning_rate` doubled.

    Args:
        learning_rate: The shrinkage of each tree.
        leaves: The maximum number of leaves of a tree.
        rounds: The maximum number of boosting rounds.
    """

    learning_rate: Positive = 0.1
    leaves: AtLeastTwo = 15
    rounds: Count = 500

    roles = (
        *(Role.VALUE, Role.NEIGHBOURS, Role.TWO_HOPS, Role.REGION),
        *(Role.EXTREME, Role.DEGREE, Role.POSITION),
    )
    reads_missing = True
    candidate_params: ClassVar[tuple[dict[str, Any], ...]] = CANDIDATE_PARAMS
    """Sets of LightGBM parameters. The best on the first fold is used for all folds."""
    bin_sample_size: ClassVar[int] = MAX_SAMPLE_ROWS
    """The number of rows from which the histogram bins are estimated."""

    def fit(self, x: np.ndarray, folds: Folds) -> FoldEnsemble:
        params = self._make_params(x, folds)
        column_fraction = min(1, MAX_EFFECTIVE_COLUMNS / x.shape[1])
        min_gain = MIN_RELATIVE_GAIN * folds.constant_loss
        data = make_dataset(x, folds.y, params)

        def train_fold(fold: int, candidate: dict[str, Any]) -> "Booster":
            train, validation = (
                data.subset(np.flatnonzero(mask).tolist())
                for mask in (folds.get_train_mask(fold), folds.validation_masks[fold])
            )
            fraction = {"feature_fraction": candidate["feature_fraction"] * column_fraction}
            stopping = EarlyStopping(validation, STOPPING_ROUNDS, min_gain)
            return train_booster(params | candidate | fraction, train, self.rounds, stopping)

        trials = folds.map_fits(lambda candidate: train_fold(0, candidate), self.candidate_params)
        best = int(np.argmin([min(trial.best_score["valid_0"].values()) for trial in trials]))
        others = folds.map_fits(
            lambda fold: train_fold(fold, self.candidate_params[best]), range(1, len(folds))
        )
        model_strings = [booster.model_to_string() for booster in (trials[best], *others)]
        return GBDTFoldEnsemble(model_strings, folds.target.width)

    def _make_params(self, x: np.ndarray, folds: Folds) -> dict[str, Any]:
        common_params = make_params(
            folds.target,
            folds.seed,
            multithreaded=x.size >= MIN_MULTITHREADED_CELLS and len(folds) == 1,
            absolute_error=folds.target.metric == "mae",
        )
        speedup = 2 if folds.target.width > 2 else 1
        raw_count = min(folds.raw_column_count, MAX_EFFECTIVE_COLUMNS)
        bins = [RAW_COLUMN_BINS] * raw_count + [AGGREGATE_COLUMN_BINS] * (x.shape[1] - raw_count)
        return {
            **common_params,
            "learning_rate": self.learning_rate * speedup,
            "num_leaves": max(2, self.leaves // speedup),
            "min_data_in_leaf": int(np.clip(len(x) // 20, 2, 10)),
            "max_bin_by_feature": bins,
            "bin_construct_sample_cnt": self.bin_sample_size,
            "feature_pre_filter": False,
        }
