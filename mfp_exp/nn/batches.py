"""The batches of an epoch: the full graph, or mini-batches of precomputed feature rows."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
import torch
from torch import nn

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.target import Labels, Objective
from mfp_exp.nn.adapters import GraphInput
from mfp_exp.nn.graph_net import GraphNet
from mfp_exp.nn.restricted import RestrictedForward
from mfp_exp.propagation.out_of_core.column_file import READ_ROWS
from mfp_exp.propagation.out_of_core.workspace import Workspace

Stage = Literal["train", "val", "test", "predict"]


class Batch(ABC):
    """The labels `y` of one step, and a way to compute a net's outputs for them."""

    def __init__(self, target: Objective, y: torch.Tensor) -> None:
        self.target, self.y = target, y

    @abstractmethod
    def compute_outputs(self, net: nn.Module) -> torch.Tensor:
        """Return the net's raw outputs, with one row for each entry of `y`."""

    @abstractmethod
    def to(self, device: torch.device) -> "Batch":
        """Move the batch's tensors to `device` in place, and return the batch."""


class FunctionBatch(Batch):
    """A batch whose outputs are `call(net)`. It stays on the CPU."""

    def __init__(
        self, target: Objective, y: torch.Tensor, call: Callable[[nn.Module], torch.Tensor]
    ) -> None:
        super().__init__(target, y)
        self.call = call

    def compute_outputs(self, net: nn.Module) -> torch.Tensor:
        return self.call(net)

    def to(self, device: torch.device) -> Batch:
        return self


class Batches(ABC):
    """The batches of every stage, over one N x d feature matrix `x`."""

    def __init__(self, x: torch.Tensor, target: Objective, labels: dict[Stage, Labels]) -> None:
        self.x, self.target, self.labels = x, target, labels

    @abstractmethod
    def count_batches(self, stage: Stage) -> int:
        """Return the number of batches in one epoch of `stage`."""

    @abstractmethod
    def iterate_batches(self, stage: Stage) -> Iterator[Batch]:
        """Yield the batches of one epoch of `stage`."""

    @property
    def training_features(self) -> torch.Tensor:
        """The feature rows from which a net may initialise its parameters."""
        return self.x

    def release_memory(self) -> None:
        """Drop all tensor references. The object is unusable afterwards."""
        vars(self).clear()


class BatchLoader:
    """A sized iterable over the batches of one stage, for Lightning."""

    def __init__(self, batches: Batches, stage: Stage) -> None:
        self.batches, self.stage, self.length = batches, stage, batches.count_batches(stage)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Batch]:
        return self.batches.iterate_batches(self.stage)


class FullBatches(Batches):
    """One full-graph batch for each stage that has nodes."""

    def __init__(
        self, x: torch.Tensor, adjacency: Adjacency, target: Objective, labels: dict[Stage, Labels]
    ) -> None:
        super().__init__(x, target, labels)
        self.graph = GraphInput(x, adjacency)
        self._restricted: RestrictedForward | None = None

    def count_batches(self, stage: Stage) -> int:
        return int(stage == "predict" or len(self.labels[stage]) > 0)

    def iterate_batches(self, stage: Stage) -> Iterator[Batch]:
        for _ in range(self.count_batches(stage)):
            yield _GraphBatch(self, stage)

    def move_to_device(self, device: torch.device) -> None:
        """Copy the features to `device`, unless they are already there."""
        if self.graph.x.device != device:
            with torch.inference_mode(False):
                self.graph = GraphInput(self.x.to(device), self.graph.adjacency)
            self._restricted = None

    def compute_outputs(self, net: nn.Module, stage: Stage) -> torch.Tensor:
        """Return the net's outputs at the nodes of `stage`, or at all nodes for "predict"."""
        # Only a fit runs outside inference mode, and only its epochs amortise the set-up.
        if isinstance(net, GraphNet) and stage in ("train", "val") and _is_fitting():
            if self._restricted is None or self._restricted.net is not net:
                nodes = self.labels["train"].nodes, self.labels["val"].nodes
                self._restricted = RestrictedForward(
                    net, self.graph.x, self.graph.adjacency, *nodes
                )
            restricted = self._restricted
            return (
                restricted.compute_training_outputs()
                if stage == "train"
                else restricted.compute_validation_outputs()
            )
        outputs = self.graph.compute_outputs(net)
        return outputs if stage == "predict" else outputs[self.labels[stage].nodes]


def _is_fitting() -> bool:
    return not torch.is_inference_mode_enabled()


class _GraphBatch(Batch):
    def __init__(self, batches: FullBatches, stage: Stage) -> None:
        y = torch.empty(0) if stage == "predict" else torch.from_numpy(batches.labels[stage].y)
        super().__init__(batches.target, y)
        self.batches, self.stage = batches, stage

    def compute_outputs(self, net: nn.Module) -> torch.Tensor:
        return self.batches.compute_outputs(net, self.stage)

    def to(self, device: torch.device) -> Batch:
        self.batches.move_to_device(device)
        self.y = self.y.to(device)
        return self


class MiniBatches(Batches):
    """Mini-batches for a net that processes rows independently. `x` may be memory-mapped."""

    def __init__(
        self,
        x: torch.Tensor,
        batch_size: int,
        target: Objective,
        labels: dict[Stage, Labels],
        workspace: Workspace,
    ) -> None:
        super().__init__(x, target, labels)
        self.batch_size, self.workspace = batch_size, workspace
        self._rows_by_stage: dict[Stage, torch.Tensor] = {"predict": x}

    @property
    def training_features(self) -> torch.Tensor:
        return self._get_stage_rows("train")

    def count_batches(self, stage: Stage) -> int:
        row_count = len(self.x if stage == "predict" else self.labels[stage])
        return -(-row_count // (self.batch_size if stage == "train" else READ_ROWS))

    def iterate_batches(self, stage: Stage) -> Iterator[Batch]:
        rows = self._get_stage_rows(stage)
        y = torch.empty(len(rows)) if stage == "predict" else torch.from_numpy(self.labels[stage].y)
        selections: list[torch.Tensor | slice] = (
            list(torch.randperm(len(rows)).split(self.batch_size))
            if stage == "train"
            else [slice(start, start + READ_ROWS) for start in range(0, len(rows), READ_ROWS)]
        )
        return (_RowBatch(self.target, y[selection], rows[selection]) for selection in selections)

    def _get_stage_rows(self, stage: Stage) -> torch.Tensor:
        """Return the stage's rows, copied once so that an epoch reads no other row of `x`."""
        if stage not in self._rows_by_stage:
            x, nodes = self.x, self.labels[stage].nodes
            rows = self._rows_by_stage[stage] = self.workspace.allocate_matrix(
                len(nodes), x.shape[1], x.device
            )
            boundaries = np.searchsorted(nodes, np.arange(0, len(x) + READ_ROWS, READ_ROWS))
            for start, stop in itertools.pairwise(boundaries):
                rows[start:stop] = x.T[:, nodes[start:stop]].T
        return self._rows_by_stage[stage]


class _RowBatch(Batch):
    def __init__(self, target: Objective, y: torch.Tensor, x: torch.Tensor) -> None:
        super().__init__(target, y)
        self.x = x

    def compute_outputs(self, net: nn.Module) -> torch.Tensor:
        return net(self.x)

    def to(self, device: torch.device) -> Batch:
        self.x, self.y = self.x.to(device), self.y.to(device)
        return self


def make_batches(
    x: torch.Tensor,
    adjacency: Adjacency,
    target: Objective,
    labels: dict[Stage, Labels],
    batch_size: int | None,
    workspace: Workspace,
) -> Batches:
    """Create the batches of every stage.

    Args:
        x: N x d features.
        adjacency: The graph. Mini-batches do not use it.
        target: Defines the loss and the predictions.
        labels: The labelled nodes of each stage.
        batch_size: The number of shuffled rows in a training batch, or None for the full graph.
        workspace: Allocates the mini-batches' copies of `x`, in memory or on disk.
    """
    if batch_size is None:
        return FullBatches(x, adjacency, target, labels)
    return MiniBatches(x, batch_size, target, labels, workspace)
