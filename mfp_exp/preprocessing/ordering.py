"""A canonical order of a graph's nodes, independent of the order of the input's rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mfp_exp.data.graph import Graph, Split
from mfp_exp.data.identity import DISTINCT_BIT, compute_node_keys


class SortedGraph(NamedTuple):
    graph: Graph
    """Splits, samples and sums all run in this order, so none depends on the input's."""
    input_order: np.ndarray | slice
    """Indexing a result with these restores the input's order."""


def get_node_keys(graph: Graph) -> np.ndarray:
    """Return each node's key, shape (nodes,): derived from its id, or else its row number."""
    # A memory-mapped file is too large to reorder, so its keys are its row numbers.
    uses_ids = graph.ids is not None and not isinstance(graph.x, np.memmap)
    return (
        compute_node_keys(graph.node_ids)
        if uses_ids and graph.adjacency.keys is None
        else graph.adjacency.node_keys
    )


def sort_nodes_by_key(graph: Graph) -> SortedGraph:
    """Return `graph` in ascending order of node keys, and the index that undoes the sort."""
    return _sort_by_keys(graph, get_node_keys(graph))


def assign_distinct_keys(ordered: SortedGraph, nodes: np.ndarray) -> SortedGraph:
    """Give `nodes` keys that no id has, so that nothing stored by key applies to them."""
    if not len(nodes):
        return ordered
    keys = ordered.graph.adjacency.node_keys.copy()
    keys[nodes] |= DISTINCT_BIT
    graph, inverse_order = _sort_by_keys(ordered.graph, keys)
    return SortedGraph(graph, np.arange(graph.num_nodes)[inverse_order][ordered.input_order])


def has_id_column(graph: Graph) -> bool:
    """Return whether `graph` was read from a table with an id column."""
    return graph.schema is not None and graph.schema.id is not None


def _sort_by_keys(graph: Graph, keys: np.ndarray) -> SortedGraph:
    if np.array_equal(keys, graph.adjacency.node_keys):
        return SortedGraph(graph, slice(None))
    if (keys[1:] > keys[:-1]).all():
        return SortedGraph(
            replace(graph, adjacency=replace(graph.adjacency, keys=keys)), slice(None)
        )
    order = np.argsort(keys, kind="stable")
    inverse_order = np.argsort(order)
    sorted_graph = graph.subgraph(order)
    return SortedGraph(
        replace(
            sorted_graph,
            adjacency=replace(sorted_graph.adjacency, keys=keys[order]),
            split=graph.split and Split(*(np.sort(inverse_order[part]) for part in graph.split)),
        ),
        inverse_order,
    )
