"""Boosted trees on neighbourhood feature aggregation (NFA; Bazhenov et al., GraphLand)."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from mfp_exp.data.target import Labels, Target
from mfp_exp.learners.learner import Fit, FitTimings, Learner, Model, Training
from mfp_exp.learners.lightgbm_backend import (
    EarlyStopping,
    load_boosters,
    make_dataset,
    make_params,
    predict_booster,
    train_booster,
)
from mfp_exp.methods.method import Observed
from mfp_exp.propagation.extremes import compute_neighbour_extremes
from mfp_exp.propagation.masked_means import compute_masked_mean
from mfp_exp.settings import Count, Decay, Positive


@dataclass(frozen=True, kw_only=True)
class NFA(Learner):
    """LightGBM on a node's features, its neighbours' mean, maximum and minimum, and its degree."""

    labels: bool = False
    """Whether to add the mean of the neighbours' training labels."""
    leaves: Count = 15
    """LightGBM's `num_leaves`."""
    min_leaf_rows: Count = 20
    """LightGBM's `min_data_in_leaf`."""
    column_share: Decay = 0.5
    """LightGBM's `feature_fraction`."""
    row_fraction: Decay = 0.8
    """LightGBM's `bagging_fraction`."""
    extra_trees: bool = False
    """Whether to split at random thresholds."""
    learning_rate: Positive = 0.05
    rounds: Count = 2000
    """The maximum number of boosting rounds."""
    patience: Count | None = 50
    """Stop after this many rounds without a better validation score. None runs all rounds."""

    trains_nets = False

    def fit(self, observed: Observed, training: Training) -> Fit:
        start_time, all_train_labels = time.perf_counter(), training.train
        if self.patience is not None:
            training = training.ensure_validation(observed.seed)
        target, train, validation = training.target, training.train, training.validation
        non_binary_columns = _find_non_binary_columns(observed.x.numpy(force=True))
        untrained = NFAModel("", target, non_binary_columns, self.labels)
        features = untrained.compute_features(observed, train)
        train_start_time = time.perf_counter()

        def select_rows(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
            y = target.encode(labels.y)[:, 0].numpy() if target.width == 1 else labels.y
            return features[labels.nodes], y

        def score_validation(outputs: np.ndarray) -> float:
            return target.score(_to_predictions(outputs, target), validation.y)

        params = self._make_params(target, observed.seed, len(train))
        data, stopping = make_dataset(*select_rows(train), params), None
        if self.patience is not None:
            validation_data = make_dataset(*select_rows(validation), params, reference=data)
            stopping = EarlyStopping(validation_data, self.patience, score=score_validation)
        booster = train_booster(params, data, self.rounds, stopping)
        model = replace(untrained, model_string=booster.model_to_string())
        if self.labels and train is not all_train_labels:
            features = model.compute_features(observed, all_train_labels)
        predictions = model.predict_from_features(features)
        timings = FitTimings(train_start_time - start_time, time.perf_counter() - train_start_time)
        rounds = max(1, booster.best_iteration or booster.current_iteration())
        return Fit(model, predictions, replace(self, rounds=rounds, patience=None), timings)

    def _make_params(self, target: Target, seed: int, row_count: int) -> dict[str, Any]:
        return {
            **make_params(target, seed),
            "num_leaves": max(2, self.leaves),
            # A split must be possible even with very few labels.
            "min_data_in_leaf": min(self.min_leaf_rows, max(1, row_count // 10)),
            "feature_fraction": self.column_share,
            "bagging_fraction": self.row_fraction,
            "bagging_freq": int(row_count * self.row_fraction >= 1),
            "extra_trees": self.extra_trees,
            "learning_rate": self.learning_rate,
            "max_bin": 63,
        }


@dataclass(frozen=True)
class NFAModel(Model):
    """A fitted `NFA`."""

    model_string: str
    """LightGBM's model string."""
    target: Target
    non_binary_columns: np.ndarray
    """The columns whose extremes are features. For a binary column, the mean implies them."""
    uses_labels: bool

    @property
    def reads_labels(self) -> bool:
        return self.uses_labels

    def predict(self, observed: Observed, train_labels: Labels) -> torch.Tensor:
        return self.predict_from_features(self.compute_features(observed, train_labels))

    def compute_features(self, observed: Observed, train_labels: Labels) -> np.ndarray:
        """Return one row per node. Self-loops are excluded, so it omits the node's own label."""
        x = observed.x.numpy(force=True)
        blocks = [x]
        for direction in observed.adjacency.directions:
            aggregate = direction.neighbour_mean_matrix.dot
            extremes = compute_neighbour_extremes(
                x.take(self.non_binary_columns, axis=1), direction
            )
            extremes[np.isinf(extremes)] = np.nan
            blocks += [compute_masked_mean(x, aggregate), extremes, direction.row_lengths[:, None]]
            if self.uses_labels:
                y = np.full((len(x), self.target.width), np.nan, np.float32)
                y[train_labels.nodes] = self.target.encode(train_labels.y).numpy()
                blocks.append(compute_masked_mean(y, aggregate))
        return np.hstack(blocks, dtype=np.float32)

    def predict_from_features(self, features: np.ndarray) -> torch.Tensor:
        """Return predictions of shape (nodes, target.width) from `compute_features`' result."""
        (booster,) = load_boosters([self.model_string])
        return _to_predictions(predict_booster(booster, features, raw_score=False), self.target)


def _to_predictions(outputs: np.ndarray, target: Target) -> torch.Tensor:
    # For a binary target, LightGBM returns only the second class's probability.
    columns = [1 - outputs, outputs] if target.width == 2 else [outputs]
    return torch.from_numpy(np.column_stack(columns)).float()


def _find_non_binary_columns(x: np.ndarray) -> np.ndarray:
    return np.flatnonzero(((x > np.fmin.reduce(x)) & (x < np.fmax.reduce(x))).any(axis=0))
