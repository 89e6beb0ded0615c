"""From a node table and an edge list to a `TableGraph`.

All three loaders take the keywords of `Options` (`label`, `label_kind`, `id`, `split`, ...), and
`schema`. What they return has, beside the fields of any `Graph`:

- `x` in the columns' own units, NaN where missing, of shape (n, 0) if no column is usable.
  `schema.standardise(x)` scales it by the fitted statistics. `feature_sources` and
  `feature_names` say what each feature is.
- The table's nodes in its order, then those that only the edges name. `typed_ids` is a pandas
  Index of them in their own type, and `ids` holds them as text.
- `y`, `class_names` (text) and `typed_classes`; or a float `y` if the label is read as numbers.
- `schema`, which holds all that was fitted. Given back as `schema=`, it encodes another table in
  the same way, and names the id, the label and the edges' columns unless the keywords do. A
  missing feature column is then an error, other columns are ignored, and the label's may be
  absent. An unseen category has no feature set, an unseen class is unknown, and each adds to
  `warnings`.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mfp_exp.data.cells import Cells, Header, find_empty_cells, trim_text
from mfp_exp.data.graph import validate_undirected
from mfp_exp.data.schema import Schema
from mfp_exp.data.table import convert_series, convert_to_pandas
from mfp_exp.errors import InputError, format_setting
from mfp_exp.io import files, headers
from mfp_exp.io.assembly import assemble_graph
from mfp_exp.io.frames import convert_networkx_to_frames, read_frame_cells, render_series
from mfp_exp.io.graph_files import GraphFile
from mfp_exp.io.ids import UNKNOWN, locate_ids, normalize_ids
from mfp_exp.io.node_table import TableGraph
from mfp_exp.io.options import Options, get_file_options, parse_edge_column

if TYPE_CHECKING:
    import networkx as nx

# The column that a DataFrame's unnamed index becomes.
INDEX = "__index__"


def from_files(
    nodes: str | Path | None = None,
    edges: str | Path | None = None,
    *,
    schema: Schema | None = None,
    encoding: Any = None,
    separator: Any = None,
    quote: Any = None,
    sheet: Any = None,
    **options: Any,
) -> TableGraph:
    """Read a node table and an edge list from files.

    Args:
        nodes: The node table. With None, it is a graph file's node attributes, or only the ids.
        edges: An edge list, an adjacency matrix or a graph file.
        schema: A fitted schema by which to encode the table.
        encoding: With `separator`, `quote` and `sheet`, the fields of `FileOptions`. Each is for
            both files, or is a mapping with the keys `nodes` and `edges`.
        **options: The fields of `Options`.
    """
    if edges is None:
        raise InputError("dataset.edges must name an edge list or a graph file")
    settings, path = _build_options(options, schema), Path(str(edges)).expanduser()
    file_settings = {"encoding": encoding, "separator": separator, "quote": quote, "sheet": sheet}
    node_cells = None
    if nodes is not None:
        node_path = Path(str(nodes)).expanduser()
        node_cells = files.read_cells(node_path, settings, get_file_options(file_settings, "nodes"))
    content = files.read_file(path, settings, get_file_options(file_settings, "edges"), edges=True)
    if isinstance(content, Cells):
        return assemble_graph(node_cells, content, settings, schema)[0]
    validate_undirected(settings.directed and not content.graph.is_directed(), path)
    if node_cells is not None:
        id_attribute = _choose_id_attribute(content, node_cells, settings, schema)
        attributes, edge_cells = content.build_cells(str(path), id_attribute, settings)
        edge_cells.isolated_ids = render_series(attributes.index)
        return assemble_graph(node_cells, edge_cells, settings, schema)[0]
    attributes, edge_cells = content.build_cells(str(path), settings.id, settings)
    default_id = "node" if "id" in attributes and not settings.private else "id"
    settings = replace(settings, id=attributes.index.name or default_id)
    attributes = attributes.drop(columns=settings.id, errors="ignore")
    node_cells = read_frame_cells(attributes.reset_index(names=settings.id), str(path), settings)
    node_cells.has_attribute_columns = True
    return assemble_graph(node_cells, edge_cells, settings, schema)[0]


def _choose_id_attribute(
    graph_file: GraphFile, node_cells: Cells, options: Options, schema: Schema | None
) -> str | None:
    """Return the node attribute on which the node table joins, or None for the nodes' keys."""
    names = headers.take_header(node_cells, options, schema)
    if options.id is None or (id_name := Header(names, "").get(options.id)) is None:
        return None
    table_ids = trim_text(node_cells.columns[names.index(id_name)])
    return graph_file.choose_id_attribute(table_ids.unique(), id_name)


def from_frames(
    nodes: Any, edges: Any, *, schema: Schema | None = None, summarize: bool = False, **options: Any
) -> TableGraph:
    """Read a node table and an edge list, each a pandas, polars or Arrow table.

    Args:
        nodes: The node table, or None for a graph with no features.
        edges: The edge list.
        schema: A fitted schema by which to encode the table.
        summarize: Whether to compute the graph's `notes`, for a job's opening summary.
        **options: The fields of `Options`. `id` names a column or the index, and defaults to the
            index, or to the row number where there is none.
    """
    nodes, edges = convert_to_pandas(nodes), convert_to_pandas(edges)
    return _read_frames(nodes, edges, _build_options(options, schema), schema, summarize=summarize)


def _read_frames(
    nodes: pd.DataFrame | None,
    edges: pd.DataFrame,
    settings: Options,
    schema: Schema | None,
    *,
    is_networkx: bool = False,
    summarize: bool = False,
) -> TableGraph:
    node_cells, id_name, row_ids = None, None, []
    if nodes is not None:
        node_cells = read_frame_cells(nodes, "the node table", settings)
        node_cells.has_attribute_columns = is_networkx
        index, names = nodes.index.to_flat_index(), node_cells.names or []
        id_name = None if settings.id is None else Header(names, "").get(settings.id)
        if id_name is not None:
            row_ids = [nodes.iloc[:, names.index(id_name)]]
        elif settings.id is None or Header([str(index.name).strip()], "").get(settings.id):
            row_ids = [index]
            # With no column, only the index can tell how many rows there are.
            needs_index = not names or (is_networkx and settings.private)
            if index.name is not None or needs_index or not index.equals(pd.RangeIndex(len(nodes))):
                is_unnamed = index.name is None or str(index.name) in names
                id_name = INDEX if is_unnamed else str(index.name)
                node_cells.columns.insert(0, normalize_ids(convert_series(pd.Series(index))))
                node_cells.names, settings = [id_name, *names], replace(settings, id=id_name)
    # Where rows have ids, a blank row is no node.
    is_node = np.ones(0 if nodes is None else len(nodes), bool)
    if node_cells is not None and settings.id is not None:
        is_node = ~node_cells.find_blank_rows()
        if settings.private and id_name is not None:
            is_node = ~find_empty_cells(node_cells.columns[(node_cells.names or []).index(id_name)])
    edge_cells = read_frame_cells(edges, "the edge list")
    edge_cells.has_generated_names = is_networkx
    graph, ids, end_indices = assemble_graph(
        node_cells, edge_cells, settings, schema, summarize=summarize
    )
    if nodes is not None:
        row_to_node = np.full(len(nodes), -1)
        row_to_node[is_node] = graph.table.row_to_node[: is_node.sum()]
        graph = replace(graph, table=replace(graph.table, frame_row_to_node=row_to_node))
        if len(nodes) == len(ids) and graph.table.has_row.all() and row_ids:
            return replace(graph, index=_convert_to_index(row_ids[0]))
    ends = [edges.iloc[:, index] for index in end_indices if index < edges.shape[1]]
    return replace(graph, index=_restore_id_types(ids, [*row_ids, *ends]))


def from_networkx(graph: "nx.Graph", *, schema: Schema | None = None, **options: Any) -> TableGraph:
    """Read `graph`'s node attributes as the table. An id is the node's key, or attribute `id`."""
    settings = _build_options(options, schema)
    validate_undirected(settings.directed and not graph.is_directed(), f"a {type(graph).__name__}")
    nodes, edges = convert_networkx_to_frames(graph, settings.id, settings.weight)
    return _read_frames(nodes, edges, settings, schema, is_networkx=True)


def _build_options(options: dict[str, Any], schema: Schema | None) -> Options:
    if schema is not None:
        fitted = {name: getattr(schema, name) for name in ("id", "source", "target", "weight")}
        options = fitted | {name: value for name, value in options.items() if value is not None}
        if options.get("directed") and not schema.directed:
            raise InputError(
                f"{format_setting('directed')}=True does not match the fitted model "
                "(directed=False): fit it again to use directed edges"
            )
        options["directed"] = schema.directed
    columns = {
        role: parse_edge_column(options.get(role)) for role in ("source", "target", "weight")
    }
    return Options(**options | columns)


def _convert_to_index(values: pd.Series | pd.Index) -> pd.Index:
    """Return `values` as an Index. An Arrow-backed dtype becomes pandas' default one."""
    if isinstance(values.dtype, pd.ArrowDtype):
        values = pa.array(values).to_pandas().rename(values.name)
    return pd.Index(values, tupleize_cols=False)


def _restore_id_types(ids: pa.Array, sources: list[pd.Series | pd.Index]) -> pd.Index | None:
    """Return each of the text `ids` as the first of `sources` has it, or None if one is in none."""
    parts, part_indices, is_pending = [], [], np.ones(len(ids), bool)
    for source in sources:
        distinct = _convert_to_index(source.dropna()).unique()
        indices, first_indices = np.unique(
            locate_ids(render_series(distinct), ids), return_index=True
        )
        is_new = (indices != UNKNOWN) & is_pending[indices]
        is_pending[indices[is_new]] = False
        if is_new.any():
            parts.append(distinct[first_indices[is_new]])
            part_indices.append(indices[is_new])
    if is_pending.any():
        return None
    return parts[0].append(parts[1:])[np.argsort(np.concatenate(part_indices))]
