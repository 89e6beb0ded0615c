"""Out-of-fold label features: MFP's sampling of observed values, applied to the labels.

For each of ten folds, that fold's labels are hidden and the others are propagated. A labelled node
gets the propagation that hid its fold, so its own label never reaches it. Unlabelled nodes get the
mean over the folds.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.target import Labels, Target
from mfp_exp.learners.tabular.base import Scaler
from mfp_exp.methods.method import Observed
from mfp_exp.model_selection.folds import NODE_FOLD_COUNT, assign_node_folds
from mfp_exp.preprocessing.roles import Role
from mfp_exp.propagation.columns import iter_row_chunks, sample_rows
from mfp_exp.propagation.engine import compute_neighbour_mean, iter_neighbour_means
from mfp_exp.propagation.masked_means import SHRINKAGE
from mfp_exp.propagation.out_of_fold import propagate_labels_out_of_fold
from mfp_exp.utils.ridge import solve_ridge

DEPTHS = (1, 2, 4, 16)
# The paths of one or two steps, each along or against the edges.
DIRECTED_PATH_COUNT = 6
# From this count and fraction of labelled nodes, the last depth is omitted: it is 3/4 of the cost.
DENSE_LABEL_COUNT, DENSE_LABEL_FRACTION = 30_000, 0.1
RIDGE_PENALTY = 30.0
# Above these limits, residuals are not propagated: they would dominate the running time.
MAX_RESIDUAL_CLASSES, MAX_RIDGE_FEATURES = 8, 256
# Folds are propagated together in blocks of up to this width, with this many live copies.
MAX_BLOCK_WIDTH, BLOCK_COPIES = 32, 5


def encode_labels(target: Target, y: np.ndarray) -> np.ndarray:
    """Return `target.encode(y)`, without the redundant first column of a binary target."""
    return target.encode(y).numpy()[:, int(target.width == 2) :]


@dataclass(frozen=True)
class OutOfFoldLabelEncoder:
    """Encodes the mean of the nearby labels, and of a ridge model's residuals, at each depth.

    The residuals carry what the features do not explain (Jia and Benson, 2020). On a directed
    graph, the same is added for each path of one or two steps along or against the edges.
    """

    target: Target
    depths: tuple[int, ...]
    shrinkage: float
    """Added to the denominator of each mean, which shrinks a mean of few labels towards 0."""
    ridge_columns: np.ndarray
    """The indices of the ridge model's features. If empty, no residuals are propagated."""
    scaler: Scaler
    means: np.ndarray
    """The mean of the labels outside each fold, of shape (folds, label columns)."""
    weights: np.ndarray
    """The ridge model fitted outside each fold, of shape (folds, features + 1, label columns)."""

    @classmethod
    def fit(cls, observed: Observed, train: Labels, target: Target) -> "OutOfFoldLabelEncoder":
        """Fit each fold's label mean and ridge model to the features `observed.x` and `train`."""
        x, columns = observed.x.numpy(), _select_ridge_columns(observed, target)
        sample = train[sample_rows(len(train), len(columns), observed.seed)]
        inputs = x[np.ix_(sample.nodes, columns)]
        scaler = Scaler.fit(inputs)
        means, weights = _fit_fold_ridges(
            scaler(inputs),
            encode_labels(target, sample.y),
            assign_node_folds(observed.adjacency, observed.seed)[sample.nodes],
        )
        densely_labelled = len(train) >= max(DENSE_LABEL_COUNT, DENSE_LABEL_FRACTION * len(x))
        depths = DEPTHS[:-1] if densely_labelled else DEPTHS
        return cls(target, depths, SHRINKAGE * len(train) / len(x), columns, scaler, means, weights)

    def transform(self, observed: Observed, train_labels: Labels) -> np.ndarray:
        """Return the label features, of shape (nodes, levels * columns).

        A level is a depth or a directed path. Its columns are the label coverage, the mean centred
        label and, if there is a ridge model, the mean residual.
        """
        node_count, adjacency, nodes = len(observed.x), observed.adjacency, train_labels.nodes
        y = encode_labels(self.target, train_labels.y)
        width = 1 + y.shape[1] * (2 if len(self.ridge_columns) else 1)
        level_count = len(self.depths) + DIRECTED_PATH_COUNT * adjacency.directed
        sums = observed.allocate(node_count, level_count * width).numpy()
        sums = sums.reshape(node_count, level_count, width)
        inputs = observed.allocate(len(nodes), len(self.scaler.columns)).numpy()
        for rows in iter_row_chunks(*inputs.shape):
            inputs[rows] = self.scaler(observed.x.numpy()[np.ix_(nodes[rows], self.ridge_columns)])

        def compute_values(fold: int) -> np.ndarray:
            centred, weights = y - self.means[fold], self.weights[fold]
            residuals = centred - inputs @ weights[:-1] - weights[-1]
            return np.hstack([np.ones_like(y[:, :1]), centred, residuals])[:, :width]

        column_bytes = BLOCK_COPIES * 4 * node_count
        block_width = observed.workspace.select_block_width(MAX_BLOCK_WIDTH, column_bytes)
        propagate_labels_out_of_fold(
            partial(self._iter_levels, adjacency),
            compute_values,
            nodes,
            assign_node_folds(adjacency, observed.seed)[nodes],
            out=sums,
            fold_count=NODE_FOLD_COUNT,
            folds_per_batch=max(1, block_width // width),
        )
        # The coverage column is divided too, which bounds it to [0, 1) for the nets.
        for rows in iter_row_chunks(node_count, sums[0].size):
            sums[rows] /= sums[rows, :, :1] + np.float32(self.shrinkage)
        return sums.reshape(node_count, -1)

    def _iter_levels(self, adjacency: Adjacency, values: np.ndarray) -> Iterator[np.ndarray]:
        start = torch.from_numpy(values)
        yield from (mean.numpy() for mean in iter_neighbour_means(start, adjacency, self.depths))
        for first_step in adjacency.directions if adjacency.directed else ():
            mean = compute_neighbour_mean(start, first_step)
            yield mean.numpy()
            # Two opposite steps reach the nodes that share a source, or a target.
            for second_step in adjacency.directions:
                yield compute_neighbour_mean(mean, second_step).numpy()


def _select_ridge_columns(observed: Observed, target: Target) -> np.ndarray:
    columns = np.arange(observed.x.shape[1])
    if observed.roles is not None:
        columns = observed.roles.find_features(Role.IMPUTED, Role.NEIGHBOURS, Role.DEGREE)
    # A directed graph has features for all, incoming and outgoing neighbours.
    max_columns = MAX_RIDGE_FEATURES * (3 if observed.adjacency.directed else 1)
    too_costly = target.width > MAX_RESIDUAL_CLASSES or len(columns) > max_columns
    return columns[:0] if too_costly else columns


def _fit_fold_ridges(
    x: np.ndarray, y: np.ndarray, row_folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each fold's mean of `y` and ridge weights, fitted to the rows of the other folds."""
    x = np.pad(x.astype(np.float64), ((0, 0), (0, 1)), constant_values=1)
    x_and_y = np.hstack([x, y.astype(np.float64)])
    products = [
        x[row_folds == fold].T @ x_and_y[row_folds == fold] for fold in range(NODE_FOLD_COUNT)
    ]
    means, weights = [], []
    for fold in range(NODE_FOLD_COUNT):
        gram, moments = np.hsplit(np.sum(products[:fold] + products[fold + 1 :], 0), [x.shape[1]])
        means.append(moments[-1] / max(1, gram[-1, -1]))
        weights.append(solve_ridge(gram, moments - gram[:, -1:] * means[-1], RIDGE_PENALTY))
    return np.array(means, np.float32), np.array(weights, np.float32)
