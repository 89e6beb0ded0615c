"""Folds for cross-fitting: each model is validated on the rows that its fold holds out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import entr, log_softmax

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.target import ClassificationTarget, Target
from mfp_exp.propagation import keyed_random
from mfp_exp.utils.threads import Item, Result, map_parallel

# Saved models recompute the assignment when they predict, so this is part of their format.
NODE_FOLD_COUNT = 10


def assign_node_folds(adjacency: Adjacency, seed: int) -> np.ndarray:
    """Return each node's fold in `range(NODE_FOLD_COUNT)`, as a hash of its id and `seed`."""
    keys = keyed_random.derive_keys(seed, keyed_random.Stream.LABEL_FOLD, np.arange(1))
    uniform = keyed_random.sample_uniform(keys, adjacency.random_keys, torch.device("cpu"))
    return (NODE_FOLD_COUNT * uniform[:, 0].double()).long().numpy()


@dataclass(frozen=True)
class Folds:
    """The labels of a tabular learner's rows, the rows that each fold holds out, and the loss."""

    target: Target
    y: np.ndarray
    """Class indices or standardised values, of shape (rows,)."""
    validation_masks: list[np.ndarray]
    """For each fold, a boolean mask of shape (rows,)."""
    raw_column_count: int
    """The number of leading columns that may hold a node's raw values, as opposed to aggregates."""
    seed: int
    trainer: Mapping[str, Any]
    """Arguments for Lightning's `Trainer`."""

    def __len__(self) -> int:
        return len(self.validation_masks)

    def get_train_mask(self, fold: int) -> np.ndarray:
        """Return the mask of the training rows. A fold that validates on all rows trains on all."""
        return ~self.validation_masks[fold] | self.validation_masks[fold].all()

    def map_fits(self, fit: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply `fit` to each item, on one thread per item unless there is only one fold.

        The libraries' own threads synchronise after every small step and stall on a busy machine,
        so they are only used for a single fold, which has many rows.
        """
        if len(self) == 1:
            return list(map(fit, items))
        return map_parallel(fit, items, len(items))

    @property
    def validation_y(self) -> np.ndarray:
        """The labels of the validation rows, fold after fold."""
        return np.concatenate([self.y[mask] for mask in self.validation_masks])

    @property
    def constant_loss(self) -> float:
        """The mean loss of predicting the class frequencies, or the mean value."""
        if isinstance(self.target, ClassificationTarget):
            return float(entr(np.bincount(self.y) / len(self.y)).sum())
        return self.compute_mean_loss(np.full((len(self.y), 1), self.y.mean()), self.y)

    def compute_mean_loss(self, outputs: np.ndarray, y: np.ndarray) -> float:
        """Return the mean of the loss over the rows."""
        return float(self.compute_losses(outputs, y).mean(dtype=np.float64))

    def compute_losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return each row's loss for `outputs`: logits or values, of shape (rows, target.width)."""
        if isinstance(self.target, ClassificationTarget):
            return -log_softmax(outputs, 1)[np.arange(len(y)), y]
        errors = np.abs(outputs[:, 0] - y)
        return errors if self.target.metric == "mae" else errors**2
