"""Candidate generation: a short list of targets to score for each source node."""

import numpy as np
from numba import njit

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.link_prediction.paths import HUB_DEGREE, NeighbourLists, sum_common_neighbours
from mfp_exp.link_prediction.similarity_search import find_similar_rows
from mfp_exp.utils.threads import run_over_range

# The third step of the walks starts from this many two-hop nodes, those with the most mass.
THIRD_HOP_START_COUNT = 24
# A walk through a hub reaches only this many of its neighbours, at a regular stride.
HUB_SAMPLE_SIZE = 64
# The largest fraction of the walk candidates that is reserved for nodes within two hops.
MAX_TWO_HOP_FRACTION = 0.9
TRIANGLE_SAMPLE_SIZE = 2000
MAX_SIMILAR_NODES = 32


class CandidateGenerator:
    """Lists the likeliest ends of short walks, then similar nodes, then nodes of high in-degree.

    Args:
        adjacency: The graph.
        embeddings: N x d vectors whose inner products measure similarity, or None.
        count: The maximum number of candidates for each source.
        seed: Seeds the similarity search.
    """

    def __init__(
        self, adjacency: Adjacency, embeddings: np.ndarray | None, count: int, seed: int
    ) -> None:
        self.count = min(count, adjacency.num_nodes - 1)
        self.neighbours = NeighbourLists.from_adjacency(adjacency.without_loops)
        self.outgoing = NeighbourLists.from_adjacency(adjacency.outgoing)
        self.two_hop_fraction = min(
            MAX_TWO_HOP_FRACTION, 2 * _estimate_triangle_fraction(adjacency.without_loops)
        )
        self.nodes_by_in_degree = np.argsort(-adjacency.incoming.row_lengths, kind="stable")
        self.similar_nodes = np.empty((adjacency.num_nodes, 0), np.int32)
        if embeddings is not None and embeddings.shape[1] and self.count >= 5:
            similar_count = min(self.count // 5, MAX_SIMILAR_NODES)
            self.similar_nodes = find_similar_rows(embeddings, similar_count, seed)

    def __call__(self, sources: np.ndarray) -> np.ndarray:
        """Return distinct non-neighbours of each source, shape (sources, count), padded with -1."""
        sources, out = sources.astype(np.int64), np.full((len(sources), self.count), -1, np.int64)

        def select_range(start: int, stop: int) -> None:
            _select_candidates(
                self.neighbours,
                self.outgoing,
                self.two_hop_fraction,
                self.similar_nodes,
                self.nodes_by_in_degree,
                sources[start:stop],
                out[start:stop],
            )

        run_over_range(select_range, len(sources), grain=256)
        return out


def _estimate_triangle_fraction(neighbours: Adjacency) -> float:
    """Return the fraction of edges in a triangle. A bipartite graph has 0, and needs odd walks."""
    indptr, indices = neighbours.indptr, neighbours.indices
    entries = np.arange(0, len(indices), len(indices) // TRIANGLE_SAMPLE_SIZE + 1)
    edges = np.stack([np.searchsorted(indptr, entries, "right") - 1, indices[entries]])
    common_counts = sum_common_neighbours(neighbours, neighbours, neighbours, edges)[:, 0]
    return np.count_nonzero(common_counts) / max(1, len(entries))


@njit(cache=True, nogil=True)
def _push_mass(
    neighbours: NeighbourLists,
    node: np.int64,
    weight: float,
    mass: np.ndarray,
    reached: np.ndarray,
    reached_count: np.int64,
) -> np.int64:
    """Divide `weight` among the neighbours of `node`, and append the new ones to `reached`.

    Returns:
        The new `reached_count`.
    """
    start, stop = neighbours.indptr[node], neighbours.indptr[node + 1]
    stride = 1 if stop - start <= HUB_DEGREE else (stop - start) // HUB_SAMPLE_SIZE
    for entry in range(start, stop, stride):
        neighbour = neighbours.indices[entry]
        if mass[neighbour] == 0:
            reached[reached_count] = neighbour
            reached_count += 1
        mass[neighbour] += weight / (stop - start)
    return reached_count


@njit(cache=True, nogil=True)
def _select_top_nodes(mass: np.ndarray, nodes: np.ndarray, out: np.ndarray) -> int:
    """Write the `nodes` with the most `mass` to the start of `out`, and return their number."""
    # `out` is a min-heap. mass[-1] is always 0, so -1 marks an empty slot.
    for index in range(len(out)):
        out[index] = -1
    for node in nodes[: len(nodes) if len(out) else 0]:
        if mass[node] > mass[out[0]]:
            index, child = 0, 1
            while child < len(out):
                child += child + 1 < len(out) and mass[out[child + 1]] < mass[out[child]]
                if mass[out[child]] >= mass[node]:
                    break
                out[index], index, child = out[child], child, 2 * child + 1
            out[index] = node
    selected_count = 0
    for index in range(len(out)):
        node, out[index] = out[index], -1
        if node >= 0:
            out[selected_count] = node
            selected_count += 1
    return selected_count


@njit(cache=True, nogil=True)
def _select_candidates(
    neighbours: NeighbourLists,
    outgoing: NeighbourLists,
    two_hop_fraction: float,
    similar_nodes: np.ndarray,
    nodes_by_in_degree: np.ndarray,
    sources: np.ndarray,
    out: np.ndarray,
) -> None:
    node_count, count, similar_count = len(nodes_by_in_degree), out.shape[1], similar_nodes.shape[1]
    walk_quota = count - count // 20 - similar_count
    mass, reached = np.zeros(node_count + 1), np.empty(node_count, np.int64)
    # A node is excluded from the current row if its stamp is row + 1, so no reset is needed.
    stamps = np.zeros(node_count)
    third_hop_starts = np.empty(THIRD_HOP_START_COUNT, np.int64)
    start_weights = np.empty(THIRD_HOP_START_COUNT)
    for row in range(len(sources)):
        source, reached_count = sources[row], np.int64(0)
        start, stop = neighbours.indptr[source], neighbours.indptr[source + 1]
        for entry in range(start, stop):
            reached_count = _push_mass(
                neighbours, np.int64(neighbours.indices[entry]), 1.0, mass, reached, reached_count
            )
        mass[source] = 0
        two_hop_count = reached_count
        start_count = _select_top_nodes(mass, reached[:reached_count], third_hop_starts)
        for index in range(start_count):
            start_weights[index] = mass[third_hop_starts[index]]
        # The source is already in `reached`, and a non-zero mass prevents a second entry.
        mass[source] = 1
        for index in range(start_count):
            node, weight = third_hop_starts[index], start_weights[index]
            reached_count = _push_mass(neighbours, node, weight, mass, reached, reached_count)
        mass[source], stamps[source] = 0, row + 1
        for entry in range(outgoing.indptr[source], outgoing.indptr[source + 1]):
            mass[outgoing.indices[entry]], stamps[outgoing.indices[entry]] = 0, row + 1
        # In-neighbours without a reverse edge come first.
        size = 0
        for entry in range(start, stop):
            neighbour = neighbours.indices[entry]
            if stamps[neighbour] <= row and size < walk_quota * MAX_TWO_HOP_FRACTION:
                out[row, size], mass[neighbour] = neighbour, 0
                size += 1
        two_hop_quota = min(two_hop_count, int(two_hop_fraction * (walk_quota - size)))
        size += _select_top_nodes(
            mass, reached[two_hop_count:reached_count], out[row, size : walk_quota - two_hop_quota]
        )
        size += _select_top_nodes(mass, reached[:two_hop_count], out[row, size:walk_quota])
        for index in range(reached_count):
            mass[reached[index]] = 0
        for index in range(size):
            stamps[out[row, index]] = row + 1
        for index in range(similar_count + node_count):
            if size == count:
                break
            rank = index - similar_count
            target = (
                np.int64(similar_nodes[source, index]) if rank < 0 else nodes_by_in_degree[rank]
            )
            if target >= 0 and stamps[target] <= row:
                out[row, size], stamps[target] = target, row + 1
                size += 1
