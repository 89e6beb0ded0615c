"""A few bytes for each node, from which a later graph's rows are recognised as the same nodes."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.coded_matrix import FeatureMatrix
from mfp_exp.settings import Storable

MAX_FEATURES, BIN_COUNT, NEIGHBOUR_COUNT = 16, 16, 4
MISSING_BIN, NO_NODE = BIN_COUNT, -1
# Features, bins and random agreement rates are estimated on this many rows.
SAMPLE_SIZE, MAX_SAMPLED_CELLS, CHUNK_ROWS = 2048, 250_000, 65_536
# Agreement counts if it covers this fraction of the range above random (Cohen's kappa).
MIN_KAPPA = 0.5
MIN_CORRELATION = 0.8
# Equal features identify all rows, or one row, if their probability is below 2^-bits.
GRAPH_BITS, ROW_BITS = 16, 8
# Row offsets that serve as unrelated nodes, as generators lay out communities regularly.
CONTROL_SHIFTS = range(1, 9)


class Comparison(NamedTuple):
    """The result of comparing the features, or the edges, of the rows that two graphs share."""

    agrees: bool | None
    """None if there is nothing to compare."""
    conclusive: bool
    """Whether the agreement is too specific for two outputs of one generator."""
    supported: np.ndarray
    contradicted: np.ndarray
    """Like `supported`, a mask over the shared rows."""
    partly_agrees: bool = False


@dataclass(frozen=True, eq=False)
class Fingerprint(Storable):
    """A few binned features and sampled neighbours of each fitted node."""

    features: np.ndarray
    """The indices of the features that best distinguish rows."""
    thresholds: np.ndarray
    """Features x (`BIN_COUNT` - 1) boundaries between quantile bins, padded with infinity."""
    bins: np.ndarray
    """Nodes x features, with `MISSING_BIN` for a missing value."""
    neighbours: np.ndarray
    """Nodes x `NEIGHBOUR_COUNT` node indices, padded with `NO_NODE`."""
    edge_count: int
    """Counted in both directions, without loops."""

    @classmethod
    def from_graph(
        cls, x: FeatureMatrix, adjacency: Adjacency, feature_mask: np.ndarray | None = None
    ) -> Self:
        """Fingerprint a graph.

        Args:
            x: Shape (nodes, features), with NaN for a missing value.
            adjacency: The edges.
            feature_mask: Shape (features,): the features that may be stored. None allows all.
        """
        candidates = np.arange(x.shape[1]) if feature_mask is None else np.flatnonzero(feature_mask)
        size = np.clip(MAX_SAMPLED_CELLS // max(1, len(candidates)), 256, SAMPLE_SIZE)
        sample = np.asarray(x[_sample_rows(len(x), size)][:, candidates], np.float32)
        differences = (sample[1:] < sample[:-1]).sum(0) + (sample[1:] > sample[:-1]).sum(0)
        selected = np.argsort(-differences, kind="stable")[:MAX_FEATURES]
        selected = selected[differences[selected] > 0]
        thresholds = np.full((len(selected), BIN_COUNT - 1), np.inf)
        for row, values in zip(thresholds, sample.T[selected], strict=True):
            boundaries = _compute_thresholds(values)
            row[: len(boundaries)] = boundaries
        features, all_nodes = candidates[selected], np.ones(len(x), bool)
        return cls(
            features,
            thresholds,
            _compute_bins(x, features, thresholds),
            _sample_neighbours(adjacency),
            int(_count_neighbours(_get_pattern(adjacency), all_nodes).sum()),
        )

    def find_unmatched_rows(
        self, x: FeatureMatrix, adjacency: Adjacency, rows: np.ndarray, *, has_ids: bool
    ) -> np.ndarray:
        """Return those of `rows` that the later graph does not confirm as the fitted nodes.

        Args:
            x: The later graph's features.
            adjacency: Its edges.
            rows: For each fitted node, the later row with its number, or `NO_NODE`.
            named: Whether the numbers are in an id column, which needs less support.
        """
        shared_mask = rows != NO_NODE
        if not shared_mask.any():
            return rows[shared_mask]
        later_bins = _compute_bins(x, self.features, self.thresholds)[rows[shared_mask]]
        features = _compare_features(self.bins[shared_mask], later_bins)
        edges = self._compare_edges(adjacency, rows)
        agreements = features.agrees, edges.agrees
        if agreements == (None, None):
            accepted = has_ids or (
                shared_mask.all() and len(x) == len(rows) and not self.edge_count
            )
        else:
            accepted = (
                False not in agreements
                or features.conclusive
                or (edges.conclusive and (features.partly_agrees or has_ids))
            )
        # Where only some rows moved, the graph as a whole still agrees.
        moved = features.contradicted & ~edges.supported | edges.contradicted & ~features.supported
        if has_ids:
            moved &= edges.contradicted
        return rows[shared_mask][moved | (not accepted)]

    def _compare_edges(self, adjacency: Adjacency, rows: np.ndarray) -> Comparison:
        shared_mask, pattern = rows != NO_NODE, _get_pattern(adjacency)
        sources, targets = rows[shared_mask], np.append(rows, NO_NODE)[self.neighbours[shared_mask]]
        is_fitted = np.zeros(adjacency.num_nodes, bool)
        is_fitted[sources] = True
        degrees = _count_neighbours(pattern, is_fitted)[sources]
        probes = (targets != NO_NODE).sum(1)
        if not probes.any() or not degrees.any():
            return Comparison(None, False, *np.zeros((2, len(sources)), bool))
        hits = _count_edges(pattern, sources, targets)[0]
        recall, sample = hits.sum() / probes.sum(), _sample_rows(len(sources), SAMPLE_SIZE)

        def measure_control(source_shift: int, target_shift: int) -> float:
            shifted = np.where(targets[sample] == NO_NODE, NO_NODE, targets[sample] + target_shift)
            hit_counts, probe_counts = _count_edges(
                pattern, sources[sample] + source_shift, shifted
            )
            return hit_counts.sum() / max(1, probe_counts.sum())

        random_rate = max(measure_control(shift, 0) for shift in CONTROL_SHIFTS)
        # Where edges were removed, what counts is the fraction of the later ones that are old.
        fitted_count = self.edge_count * probes.sum() / (self.neighbours != NO_NODE).sum()
        max_recall = min(1, degrees.sum() / fitted_count)
        standard_error = np.sqrt(
            max(random_rate * (1 - random_rate), 1 / probes.sum()) / probes.sum()
        )
        margin = max(MIN_KAPPA * (max_recall - random_rate), 3 * standard_error)
        agrees = bool(recall == 1 or recall - random_rate > margin)
        # In a lattice or a dense graph, the edges follow from the row numbers.
        conclusive = agrees and max(random_rate, measure_control(1, 1)) < recall / 2
        lost = (probes > 0) & (hits == 0) & (degrees > 0)
        # Rows moved if far more nodes lost every edge than independent removals would explain.
        expected_lost = ((1 - recall) ** probes[(probes > 0) & (degrees > 0)]).sum()
        lost &= lost.sum() > 2 * expected_lost + 5
        supported = conclusive & (hits > 0) & (2 * hits >= probes)
        return Comparison(agrees, conclusive, supported, lost)


def _compare_features(fitted: np.ndarray, later: np.ndarray) -> Comparison:
    compared, mismatches, bits = np.zeros((3, len(fitted)), np.float32)
    related, graph_bits = [], 0.0
    for before, after in zip(fitted.T, later.T, strict=True):
        observed = (before != MISSING_BIN) & (after != MISSING_BIN)
        old, new = before[observed], after[observed]
        if not len(old) or old.min() == old.max():
            continue
        frequencies = np.bincount(old) / len(old)
        random_rate = max(frequencies @ frequencies, (old[1:] == old[:-1]).mean())
        agreement = (old == new).mean()
        stable = agreement - random_rate >= MIN_KAPPA * (1 - random_rate)
        # An updated column, such as an age, is no longer equal but still correlates.
        related.append(
            stable or (new.min() < new.max() and np.corrcoef(old, new)[0, 1] >= MIN_CORRELATION)
        )
        if stable:
            graph_bits += np.log2(agreement / random_rate)
            compared += observed
            mismatches[observed] += old != new
            bits[observed] -= (old == new) * np.log2(frequencies[old])
    agrees = bool(2 * sum(related) > len(related)) if related else None
    contradicted = 2 * mismatches > compared
    supported = (bits >= ROW_BITS) & (4 * mismatches <= compared)
    conclusive = bool(agrees and graph_bits >= GRAPH_BITS)
    return Comparison(agrees, conclusive, supported, contradicted, any(related))


def _sample_rows(row_count: int, size: int) -> np.ndarray:
    return np.random.default_rng(0).choice(row_count, min(row_count, size), replace=False)


def _compute_thresholds(values: np.ndarray) -> np.ndarray:
    """Midway between distinct values, so that rounding in a file moves no value across one."""
    values = np.sort(values[~np.isnan(values)]).astype(np.float64)
    distinct = np.unique(values)
    quantiles = values[np.arange(1, BIN_COUNT) * len(values) // BIN_COUNT]
    lower = np.unique(np.searchsorted(distinct, quantiles).clip(max=len(distinct) - 2))
    return (distinct[lower] + distinct[lower + 1]) / 2


def _compute_bins(x: FeatureMatrix, features: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    bins = np.empty((len(x), len(features)), np.uint8)
    for start in range(0, len(x), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        for index, values in enumerate(np.asarray(x[rows, features], np.float32).T):
            indices = np.searchsorted(thresholds[index], values)
            bins[rows, index] = np.where(np.isnan(values), MISSING_BIN, indices)
    return bins


def _sample_neighbours(adjacency: Adjacency) -> np.ndarray:
    """Return evenly spaced neighbours of each node, shape (nodes, `NEIGHBOUR_COUNT`)."""
    counts = adjacency.row_lengths.astype(np.int64)
    neighbours = np.full((len(counts), NEIGHBOUR_COUNT), NO_NODE, np.int32)
    for slot in range(NEIGHBOUR_COUNT):
        nodes = np.flatnonzero(counts > slot)
        offsets = np.maximum(slot, (2 * slot + 1) * counts[nodes] // (2 * NEIGHBOUR_COUNT))
        targets = adjacency.indices[adjacency.indptr[nodes] + offsets]
        neighbours[nodes, slot] = np.where(targets == nodes, NO_NODE, targets)
    return neighbours


def _get_pattern(adjacency: Adjacency) -> sp.csr_array:
    # A zero-stride array of ones saves a value for every edge.
    ones = np.broadcast_to(np.int8(1), adjacency.indices.shape)
    shape = (adjacency.num_nodes,) * 2
    return sp.csr_array((ones, adjacency.indices, adjacency.indptr), shape=shape)


def _count_neighbours(pattern: sp.csr_array, node_mask: np.ndarray) -> np.ndarray:
    """Count each node's neighbours within `node_mask`, excluding the node itself."""
    counts = np.diff(pattern.indptr) if node_mask.all() else pattern @ node_mask.astype(np.int32)
    return counts - pattern.diagonal() * node_mask


def _count_edges(
    pattern: sp.csr_array, sources: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Count, for each source, the linked and the valid entries of its row of `targets`."""
    sources = np.broadcast_to(sources[:, None], targets.shape)
    valid = (targets != NO_NODE) & (targets != sources)
    valid &= np.maximum(sources, targets) < pattern.shape[0]
    linked = np.zeros(targets.shape, bool)
    if valid.any():
        linked[valid] = pattern[sources[valid], targets[valid]]
    return linked.sum(1), valid.sum(1)
