"""A link reconstruction attack: an adversary who knows no edge links each row to its nearest."""

from typing import NamedTuple

import numpy as np

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.privacy.inference import reduce_width

NEAREST_COUNT = 10
# The number of query nodes is chosen to compare MAX_PAIRS pairs of rows, within these limits.
MAX_PAIRS, MIN_QUERY_NODES, MAX_QUERY_NODES = 2 * 10**7, 100, 1000
PAIRS_PER_BLOCK = 2**22


class EdgeRecovery(NamedTuple):
    """The field names are the audit's metric keys."""

    precision: float
    """The fraction of a node's `NEAREST_COUNT` nearest rows that are its neighbours."""
    chance: float
    """The precision of uniformly random rows."""
    strength: float
    """The precision scaled from 0 at `chance` to 1 at its maximum, or 0 if not significant."""


def measure_edge_recovery(x: np.ndarray, adjacency: Adjacency, seed: int) -> EdgeRecovery | None:
    """Score the attack on `x`, of shape (nodes, features). Return None if there are no edges."""
    loopless, random = adjacency.without_loops, np.random.default_rng(seed)
    # Shuffled, so that the order of the rows breaks no tie.
    order, nearest_count = random.permutation(len(x)), min(NEAREST_COUNT, len(x) - 1)
    rows = reduce_width(x, seed)[order].astype(np.float32, copy=False)
    rows -= rows.mean(0)
    squared_norms = np.einsum("ij,ij->i", rows, rows)
    query_count = np.clip(MAX_PAIRS // len(x), MIN_QUERY_NODES, MAX_QUERY_NODES)
    query_rows = random.permutation(np.flatnonzero(loopless.row_lengths[order]))[:query_count]
    if not len(query_rows):
        return None
    precisions = []
    block_count = min(len(query_rows), -(-len(query_rows) * len(x) // PAIRS_PER_BLOCK))
    for block in np.array_split(query_rows, block_count):
        distances = squared_norms - 2 * rows[block] @ rows.T
        distances[np.arange(len(block)), block] = np.inf
        nearest = order[distances.argpartition(nearest_count - 1)[:, :nearest_count]]
        for node, candidates in zip(order[block], nearest, strict=True):
            neighbours = loopless.indices[loopless.indptr[node] : loopless.indptr[node + 1]]
            precisions.append(np.isin(candidates, neighbours).mean())
    degrees = loopless.row_lengths[order[query_rows]]
    baseline = degrees.mean() / (len(x) - 1)
    max_precision = degrees.clip(max=nearest_count).mean() / nearest_count
    margin = np.mean(precisions) - baseline
    is_significant = margin > 4 * np.std(precisions) / len(precisions) ** 0.5 + 1e-9
    strength = margin / (max_precision - baseline) if is_significant else 0
    return EdgeRecovery(float(np.mean(precisions)), float(baseline), float(strength))
