"""Fit a `NodeModule` with a Trainer whose optional features are off by default."""

import copy
import logging
import signal
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, EarlyStopping
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import SIGTERMException
from tqdm import tqdm

from mfp_exp.lightning.callbacks import EpochBar, KeepBestWeights
from mfp_exp.lightning.data import NodeDataModule
from mfp_exp.lightning.module import NodeModule

log = logging.getLogger(__name__)


class EpochCounts(NamedTuple):
    completed: int
    kept: int
    """The number of epochs after which the final weights were reached."""


def fit_module(
    module: NodeModule,
    data: NodeDataModule,
    device: torch.device,
    *,
    epochs: int,
    patience: int | None,
    trainer_arguments: Mapping[str, Any],
    stopping_callbacks: Sequence[Callback] = (),
) -> EpochCounts:
    """Train `module` in place.

    Args:
        module: The module to train.
        data: The training and validation batches.
        device: The device to train on.
        epochs: The maximum number of epochs.
        patience: Stop after this many epochs without a better `val/score`, and restore the best
            weights. None, or an empty validation set, disables early stopping.
        trainer_arguments: The user's arguments for the Trainer. They override the defaults.
        stopping_callbacks: Further callbacks, which apply only with early stopping.
    """
    settings = {name: value for name, value in trainer_arguments.items() if value is not None}
    has_validation = len(data.val_dataloader()) > 0
    if callable(settings.get("logger")):
        # Built only now, so that a job which trains no net never imports Lightning.
        settings["logger"] = settings["logger"]()
    # Callbacks have state, and one job may fit several nets.
    callbacks = [
        copy.deepcopy(callback)
        for callback in settings.pop("callbacks", [])
        if has_validation or not str(getattr(callback, "monitor", "")).startswith("val/")
    ]
    if not callbacks and not settings.get("enable_progress_bar"):
        module.monitored = ["val/score"]
    keep_best = KeepBestWeights()
    if patience is not None and has_validation:
        callbacks += [
            EarlyStopping(keep_best.monitor, patience=patience, mode="max"),
            keep_best,
            *stopping_callbacks,
        ]
    show_progress = log.isEnabledFor(logging.INFO) and not settings.get("enable_progress_bar")
    with (
        _silence_lightning(),
        tqdm(desc="Training", unit=" epochs", leave=False, disable=not show_progress) as bar,
    ):
        defaults: dict[str, Any] = {
            "max_epochs": epochs,
            "accelerator": device.type,
            "devices": 1 if device.index is None else [device.index],
            # A job is one process, even inside a Slurm allocation.
            "plugins": [LightningEnvironment()],
            "logger": False,
            "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
            "enable_model_summary": False,
            "enable_progress_bar": False,
            "num_sanity_val_steps": 0,
        }
        trainer = Trainer(
            callbacks=callbacks + [EpochBar(bar)] * show_progress, **defaults | settings
        )
        try:
            trainer.fit(module, datamodule=data)
        except SIGTERMException:
            # Lightning would exit with status 0, as if the job had finished.
            sys.exit(128 + signal.SIGTERM)
    return EpochCounts(trainer.current_epoch, keep_best.epochs or trainer.current_epoch)


@contextmanager
def _silence_lightning() -> Iterator[None]:
    """Suppress Lightning's logs and warnings, which concern settings that the user did not make."""
    names = "pytorch_lightning", "lightning_fabric"
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    try:
        for logger in levels:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="|".join(names))
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
