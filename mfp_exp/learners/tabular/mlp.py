"""A small MLP for each fold. They are trained together, as one batched net."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from mfp_exp.learners.tabular.base import FoldEnsemble, Scaler, TabularLearner
from mfp_exp.model_selection.folds import Folds
from mfp_exp.nn.batches import Batch, Batches, FunctionBatch, Stage
from mfp_exp.nn.fold_mlp import FoldMLP
from mfp_exp.settings import Count, Positive
from mfp_exp.utils.locks import fork_generator

STEPS_PER_EPOCH = 20
MIN_BATCH_SIZE, MAX_BATCH_SIZE = 256, 2048


@dataclass(frozen=True)
class MLPFoldEnsemble(FoldEnsemble):
    """One MLP for each fold."""

    scaler: Scaler
    weights: dict[str, torch.Tensor]
    """The state of a `FoldMLP`. The first axis of each tensor is the fold."""

    @torch.no_grad()
    def compute_outputs(self, x: np.ndarray, fold: int | None = None) -> np.ndarray:
        weights: dict[str, Any] = self.weights
        if fold is not None:
            weights = {name: tensor[fold : fold + 1] for name, tensor in weights.items()}
        return FoldMLP.apply_weights(torch.from_numpy(self.scaler(x)), **weights).mean(0).numpy()


@dataclass(frozen=True, kw_only=True)
class MLP(TabularLearner):
    """A multilayer perceptron, with weight averaging and early stopping.

    Args:
        hidden: The number of hidden units.
        learning_rate: AdamW's learning rate.
        epochs: The maximum number of epochs, of 20 steps each.
    """

    hidden: Count = 64
    learning_rate: Positive = 0.01
    epochs: Count = 30

    def fit(self, x: np.ndarray, folds: Folds) -> FoldEnsemble:
        from mfp_exp.lightning.averaged import AveragedModule, fit_averaged

        scaler = Scaler.fit(x)
        with fork_generator(folds.seed):
            net = FoldMLP(len(folds), len(scaler.columns), self.hidden, folds.target.width)
            module = AveragedModule(net, self.learning_rate, ema_decay=0.97)
            batches = _FoldBatches(torch.from_numpy(scaler(x)), folds)
            fit_averaged(
                module, batches, epochs=self.epochs, patience=5, trainer_arguments=folds.trainer
            )
        return MLPFoldEnsemble(scaler, dict(module.averaged_net.state_dict()))


class _FoldBatches(Batches):
    """Each fold's net samples that fold's training rows, and validates on its validation rows."""

    def __init__(self, x: torch.Tensor, folds: Folds) -> None:
        super().__init__(x, folds.target, {})
        self.y = torch.from_numpy(folds.y)
        self.train_rows = [_to_indices(folds.get_train_mask(fold)) for fold in range(len(folds))]
        self.validation_rows = [_to_indices(mask) for mask in folds.validation_masks]
        self.batch_size = int(np.clip(len(x) // 40, MIN_BATCH_SIZE, MAX_BATCH_SIZE))

    def count_batches(self, stage: Stage) -> int:
        return STEPS_PER_EPOCH if stage == "train" else 1

    def iterate_batches(self, stage: Stage) -> Iterator[Batch]:
        if stage != "train":
            y = self.y[torch.cat(self.validation_rows)]
            yield FunctionBatch(self.target, y, self._compute_validation_outputs)
            return
        shape = STEPS_PER_EPOCH, self.batch_size
        samples = [rows[torch.randint(len(rows), shape)] for rows in self.train_rows]
        for rows in torch.stack(samples, 1):
            x = self.x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
            yield FunctionBatch(self.target, self.y[rows.flatten()], partial(_compute_outputs, x))

    def _compute_validation_outputs(self, net: nn.Module) -> torch.Tensor:
        padded = net(self.x[nn.utils.rnn.pad_sequence(self.validation_rows, batch_first=True)])
        pairs = zip(padded, self.validation_rows, strict=True)
        return torch.cat([outputs[: len(rows)] for outputs, rows in pairs])


def _to_indices(mask: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.flatnonzero(mask))


def _compute_outputs(x: torch.Tensor, net: nn.Module) -> torch.Tensor:
    return net(x).flatten(0, 1)
