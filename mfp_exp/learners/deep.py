"""A deep, narrow GNN on raw features and labels, for rules that neighbour means cannot express."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from mfp_exp.data.target import Labels, Target
from mfp_exp.learners.label_encoder import encode_labels
from mfp_exp.learners.tabular.base import Scaler
from mfp_exp.methods.method import Observed
from mfp_exp.model_selection.folds import Folds
from mfp_exp.nn.batches import Batch, Batches, FunctionBatch, Stage
from mfp_exp.nn.deep_sage import DeepSAGE
from mfp_exp.nn.narrow_sparse import NarrowSparse
from mfp_exp.preprocessing.roles import Role
from mfp_exp.settings import Checked, Count, Positive
from mfp_exp.utils.locks import fork_generator

STEPS_PER_EPOCH = 10
MASKED_LABEL_FRACTION = 0.25
# Training stops after this many epochs unless it has reached the baseline's score.
PRUNING_EPOCHS = 8
MIN_LABELS, MAX_NODES = 500, 100_000
# At a higher mean degree, depth oversmooths, so it is only tried on a small adjacency matrix.
MAX_MEAN_DEGREE, SMALL_ADJACENCY_ENTRIES = 32, 100_000


@dataclass(frozen=True)
class DeepGNNModel:
    """A fitted `DeepGNN`."""

    learner: "DeepGNN"
    target: Target
    label_scaler: Scaler
    """Scales the encoded labels that the net takes as input."""
    weights: dict[str, torch.Tensor]

    @torch.no_grad()
    def compute_outputs(self, observed: Observed, train_labels: Labels) -> np.ndarray:
        """Return logits or standardised values, of shape (nodes, target.width)."""
        label_inputs = self.label_scaler(encode_labels(self.target, train_labels.y))
        inputs = _NetInputs(observed, train_labels.nodes, label_inputs)
        with fork_generator():
            net = self.learner.build_net(inputs, self.target.width).eval()
        net.load_state_dict(self.weights)
        return inputs.compute_outputs(net, torch.ones(len(train_labels), dtype=torch.bool)).numpy()


@dataclass(frozen=True, kw_only=True)
class DeepGNN(Checked):
    """A GNN trained by masked label prediction (Shi et al., 2021).

    Each step masks a quarter of the input labels, and takes the loss on those. Propagated features
    are not inputs, because with them it memorises the training nodes.

    Args:
        hidden: The number of hidden units.
        layers: The number of graph convolutions.
        learning_rate: AdamW's learning rate.
        epochs: The maximum number of epochs, of 10 steps each.
    """

    hidden: Count = 16
    layers: Count = 6
    learning_rate: Positive = 0.03
    epochs: Count = 30

    def is_applicable(self, observed: Observed, label_count: int) -> bool:
        """Return whether the features have roles, the labels suffice and the graph is small."""
        node_count, entry_count = len(observed.x), len(observed.adjacency.indices)
        max_entries = max(SMALL_ADJACENCY_ENTRIES, MAX_MEAN_DEGREE * node_count)
        affordable = node_count <= MAX_NODES and entry_count <= max_entries
        return observed.roles is not None and label_count >= MIN_LABELS and affordable

    def build_net(self, inputs: "_NetInputs", output_count: int) -> nn.Module:
        """Return an untrained net for `inputs`, with `output_count` outputs per node."""
        return DeepSAGE(
            inputs.width,
            output_count,
            hidden=self.hidden,
            layers=self.layers,
            direction_count=len(inputs.mean_matrices),
        )

    def fit(
        self, observed: Observed, nodes: np.ndarray, folds: Folds, baseline_score: float
    ) -> DeepGNNModel:
        """Train on the first fold.

        Args:
            observed: The method's features, with their roles.
            nodes: The node of each row of `folds`.
            folds: The labels and the validation masks.
            baseline_score: The other learners' score on the first fold's validation nodes.
        """
        from mfp_exp.lightning.averaged import AveragedModule, fit_averaged
        from mfp_exp.lightning.callbacks import BaselinePruning

        encoded_labels = encode_labels(folds.target, folds.y)
        scaler = Scaler.fit(encoded_labels)
        inputs = _NetInputs(observed, nodes, scaler(encoded_labels))
        with fork_generator(folds.seed):
            net = self.build_net(inputs, folds.target.width)
            module = AveragedModule(net, self.learning_rate, ema_decay=0.9)
            fit_averaged(
                module,
                _MaskedLabelBatches(inputs, folds),
                epochs=self.epochs,
                patience=4,
                trainer_arguments=folds.trainer,
                stopping_callbacks=[BaselinePruning(PRUNING_EPOCHS, baseline_score)],
            )
        return DeepGNNModel(self, folds.target, scaler, dict(module.averaged_net.state_dict()))


class _NetInputs:
    """The features, the labels of `nodes` with an indicator, and a mean matrix per direction."""

    def __init__(self, observed: Observed, nodes: np.ndarray, labels: np.ndarray) -> None:
        assert observed.roles is not None
        self.x = observed.x[:, observed.roles.find_features(Role.SCORE, Role.OBSERVED, Role.DEGREE)]
        self.nodes = torch.from_numpy(nodes)
        self.mean_matrices = [
            NarrowSparse(direction.neighbour_mean_matrix)
            for direction in observed.adjacency.directions
        ]
        self.labels = nn.functional.pad(torch.from_numpy(labels), (1, 0), value=1)
        self.width = self.x.shape[1] + self.labels.shape[1]

    def compute_outputs(self, net: nn.Module, visible_mask: torch.Tensor) -> torch.Tensor:
        """Return every node's outputs, with only the labels in `visible_mask` as inputs."""
        labels = torch.zeros(len(self.x), self.labels.shape[1])
        labels[self.nodes[visible_mask]] = self.labels[visible_mask]
        return net(torch.cat([self.x, labels], 1), *self.mean_matrices)


class _MaskedLabelBatches(Batches):
    """Full-graph batches. Neither the labels in the loss nor the validation labels are inputs."""

    def __init__(self, inputs: _NetInputs, folds: Folds) -> None:
        super().__init__(inputs.x, folds.target, {})
        self.inputs, self.y = inputs, torch.from_numpy(folds.y)
        self.validation_mask = torch.from_numpy(folds.validation_masks[0])

    def count_batches(self, stage: Stage) -> int:
        return STEPS_PER_EPOCH if stage == "train" else 1

    def iterate_batches(self, stage: Stage) -> Iterator[Batch]:
        for _ in range(self.count_batches(stage)):
            mask = self.validation_mask
            if stage == "train":
                mask = ~mask & (torch.rand(len(self.y)) < MASKED_LABEL_FRACTION)
            yield FunctionBatch(self.target, self.y[mask], partial(self._compute_outputs, mask))

    def _compute_outputs(self, loss_mask: torch.Tensor, net: nn.Module) -> torch.Tensor:
        # The averaged net gets its batch statistics from the validation passes.
        for layer in net.modules():
            layer.training |= isinstance(layer, nn.BatchNorm1d)
        outputs = self.inputs.compute_outputs(net, ~(self.validation_mask | loss_mask))
        return outputs[self.inputs.nodes[loss_mask]]
