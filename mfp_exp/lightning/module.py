"""The LightningModule: any net, any target, full-batch or in mini-batches."""

from collections.abc import Collection
from contextvars import ContextVar
from typing import Any, Self

import torch
from pytorch_lightning import LightningModule
from torch import nn

from mfp_exp.data.target import Objective, RegressionTarget
from mfp_exp.lightning.architecture import describe_net, rebuild_net
from mfp_exp.lightning.data import NodeDataModule
from mfp_exp.nn.batches import Batch
from mfp_exp.serialization.type_ids import TrustedModules
from mfp_exp.settings import NonNegative, Positive, check_arguments

# Not a constructor argument, because a checkpoint supplies those and could then trust itself.
_trusted_modules: ContextVar[TrustedModules] = ContextVar("trusted_modules", default=())


class NodeModule(LightningModule):
    """Trains `net` with Adam. It logs once an epoch, under `train/`, `val/` and `test/`.

    The names are `loss`, `accuracy` or `r2`, and `score`: the target's metric, signed so that
    higher is better. `Trainer.predict` returns every node's class probabilities, or its value.

    Args:
        net: One of ours, a PyG model, or any module with `forward(x, edge_index)` or `forward(x)`.
        learning_rate: Adam's learning rate.
        weight_decay: Adam's weight decay.
        monitored: If given, only these metrics reach callbacks, and the others go directly to the
            loggers. This avoids `self.log`, which costs more than a small net's epoch.
    """

    @check_arguments
    def __init__(
        self,
        net: nn.Module | dict[str, Any] | None = None,
        learning_rate: Positive = 0.01,
        weight_decay: NonNegative = 0.0,
        *,
        monitored: Collection[str] | None = None,
    ) -> None:
        super().__init__()
        self.net = net if isinstance(net, nn.Module) else rebuild_net(net, _trusted_modules.get())
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.monitored = monitored
        self.hparams.update(learning_rate=learning_rate, weight_decay=weight_decay)
        self._initialised = False
        self._losses: list[torch.Tensor] = []
        self._outputs_and_labels: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._pending_metrics: dict[str, float] = {}

    @classmethod
    def load_from_checkpoint(
        cls, *args: Any, trusted_modules: TrustedModules = (), **kwargs: Any
    ) -> Self:
        """Lightning's method, which here imports only our own nets and PyG's plain models.

        Args:
            trusted_modules: The modules, with their submodules, that may define the net too.
        """
        token = _trusted_modules.set(trusted_modules)
        try:
            # A checkpoint's own instantiator would import the classes that it names.
            safe_defaults: dict[str, Any] = {"weights_only": True, "_instantiator": None}
            return super().load_from_checkpoint(*args, **safe_defaults | kwargs)
        finally:
            _trusted_modules.reset(token)

    def forward(self, *inputs: Any, **keywords: Any) -> torch.Tensor:
        return self.net(*inputs, **keywords)

    @property
    def evaluation_net(self) -> nn.Module:
        """The net for validation, testing and prediction."""
        return self.net

    def setup(self, stage: str) -> None:
        data = getattr(self.trainer, "datamodule", None)
        first_fit = stage == "fit" and not self._initialised and isinstance(data, NodeDataModule)
        if first_fit and callable(initialise := getattr(self.net, "initialise", None)):
            initialise(data.batches.training_features)  # type: ignore[union-attr]
        self._initialised |= first_fit

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(
            self.net.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True
        )

    def training_step(self, batch: Batch, _index: int) -> torch.Tensor:
        loss = batch.target.compute_loss(batch.compute_outputs(self.net), batch.y)
        self._losses.append(loss.detach())
        return loss

    def on_train_epoch_end(self) -> None:
        if self._losses and self._reports_all_metrics:
            self._log_metrics({"train/loss": float(torch.stack(self._losses).mean())})
        self._losses.clear()
        for logger in self.loggers if self._pending_metrics else ():
            logger.log_metrics(
                {**self._pending_metrics, "epoch": self.current_epoch}, self.global_step
            )
        self._pending_metrics.clear()

    def validation_step(self, batch: Batch, _index: int) -> None:
        self._outputs_and_labels.append((batch.compute_outputs(self.evaluation_net), batch.y))
        self._target: Objective = batch.target

    def test_step(self, batch: Batch, index: int) -> None:
        self.validation_step(batch, index)

    def on_validation_epoch_end(self) -> None:
        self._evaluate("val")

    def on_test_epoch_end(self) -> None:
        self._evaluate("test")

    def predict_step(self, batch: Batch, _index: int) -> torch.Tensor:
        predictions = batch.target.to_predictions(batch.compute_outputs(self.evaluation_net))
        if not isinstance(batch.target, RegressionTarget):
            return predictions
        return torch.from_numpy(batch.target.decode(predictions.numpy(force=True)))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = {
            **self.hparams,
            "net": describe_net(self.net),
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._initialised = True

    @property
    def _reports_all_metrics(self) -> bool:
        return self.monitored is None or bool(self.loggers)

    def _evaluate(self, stage: str) -> None:
        outputs, y = (torch.cat(parts) for parts in zip(*self._outputs_and_labels, strict=True))
        self._outputs_and_labels.clear()
        target, labels = self._target, y.numpy(force=True)
        predictions = target.to_predictions(outputs.float())
        values = {"score": target.score(predictions, labels)}
        if self._reports_all_metrics:
            metrics = target.compute_metrics(predictions.numpy(force=True), labels)
            names = metrics if stage == "test" else {*list(metrics)[:1], target.metric}
            values |= {
                "loss": float(target.compute_loss(outputs, y)),
                **{name: metrics[name] for name in names},
            }
        self._log_metrics({f"{stage}/{name}": value for name, value in values.items()})

    def _log_metrics(self, values: dict[str, float]) -> None:
        if self.monitored is None:
            self.log_dict(values, prog_bar=True)
            return
        self._pending_metrics |= values
        for name in values.keys() & self.monitored:
            self.log(name, values[name], logger=False)
