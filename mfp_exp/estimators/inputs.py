"""Convert an estimator's input to a `Graph`."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.cells import NEO4J, Header
from mfp_exp.data.graph import UNLABELLED, Graph
from mfp_exp.data.schema import Schema
from mfp_exp.data.table import convert_to_pandas
from mfp_exp.errors import InputError
from mfp_exp.estimators.label_alignment import align_labels, convert_labels
from mfp_exp.io.arrays import fill_masked, read_labels, validate_features
from mfp_exp.io.load import from_frames, from_networkx
from mfp_exp.io.node_table import TableGraph
from mfp_exp.io.pyg import from_pyg, get_single_graph
from mfp_exp.utils.locks import run_exclusively


@run_exclusively()
def convert_to_graph(
    nodes: Any, edges: Any, y: Any, options: dict[str, Any], schema: Schema | None
) -> Graph:
    """Return the graph of `nodes` and `edges`. A split hides all but train and val labels.

    Args:
        nodes: A pandas, polars or Arrow table; a NetworkX graph; a PyG `Data`; features of shape
            (nodes, features); or None.
        edges: A table of edges, a SciPy sparse adjacency, node indices of shape (2, E), or None if
            `nodes` is a graph.
        y: A label per row of `nodes`, a Series indexed by id, or None.
        options: The fields of `io.options.Options`.
        schema: A fitted schema by which to encode a table, or None to fit one.
    """
    nodes, edges, y = map(convert_to_pandas, (nodes, edges, y))
    y = fill_masked(y)
    kind, directed = options["label_kind"], options.get("directed", False)
    # A later table need not have the split.
    if schema is not None and options.get("split") is not None:
        options = options if _has_split(nodes, options["split"]) else options | {"split": None}
    graph: Graph
    if _is_instance(nodes, "networkx", "Graph"):
        graph = table = from_networkx(nodes, schema=schema, **options)
        # A Series with a default index follows the order of the nodes, as a list does.
        if isinstance(y, pd.Series) and not y.index.equals(pd.RangeIndex(len(nodes))):
            y = align_labels(y, pd.Index(list(nodes), tupleize_cols=False), table)
    elif _is_instance(nodes, "torch_geometric.data", "Data", "Dataset"):
        graph = from_pyg(nodes, directed)
        y = get_single_graph(nodes).y if y is None else y
    elif isinstance(nodes, pd.DataFrame) or (nodes is None and isinstance(edges, pd.DataFrame)):
        if edges is None:
            raise InputError("a node table needs its edges: a DataFrame of sources and targets")
        if sp.issparse(edges):
            graph = table = _read_frame_and_matrix(nodes, edges, options, schema)
        else:
            graph = table = from_frames(nodes, edges, schema=schema, **options)
        y = None if y is None else align_labels(y, None if nodes is None else nodes.index, table)
    else:
        graph = _read_arrays(nodes, edges, directed)
    if isinstance(graph, TableGraph) and graph.unused_warnings:
        graph = replace(graph, warnings=[*graph.warnings, *graph.unused_warnings])
    if y is not None:
        graph = attach_labels(graph, y, kind)
    if graph.split is None or graph.y is None:
        return graph
    is_hidden = np.ones(graph.num_nodes, bool)
    is_hidden[np.concatenate(graph.split[:2])] = False
    missing_label = np.nan if graph.y.dtype.kind == "f" else UNLABELLED
    return replace(graph, y=np.where(is_hidden, missing_label, graph.y))


def _is_instance(value: Any, module: str, *names: str) -> bool:
    # No value has a type from a library that was never imported, so none is imported here.
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name) for name in names))


def _read_arrays(x: Any, edges: Any, directed: bool) -> Graph:
    if isinstance(x, torch.Tensor):
        x = x.to_dense().numpy(force=True)
    x = x.toarray() if sp.issparse(x) else x
    if not isinstance(x, np.ndarray):
        raise InputError(
            "the nodes must be a pandas, polars or Arrow table, an array, a PyG Data or a NetworkX "
            f"graph, got {type(x).__name__}"
        )
    x = validate_features(x, "x")
    if sp.issparse(edges):
        pairs, weights = _list_entries(edges, len(x))
        return Graph(x, Adjacency.from_edges(pairs, len(x), weights, directed=directed))
    if np.ma.is_masked(edges):
        raise InputError("edges must have no masked entries: delete those edges")
    if np.ndim(edges) != 2:
        raise InputError(
            "the second argument must be a SciPy sparse adjacency or 2 x E edges, got "
            f"{type(edges).__name__} of shape {np.shape(edges)}"
        )
    return Graph(x, Adjacency.from_edges(edges, len(x), directed=directed))


def _list_entries(matrix: Any, node_count: int) -> tuple[np.ndarray, np.ndarray | None]:
    if matrix.shape != (node_count, node_count):
        raise InputError(
            f"the adjacency must be {node_count:,} x {node_count:,}, got {matrix.shape}"
        )
    entries = sp.coo_array(sp.csr_array(matrix))
    return np.stack(entries.coords), None if (entries.data == 1).all() else entries.data


def _find_column(nodes: pd.DataFrame, name: Any) -> pd.Series | None:
    """Return the column that the setting `name` refers to, if any."""
    names = [str(column).strip() for column in nodes]
    match = None if name is None else Header(names, "the node table").get(name)
    return None if match is None else nodes.iloc[:, names.index(match)]


def _has_split(nodes: Any, name: Any) -> bool:
    """Return whether the column or node attribute `name` assigns any node to a part."""
    if _is_instance(nodes, "networkx", "Graph"):
        nodes = pd.DataFrame([attributes for _, attributes in nodes.nodes(data=True)])
    column = _find_column(nodes, name) if isinstance(nodes, pd.DataFrame) else None
    return column is not None and bool(column.notna().any())


def _read_frame_and_matrix(
    nodes: pd.DataFrame, matrix: Any, options: dict[str, Any], schema: Schema | None
) -> TableGraph:
    """The rows of the adjacency `matrix` are those of `nodes`."""
    pairs, weights = _list_entries(matrix, len(nodes))
    id_name = options.get("id")
    if id_name is None and schema is not None:
        id_name = schema.id
    if id_name is None:
        matches = (NEO4J.fullmatch(str(name).strip()) for name in nodes)
        id_name = next((match[0] for match in matches if match and match["type"] == "ID"), None)
    id_column = _find_column(nodes, id_name)
    ids = np.asarray(nodes.index if id_column is None else id_column)
    edges = pd.DataFrame({"source": ids[pairs[0]], "target": ids[pairs[1]]})
    # The settings may name the columns of an edge list, which a matrix does not have.
    weight = options.get("weight")
    weight = schema.weight if weight is None and schema is not None else weight
    columns: dict[str, Any] = {"source": "source", "target": "target", "weight": False}
    if weights is not None and weight is not False:
        edges["weight"], columns["weight"] = weights, "weight"
    graph = from_frames(nodes, edges, schema=schema, **options | columns)
    assert graph.schema is not None
    settings: dict[str, Any] = {name: options.get(name) for name in columns}
    return replace(graph, schema=schema or replace(graph.schema, **settings))


def attach_labels(graph: Graph, y: Any, label_kind: str) -> Graph:
    """Return `graph` with the labels `y`: one per node, with NaN or None if it is unlabelled."""
    labels, class_names = read_labels(convert_labels(y), graph.num_nodes, label_kind, "y")
    schema = graph.schema and replace(graph.schema, label=None)
    return replace(graph, y=labels, class_names=class_names, schema=schema)
