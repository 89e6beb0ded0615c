"""Sums over the paths of one to four edges between the nodes of each pair.

The kernels expand a source once for all of its pairs, so pairs must be sorted by source.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.utils.threads import run_over_range

# Long paths skip nodes of a higher degree, which carry little signal and cost quadratic time.
HUB_DEGREE = 512
# Paths of four edges are summed only if each endpoint starts at most this many of up to two.
MAX_TWO_HOP_VOLUME = 256
# One binary search takes as long as scanning this many neighbours.
BINARY_SEARCH_COST = 16
MIN_PAIRS_PER_THREAD = 4096


class NeighbourLists(NamedTuple):
    """The CSR structure of an adjacency, in the types that the kernels are compiled for."""

    indptr: np.ndarray
    indices: np.ndarray

    @classmethod
    def from_adjacency(cls, adjacency: Adjacency) -> "NeighbourLists":
        return cls(adjacency.indptr.astype(np.int64), adjacency.indices)


def is_edge(adjacency: Adjacency, pairs: np.ndarray) -> np.ndarray:
    """Return for each of the 2 x P `pairs` whether there is an edge from source to target."""
    return _find_edges(NeighbourLists.from_adjacency(adjacency.outgoing), *_as_int64(pairs))


def is_non_edge(adjacency: Adjacency, pairs: np.ndarray) -> np.ndarray:
    """Return for each of the 2 x P `pairs` whether it is neither an edge nor a self-loop."""
    return (pairs[0] != pairs[1]) & ~is_edge(adjacency, pairs)


def encode_pairs(pairs: np.ndarray) -> np.ndarray:
    """Return one int64 key for each of the 2 x P `pairs`. Keys sort by source, then target."""
    return pairs[0].astype(np.int64) << 32 | pairs[1]


def deduplicate_pairs(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the 2 x U unique `pairs`, sorted by source, and the P indices that restore `pairs`."""
    keys, inverse = np.unique(encode_pairs(pairs), return_inverse=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF]), inverse


def sum_common_neighbours(
    first: Adjacency, last: Adjacency, neighbours: Adjacency, pairs: np.ndarray
) -> np.ndarray:
    """Sum over the paths u-a-v of each pair (u, v), including those through hubs.

    Args:
        first: Row u lists the candidates for a.
        last: Row v lists the candidates for a.
        neighbours: The undirected graph without self-loops, which defines the degrees.
        pairs: 2 x P node indices, sorted by source.

    Returns:
        P x 3 sums: of 1, of 1 / degree(a), which is resource allocation, and of its weighted form.
    """
    sources, targets = _as_int64(pairs)
    out = np.zeros((len(sources), 3))
    first_weights, last_weights = (
        np.ones(0) if adjacency.weights is None else adjacency.weights
        for adjacency in (first, last)
    )
    graph_arrays = (
        NeighbourLists.from_adjacency(first),
        NeighbourLists.from_adjacency(last),
        first_weights,
        last_weights,
        neighbours.row_lengths.astype(np.float64),
        neighbours.degree,
    )

    def sum_range(start: int, stop: int) -> None:
        _sum_two_hops(*graph_arrays, sources[start:stop], targets[start:stop], out[start:stop])

    run_over_range(sum_range, len(sources), grain=MIN_PAIRS_PER_THREAD)
    return out


def sum_long_paths(
    first: Adjacency, second: Adjacency, last: Adjacency, neighbours: Adjacency, pairs: np.ndarray
) -> np.ndarray:
    """Sum over the paths u-a-b-v and u-a-b-c-v of each pair (u, v) that avoid hubs.

    Args:
        first: Row u lists the candidates for a.
        second: Row a, and row c, list the candidates for b.
        last: Row v lists the candidates for the node before v.
        neighbours: The undirected graph without self-loops, which defines the degrees.
        pairs: 2 x P node indices, sorted by source.

    Returns:
        P x 3 sums: of 1 and of 1 / (degree(a) degree(b)) over three edges, and of the inverse
        degree product over four edges, which is NaN above `MAX_TWO_HOP_VOLUME`.
    """
    sources, targets = _as_int64(pairs)
    out, degree = np.zeros((len(sources), 3)), neighbours.row_lengths
    graph_arrays = (
        NeighbourLists.from_adjacency(first),
        NeighbourLists.from_adjacency(second),
        NeighbourLists.from_adjacency(last),
        np.where(degree > HUB_DEGREE, 0, 1 / degree.clip(1)),
    )

    def sum_range(start: int, stop: int) -> None:
        _sum_long_paths(*graph_arrays, sources[start:stop], targets[start:stop], out[start:stop])

    run_over_range(sum_range, len(sources), grain=MIN_PAIRS_PER_THREAD)
    return out


def _as_int64(pairs: np.ndarray) -> np.ndarray:
    # One dtype and layout, so that each kernel is compiled once.
    return np.ascontiguousarray(pairs, np.int64)


@njit(cache=True, nogil=True)
def _find_entry(neighbours: NeighbourLists, node: int, neighbour: int | np.int64) -> int:
    """Return the index of `neighbour` in `neighbours.indices` within the row `node`, or -1."""
    low, high = neighbours.indptr[node], neighbours.indptr[node + 1]
    while low < high:
        middle = (low + high) >> 1
        if neighbours.indices[middle] == neighbour:
            return middle
        if neighbours.indices[middle] < neighbour:
            low = middle + 1
        else:
            high = middle
    return -1


@njit(cache=True, nogil=True)
def _find_edges(neighbours: NeighbourLists, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    out = np.empty(len(sources), np.bool_)
    for pair in range(len(sources)):
        out[pair] = _find_entry(neighbours, sources[pair], targets[pair]) >= 0
    return out


@njit(cache=True, nogil=True)
def _sum_two_hops(
    first: NeighbourLists,
    last: NeighbourLists,
    first_weights: np.ndarray,
    last_weights: np.ndarray,
    degree: np.ndarray,
    weighted_degree: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    out: np.ndarray,
) -> None:
    # An entry is valid only if it lies in the current source's row, so no reset is needed.
    node_to_entry, start, stop = np.zeros(len(degree), np.int64) - 1, 0, 0
    for pair in range(len(sources)):
        source, target = sources[pair], targets[pair]
        if pair == 0 or source != sources[pair - 1]:
            start, stop = first.indptr[source], first.indptr[source + 1]
            for first_entry in range(start, stop):
                node_to_entry[first.indices[first_entry]] = first_entry
        target_start, target_stop = last.indptr[target], last.indptr[target + 1]
        use_search = BINARY_SEARCH_COST * (stop - start) < target_stop - target_start
        for entry in range(start, stop) if use_search else range(target_start, target_stop):
            if use_search:
                first_entry = entry
                last_entry = _find_entry(last, target, np.int64(first.indices[entry]))
            else:
                first_entry, last_entry = node_to_entry[last.indices[entry]], entry
            if last_entry >= 0 and start <= first_entry < stop:
                a = first.indices[first_entry]
                out[pair, 0] += 1
                out[pair, 1] += 1 / degree[a]
                if len(first_weights):
                    out[pair, 2] += (
                        first_weights[first_entry] / weighted_degree[a] * last_weights[last_entry]
                    )


@njit(cache=True, nogil=True)
def _sum_long_paths(
    first: NeighbourLists,
    second: NeighbourLists,
    last: NeighbourLists,
    inverse_degree: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    out: np.ndarray,
) -> None:
    """`inverse_degree` is 0 for a hub."""
    node_count = len(inverse_degree)
    # For each node, the number and the total weight of the two-edge paths from the source.
    path_sums = np.zeros((node_count, 2))
    # True for reached nodes that are not hubs. At one byte a node, it fits in the CPU cache.
    is_traversable = np.zeros(node_count, np.bool_)
    reached, reached_count, source_volume = np.empty(node_count, np.int64), 0, 0
    for pair in range(len(sources)):
        source, target = sources[pair], targets[pair]
        if pair == 0 or source != sources[pair - 1]:
            for index in range(reached_count):
                path_sums[reached[index], 0] = path_sums[reached[index], 1] = 0
                is_traversable[reached[index]] = False
            reached_count, source_volume = 0, first.indptr[source + 1] - first.indptr[source]
            for first_entry in range(first.indptr[source], first.indptr[source + 1]):
                a = first.indices[first_entry]
                if inverse_degree[a] > 0:
                    source_volume += second.indptr[a + 1] - second.indptr[a]
                    for second_entry in range(second.indptr[a], second.indptr[a + 1]):
                        b = second.indices[second_entry]
                        if path_sums[b, 0] == 0:
                            reached[reached_count], is_traversable[b] = b, inverse_degree[b] > 0
                            reached_count += 1
                        path_sums[b, 0] += 1
                        path_sums[b, 1] += inverse_degree[a]
        start, stop = last.indptr[target], last.indptr[target + 1]
        if BINARY_SEARCH_COST * reached_count < stop - start:
            for b in reached[:reached_count]:
                if is_traversable[b] and _find_entry(last, target, b) >= 0:
                    out[pair, 0] += path_sums[b, 0]
                    out[pair, 1] += path_sums[b, 1] * inverse_degree[b]
        else:
            for b in last.indices[start:stop]:
                if is_traversable[b]:
                    out[pair, 0] += path_sums[b, 0]
                    out[pair, 1] += path_sums[b, 1] * inverse_degree[b]
        budget = MAX_TWO_HOP_VOLUME - (stop - start) if source_volume <= MAX_TWO_HOP_VOLUME else -1
        for last_entry in range(start, stop):
            c = last.indices[last_entry]
            budget -= (second.indptr[c + 1] - second.indptr[c]) * (inverse_degree[c] > 0)
            if budget < 0:
                break
            if inverse_degree[c] > 0:
                for second_entry in range(second.indptr[c], second.indptr[c + 1]):
                    b = second.indices[second_entry]
                    out[pair, 2] += path_sums[b, 1] * inverse_degree[b] * inverse_degree[c]
        if budget < 0:
            out[pair, 2] = np.nan
