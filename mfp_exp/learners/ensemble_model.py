"""A fitted `Ensemble`: the inputs of each member, and the weighted sum of their outputs."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from mfp_exp.data.target import Labels, Target
from mfp_exp.learners.deep import DeepGNNModel
from mfp_exp.learners.label_encoder import OutOfFoldLabelEncoder
from mfp_exp.learners.learner import Model
from mfp_exp.learners.tabular.base import FoldEnsemble
from mfp_exp.methods.method import Observed
from mfp_exp.model_selection.folds import assign_node_folds
from mfp_exp.propagation.columns import iter_row_chunks

# Saved models depend on it. It divides the label encoder's fold count, so that each of these folds
# is a union of the encoder's.
MEMBER_FOLD_COUNT = 5


@dataclass(frozen=True)
class EnsembleMember:
    """A fitted tabular learner, with its input columns and its stacking weight."""

    fold_models: FoldEnsemble
    columns: np.ndarray
    """Ascending indices into the method's features followed by the label features."""
    mask_pairs: np.ndarray
    """Shape (2, count): an index into `columns`, and the index of that value's observed mask."""
    weight: float = 1.0


@dataclass(frozen=True)
class EnsembleModel(Model):
    """The weighted sum of the members' outputs and, if it was retained, a deep GNN's."""

    target: Target
    label_encoder: OutOfFoldLabelEncoder | None
    members: dict[str, EnsembleMember]
    fold_ids: list[int]
    """The folds for which the members have a model."""
    gnn: DeepGNNModel | None = None
    gnn_stacking_weights: tuple[float, float] = (1.0, 0.0)
    """The weight of the members' sum, and the weight of the GNN."""

    @property
    def reads_labels(self) -> bool:
        return self.label_encoder is not None or self.gnn is not None

    def predict(self, observed: Observed, train_labels: Labels) -> torch.Tensor:
        observed = move_to_host(observed)
        label_features = compute_label_features(self.label_encoder, observed, train_labels)
        return self.predict_from_features(observed, label_features, train_labels)

    def predict_from_features(
        self,
        observed: Observed,
        label_features: np.ndarray,
        train_labels: Labels,
        requested_nodes: np.ndarray | None = None,
    ) -> torch.Tensor:
        """Return predictions of shape (nodes, target.width). Labelled nodes are out of fold.

        Args:
            observed: The method's features, on the host.
            label_features: The result of `compute_label_features`.
            train_labels: The labels from which `label_features` were computed.
            requested_nodes: If given, only these rows of the result are valid.
        """
        x = observed.x.numpy()
        outputs = np.zeros((len(x), self.target.width), np.float32)
        # An index of -1 selects the mean of all folds' models.
        fold_to_model = np.full(MEMBER_FOLD_COUNT, -1)
        fold_to_model[self.fold_ids] = np.arange(len(self.fold_ids))
        node_folds = assign_node_folds(observed.adjacency, observed.seed) % MEMBER_FOLD_COUNT
        node_to_model = np.full(len(x), -1)
        node_to_model[train_labels.nodes] = fold_to_model[node_folds[train_labels.nodes]]
        requested_nodes = np.arange(len(x)) if requested_nodes is None else requested_nodes
        for index in np.unique(node_to_model[requested_nodes]):
            nodes = requested_nodes[node_to_model[requested_nodes] == index]
            for chunk in iter_row_chunks(len(nodes), x.shape[1] // 4 + 1):
                rows, fold = nodes[chunk], None if index < 0 else int(index)
                outputs[rows] = self.compute_member_outputs(x[rows], label_features[rows], fold)
        if self.gnn is not None:
            unlabelled = np.setdiff1d(np.arange(len(x)), train_labels.nodes)
            member_weight, gnn_weight = self.gnn_stacking_weights
            gnn_outputs = self.gnn.compute_outputs(observed, train_labels)[unlabelled]
            outputs[unlabelled] = member_weight * outputs[unlabelled] + gnn_weight * gnn_outputs
        return self.target.to_predictions(torch.from_numpy(outputs))

    def compute_member_outputs(
        self, x: np.ndarray, label_features: np.ndarray, fold: int | None
    ) -> np.ndarray:
        """Return the weighted sum of the members' outputs. `fold` is as in `FoldEnsemble`."""
        weighted_outputs = []
        for member in self.members.values():
            inputs = select_member_inputs(x, label_features, member.columns, member.mask_pairs)
            weighted_outputs.append(
                member.weight * member.fold_models.compute_outputs(inputs, fold)
            )
        return np.sum(weighted_outputs, 0)


def move_to_host(observed: Observed) -> Observed:
    """Return `observed` with its features and its computations on the CPU."""
    return replace(observed, x=observed.x.cpu(), workspace=replace(observed.workspace, device=None))


def compute_label_features(
    encoder: OutOfFoldLabelEncoder | None, observed: Observed, train_labels: Labels
) -> np.ndarray:
    """Return the encoder's features or, without an encoder, one constant column."""
    if encoder is None:
        # No learner accepts a matrix without columns.
        return np.zeros((len(observed.x), 1), np.float32)
    return encoder.transform(observed, train_labels)


def select_member_inputs(
    x: np.ndarray, label_features: np.ndarray, columns: np.ndarray, mask_pairs: np.ndarray
) -> np.ndarray:
    """Return `columns` of [x, label_features], with NaN where a mask in `mask_pairs` is 0."""
    x_columns, label_columns = np.split(columns, [np.searchsorted(columns, x.shape[1])])
    inputs = np.hstack(
        [x.take(x_columns, axis=1), label_features.take(label_columns - x.shape[1], axis=1)]
    )
    value_columns, mask_columns = mask_pairs
    inputs[:, value_columns] = np.where(x[:, mask_columns], inputs[:, value_columns], np.nan)
    return inputs
