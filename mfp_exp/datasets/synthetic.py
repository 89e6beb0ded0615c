"""A seeded graph of any size with heavy-tailed degrees and class-dependent features."""

from typing import Annotated

import numpy as np

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.graph import Graph
from mfp_exp.errors import InputError
from mfp_exp.settings import (
    AtLeastTwo,
    Count,
    Fraction,
    NonNegative,
    Whole,
    check_arguments,
    make_number_rule,
)
from mfp_exp.utils.memory import require_memory

CHUNK_SIZE = 2**20

Tail = Annotated[
    float, make_number_rule("a number from 0 to below 1", lambda value: 0 <= value < 1)
]


@check_arguments
def synthetic(
    *,
    num_nodes: AtLeastTwo = 4000,
    num_features: Count = 64,
    num_classes: AtLeastTwo = 5,
    degree: NonNegative = 10,
    homophily: Fraction = 0.8,
    signal: NonNegative = 0.5,
    tail: Tail = 0.5,
    seed: Whole = 0,
    directed: bool = False,
) -> Graph:
    """Generate a labelled graph whose features are unit Gaussians around class centres.

    Args:
        num_nodes: The number of nodes.
        num_features: The number of feature columns.
        num_classes: The number of classes, all of nearly equal size.
        degree: The mean degree, before duplicate edges are merged.
        homophily: The expected fraction of edges within a class.
        signal: The standard deviation of the class centres.
        tail: The exponent of the degree distribution, as in `sample_planted_edges`.
        seed: The random seed.
        directed: Whether to keep edge directions.
    """
    edge_count = round(num_nodes * degree / 2)
    description = f"a synthetic graph of {num_nodes:,} nodes and {2 * edge_count:,} edges"
    require_memory(num_nodes * (4 * num_features + 64) + 24 * edge_count, description)
    rng = np.random.default_rng(seed)
    edges, y = sample_planted_edges(num_nodes, edge_count, num_classes, homophily, tail, rng)
    adjacency = Adjacency.from_edges(edges, num_nodes, directed=directed)
    del edges
    centres = signal * rng.standard_normal((num_classes, num_features), np.float32)
    x = rng.standard_normal((num_nodes, num_features), np.float32)
    chunk_rows = max(1, CHUNK_SIZE // num_features)
    for start in range(0, num_nodes, chunk_rows):
        x[start : start + chunk_rows] += centres[y[start : start + chunk_rows]]
    return Graph(x, adjacency, y)


@check_arguments
def in_versus_out(
    *,
    num_nodes: AtLeastTwo = 4000,
    num_features: Count = 4,
    degree: NonNegative = 10,
    seed: Whole = 0,
    directed: bool = False,
) -> Graph:
    """Generate a graph whose labels depend on edge direction (after Rossi et al., 2023).

    Edges are random and features are N(0, 1). A node has class 1 if the first feature's mean is
    higher over its in-neighbours than its out-neighbours. The arguments are those of `synthetic`.
    """
    graph = synthetic(
        num_nodes=num_nodes,
        num_features=num_features,
        degree=degree,
        num_classes=2,
        homophily=0.5,
        signal=0,
        tail=0,
        seed=seed,
        directed=True,
    )
    incoming, outgoing = (
        direction.neighbour_mean_matrix @ graph.x[:, 0] for direction in graph.adjacency.directions
    )
    adjacency = graph.adjacency if directed else graph.adjacency.undirected
    return Graph(graph.x, adjacency, (incoming > outgoing).astype(np.int64))


def sample_planted_edges(
    num_nodes: int,
    edge_count: int,
    num_classes: int,
    homophily: float,
    tail: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Sample the edges of a planted partition graph with shuffled node indices.

    Args:
        num_nodes: The number of nodes.
        edge_count: The number of edges to sample, duplicates included.
        num_classes: The number of classes.
        homophily: The probability that an edge lies within a class.
        tail: The r-th node of a class is sampled in proportion to r^-tail. 0 gives uniform degrees,
            and 0.5 the power law of preferential attachment.
        rng: The random generator.

    Returns:
        The 2 x edge_count edges, and the class of each node.
    """
    if num_classes > num_nodes:
        raise InputError(f"num_classes must be at most num_nodes={num_nodes}, got {num_classes}")
    permutation = rng.permutation(num_nodes).astype(np.int32)
    y = np.empty(num_nodes, np.int64)
    y[permutation] = np.arange(num_nodes) % num_classes
    class_sizes = np.bincount(y)
    edges = np.empty((2, edge_count), np.int32)
    for start in range(0, edge_count, CHUNK_SIZE):
        count = min(CHUNK_SIZE, edge_count - start)
        source_classes = rng.integers(num_classes, size=count)
        shift = rng.integers(1, num_classes, size=count) * (rng.random(count) >= homophily)
        for endpoint, classes in enumerate(
            [source_classes, (source_classes + shift) % num_classes]
        ):
            rank = (rng.random(count) ** (1 / (1 - tail)) * class_sizes[classes]).astype(np.int64)
            edges[endpoint, start : start + count] = permutation[rank * num_classes + classes]
    return edges, y
