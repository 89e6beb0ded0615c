"""A release's nodes, in an order and under ids that reveal nothing of the input's row order."""

from random import Random

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.graph import Graph
from mfp_exp.io.node_table import TableGraph
from mfp_exp.privacy.declarations import DeclaredGraph
from mfp_exp.privacy.noise import draw_integers
from mfp_exp.propagation.columns import iter_row_chunks

# 11 digits: no row number has as many, and a spreadsheet shows them all.
MIN_RANDOM_ID, RANDOM_ID_STOP = 10**10, 10**11


def get_row_mask(graph: Graph) -> np.ndarray:
    """Return a mask that is False for the nodes that only the edges name."""
    return graph.table.has_row if isinstance(graph, TableGraph) else np.ones(graph.num_nodes, bool)


def has_id_column(graph: Graph) -> bool:
    """Return False if the nodes are identified by their row numbers."""
    if graph.schema is not None:
        return graph.schema.id is not None
    return not np.array_equal(graph.node_ids, np.arange(graph.num_nodes))


def sort_by_id(ids: np.ndarray) -> np.ndarray:
    """Return the indices that sort `ids`: text by its length first, so that 9 precedes 10."""
    if ids.dtype.kind in "iu":
        return np.argsort(ids)
    text = pa.array(map(str, ids), pa.large_string())
    return np.lexsort((pc.rank(text).to_numpy(), pc.binary_length(text).to_numpy()))


def draw_ids(declared: DeclaredGraph, random: Random) -> np.ndarray:
    """Return a random id for each node. Sorting by them is a uniform permutation.

    The ids are assigned in the order of the nodes' public values. That leaves their distribution
    as it is, and makes equal randomness give equal releases of two shuffles of a table, as far
    as those values tell its rows apart.
    """
    node_count = declared.graph.num_nodes
    drawn, pending = np.empty(node_count, np.int64), np.arange(node_count)
    while len(pending):
        drawn[pending] = draw_integers(RANDOM_ID_STOP - MIN_RANDOM_ID, len(pending), random)
        # Every member of a collision is redrawn, so that no index is favoured.
        pending = np.flatnonzero(pd.Index(drawn).duplicated(keep=False))
    ids = np.empty_like(drawn)
    ids[np.argsort(_hash_public_values(declared), kind="stable")] = MIN_RANDOM_ID + drawn
    return ids


def _hash_public_values(declared: DeclaredGraph) -> np.ndarray:
    """Return a uint64 for each node, from its label and its public columns."""
    graph, public = declared.graph, np.flatnonzero(declared.domain.public_mask)
    hashes = pd.util.hash_array(np.zeros(graph.num_nodes) if graph.y is None else graph.y)
    if isinstance(graph, TableGraph):
        for name in declared.public_names:
            cells = graph.table.raw_columns[name].raw_text.to_numpy(zero_copy_only=False)
            hashes = pd.util.hash_array(hashes) ^ pd.util.hash_array(cells)
    elif len(public):
        for rows in iter_row_chunks(*graph.x.shape):
            frame = pd.DataFrame(graph.x[rows][:, public])
            hashes[rows] ^= pd.util.hash_pandas_object(frame, index=False).to_numpy()
    return hashes
