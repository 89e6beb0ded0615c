"""Vote counts for a node's category: from the graph, and from fitted rows that resemble its row."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from mfp_exp.imputation.features import ImputationFeatures
from mfp_exp.imputation.joint_model import JointGaussianModel, JointRows
from mfp_exp.imputation.neighbour_features import FOLD_COUNT
from mfp_exp.settings import Storable

# The most frequent categories that fit in this many cells are propagated beyond one hop.
MULTI_HOP_CELLS, MULTI_HOP_CATEGORY_RANGE = 2**22, (8, 64)
MAX_RELATED_COLUMNS, MAX_NUMERIC_FEATURES, NEAREST_ROW_COUNT = 6, 5, 12
# A distribution over the categories counts as this many votes.
PSEUDO_VOTES = 10


class GraphVotes:
    """Counts each category among a node's neighbours, and measures its frequency further away."""

    def __init__(self, features: ImputationFeatures, column: int) -> None:
        ranks = features.ranks[column]
        self.category_count = len(features.extractor.encoders[column].codes)
        observed_mask = ranks >= 0
        nodes = np.flatnonzero(observed_mask)
        self.indicators = sp.csr_array(
            (np.ones(len(nodes), np.float32), (nodes, ranks[nodes])),
            shape=(len(ranks), self.category_count),
        )
        self.directions = features.observed.adjacency.directions
        width = int(np.clip(MULTI_HOP_CELLS // len(ranks), *MULTI_HOP_CATEGORY_RANGE))
        frequent = self.indicators[:, : min(self.category_count, width)].toarray()
        x = np.column_stack([frequent, observed_mask]).astype(np.float32)
        self.multi_hop_means = features.propagator.compute_multi_hop_means(
            x, observed_mask[:, None]
        )

    def count_votes(self, nodes: np.ndarray) -> Iterator[np.ndarray]:
        """Yield `nodes` x categories for each edge direction, and then for each depth.

        A category that is not propagated beyond one hop is NaN there.
        """
        for adjacency in self.directions:
            means = (adjacency.neighbour_mean_matrix[nodes] @ self.indicators).toarray()
            yield means * adjacency.row_lengths[nodes, None]
        for means in self.multi_hop_means:
            masses, total = means[nodes, :-1], means[nodes, -1:]
            padding = (0, 0), (0, self.category_count - masses.shape[1])
            yield np.pad(PSEUDO_VOTES * masses / total.clip(1e-6), padding, constant_values=np.nan)


@dataclass(frozen=True)
class RowVotes(Storable):
    """Fitted rows, which vote for rows with an equal category or with close numeric values.

    A row never votes for itself. Categories are given as frequency ranks.
    """

    related_columns: list[int]
    """The indices of the most related other categorical columns."""
    related_ranks: np.ndarray
    """Those columns x fitted rows."""
    numeric_features: np.ndarray
    """The indices of the numeric encoded features that define the distance between rows."""
    feature_scales: np.ndarray
    """Their scales, which grow with the variance that the category explains."""
    points: np.ndarray
    """Fitted rows x those features, scaled."""
    ranks: np.ndarray
    folds: np.ndarray
    node_keys: np.ndarray
    """With the two above: each fitted row's category, fold and node key."""
    category_count: int

    @classmethod
    def fit(
        cls,
        features: ImputationFeatures,
        joint_model: JointGaussianModel,
        column: int,
        rows: JointRows,
    ) -> "RowVotes":
        """Store `rows`, in all of which `column` is observed."""
        extractor, nodes = features.extractor, rows.nodes
        encoders, ranks = extractor.encoders, features.ranks[column][nodes]
        related_features = joint_model.rank_related_features(features, column)
        related = dict.fromkeys(extractor.feature_to_column[related_features].tolist())
        categorical = [n for n in related if encoders[n].is_discrete][:MAX_RELATED_COLUMNS]
        numeric = [extractor.spans[n].stop - 1 for n in related if not encoders[n].is_discrete]
        values = rows.values[:, numeric]
        r_squared = np.array([_compute_adjusted_r_squared(x, ranks) for x in values.T])
        best = np.argsort(-r_squared)[:MAX_NUMERIC_FEATURES]
        best = best[r_squared[best] > 0.01]
        scales = np.sqrt(r_squared[best] / (1.05 - r_squared[best])) / values[:, best].std(0)
        return cls(
            categorical,
            np.array([features.ranks[n][nodes] for n in categorical], np.int32),
            np.array(numeric, np.int64)[best],
            scales,
            values[:, best] * scales,
            ranks,
            features.propagator.folds[nodes],
            features.observed.adjacency.node_keys[nodes],
            len(encoders[column].codes),
        )

    def count_votes(self, features: ImputationFeatures, rows: JointRows) -> Iterator[np.ndarray]:
        """Yield `rows` x categories for each related column, and twice for the nearest rows."""
        folds = features.propagator.folds[rows.nodes]
        for column, table in zip(self.related_columns, self._contingency_tables, strict=True):
            ranks, size = features.ranks[column][rows.nodes], table.shape[0] // FOLD_COUNT
            visible_mask = ~np.isnan(rows.residuals[:, features.extractor.spans[column].start])
            ranks = np.where(visible_mask & (ranks >= 0) & (ranks < size), ranks, size - 1)
            yield table[folds * size + ranks].toarray()
        if len(self.numeric_features):
            node_keys = features.observed.adjacency.node_keys[rows.nodes]
            yield from self._count_nearest_votes(rows, node_keys)

    @cached_property
    def _contingency_tables(self) -> list[sp.csr_array]:
        """For each related column: (fold, its category) x category, counted in the other folds.

        The last row of each fold is empty, and serves a missing or unseen category.
        """
        tables = []
        for ranks in self.related_ranks:
            size = ranks.max(initial=0) + 2
            folds, rows = np.nonzero((self.folds != np.arange(FOLD_COUNT)[:, None]) & (ranks >= 0))
            coordinates = folds * size + ranks[rows], self.ranks[rows]
            ones = np.ones(len(rows), np.float32)
            tables.append(
                sp.csr_array((ones, coordinates), shape=(FOLD_COUNT * size, self.category_count))
            )
        return tables

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    def _count_nearest_votes(self, rows: JointRows, node_keys: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the nearest rows' votes with equal weights, and with weights 4 / position²."""
        k = np.arange(1, min(NEAREST_ROW_COUNT + 1, len(self.points)) + 1)
        nearest = self._tree.query(
            rows.values[:, self.numeric_features] * self.feature_scales, k, eps=0.3
        )[1]
        is_other = self.node_keys[nearest] != node_keys[:, None]
        positions, shape = is_other.cumsum(1), (len(nearest), self.category_count)
        coordinates = np.repeat(np.arange(len(nearest)), len(k)), self.ranks[nearest].ravel()
        uniform = is_other * (positions <= NEAREST_ROW_COUNT)
        for weights in (uniform, is_other * 4 / positions.clip(1) ** 2):
            yield sp.coo_array((weights.ravel() * 1.0, coordinates), shape).toarray()


def _compute_adjusted_r_squared(values: np.ndarray, ranks: np.ndarray) -> float:
    """Return the fraction of the variance of `values` that the categories `ranks` explain."""
    counts, sums = np.bincount(ranks), np.bincount(ranks, values - values.mean())
    total = values.var() * len(values)
    degrees_of_freedom = len(values) - np.count_nonzero(counts)
    within = (total - (sums**2 / counts.clip(1)).sum()) / max(1, degrees_of_freedom)
    return float(1 - within / values.var()) if total > 1e-9 and degrees_of_freedom > 0 else 0.0
