"""The linear model of all encoded features at once, on which each column's own model builds.

    x = μ + r,  r ~ N(0, Σ)

x is a node's encoded row. Its prior mean μ is a ridge regression on the graph features, which
exclude x. Conditioning on the row's observed residuals r then updates its missing values.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mfp_exp.imputation.features import GAUSSIAN_CELLS, ImputationFeatures
from mfp_exp.imputation.gaussian import Gaussian
from mfp_exp.imputation.neighbour_features import COMPLETED_MEAN
from mfp_exp.imputation.neighbour_ridge import NeighbourRidge
from mfp_exp.propagation.columns import iter_row_chunks, sample_rows
from mfp_exp.settings import Storable
from mfp_exp.utils.ridge import fit_ridge_loo, predict_linear

MAX_TRAIN_ROWS = 30_000


class JointRows(NamedTuple):
    """The joint model's outputs for some nodes, computed without one target column."""

    nodes: np.ndarray
    prior_means: np.ndarray
    """μ, as rows x encoded features."""
    residuals: np.ndarray
    """r, with NaN where a value is missing or masked."""
    values: np.ndarray
    """x, with the conditional mean where r is NaN."""
    deviations: np.ndarray
    """The conditional standard deviations, as rows x the target column's features."""

    def take(self, rows: np.ndarray | slice) -> "JointRows":
        return JointRows(*(array[rows] for array in self))


@dataclass(frozen=True)
class JointGaussianModel(Storable):
    """Computes μ in two stages, and holds the distribution of the residuals."""

    neighbour_ridges: list[NeighbourRidge]
    """Stage 1: each encoded feature from its own neighbourhood statistics."""
    shared_weights: np.ndarray
    """Stage 2, (inputs + 1) x features: a correction from all features and the graph structure."""
    gaussian: Gaussian

    @classmethod
    def fit(
        cls, features: ImputationFeatures, train_mask: np.ndarray, initial: Gaussian | None = None
    ) -> tuple["JointGaussianModel", np.ndarray]:
        """Fit to the nodes in `train_mask`. `initial` is a warm start for Σ.

        Returns:
            The model, and μ for all nodes, which is leave-one-out at the training cells.
        """
        encoded, seed = features.encoded, features.observed.seed
        statistics, width = features.neighbour_features, encoded.shape[1]
        # A column's features are observed together, but each class mean has its own pattern.
        spans = [span for span in features.extractor.spans if span.stop > span.start]
        spans += [slice(index, index + 1) for index in range(len(statistics), width)]
        train_nodes = [
            sample_nodes(train_mask & ~np.isnan(encoded[:, span.start]), seed) for span in spans
        ]
        inputs, ridges = _build_inputs(features), []
        for span, nodes in zip(spans, train_nodes, strict=True):
            for index in range(span.start, min(span.stop, len(statistics))):
                ridge, loo = NeighbourRidge.fit(statistics[index][nodes], encoded[nodes, index])
                ridges.append(ridge)
                inputs[:, index] = ridge.predict(statistics[index])
                inputs[nodes, index] = loo
        prior_means, weight_blocks = _copy_first_stage(inputs, len(statistics), width), []
        for span, nodes in zip(spans, train_nodes, strict=True):
            first_stage = prior_means[nodes, span]
            weights, loo = fit_ridge_loo(inputs[nodes], encoded[nodes, span] - first_stage)
            weight_blocks.append(weights)
            prior_means[:, span] += predict_linear(weights, inputs)
            prior_means[nodes, span] = first_stage + loo
        nodes = np.flatnonzero(train_mask & ~np.isnan(encoded).all(1))
        nodes = nodes[sample_rows(len(nodes), width, seed, GAUSSIAN_CELLS)]
        gaussian = Gaussian.fit(encoded[nodes] - prior_means[nodes], initial)
        return cls(ridges, np.hstack(weight_blocks), gaussian), prior_means

    def predict_prior_means(self, features: ImputationFeatures) -> np.ndarray:
        """Return μ, as nodes x encoded features."""
        inputs = _build_inputs(features)
        for index, ridge in enumerate(self.neighbour_ridges):
            inputs[:, index] = ridge.predict(features.neighbour_features[index])
        prior_means = _copy_first_stage(
            inputs, len(self.neighbour_ridges), self.shared_weights.shape[1]
        )
        for rows in iter_row_chunks(*prior_means.shape):
            prior_means[rows] += predict_linear(self.shared_weights, inputs[rows])
        return prior_means

    def condition_rows(
        self,
        features: ImputationFeatures,
        prior_means: np.ndarray,
        column: int,
        nodes: np.ndarray,
        hidden_mask: np.ndarray,
    ) -> JointRows:
        """Return the outputs for `column` at `nodes`, without `hidden_mask` (nodes x columns)."""
        extractor, means = features.extractor, prior_means[nodes]
        feature_mask = hidden_mask[:, extractor.feature_to_column]
        residuals = np.where(feature_mask, np.nan, features.encoded[nodes] - means)
        completed, deviations = self.gaussian.condition(residuals, extractor.spans[column])
        return JointRows(nodes, means, residuals, means + completed, deviations)

    def complete_rows(
        self, features: ImputationFeatures, prior_means: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the conditional means and standard deviations, as nodes x encoded features."""
        values, deviations = np.empty_like(prior_means), np.empty_like(prior_means)
        for rows in iter_row_chunks(*prior_means.shape):
            residuals = features.encoded[rows] - prior_means[rows]
            completed, deviations[rows] = self.gaussian.condition(residuals, slice(None))
            values[rows] = prior_means[rows] + completed
        return values, deviations

    def rank_related_features(self, features: ImputationFeatures, column: int) -> np.ndarray:
        """Return the other columns' feature indices, by decreasing correlation with `column`."""
        others = np.flatnonzero(features.extractor.feature_to_column != column)
        squares = self.compute_squared_correlations(features.extractor.spans[column])
        return others[np.argsort(-squares[others], kind="stable")]

    def compute_squared_correlations(self, span: slice) -> np.ndarray:
        """Return each feature's mean squared residual correlation with the features in `span`."""
        covariance, variance = self.gaussian.covariance, np.diag(self.gaussian.covariance)
        return (covariance[span] ** 2 / variance[span, None]).mean(0) / variance


def sample_nodes(mask: np.ndarray, seed: int, max_count: int = MAX_TRAIN_ROWS) -> np.ndarray:
    """Return the indices of at most `max_count` of the nodes in `mask`."""
    nodes = np.flatnonzero(mask)
    return nodes[sample_rows(len(nodes), 1, seed, max_rows=max_count)]


def _build_inputs(features: ImputationFeatures) -> np.ndarray:
    """Return stage 2's inputs: zeros for stage 1's outputs, one-hop means, and the structure."""
    statistics = features.neighbour_features
    direction_count = len(features.observed.adjacency.directions)
    means = [statistics[:, :, COMPLETED_MEAN + 2 * index].T for index in range(direction_count)]
    zeros = np.zeros(statistics.shape[1::-1], np.float32)
    return np.hstack([zeros, *means, features.structural_features])


def _copy_first_stage(inputs: np.ndarray, ridge_count: int, width: int) -> np.ndarray:
    """Return stage 1's outputs, padded to `width` with zeros for the class means."""
    return np.pad(inputs[:, :ridge_count], ((0, 0), (0, width - ridge_count)))
