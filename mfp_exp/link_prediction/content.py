"""Node content: the node features, missing values included, encoded for comparing two nodes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from mfp_exp.learners.tabular.base import Scaler
from mfp_exp.propagation.columns import iter_row_chunks, sample_rows
from mfp_exp.settings import Storable
from mfp_exp.utils.locks import fork_generator

# Wider feature vectors are projected to this many principal components before propagation.
MAX_COMPONENTS = 64
# Columns are also compared individually: all, or those most correlated across the edges.
MAX_COMPARED_COLUMNS, MIN_CORRELATION = 12, 0.15
CORRELATION_SAMPLE_CELLS = 1_000_000


class Content(NamedTuple):
    vectors: np.ndarray
    """N x d features: centred, scaled and L2-normalised, with 0 for a missing value."""
    reduced_vectors: np.ndarray
    """`vectors` projected to at most `MAX_COMPONENTS` columns, and L2-normalised."""
    column_values: np.ndarray
    """N x c values of the compared columns: a number, a category code, or NaN."""
    categorical_mask: np.ndarray
    """Shape (c,). True for the categorical compared columns."""


@dataclass(frozen=True)
class ContentEncoder(Storable):
    """Maps an N x d feature matrix to its `Content`."""

    scaler: Scaler
    principal_axes: np.ndarray | None
    """The principal axes as columns, or None if no projection is needed."""
    compared_features: list[np.ndarray]
    """For each compared column, the indices of the features that encode it."""

    @classmethod
    def fit(
        cls, x: np.ndarray, feature_to_column: np.ndarray, edges: np.ndarray, seed: int
    ) -> "ContentEncoder":
        """Fit the scaling and the projection, and select the columns to compare.

        Args:
            x: N x d features, with NaN for a missing value.
            feature_to_column: The table column that each feature encodes, shape (d,).
            edges: 2 x E node indices.
            seed: Seeds the samples of rows and edges.
        """
        standard_scaler = Scaler.fit(x)
        # The geometric mean of deviation and range upweights a rare word, but only moderately.
        deviation = np.sqrt(standard_scaler.deviation) * np.sqrt(
            standard_scaler.high - standard_scaler.low
        )
        scaler, axes = replace(standard_scaler, deviation=deviation), None
        if len(scaler.columns) > MAX_COMPONENTS:
            sample = normalise_rows(scaler(x[sample_rows(len(x), x.shape[1], seed)]))
            with fork_generator(seed):
                rank = min(MAX_COMPONENTS, len(sample))
                axes = torch.svd_lowrank(torch.from_numpy(sample), rank)[2].contiguous().numpy()
        columns = _select_compared_columns(x, standard_scaler, feature_to_column, edges, seed)
        return cls(scaler, axes, [np.flatnonzero(feature_to_column == index) for index in columns])

    def __call__(self, x: np.ndarray) -> Content:
        vectors = np.empty((len(x), len(self.scaler.columns)), np.float32)
        for chunk in iter_row_chunks(*x.shape):
            vectors[chunk] = normalise_rows(self.scaler(x[chunk]))
        column_values = np.empty((len(x), len(self.compared_features)), np.float32)
        for column, features in zip(column_values.T, self.compared_features, strict=True):
            encoded = x[:, features]
            column[:] = encoded[:, 0] if len(features) == 1 else _decode_one_hot(encoded)
        reduced_vectors = (
            vectors
            if self.principal_axes is None
            else normalise_rows(vectors @ self.principal_axes)
        )
        categorical_mask = np.array([len(features) > 1 for features in self.compared_features])
        return Content(vectors, reduced_vectors, column_values, categorical_mask)


def normalise_rows(x: np.ndarray) -> np.ndarray:
    """Scale each non-zero row of `x` to L2 norm 1 in place, and return `x`."""
    x /= np.sqrt(np.einsum("ij,ij->i", x, x)).clip(1e-18)[:, None]
    return x


def _decode_one_hot(one_hot: np.ndarray) -> np.ndarray:
    return np.where(one_hot.max(1) > 0, one_hot.argmax(1), np.nan)


def _select_compared_columns(
    x: np.ndarray, scaler: Scaler, feature_to_column: np.ndarray, edges: np.ndarray, seed: int
) -> np.ndarray:
    columns, groups = np.unique(feature_to_column[scaler.columns], return_inverse=True)
    if len(columns) <= MAX_COMPARED_COLUMNS:
        return columns
    sample_size = min(edges.shape[1], max(1000, CORRELATION_SAMPLE_CELLS // x.shape[1]))
    sample = np.random.default_rng(seed).choice(edges.shape[1], sample_size, replace=False)
    source_x, target_x = (scaler(x[nodes]) for nodes in edges[:, sample])
    # A missing value contributes 0, so a column that is rarely observed is rarely selected.
    products = (source_x * target_x).clip(-9, 9).sum(0) / max(1, sample_size)
    weights = np.square(scaler.deviation / (scaler.high - scaler.low))
    correlations = np.abs(np.bincount(groups, products * weights) / np.bincount(groups, weights))
    top = np.argsort(-correlations, kind="stable")[:MAX_COMPARED_COLUMNS]
    return columns[np.sort(top[correlations[top] > MIN_CORRELATION])]
