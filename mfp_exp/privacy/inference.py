"""An attribute inference attack: predict each private column from each available source.

The adversary knows the true values at half of the nodes, and is scored on the other half.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.model_selection.significance import compare_losses
from mfp_exp.utils.ridge import RidgeGCV, solve_ridge

MAX_NODES = 20_000
PROJECTED_WIDTH = 256
MIN_NODES = 10
# Columns are inferred in batches of up to this many cells, and this many features.
BATCH_CELLS, BATCH_WIDTH = 2**23, 128
BASELINE, GRAPH, ALL = "guess", "graph", "all"

Regressor = Callable[[np.ndarray], np.ndarray]
"""From targets of shape (training nodes, outputs) to predictions at the training and test nodes."""


class TargetColumn(NamedTuple):
    """A column that the adversary tries to infer."""

    name: str
    values: np.ndarray
    """Shape (nodes, features): a number or category indicators, with NaN where missing."""
    is_categorical: bool
    evaluation_mask: np.ndarray
    """The nodes at which predictions are scored."""
    view_indices: np.ndarray
    """For each of its features, the column in a view of the output, or -1."""


class InferenceResult(NamedTuple):
    """Metrics by source name. `BASELINE` uses no source, and `ALL` uses every one."""

    scores: dict[str, float]
    """Accuracy for categories, and R² for numbers."""
    strengths: dict[str, float]
    """The fraction of the baseline's error that the source removes, or 0 if not significant."""


class AttributeInference:
    """Ridge regressions from each source, and from all of them in turn, to the private columns.

    Args:
        sources: By name, features of shape (nodes, width). One must be named `GRAPH`.
        views: The name of one source, and its views, whose columns align with the features.
    """

    def __init__(
        self,
        sources: dict[str, np.ndarray],
        views: tuple[str, Sequence[np.ndarray]],
        adjacency: Adjacency,
        seed: int,
    ) -> None:
        order = np.random.default_rng(seed).permutation(adjacency.num_nodes)
        self.disclosed_mask = np.zeros(adjacency.num_nodes, bool)
        self.disclosed_mask[order[::2]] = True
        self.train_nodes, self.test_nodes = order[::2][:MAX_NODES], order[1::2][:MAX_NODES]
        self.nodes = np.concatenate([self.train_nodes, self.test_nodes])
        self.neighbour_means, self.views = adjacency.neighbour_mean_matrix[self.nodes], views
        self.regressors: dict[str, Regressor] = {}
        for name, x in sources.items():
            features = standardise_columns(reduce_width(x[self.nodes], seed))
            self.regressors[name] = RidgeGCV(features, len(self.train_nodes)).fit_predict

    def infer_columns(self, columns: Sequence[TargetColumn]) -> list[InferenceResult | None]:
        """Return a result for each column, or None if it has too few distinct observed values."""
        # The significance threshold in standard errors, corrected for multiple comparisons.
        z_threshold = (2 * np.log(50 * len(columns) * len(self.regressors))) ** 0.5
        batch_width, results = min(BATCH_WIDTH, BATCH_CELLS // len(self.disclosed_mask)), []
        for batch in _iter_batches(columns, batch_width):
            truth = np.hstack([column.values for column in batch]).astype(np.float64)
            predictions = self._predict(truth, np.concatenate([c.view_indices for c in batch]))
            ends = np.cumsum([len(column.view_indices) for column in batch])
            for column, end in zip(batch, ends, strict=True):
                features = slice(end - len(column.view_indices), end)
                by_source = {name: values[:, features] for name, values in predictions.items()}
                results.append(self._score(column, by_source, z_threshold))
        return results

    def _predict(self, truth: np.ndarray, view_indices: np.ndarray) -> dict[str, np.ndarray]:
        """Return each source's predictions at the test nodes."""
        disclosed = ~np.isnan(truth) & self.disclosed_mask[:, None]
        mean = np.where(disclosed, truth, 0).sum(0) / disclosed.sum(0).clip(1)
        centred, train_mask = np.where(disclosed, truth - mean, 0), disclosed[self.train_nodes]
        stages = {name: [regressor] for name, regressor in self.regressors.items()}
        # A column's aligned features are fitted first, so that the penalty does not suppress them.
        neighbour_means = (self.neighbour_means @ centred)[..., None]
        stages[GRAPH].insert(0, _make_columnwise_regressor(neighbour_means, train_mask))
        view_source, views = self.views
        if len(views):
            indices = np.ix_(self.nodes, view_indices)
            aligned = np.stack([view[indices] * (view_indices >= 0) for view in views], -1)
            stages[view_source].insert(0, _make_columnwise_regressor(aligned, train_mask))
        stages |= {BASELINE: [], ALL: [stage for group in stages.values() for stage in group]}
        predictions, train_count = {}, len(self.train_nodes)
        for name, regressors in stages.items():
            total = np.zeros((len(self.nodes), len(mean)))
            for regressor in regressors:
                total += regressor((centred[self.train_nodes] - total[:train_count]) * train_mask)
            predictions[name] = mean + total[train_count:]
        return predictions

    def _score(
        self, column: TargetColumn, predictions: dict[str, np.ndarray], z_threshold: float
    ) -> InferenceResult | None:
        observed_mask = ~np.isnan(column.values[:, 0])
        test_mask = observed_mask[self.test_nodes] & column.evaluation_mask[self.test_nodes]
        truth = column.values[self.test_nodes[test_mask]].astype(np.float64)
        sample_size = min(observed_mask[self.train_nodes].sum(), len(truth))
        if sample_size < MIN_NODES or not np.ptp(truth, 0).any():
            return None

        def compute_errors(predicted: np.ndarray) -> np.ndarray:
            if column.is_categorical:
                return 1.0 * (_decode_category(predicted) != _decode_category(truth))
            return (predicted - truth)[:, 0] ** 2 / truth.var()

        def compute_strength(source_errors: np.ndarray) -> float:
            improvement = compare_losses(errors[BASELINE], source_errors)
            is_significant = improvement.is_significant(z_threshold)
            return float(improvement.mean / errors[BASELINE].mean()) if is_significant else 0.0

        errors = {name: compute_errors(values[test_mask]) for name, values in predictions.items()}
        # An adversary who has every source may still do best with one.
        errors[ALL] = min(errors.values(), key=np.mean)
        return InferenceResult(
            {name: float(1 - values.mean()) for name, values in errors.items()},
            {name: compute_strength(values) for name, values in errors.items()},
        )


def standardise_columns(x: np.ndarray) -> np.ndarray:
    """Standardise along the first axis, with 0 for a missing value and in a constant column."""
    observed_mask = ~np.isnan(x)
    count = observed_mask.sum(0).clip(1)
    mean = np.where(observed_mask, x, 0).sum(0, np.float64) / count
    centred = np.where(observed_mask, x - mean, 0)
    std = np.sqrt((centred**2).sum(0) / count)
    return centred / np.where(std > 1e-7 * np.abs(mean), std, np.inf)


def reduce_width(x: np.ndarray, seed: int) -> np.ndarray:
    """Return `x`, or a Gaussian random projection of it if it is wider than `PROJECTED_WIDTH`."""
    if x.shape[1] <= PROJECTED_WIDTH:
        return x
    shape = x.shape[1], PROJECTED_WIDTH
    return x @ np.random.default_rng(seed).standard_normal(shape, "f4")


def _make_columnwise_regressor(features: np.ndarray, train_mask: np.ndarray) -> Regressor:
    """Regress each target on its slice of `features`, of shape (nodes, targets, inputs)."""
    x = standardise_columns(features).transpose(1, 0, 2)
    train_x = (x[:, : len(train_mask)] * train_mask.T[..., None]).transpose(0, 2, 1)
    gram = train_x @ train_x.transpose(0, 2, 1)
    return lambda targets: (x @ solve_ridge(gram, train_x @ targets.T[..., None], 1))[..., 0].T


def _decode_category(features: np.ndarray) -> np.ndarray:
    return features[:, 0] > 0.5 if features.shape[1] == 1 else features.argmax(1)


def _iter_batches(columns: Sequence[TargetColumn], width: int) -> Iterator[Sequence[TargetColumn]]:
    start = feature_count = 0
    for end, column in enumerate(columns, 1):
        feature_count += len(column.view_indices)
        if feature_count >= width or end == len(columns):
            yield columns[start:end]
            start, feature_count = end, 0
