"""A learner that trains a net with Lightning, on the whole graph or in mini-batches."""

import logging
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.target import Labels, Target
from mfp_exp.errors import InputError
from mfp_exp.learners.learner import Fit, FitTimings, Learner, Model, Training
from mfp_exp.methods.hops import Hops
from mfp_exp.methods.method import FeatureMethod, Observed
from mfp_exp.nn.adapters import GraphInput, NetFactory, build_net
from mfp_exp.nn.batches import Batches, Stage, make_batches
from mfp_exp.nn.graph_net import GraphNet
from mfp_exp.propagation.out_of_core.column_file import READ_ROWS
from mfp_exp.propagation.out_of_core.workspace import HEADROOM
from mfp_exp.settings import Count, NonNegative, Positive, Wholes
from mfp_exp.utils.locks import fork_generator
from mfp_exp.utils.memory import GB
from mfp_exp.utils.threads import limit_torch_to_one_thread

if TYPE_CHECKING:
    from mfp_exp.lightning.fitting import EpochCounts

log = logging.getLogger(__name__)

SMALL_GRAPH_NODES = 50_000
# The memory of a full-batch pass beyond the features: floats per node, and copies of the adjacency.
ACTIVATIONS_PER_NODE, ADJACENCY_COPIES = 128, 5


def estimate_full_batch_bytes(width: int, adjacency: Adjacency) -> int:
    """Estimate the peak memory of full-batch training on `width` features per node."""
    node_bytes = 4 * (width + ACTIVATIONS_PER_NODE)
    return adjacency.num_nodes * node_bytes + ADJACENCY_COPIES * adjacency.nbytes


def limit_threads_if_small(node_count: int) -> AbstractContextManager[None]:
    """Limit torch to one thread on a small graph, where most operations are too short to split."""
    return limit_torch_to_one_thread() if node_count < SMALL_GRAPH_NODES else nullcontext()


@dataclass(frozen=True)
class NetModel(Model):
    """A trained net: its factory and its state."""

    net: NetFactory
    weights: dict[str, torch.Tensor]
    target: Target
    row_wise: bool
    """Whether the net takes rows without the graph, and so can predict in chunks."""

    def predict(self, observed: Observed, train_labels: Labels) -> torch.Tensor:
        with fork_generator():
            net = build_net(self.net, observed.x.shape[1], self.target.width)
        net.load_state_dict(self.weights)
        return self.predict_with_net(net, observed)

    @torch.no_grad()
    def predict_with_net(self, net: nn.Module, observed: Observed) -> torch.Tensor:
        """Return predictions of shape (nodes, target.width) from the already built `net`."""
        x, device, width = observed.x, observed.device, self.target.width
        net.to(device).eval()
        if self.row_wise:
            predictions = torch.empty(len(x), width)
            for rows, out in zip(x.split(READ_ROWS), predictions.split(READ_ROWS), strict=True):
                out.copy_(self.target.to_predictions(net(rows.to(device))))
        else:
            outputs = GraphInput(x.to(device), observed.adjacency).compute_outputs(net)
            predictions = self.target.to_predictions(outputs).cpu()
        if predictions.shape != (len(x), width):
            raise InputError(
                f"the net must give {width} outputs per node, got shape {tuple(predictions.shape)}"
            )
        if not predictions.sum().isfinite():
            raise InputError("training diverged: try standardise=true or a lower learning rate")
        return predictions


@dataclass(frozen=True)
class NetLearner(Learner):
    """Trains a net with Adam, and keeps the weights of its best validation epoch.

    Args:
        net: A module's class, or a `functools.partial` of one. It receives the input and output
            sizes.
        learning_rate: Adam's learning rate.
        weight_decay: Adam's weight decay.
        prior: Additional weight decay, which is divided by the number of training nodes.
        epochs: The maximum number of epochs.
        patience: Stop after this many epochs without a better validation score. None runs all
            epochs and keeps the last weights.
        batch_size: The mini-batch size, for a net that takes rows without the graph. None trains
            on the whole graph.
        hops: With `batch_size`, the propagation depths of the features that the net receives.
    """

    net: NetFactory
    learning_rate: Positive = 0.01
    weight_decay: NonNegative = 0.0
    prior: NonNegative = 0.0
    epochs: Count = 1000
    patience: Count | None = 100
    batch_size: Count | None = None
    hops: Wholes = (0,)

    @property
    def full_batch(self) -> bool:
        return self.batch_size is None

    def adapt_method(self, method: FeatureMethod, observed: Observed) -> FeatureMethod:
        net_class = self.net.func if isinstance(self.net, partial) else self.net
        if method.leaves_missing and not getattr(net_class, "reads_missing", False):
            raise InputError(
                f"method {type(method).__name__} leaves missing values, "
                "which only its own classifier can read"
            )
        if self.batch_size is not None:
            return Hops(method, self.hops)
        width = method.compute_width(observed.x.shape[1], observed.adjacency)
        required_bytes = estimate_full_batch_bytes(width, observed.adjacency)
        if not observed.workspace.fits_in_memory(required_bytes, observed.device):
            raise InputError(
                f"full-batch training on a {len(observed.x):,} x {width:,} matrix needs "
                f"{HEADROOM * required_bytes / GB:.3g} GB of memory, more than there is: "
                "lower eta, or stream it through disk with classifier=sign"
            )
        return method

    def fit(self, observed: Observed, training: Training) -> Fit:
        x, target = observed.x, training.target
        log.info(f"Training on {len(x):,} x {x.shape[1]:,} features")
        start_time = time.perf_counter()
        labels: dict[Stage, Labels] = {"train": training.train, "val": training.validation}
        batches = make_batches(
            x, observed.adjacency, target, labels, self.batch_size, observed.workspace
        )
        net, epochs = self.train_net(
            batches, observed, target.width, len(training.train), training.trainer
        )
        weights = {name: value.cpu() for name, value in net.state_dict().items()}
        model = NetModel(self.net, weights, target, row_wise=self.batch_size is not None)
        predictions = model.predict_with_net(net, observed)
        timings = FitTimings(
            train_seconds=time.perf_counter() - start_time, epochs=epochs.completed
        )
        settled = replace(self, epochs=max(1, epochs.kept), patience=None)
        return Fit(model, predictions, settled, timings)

    def train_net(
        self,
        batches: Batches,
        observed: Observed,
        output_count: int,
        example_count: int,
        trainer: Mapping[str, Any],
    ) -> tuple[nn.Module, "EpochCounts"]:
        """Build and train a net, and then release the memory of `batches`.

        Args:
            batches: The training and validation batches.
            observed: Provides the input width, the device and the seed.
            output_count: The number of outputs per node.
            example_count: The number of training examples, which scales `prior`.
            trainer: Arguments for Lightning's `Trainer`.

        Returns:
            The trained net and its epoch counts.
        """
        # Lightning takes a second to import, which prediction avoids.
        from mfp_exp.lightning import NodeDataModule, NodeModule
        from mfp_exp.lightning.fitting import fit_module

        (node_count, width), device = observed.x.shape, observed.device
        weight_decay = self.weight_decay + self.prior / example_count
        with fork_generator(observed.seed, device):
            net = build_net(self.net, width, output_count)
            with limit_threads_if_small(node_count) if isinstance(net, GraphNet) else nullcontext():
                epochs = fit_module(
                    NodeModule(net, self.learning_rate, weight_decay),
                    NodeDataModule(batches),
                    device,
                    epochs=self.epochs,
                    patience=self.patience,
                    trainer_arguments=trainer,
                )
        # A reference cycle keeps the Trainer alive, and through it the features.
        batches.release_memory()
        return net, epochs
