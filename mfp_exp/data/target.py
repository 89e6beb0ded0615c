"""Labels, and classification and regression targets: encoding, loss, metrics and decoding."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch

from mfp_exp.data.bounds import find_label_bounds
from mfp_exp.data.metrics import (
    compute_calibration_error,
    compute_classification_metrics,
    compute_log_loss,
    compute_ranking_metrics,
    compute_regression_metrics,
)
from mfp_exp.errors import InputError
from mfp_exp.settings import Checked

ClassificationMetric = Literal[
    "accuracy", "f1", "macro_f1", "balanced_accuracy", "auc", "average_precision", "log_loss"
]
RegressionMetric = Literal["r2", "mae"]
_LOWER_IS_BETTER = ("log_loss", "mae")
_RANKING_METRICS = ("auc", "average_precision")
# These get a fitted decision threshold. For accuracy, 0.5 is already optimal.
_THRESHOLD_METRICS = ("f1", "macro_f1", "balanced_accuracy")
THRESHOLD_COUNT = 100
COVERAGE = 0.9
# Intervals are calibrated separately on groups of similar predictions.
MIN_GROUP_SIZE, MAX_GROUPS = 200, 10


@dataclass(frozen=True, eq=False)
class Labels:
    """Ascending node indices and their class indices or values, both of shape (count,)."""

    nodes: np.ndarray
    y: np.ndarray

    @classmethod
    def from_array(cls, y: np.ndarray, nodes: np.ndarray | None = None) -> "Labels":
        """Select `nodes` (default: all) from `y`, without missing labels: NaN or a class < 0."""
        nodes = np.arange(len(y)) if nodes is None else nodes
        nodes = nodes[~np.isnan(y[nodes]) if y.dtype.kind == "f" else y[nodes] >= 0]
        return cls(nodes, y[nodes])

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, selection: np.ndarray | slice) -> "Labels":
        return Labels(self.nodes[selection], self.y[selection])

    def __or__(self, other: "Labels") -> "Labels":
        """Return the union. For a node in both, the label of `self` is kept."""
        nodes, first = np.unique(np.concatenate([self.nodes, other.nodes]), return_index=True)
        return Labels(nodes, np.concatenate([self.y, other.y])[first])


class Objective(Checked, ABC):
    """What a training loop needs: a loss to minimise, and metrics to validate with."""

    metric: str
    """The metric that model selection and early stopping optimise."""

    @abstractmethod
    def compute_loss(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Return the mean loss of a net's raw `outputs` against the labels `y`."""

    @abstractmethod
    def to_predictions(self, outputs: torch.Tensor) -> torch.Tensor:
        """Convert a net's raw `outputs` to predictions."""

    @abstractmethod
    def compute_metrics(self, predictions: np.ndarray, y: np.ndarray) -> dict[str, float]:
        """Return every applicable metric of `predictions` against the labels `y`, by name."""

    def compute_metric(self, predictions: np.ndarray, y: np.ndarray) -> float:
        """Return the value of `metric` alone."""
        return self.compute_metrics(predictions, y)[self.metric]

    def score(self, predictions: torch.Tensor, y: np.ndarray) -> float:
        """Return the value of `metric`, negated if necessary so that higher is better."""
        value = self.compute_metric(predictions.numpy(force=True), y)
        return -value if self.metric in _LOWER_IS_BETTER else value


class Target(Objective):
    """The label to predict.

    Predictions have the shape (rows, width), and hold class probabilities or a standardised value.
    """

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns of the predictions."""

    @abstractmethod
    def encode(self, y: np.ndarray) -> torch.Tensor:
        """Return the perfect predictions for the labels `y`, of shape (rows, width)."""

    @abstractmethod
    def decode(self, predictions: np.ndarray) -> np.ndarray:
        """Return class indices, or values in the label's units, of shape (rows,)."""

    @abstractmethod
    def calibrate(self, predictions: np.ndarray, y: np.ndarray) -> Self:
        """Return a copy with a decision threshold or intervals fitted to held-out `predictions`."""

    @abstractmethod
    def compute_calibration_metrics(
        self, predictions: np.ndarray, y: np.ndarray
    ) -> dict[str, float]:
        """Return the calibration error of the probabilities, or the coverage of the intervals."""

    def encode_all_nodes(
        self, labels: Labels, num_nodes: int, device: torch.device
    ) -> torch.Tensor:
        """Return the encoded `labels`, of shape (num_nodes, width), with 0 for other nodes."""
        matrix = torch.zeros(num_nodes, self.width)
        matrix[labels.nodes] = self.encode(labels.y)
        return matrix.to(device)


@dataclass(frozen=True)
class ClassificationTarget(Target):
    """A label that is a class index."""

    class_count: int
    """The number of classes."""
    metric: ClassificationMetric = "accuracy"
    positive_class: int = 1
    """For a binary target, the class to which average precision and `threshold` refer."""
    threshold: float = 0.5

    @classmethod
    def from_labels(cls, y: np.ndarray, count: int, metric: Any = None) -> "ClassificationTarget":
        """Return a target with `count` classes. Of two, the rarer in `y` is the positive one."""
        if metric in _RANKING_METRICS and count != 2:
            raise InputError(f"metric {metric} needs two classes, got {count}")
        return cls(count, metric or "accuracy", int(count != 2 or y.mean() <= 0.5))

    @property
    def width(self) -> int:
        return self.class_count

    def encode(self, y: np.ndarray) -> torch.Tensor:
        return torch.zeros(len(y), self.class_count).scatter_(1, torch.tensor(y).long()[:, None], 1)

    def compute_loss(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(outputs, y)

    def to_predictions(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs.softmax(1)

    def decode(self, predictions: np.ndarray) -> np.ndarray:
        if self.threshold == 0.5:
            return predictions.argmax(1)
        is_positive = predictions[:, self.positive_class] > self.threshold
        return np.where(is_positive, self.positive_class, 1 - self.positive_class)

    def calibrate(self, predictions: np.ndarray, y: np.ndarray) -> Self:
        if self.class_count != 2 or self.metric not in _THRESHOLD_METRICS:
            return self
        scores = np.unique(predictions[:, self.positive_class]).astype(np.float64)
        thresholds = (scores[1:] + scores[:-1]) / 2
        if len(thresholds):
            # Half of the candidates lie in the top percentile, where a rare class is.
            levels = np.concatenate([np.linspace(low, 1, THRESHOLD_COUNT) for low in (0, 0.99)])
            thresholds = np.unique(np.quantile(thresholds, levels, method="nearest"))
        candidates = [self, *(replace(self, threshold=float(value)) for value in thresholds)]
        return max(
            candidates,
            key=lambda target: compute_classification_metrics(y, target.decode(predictions))[
                self.metric
            ],
        )

    def compute_metrics(self, predictions: np.ndarray, y: np.ndarray) -> dict[str, float]:
        metrics = compute_classification_metrics(y, self.decode(predictions))
        if self.class_count == 2:
            metrics |= compute_ranking_metrics(
                y == self.positive_class, predictions[:, self.positive_class]
            )
        return {**metrics, "log_loss": compute_log_loss(y, predictions)}

    def compute_calibration_metrics(
        self, predictions: np.ndarray, y: np.ndarray
    ) -> dict[str, float]:
        return {"calibration_error": compute_calibration_error(y, predictions)}

    def compute_metric(self, predictions: np.ndarray, y: np.ndarray) -> float:
        # These two are computed after every epoch, so they skip the other metrics.
        if self.metric == "accuracy":
            return float((self.decode(predictions) == y).mean())
        if self.metric == "log_loss":
            return compute_log_loss(y, predictions)
        return super().compute_metric(predictions, y)


@dataclass(frozen=True)
class RegressionTarget(Target):
    """A numeric label, which learners see standardised by `mean` and `deviation`."""

    mean: float = 0.0
    deviation: float = 1.0
    metric: RegressionMetric = "r2"
    interval_offsets: tuple[tuple[float, float, float], ...] = ((0, -np.inf, np.inf),)
    """Interpolation knots: a prediction, and the offsets of its lower and upper interval ends."""
    bounds: tuple[float, float] = (-np.inf, np.inf)
    """Predictions and intervals are clipped to these."""

    @classmethod
    def from_labels(cls, y: np.ndarray, metric: Any = None) -> "RegressionTarget":
        """Return a target with the mean and the standard deviation of `y`."""
        return cls(
            float(y.mean(dtype=np.float64)), float(y.std(dtype=np.float64)) or 1.0, metric or "r2"
        )

    def fit_bounds(self, y: np.ndarray) -> Self:
        """Return a copy with the bounds that the labels `y` show, or earlier ones they obey."""
        (low, high), (earlier_low, earlier_high) = find_label_bounds(y), self.bounds
        if np.isinf(low) and (y >= earlier_low).all():
            low = earlier_low
        if np.isinf(high) and (y <= earlier_high).all():
            high = earlier_high
        return replace(self, bounds=(low, high))

    @property
    def width(self) -> int:
        return 1

    def encode(self, y: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(
            (y[:, None].astype(np.float64) - self.mean) / self.deviation
        ).float()

    def compute_loss(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        standardised = ((y - self.mean) / self.deviation).to(outputs.dtype)
        return torch.nn.functional.mse_loss(outputs.flatten(), standardised)

    def to_predictions(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs.reshape(-1, 1)

    def decode(self, predictions: np.ndarray) -> np.ndarray:
        values = predictions[:, 0].astype(np.float64) * self.deviation + self.mean
        return values.clip(*self.bounds)

    def calibrate(self, predictions: np.ndarray, y: np.ndarray) -> Self:
        """Fit equal-tailed conformal intervals, separately for groups of similar predictions."""
        values, knots = self.decode(predictions), []
        levels = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2
        group_count = np.clip(len(y) // MIN_GROUP_SIZE, 1, MAX_GROUPS)
        for group in np.array_split(values.argsort(), group_count):
            low, high = np.quantile((y - values)[group], levels, method="weibull").tolist()
            knots.append((float(np.median(values[group])), min(low, 0), max(high, 0)))
        return replace(self, interval_offsets=tuple(knots))

    def compute_intervals(self, predictions: np.ndarray) -> np.ndarray:
        """Return the lower and upper ends in the label's units, of shape (rows, 2)."""
        values, (knots, *offsets) = self.decode(predictions), np.transpose(self.interval_offsets)
        intervals = np.column_stack([values + np.interp(values, knots, end) for end in offsets])
        return intervals.clip(*self.bounds)

    def compute_metrics(self, predictions: np.ndarray, y: np.ndarray) -> dict[str, float]:
        return compute_regression_metrics(y, self.decode(predictions))

    def compute_calibration_metrics(
        self, predictions: np.ndarray, y: np.ndarray
    ) -> dict[str, float]:
        low, high = self.compute_intervals(predictions).T
        return {"coverage": float(((low <= y) & (y <= high)).mean())}
