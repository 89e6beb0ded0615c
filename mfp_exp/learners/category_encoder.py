"""Cross-fitted target encoding, which replaces the one-hot features of a wide categorical table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from mfp_exp.data.coded_matrix import FeatureMatrix
from mfp_exp.data.target import Labels
from mfp_exp.learners.label_encoder import encode_labels
from mfp_exp.learners.learner import Fit, Model, Training
from mfp_exp.methods.method import Observed
from mfp_exp.model_selection.folds import NODE_FOLD_COUNT, assign_node_folds
from mfp_exp.preprocessing.roles import NO_SOURCE, Role, Roles
from mfp_exp.propagation.columns import iter_row_chunks

# A category's mean label shrinks as if this many more rows had the overall mean.
PRIOR_ROW_COUNT = 5


@dataclass(frozen=True, eq=False)
class TargetEncoder:
    """Replaces each high-cardinality column by the mean label of the row's category.

    The output has the retained values, then the encodings, then a method's other features.
    """

    retained_values: np.ndarray
    """The ascending indices of the nodes' own values that are passed through."""
    retained_others: np.ndarray
    """The indices of a method's remaining features, such as neighbour means."""
    encoded_features: np.ndarray
    """The ascending indices of the one-hot features that are encoded."""
    encoded_columns: np.ndarray
    """For each of `encoded_features`, the index of its column among the encoded columns."""
    means: np.ndarray
    """Centred mean labels, shape (folds + 1, encoded features, outputs).

    Entry k was fitted without the labels of fold k, and the last entry with all labels.
    """

    def transform(self, observed: Observed, train_labels: Labels) -> Observed:
        """Return `observed` with encoded features. No node reads its own label."""
        x = observed.x.cpu().numpy() if observed.coded_x is None else observed.coded_x
        folds = np.full(len(x), NODE_FOLD_COUNT)
        folds[train_labels.nodes] = assign_node_folds(observed.adjacency, observed.seed)[
            train_labels.nodes
        ]
        column_count, output_count = self.encoded_columns[-1] + 1, self.means.shape[2]
        value_count = len(self.retained_values) + column_count * output_count
        out = observed.workspace.allocate_matrix(
            len(x), value_count + len(self.retained_others), torch.device("cpu")
        )
        for nodes, chunk in _iter_chunks(x, np.arange(len(x))):
            rows, categories = np.nonzero(chunk[:, self.encoded_features] == 1)
            # A missing or unseen category gets the overall mean, which is 0.
            encodings = np.zeros((len(chunk), column_count, output_count), np.float32)
            means = self.means[folds[nodes[rows]], categories]
            encodings[rows, self.encoded_columns[categories]] = means
            values = chunk[:, self.retained_values], encodings.reshape(len(chunk), -1)
            out.numpy()[nodes] = np.hstack([*values, chunk[:, self.retained_others]])
        roles = observed.roles and self._transform_roles(observed.roles, value_count)
        return replace(observed, x=out, roles=roles)

    @property
    def value_sources(self) -> np.ndarray:
        """An input feature for each retained value and each encoding."""
        _, first_indices = np.unique(self.encoded_columns, return_index=True)
        encoded = np.repeat(self.encoded_features[first_indices], self.means.shape[2])
        return np.append(self.retained_values, encoded)

    def _transform_roles(self, roles: Roles, value_count: int) -> Roles:
        kinds, sources = (array[self.retained_others] for array in roles)
        new_sources = np.searchsorted(self.retained_values, sources)
        return Roles(
            np.append(np.full(value_count, Role.VALUE), kinds),
            np.append(np.arange(value_count), np.where(sources == NO_SOURCE, sources, new_sources)),
        )


@dataclass(frozen=True)
class TargetEncodedModel(Model):
    """A `model` that was fitted to the output of `encoder`."""

    encoder: TargetEncoder
    model: Model

    @property
    def reads_labels(self) -> bool:
        return True

    def predict(self, observed: Observed, train_labels: Labels) -> torch.Tensor:
        return self.model.predict(self.encoder.transform(observed, train_labels), train_labels)


def fit_with_target_encoding(
    fit: Callable[[Observed, Training], Fit], observed: Observed, training: Training
) -> Fit:
    """Call `fit`, on target-encoded features if `observed` stores a wide table as codes.

    `fit` must not propagate a node's own values to other nodes, as they then contain labels.
    """
    encoder = fit_target_encoder(observed, training)
    if encoder is None:
        return fit(observed, training)
    if (names := training.column_names) is not None:
        training = replace(training, column_names=[names[index] for index in encoder.value_sources])
    result = fit(encoder.transform(observed, training.train), training)
    return replace(result, model=TargetEncodedModel(encoder, result.model))


def fit_target_encoder(observed: Observed, training: Training) -> TargetEncoder | None:
    """Fit to the training labels. Return None if encoding would make no column much narrower."""
    x, roles, train = observed.coded_x, observed.roles, training.train
    if x is None:
        return None
    y = encode_labels(training.target, train.y)
    columns = x.high_cardinality_columns
    columns = columns[x.category_counts[columns] > 2 * y.shape[1]]
    if not len(columns):
        return None
    is_encoded = np.isin(x.feature_to_column, columns)
    encoded_features, is_retained = np.flatnonzero(is_encoded), ~is_encoded
    is_value = np.ones(x.shape[1], bool)
    if roles is not None:
        is_value = roles.kinds == Role.VALUE
        # A feature's source must remain, as learners look it up.
        is_retained[roles.sources[~is_value & (roles.sources != NO_SOURCE)]] = True
    return TargetEncoder(
        np.flatnonzero(is_retained & is_value),
        np.flatnonzero(~is_value),
        encoded_features,
        np.searchsorted(columns, x.feature_to_column[encoded_features]),
        _compute_fold_means(
            x,
            encoded_features,
            train.nodes,
            y,
            assign_node_folds(observed.adjacency, observed.seed),
        ),
    )


def _compute_fold_means(
    x: FeatureMatrix, features: np.ndarray, nodes: np.ndarray, y: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Return `TargetEncoder.means`, given the encoded labels `y` of `nodes`."""
    # The last output counts the rows, and the last feature includes every row.
    weighted_y = np.zeros((len(x), y.shape[1] + 1), np.float32)
    weighted_y[nodes] = np.pad(y, ((0, 0), (0, 1)), constant_values=1)
    sums = np.zeros((NODE_FOLD_COUNT + 1, len(features) + 1, y.shape[1] + 1))
    np.add.at(sums[:, -1], folds[nodes], weighted_y[nodes])
    for chunk_nodes, chunk in _iter_chunks(x, nodes):
        rows, categories = np.nonzero(chunk[:, features] == 1)
        np.add.at(sums, (folds[chunk_nodes[rows]], categories), weighted_y[chunk_nodes[rows]])
    totals, counts = np.split(sums.sum(0) - sums, [-1], axis=2)
    overall_mean = totals[:, -1:] / counts[:, -1:].clip(1)
    means = (totals - counts * overall_mean) / (counts + PRIOR_ROW_COUNT)
    return means[:, :-1].astype(np.float32)


def _iter_chunks(x: FeatureMatrix, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a few of `nodes` at a time, with their dense rows."""
    for rows in iter_row_chunks(len(nodes), x.shape[1]):
        yield nodes[rows], x[nodes[rows]]
