"""Hold out edges of a graph, before anything is propagated on it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mfp_exp.data.adjacency import Adjacency


class EdgeSplit(NamedTuple):
    train: Adjacency
    """The graph without the held-out edges."""
    validation: np.ndarray
    """2 x V node indices."""
    test: np.ndarray
    """2 x T node indices."""


def split_edges(
    adjacency: Adjacency, seed: int, validation_fraction: float, test_fraction: float
) -> EdgeSplit:
    """Split the edges at random. In a directed graph, an edge and its reverse are independent."""
    edges = adjacency.list_edges()[0]
    order = np.random.default_rng(seed).permutation(edges.shape[1])
    validation_count = int(validation_fraction * len(order))
    held_out = order[: validation_count + int(test_fraction * len(order))]
    validation, test = (edges[:, np.sort(part)] for part in np.split(held_out, [validation_count]))
    return EdgeSplit(remove_edges(adjacency, held_out), validation, test)


def remove_edges(adjacency: Adjacency, indices: np.ndarray) -> Adjacency:
    """Return the graph without these `indices` into `list_edges()`, and with default self-loops."""
    edges, weights = adjacency.list_edges()
    keep_mask = np.ones(edges.shape[1], bool)
    keep_mask[indices] = False
    weights = None if weights is None else weights[keep_mask]
    remaining = Adjacency.from_edges(
        edges[:, keep_mask], adjacency.num_nodes, weights, directed=adjacency.directed
    )
    return replace(remaining, keys=adjacency.keys, added_mask=adjacency.added_mask)
