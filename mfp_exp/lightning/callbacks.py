"""Callbacks that keep the best weights in memory, prune a fit, and show progress."""

import math

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from tqdm import tqdm


class KeepBestWeights(Callback):
    """Restores, after a fit, the parameters and buffers of the epoch with the highest `monitor`."""

    def __init__(self, monitor: str = "val/score") -> None:
        self.monitor, self.best, self.epochs = monitor, -math.inf, 0
        self._state: dict[str, torch.Tensor] = {}

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking or self.monitor not in trainer.callback_metrics:
            return
        if (score := float(trainer.callback_metrics[self.monitor])) > self.best:
            self.best, self.epochs = score, trainer.current_epoch + 1
            self._state = {name: value.clone() for name, value in pl_module.state_dict().items()}

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._state:
            pl_module.load_state_dict(self._state)
        self._state = {}


class BaselinePruning(Callback):
    """Stops a fit that has not reached `score` within its first `epochs`."""

    def __init__(self, epochs: int, score: float) -> None:
        self.epochs, self.score, self.reached = epochs, score, False

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.reached |= float(trainer.callback_metrics["val/score"]) >= self.score
        trainer.should_stop |= not self.reached and trainer.current_epoch + 1 >= self.epochs


class EpochBar(Callback):
    """Advances `bar` per epoch. Lightning's redraws per batch, which doubles a small net's time."""

    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.update()
