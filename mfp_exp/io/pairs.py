"""Read node pairs from a table in the layout of an edge list."""

import numpy as np
import pyarrow as pa

from mfp_exp.data.cells import Cells, format_values
from mfp_exp.data.schema import Schema
from mfp_exp.errors import InputError
from mfp_exp.io import edge_columns
from mfp_exp.io.fitted_edges import END_ROLES, resolve_fitted_columns
from mfp_exp.io.ids import UNKNOWN, locate_ids


def read_pairs(
    cells: Cells, ids: pa.Array, schema: Schema | None, *, allow_unknown: bool = False
) -> np.ndarray:
    """Return the node indices of each row's source and target, shape (2, rows).

    Args:
        cells: The table.
        ids: The graph's node ids.
        schema: The fitted schema, whose edge column names also apply here, or None.
        allow_unknown: Whether an id that is not in `ids` gives `UNKNOWN`, instead of an error.
    """
    if len(cells.columns) < 2:
        raise InputError(
            f"{cells.source} needs two columns, a source and a target, got {len(cells.columns)}"
        )
    cells.trim()
    settings = {role: getattr(schema, role, None) for role in END_ROLES}
    # A column number refers to the edge list, which may have more columns.
    settings = {role: value if isinstance(value, str) else None for role, value in settings.items()}
    settings = resolve_fitted_columns(cells, ids, settings, schema or Schema(()))
    try:
        indices = edge_columns.find_end_columns(cells, ids, settings)
        indices = edge_columns.order_end_columns(cells, indices, settings)
    except InputError as error:
        raise InputError(f"{cells.source} needs columns headed source and target") from error
    columns = [cells.columns[index] for index in indices]
    if allow_unknown:
        return np.stack([locate_ids(column, ids) for column in columns])
    return np.stack([find_node_indices(column, ids, cells.source) for column in columns])


def find_node_indices(requested_ids: pa.Array, ids: pa.Array, source: str) -> np.ndarray:
    """Return the index in `ids` of each requested id, or raise an error that names `source`."""
    indices = locate_ids(requested_ids, ids)
    if (indices == UNKNOWN).any():
        unknown_ids = format_values(requested_ids.filter(indices == UNKNOWN).unique().to_pylist())
        raise InputError(f"{source} names nodes that the graph does not have: {unknown_ids}")
    return indices
