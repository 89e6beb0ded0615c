"""A node table's rows as nodes: their ids, and what blank and repeated rows mean."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import Cells, find_empty_cells, format_values, take_or_empty, trim_text
from mfp_exp.encoders.inference import ID_NAME
from mfp_exp.encoders.number_formats import convert_to_numbers
from mfp_exp.errors import InputError, format_setting
from mfp_exp.io.ids import normalize_ids

TOTALS = {"total", "totals", "grand total", "sum"}
# Fewer consecutive integers than this are no evidence of a numbering.
MIN_NUMBERING_LENGTH = 10
_PLAIN_ID_NAME = re.compile(r"(?i:id|node[\W_]?id|unnamed: 0|)")


class NodeRows(NamedTuple):
    ids: pa.Array
    """int64 or text."""
    first_rows: np.ndarray
    """For each node, the row that defines it."""
    row_to_node: np.ndarray


def group_rows_by_id(
    cells: Cells, id_index: int, private_names: set[str] | None = None
) -> NodeRows:
    """Drop the blank rows of `cells`, and merge rows with equal ids in column `id_index`.

    `private_names` are the columns whose cells must not decide whether the table is read.
    """
    cells.drop_rows(cells.find_blank_rows())
    if (has_no_id := find_empty_cells(cells.columns[id_index])).any():
        if private_names is None:
            raise InputError(f"data row {has_no_id.argmax() + 1} of {cells.source} has no id")
        cells.warnings.append(f"Skipped {has_no_id.sum():,} row(s) of {cells.source} with no id")
        cells.drop_rows(has_no_id)
    ids = normalize_ids(cells.columns[id_index])
    if ids.type == pa.int64() and np.diff(np.sort(ids.to_numpy())).all():
        return NodeRows(ids, np.arange(len(ids)), np.arange(len(ids)))
    encoded = ids.dictionary_encode()
    ids, row_to_node = encoded.dictionary, encoded.indices.to_numpy()
    if len(ids) == len(row_to_node):
        return NodeRows(ids, row_to_node, row_to_node)
    first_rows = np.unique(row_to_node, return_index=True)[1]
    rows = np.arange(len(row_to_node))
    repeats = np.flatnonzero(first_rows[row_to_node] != rows)
    compared_rows = np.append(repeats, first_rows[row_to_node[repeats]])
    is_conflict = np.zeros(len(repeats), bool)
    for index, name in enumerate(cells.names or []):
        text = trim_text(cells.columns[index].take(compared_rows))
        differs = pc.not_equal(text[: len(repeats)], text[len(repeats) :]).to_numpy(False)
        if name not in (private_names or ()):
            is_conflict |= differs
        elif differs.any():
            is_cleared = np.isin(row_to_node, row_to_node[repeats[differs]])
            cells.columns[index] = take_or_empty(
                cells.columns[index], np.where(is_cleared, -1, rows)
            )
            cells.warnings.append(
                f"Rows of {cells.source} with one id differ in column {name!r}: those values "
                "count as missing"
            )
    if is_conflict.any():
        conflicting_ids = ids.take(np.unique(row_to_node[repeats[is_conflict]])).to_pylist()
        raise InputError(
            f"{cells.source} has conflicting rows for the ids {format_values(conflicting_ids)}"
        )
    cells.warnings.append(f"Merged {len(repeats):,} identical duplicate node row(s)")
    return NodeRows(ids, first_rows, row_to_node)


def number_rows(row_count: int) -> NodeRows:
    """Return a node for each row, whose id is the row number from 0."""
    rows = np.arange(row_count)
    return NodeRows(pa.array(rows), rows, rows)


def validate_last_row(cells: Cells, ids: pa.Array, pairs: np.ndarray, private: bool) -> None:
    """Raise `InputError` for a spreadsheet's row of sums, which would be a node with no edges."""
    last_cells = [ids[-1], *(column[-1] for column in cells.columns[:2] if not private)]
    words = {str(cell.as_py()).strip().casefold().rstrip(":") for cell in last_cells}
    if words & TOTALS and not (pairs == len(ids) - 1).any():
        raise InputError(f"the last row of {cells.source} is a total, not a node: delete it")


def validate_row_numbering(cells: Cells, exempt_names: set[str], private: bool) -> str | None:
    """Raise `InputError` if a column looks like an id: its edges would join the wrong rows.

    With `private`, only a column that is plainly the id, and so not private, is an error.

    Returns:
        The error message for a first column of 1 to n with no id-like name. It may be a rank, so
        the caller raises the error unless the edges count from 0.
    """
    deferred_message = None
    for index, (name, column) in enumerate(zip(cells.names or [], cells.columns, strict=True)):
        has_id_name = bool(ID_NAME.fullmatch(name))
        if name in exempt_names or not (has_id_name or index == 0):
            continue
        numbers = _read_observed_numbers(column)
        if not (has_id_name or numbers.min(initial=np.inf) in (0, 1)):
            continue
        rows, ordered = np.arange(len(numbers)), np.sort(numbers)
        is_numbering = len(rows) >= MIN_NUMBERING_LENGTH and any(
            (ordered == rows + start).all() for start in (0, 1)
        )
        is_distinct = has_id_name and (np.diff(ordered) > 0).all()
        if not (is_numbering or is_distinct) or (numbers == rows).all():
            continue
        message = (
            f"column {name!r} of {cells.source} looks like an id, and is not the row number: name "
            f"it in {format_setting('id')} or, if the edges count rows from 0, in "
            f"{format_setting('ignore')} or {format_setting('numeric')}"
        )
        if private and not _PLAIN_ID_NAME.fullmatch(name):
            cells.warnings.append(message)
        elif has_id_name or ordered[0] == 0:
            raise InputError(message)
        else:
            deferred_message = message
    return deferred_message


def validate_blank_rows(cells: Cells, pairs: np.ndarray) -> None:
    """With no id column every row is a node, so a blank separator would renumber later rows."""
    is_blank = cells.find_blank_rows()
    if not is_blank.any():
        return
    last_row = np.flatnonzero(~is_blank).max(initial=0)
    if is_blank[:last_row].any() and pairs.max(initial=-1) < last_row:
        raise InputError(
            f"data row {is_blank.argmax() + 1} of {cells.source} is empty, and with no id column "
            "it may or may not be a node: delete it, or write NA in it"
        )
    cells.warnings.append(
        f"With no {format_setting('id')}, the {is_blank.sum():,} empty row(s) of {cells.source} "
        "count as nodes"
    )


def _read_observed_numbers(column: pa.Array) -> np.ndarray:
    """Return the cells that are not empty as numbers, with NaN for any other value."""
    is_observed = ~find_empty_cells(column)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.to_numpy(zero_copy_only=False)[is_observed].astype(np.float64, copy=False)
    return convert_to_numbers(trim_text(column.filter(is_observed)))
