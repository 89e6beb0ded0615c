"""Negative sampling: uniform non-edges, and nearby ones at the ends of short random walks."""

from dataclasses import dataclass

import numpy as np

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.link_prediction.paths import HUB_DEGREE, is_non_edge

MAX_REJECTION_ROUNDS = 20


@dataclass(frozen=True)
class NonEdgeSampler:
    """The mixture of training negatives. Each field is a number of samples per training edge."""

    uniform_rate: float = 1.0
    reverse_rate: float = 0.5
    """Of reversed edges, in a directed graph only."""
    two_hop_rate: float = 1.0
    three_hop_rate: float = 1.0

    def sample_pairs(
        self, adjacency: Adjacency, edge_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return 2 x P pairs for `edge_count` training edges.

        They include edges and self-loops, as resampling those would invalidate `compute_density`.
        """
        neighbours = adjacency.without_loops
        uniform_count = round(self.uniform_rate * edge_count)
        samples = [rng.integers(adjacency.num_nodes, size=(2, uniform_count))]
        rates = (self.reverse_rate * adjacency.directed, self.two_hop_rate, self.three_hop_rate)
        for steps, rate in enumerate(rates if len(neighbours.indices) else (), 1):
            starts = rng.choice(neighbours.indices, round(rate * edge_count))
            samples.append(np.stack([starts, _sample_walk_ends(neighbours, starts, steps, rng)]))
        return np.hstack(samples)

    def compute_density(
        self,
        adjacency: Adjacency,
        has_reverse: np.ndarray | float,
        two_hop_weights: np.ndarray,
        three_hop_weights: np.ndarray,
    ) -> np.ndarray:
        """Return the expected number of samples of each of P pairs, per training edge.

        Args:
            adjacency: The graph that `sample_pairs` is given.
            has_reverse: Whether each pair's reverse is an edge, or 0 for an undirected graph.
            two_hop_weights: Column 1 of `sum_common_neighbours`.
            three_hop_weights: Column 1 of `sum_long_paths`.
        """
        walk_weights = (
            self.reverse_rate * has_reverse
            + self.two_hop_rate * two_hop_weights
            + self.three_hop_rate * three_hop_weights
        )
        ordered_density = self.uniform_rate / adjacency.num_nodes**2
        ordered_density += walk_weights / max(1, len(adjacency.without_loops.indices))
        return ordered_density * (1 if adjacency.directed else 2)


def sample_non_edges(adjacency: Adjacency, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return 2 x `count` uniform non-edges, with replacement; fewer in a near-complete graph."""
    non_edges = np.empty((2, 0), np.int64)
    for _ in range(MAX_REJECTION_ROUNDS):
        pairs = rng.integers(adjacency.num_nodes, size=(2, 2 * count))
        non_edges = np.hstack([non_edges, pairs[:, is_non_edge(adjacency, pairs)]])
        if non_edges.shape[1] >= count:
            break
    return non_edges[:, :count]


def sample_hard_negatives(
    train_graph: Adjacency,
    full_graph: Adjacency,
    sources: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sample for each source `count` distinct nodes to which it has no edge in `full_graph`.

    They are the ends of walks of two and three steps in `train_graph`, and then uniform nodes.

    Returns:
        Node indices, shape (sources, count), padded with -1.
    """
    neighbours, starts = train_graph.without_loops, np.repeat(sources, 2 * count)
    walk_ends = np.stack([_sample_walk_ends(neighbours, starts, steps, rng) for steps in (2, 3)], 1)
    uniform_nodes = rng.integers(train_graph.num_nodes, size=(len(sources), 2 * count))
    targets = np.hstack([walk_ends.reshape(len(sources), 4 * count), uniform_nodes])
    rows = np.repeat(np.arange(len(sources)), targets.shape[1])
    valid_mask: np.ndarray = np.zeros(targets.size, bool)
    first_indices = np.unique(rows * train_graph.num_nodes + targets.ravel(), return_index=True)[1]
    valid_mask[first_indices] = True
    valid_mask &= is_non_edge(full_graph, np.stack([sources[rows], targets.ravel()]))
    valid_mask = valid_mask.reshape(targets.shape)
    selected = np.argsort(~valid_mask, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(np.where(valid_mask, targets, -1), selected, 1)


def _sample_walk_ends(
    neighbours: Adjacency, starts: np.ndarray, steps: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the last node of a random walk from each start, or the start if the walk is blocked.

    As in `sum_long_paths`, a hub blocks a walk of three steps.
    """
    degree, ends = neighbours.row_lengths, starts.copy()
    active = np.flatnonzero(degree[starts])
    for step in range(steps):
        if steps > 2 and step:
            blocked = degree[ends[active]] > HUB_DEGREE
            ends[active[blocked]], active = starts[active[blocked]], active[~blocked]
        nodes = ends[active]
        ends[active] = neighbours.indices[neighbours.indptr[nodes] + rng.integers(degree[nodes])]
    return ends
