"""Typed tables as cells: DataFrames, Arrow tables and NetworkX graphs."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mfp_exp.data.cells import TEXT, Cells, Header, trim_text
from mfp_exp.data.rendering import render_objects
from mfp_exp.data.table import Table, convert_series, convert_to_pandas, validate_frame
from mfp_exp.io import limits
from mfp_exp.io.options import Options

if TYPE_CHECKING:
    import networkx as nx


def read_frame_cells(frame: Any, source: str, options: Options | None = None) -> Cells:
    """Return the typed columns of a pandas, polars or Arrow table.

    Args:
        frame: The table. Its index is left out.
        source: What messages call it.
        options: A node table's settings, which say which columns are private.
    """
    validate_frame(frame, source)
    frame, options = convert_to_pandas(frame), options or Options()
    limits.check_column_count(frame.shape[1], source)
    table = Table(frame)
    cells = build_typed_cells(table.columns, table.names, source)
    assert cells.types is not None
    for index, dtype in enumerate(frame.dtypes):
        is_categorical = isinstance(dtype, pd.CategoricalDtype)
        if not pd.api.types.is_object_dtype(dtype.categories if is_categorical else dtype):
            continue
        name, series = table.names[index], frame.iloc[:, index]
        if options.is_private(name):
            # The type that is inferred for a column of objects depends on every cell.
            cells.columns[index] = render_objects(series.astype(object), options.decimal)
            cells.types[name] = TEXT
        elif cells.types[name] == TEXT and _holds_containers(series):
            cells.types[name] = pa.list_(TEXT)
    return cells


def build_typed_cells(columns: list[pa.Array], names: list[Any], source: str) -> Cells:
    """Return the cells of a typed source, whose nulls are its only missing values."""
    names = [str(name).strip() for name in names]
    types = {name: column.type for name, column in zip(names, columns, strict=True)}
    columns = [
        column.cast(TEXT).fill_null("") if column.type in (TEXT, pa.string(), pa.null()) else column
        for column in columns
    ]
    return Cells(source, columns, names, types=types)


def render_series(values: pd.Series | pd.Index) -> pa.Array:
    """Return `values` as trimmed text, in which a missing value is empty."""
    return trim_text(convert_series(pd.Series(values)))


def _holds_containers(series: pd.Series) -> bool:
    if pd.api.types.infer_dtype(series) != "mixed":
        return False
    return all(isinstance(value, list | set | dict | np.ndarray) for value in series.dropna())


def convert_networkx_to_frames(
    graph: "nx.Graph", id: Any, weight: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the node attributes, indexed by id, and the edges with their attributes.

    A node's id is its key, unless `id` names an attribute.
    """
    defaults = graph.graph.get("node_default", {})
    rows = [defaults | attributes for _, attributes in graph.nodes(data=True)]
    keys = pd.Index(list(graph), tupleize_cols=False)
    # Objects, so that integers stay exact beside NaN. Sorted, as rows may come in any order.
    nodes = pd.DataFrame(rows, keys, dtype=object).sort_index(
        axis=1, key=lambda names: names.map(str)
    )
    if (id_column := _find_column(nodes, id)) is not None:
        nodes = nodes.set_index(id_column)
    else:
        nodes.index.name = id
    ids = dict(zip(graph, nodes.index, strict=True))
    edge_rows = list(graph.edges(data=True))
    defaults = graph.graph.get("edge_default", {})
    edges = pd.DataFrame(
        [defaults | attributes for *_, attributes in edge_rows], range(len(edge_rows))
    )
    # NetworkX gives an edge with no weight a weight of 1.
    weight_columns = (_find_column(edges, name) for name in ("weight", weight))
    edges = edges.fillna({column: 1 for column in weight_columns if column is not None})
    for side, name in enumerate(("source", "target")):
        edges[name] = pd.Series([ids[edge[side]] for edge in edge_rows], dtype=nodes.index.dtype)
    return nodes, edges


def _find_column(frame: pd.DataFrame, name: Any) -> Any:
    """Return the label of the column that the setting `name` refers to, or None."""
    labels = {str(label).strip(): label for label in frame}
    match = None if name is None else Header(list(labels), "").get(name)
    return None if match is None else labels[match]
