"""Assign the entries of a separate `y` to the nodes of a table."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from mfp_exp.errors import InputError
from mfp_exp.io.node_table import TableGraph


def convert_labels(y: Any) -> np.ndarray:
    if isinstance(y, torch.Tensor):
        return y.numpy(force=True)
    # In a list of text, NumPy would turn NaN into the text "nan".
    return y if isinstance(y, np.ndarray) else np.asarray(y, object)


def align_labels(y: Any, table_index: pd.Index | None, graph: TableGraph) -> pd.Series:
    """A label, or a missing value, for each node of `graph`.

    `y` follows the table's rows. A Series goes by its index, which holds ids or entries of
    `table_index`.
    """
    row_nodes = graph.table.frame_row_to_node
    row_nodes = graph.table.row_to_node if row_nodes is None else row_nodes
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if isinstance(y, pd.Series):
        nodes = _resolve_index(y.index, table_index, row_nodes, graph.typed_ids)
    elif len(y) == len(row_nodes):
        nodes = row_nodes
    else:
        raise InputError(f"y must hold a label for each of {len(row_nodes):,} rows, not {len(y):,}")
    labels = pd.Series(convert_labels(y).ravel(), nodes, object)
    return labels.groupby(level=0).first().reindex(range(graph.num_nodes))


def _resolve_index(
    index: pd.Index, table_index: pd.Index | None, row_nodes: np.ndarray, ids: pd.Index
) -> np.ndarray:
    """The node that each entry of `index` refers to."""
    by_id, by_row = _locate_all(index, ids), None
    if table_index is not None:
        names_ids = index.name is not None and index.name == ids.name != table_index.name
        if names_ids and by_id is not None:
            return by_id
        if index.equals(table_index):
            return row_nodes
        if (rows := _locate_all(index, table_index)) is not None:
            by_row = row_nodes[rows]
            if by_id is None or (index.name is not None and index.name == table_index.name):
                return by_row
    if by_id is None:
        raise InputError(
            "y's index must hold entries of the table's index, or node ids, each at most once"
        )
    if by_row is not None and not np.array_equal(by_row, by_id):
        raise InputError(
            f"y's index matches both the table's index and the ids in {ids.name!r}, which are "
            "different nodes: pass y.reindex(nodes.index) for the table's index, or "
            f"y.rename_axis({ids.name!r}) for the ids"
        )
    return by_id


def _locate_all(index: pd.Index, among: pd.Index) -> np.ndarray | None:
    """The position in `among` of each entry of `index`, or None unless each has exactly one."""
    if not (index.is_unique and among.is_unique):
        return None
    positions = among.to_flat_index().get_indexer(index.to_flat_index())
    return positions if (positions >= 0).all() else None
