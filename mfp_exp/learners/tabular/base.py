"""The interface of tabular learners and their models, and feature scaling."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mfp_exp.model_selection.folds import Folds
from mfp_exp.preprocessing.roles import Role
from mfp_exp.settings import Checked, Storable

# Scales and bins are estimated from a sample, because all rows would need several table copies.
MAX_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Scaler:
    """Drops constant columns, clips to the fitted range, standardises, and replaces NaN by 0."""

    columns: np.ndarray
    """The indices of the retained columns. The other fields have one entry for each."""
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray) -> "Scaler":
        """Fit to `x`, of shape (rows, features), with NaN for a missing value."""
        low, high = np.fmin.reduce(x), np.fmax.reduce(x)
        columns = np.flatnonzero(high > low)
        sample = x[:: -(-len(x) // MAX_SAMPLE_ROWS), columns]
        if len(sample) < len(x):
            # A rare category may be absent from the sample, which would make its deviation 0.
            sample = np.vstack([sample, low[columns], high[columns]])
        moments = (moment(sample, 0, np.float64) for moment in (np.nanmean, np.nanstd))
        mean, deviation = (np.array(moment, np.float32) for moment in moments)
        return cls(columns, low[columns], high[columns], mean, deviation.clip(1e-30))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return the scaled copy of `x`, of shape (rows, len(columns))."""
        scaled = x.take(self.columns, axis=1).clip(self.low, self.high)
        scaled -= self.mean
        scaled /= self.deviation
        scaled[np.isnan(scaled)] = 0
        return scaled


class FoldEnsemble(Storable, ABC):
    """One fitted model for each fold."""

    @abstractmethod
    def compute_outputs(self, x: np.ndarray, fold: int | None = None) -> np.ndarray:
        """Return logits or standardised values, of shape (rows, target.width).

        Args:
            x: Features, of shape (rows, features).
            fold: The index of the fold whose model predicts. None averages all models.
        """

    def compute_out_of_fold_outputs(self, x: np.ndarray, folds: Folds) -> np.ndarray:
        """Return each model's outputs on its validation rows, in the order of `validation_y`."""
        masks = folds.validation_masks
        return np.vstack([self.compute_outputs(x[mask], fold) for fold, mask in enumerate(masks)])


class TabularLearner(Checked, ABC):
    """Fits one model per fold to a feature matrix."""

    roles: ClassVar[tuple[Role, ...]] = (
        *(Role.VALUE, Role.IMPUTED, Role.OBSERVED),
        *(Role.NEIGHBOURS, Role.TWO_HOPS, Role.DEGREE),
    )
    """The features that it uses, if the method reports their roles."""
    reads_labels: ClassVar[bool] = True
    """Whether it uses the label features."""
    reads_missing: ClassVar[bool] = False
    """Whether it receives a node's missing values as NaN, instead of imputed."""

    @abstractmethod
    def fit(self, x: np.ndarray, folds: Folds) -> FoldEnsemble:
        """Fit to the features `x`, of shape (rows, features), and the labels `folds.y`."""


def to_output_columns(outputs: np.ndarray, width: int) -> np.ndarray:
    """Return `outputs` with `width` columns. One log-odds column becomes two opposite logits."""
    outputs = outputs.reshape(len(outputs), -1 if len(outputs) else width)
    return outputs if outputs.shape[-1] == width else np.hstack([-outputs, outputs]) / 2
