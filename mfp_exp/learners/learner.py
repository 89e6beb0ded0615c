"""The interface of every learner: `Learner.fit` takes a `Training` and returns a `Fit`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from mfp_exp.data.target import Labels, Target
from mfp_exp.methods.method import FeatureMethod, Observed
from mfp_exp.settings import Checked, Storable

# Without validation nodes, this fraction of the training nodes is held out for model selection.
HOLDOUT_FRACTION = 0.2


@dataclass(frozen=True)
class Training:
    """The supervision for one fit. A learner has access to no other labels."""

    target: Target
    train: Labels
    validation: Labels
    """May be empty."""
    trainer: Mapping[str, Any] = field(default_factory=dict)
    """Arguments for Lightning's `Trainer`, if a net is trained."""
    column_names: Sequence[str] | None = None
    """The table column behind each input feature. If given, a learner may report importances."""
    requested_nodes: np.ndarray | None = None
    """If given, a fit only has to predict these nodes and the validation nodes."""

    def ensure_validation(self, seed: int) -> "Training":
        """Return `self` if it has validation nodes, or else a copy that holds some out."""
        if len(self.validation):
            return self
        order = np.random.default_rng(seed).permutation(len(self.train))
        parts = np.split(order, [max(1, int(HOLDOUT_FRACTION * len(order)))])
        validation, train = (self.train[np.sort(indices)] for indices in parts)
        return replace(self, train=train, validation=validation)

    def score(self, predictions: torch.Tensor) -> float:
        """Return the validation score of all nodes' `predictions`. Higher is better."""
        return self.target.score(predictions[self.validation.nodes], self.validation.y)


class Model(Storable, ABC):
    """A fitted model. To be saved, it must be a dataclass of plain values, arrays and models."""

    @abstractmethod
    def predict(self, observed: Observed, train_labels: Labels) -> torch.Tensor:
        """Return predictions of shape (nodes, target.width), on the CPU.

        Args:
            observed: The features and the graph.
            train_labels: The labels that the model may use as inputs.
        """

    @property
    def reads_labels(self) -> bool:
        """Whether `predict` depends on `train_labels`."""
        return False


@dataclass(frozen=True)
class FitTimings:
    """The wall time of a fit's two stages, and the number of epochs that it ran."""

    propagate_seconds: float = 0.0
    train_seconds: float = 0.0
    epochs: int = 0

    def add_seconds(self, others: Sequence["FitTimings"]) -> "FitTimings":
        """Return a copy with the seconds of `others` added, but not their epochs."""
        return FitTimings(
            self.propagate_seconds + sum(other.propagate_seconds for other in others),
            self.train_seconds + sum(other.train_seconds for other in others),
            self.epochs,
        )


class HeldOut(NamedTuple):
    """Predictions for labelled nodes that the model did not train on, and their labels."""

    predictions: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class Fit:
    """The result of `Learner.fit`."""

    model: Model
    predictions: torch.Tensor
    """The model's predictions on the graph and the training labels of the fit."""
    settled: "Learner"
    """The learner with this fit's hyperparameter choices fixed. It needs no validation nodes."""
    timings: FitTimings = FitTimings()
    choice: dict[str, Any] = field(default_factory=dict)
    """The hyperparameters that validation selected, by name."""
    held_out: HeldOut | None = None
    """Set by a learner that validates on part of its training nodes."""
    importance: dict[tuple[str, str], float] | None = None
    """Permutation importances by column name and side, which is "own" or "neighbours"."""


class Learner(Checked, ABC):
    """An immutable specification of how to fit a `Model` to a graph's labels."""

    @property
    def needs_validation(self) -> bool:
        """Whether the caller should provide validation nodes."""
        return True

    @property
    def full_batch(self) -> bool:
        """Whether all features and their activations must fit in memory at once."""
        return False

    @property
    def trains_nets(self) -> bool:
        """Whether it needs Lightning. If not, the command line does not import it."""
        return True

    @abstractmethod
    def fit(self, observed: Observed, training: Training) -> Fit:
        """Fit to the features `observed.x` as they are. Equal inputs give equal results."""

    def adapt_method(self, method: FeatureMethod, observed: Observed) -> FeatureMethod:
        """Return `method` adapted to this learner, or raise `InputError` if they are incompatible.

        It is called before any feature is computed.
        """
        return method
