"""A `NodeModule` that validates an exponential moving average (EMA) of its weights."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from pytorch_lightning import Callback
from torch import nn

from mfp_exp.lightning.data import NodeDataModule
from mfp_exp.lightning.fitting import fit_module
from mfp_exp.lightning.module import NodeModule
from mfp_exp.nn.batches import Batch, Batches
from mfp_exp.utils.threads import limit_torch_to_one_thread

WEIGHT_DECAY = 0.5


class AveragedModule(NodeModule):
    """Trains `net` with AdamW at a high learning rate, and averages out the resulting noise.

    Args:
        net: The net to train. `averaged_net` is its averaged copy.
        learning_rate: AdamW's learning rate.
        ema_decay: The weight of the previous average at each step, after a warm-up.
    """

    def __init__(self, net: nn.Module, learning_rate: float, *, ema_decay: float) -> None:
        super().__init__(net, learning_rate, WEIGHT_DECAY)
        self.averaged_net, self.ema_decay = copy.deepcopy(net).requires_grad_(False), ema_decay
        self._pairs = list(zip(self.averaged_net.parameters(), net.parameters(), strict=True))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            self.net.parameters(),
            self.learning_rate,
            (0.9, 0.99),
            weight_decay=self.weight_decay,
            fused=True,
        )

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        # torch's `AveragedModel` regroups the parameters on every update, which takes 5 to 7 times
        # as long as this loop, and its EMA has no warm-up.
        weight = max(1 - self.ema_decay, 2 / (self.global_step + 1))
        for average, parameter in self._pairs:
            average.lerp_(parameter.detach(), weight)

    @property
    def evaluation_net(self) -> nn.Module:
        return self.averaged_net


def fit_averaged(
    module: AveragedModule,
    batches: Batches,
    *,
    epochs: int,
    patience: int,
    trainer_arguments: Mapping[str, Any],
    stopping_callbacks: Sequence[Callback] = (),
) -> None:
    """Call `fit_module` on one CPU thread, as these nets are too small to gain from more."""
    with limit_torch_to_one_thread():
        data, device = NodeDataModule(batches), torch.device("cpu")
        fit_module(
            module,
            data,
            device,
            epochs=epochs,
            patience=patience,
            trainer_arguments=trainer_arguments,
            stopping_callbacks=stopping_callbacks,
        )
    batches.release_memory()
