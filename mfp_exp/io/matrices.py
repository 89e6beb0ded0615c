"""Adjacency matrices as edge lists: Matrix Market files, and square tables."""

import io
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import TEXT, Cells, MatrixIndex, format_values, match_regex
from mfp_exp.data.graph import validate_undirected
from mfp_exp.encoders.number_formats import convert_to_numbers, parse_with_both_marks
from mfp_exp.errors import InputError
from mfp_exp.io import limits
from mfp_exp.io.edge_columns import find_roles_by_name
from mfp_exp.io.frames import build_typed_cells
from mfp_exp.io.ids import UNKNOWN, locate_ids, normalize_integer_text
from mfp_exp.io.nodes import TOTALS
from mfp_exp.io.options import Options

# A smaller square table of numbers is also a plausible edge list.
MIN_UNLABELLED_SIZE = 4
_NO_EDGE = r"^(|-|(?i:false)|[+-]?0*[.,]?0*([eE][+-]?\d+)?)$"
_UNIT_WEIGHT = r"^((?i:true|x)|1([.,]0*([eE]\+?0+)?)?)$"
_EDGE_NAMES = ["source", "target", "weight"]


def read_matrix_market(data: bytes, source: str, *, directed: bool) -> Cells:
    """Return the entries as edges between matrix indices, which count from 0."""
    import scipy.io
    import scipy.sparse as sp

    # Network Repository's files have one percent sign.
    data = re.sub(rb"(?i)\A\s*%%?MatrixMarket", b"%%MatrixMarket", data, count=1)
    if not data.startswith(b"%%MatrixMarket"):
        raise InputError(f"{source} lacks the first line of Matrix Market, '%%MatrixMarket ...'")
    size, column_count, entry_count, _, field, symmetry = scipy.io.mminfo(io.BytesIO(data))
    if size != column_count or field == "complex":
        raise InputError(
            f"{source} is a {size:,} x {column_count:,} {field} Matrix Market matrix, and an "
            "adjacency matrix must be square and real"
        )
    limits.check_node_count(size, len(data), source)
    # SciPy allocates for the stated count before it reads an entry.
    if entry_count > 2 * len(data):
        raise InputError(f"{source} is truncated: its size line states {entry_count:,} entries")
    validate_undirected(directed and symmetry == "symmetric", source)
    matrix = sp.coo_array(scipy.io.mmread(io.BytesIO(data)))
    matrix = sp.tril(matrix) if symmetry == "symmetric" else matrix
    columns = [matrix.row, matrix.col] + [matrix.data] * bool((matrix.data != 1).any())
    cells = build_typed_cells(list(map(pa.array, columns)), _EDGE_NAMES[: len(columns)], source)
    return replace(cells, matrix_index=MatrixIndex(size, first_id=1), has_generated_names=True)


def convert_matrix(cells: Cells, ids: pa.Array, options: Options) -> Cells:
    """Return `cells` as an edge list between ids if they hold a matrix, and else unchanged.

    `cells` are trimmed and have no blank row. `ids` are those of the node table.
    """
    if cells.names is None and cells.is_weighted is None:
        cells = _convert_square_table(cells, ids, options) or cells
    if cells.matrix_index is None:
        return cells
    labels = _assign_ids(cells, cells.matrix_index, ids)
    ends = [labels.take(column.cast(pa.int64())) for column in cells.columns[:2]]
    return replace(
        cells, columns=[*ends, *cells.columns[2:]], isolated_ids=labels, matrix_index=None
    )


def _convert_square_table(cells: Cells, ids: pa.Array, options: Options) -> Cells | None:
    width, height = len(cells.columns), cells.num_rows
    if abs(width - height) > 1 or min(width, height) < 3:
        return None
    top, left = pa.array(cells.get_row(0), TEXT), cells.columns[0]
    is_number = ~np.isnan(parse_with_both_marks(top, cells.separator).point_or_comma)
    if width == height and not is_number[0] and _are_same_labels(top[1:], left[1:]):
        if top[-1].as_py().casefold() in TOTALS:
            raise InputError(f"the last row and column of {cells.source} are totals: delete them")
        return _list_entries(cells, [column[1:] for column in cells.columns[1:]], left[1:], top[1:])
    if {"source", "target"} <= find_roles_by_name(cells.get_row(0)).keys():
        return None
    size, labels = min(width, height), None
    columns = [column[height - size :] for column in cells.columns[width - size :]]
    if width != height:
        labels = top if height > width else left
        if not _are_labels(labels, ids):
            return None
    elif not top[0].as_py() and not is_number[1:].any():
        raise InputError(
            f"{cells.source} looks like an adjacency matrix, but its columns "
            f"{format_values(cells.get_row(0)[1:], 3)} and its rows "
            f"{format_values(left[1:].to_pylist(), 3)} do not name "
            "the same nodes once each"
        )
    entries = pa.concat_arrays(columns)
    off_diagonal = entries.filter(~np.eye(size, dtype=bool).ravel()).unique()
    is_entry = ~np.isnan(parse_with_both_marks(off_diagonal, cells.separator).point_or_comma)
    is_entry |= match_regex(off_diagonal, "^(?i:true|false)$" if labels is None else _NO_EDGE)
    has_empty_diagonal = match_regex(entries.take(np.arange(size) * (size + 1)), _NO_EDGE).all()
    may_be_edge_list = size < MIN_UNLABELLED_SIZE or options.source or options.target
    if not is_entry.all() or (may_be_edge_list and not has_empty_diagonal):
        return None
    if labels is not None:
        return _list_entries(cells, columns, labels, labels)
    indices = pa.array(np.arange(size)).cast(TEXT)
    edges = _list_entries(cells, columns, indices, indices)
    return replace(edges, matrix_index=MatrixIndex(size, first_id=0))


def _are_same_labels(column_labels: pa.Array, row_labels: pa.Array) -> bool:
    indices = locate_ids(column_labels, row_labels)
    return np.array_equal(np.sort(indices), np.arange(len(row_labels)))


def _are_labels(labels: pa.Array, ids: pa.Array) -> bool:
    """Whether an extra first row or column names the nodes, and is not part of an edge list."""
    if len(labels.unique()) < len(labels) or pc.index(labels, "").as_py() >= 0:
        return False
    numbers = convert_to_numbers(labels)
    if np.isnan(numbers).all():
        return len(labels) >= MIN_UNLABELLED_SIZE or bool(
            (locate_ids(labels, ids) != UNKNOWN).all()
        )
    is_numbering = numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    return is_numbering and len(labels) > MIN_UNLABELLED_SIZE


def _list_entries(
    cells: Cells, columns: list[pa.Array], row_labels: pa.Array, column_labels: pa.Array
) -> Cells:
    """Return an edge from the row's node to the column's for each non-zero entry."""
    entries = pa.concat_arrays(columns).dictionary_encode()
    spellings, codes = entries.dictionary, entries.indices.to_numpy()
    column_indices, row_indices = np.divmod(
        np.flatnonzero(~match_regex(spellings, _NO_EDGE)[codes]), len(row_labels)
    )
    codes = codes[column_indices * len(row_labels) + row_indices]
    # A diagonal is often filled with NA, or with any other placeholder.
    is_placeholder = np.isnan(parse_with_both_marks(spellings, cells.separator).point_or_comma)[
        codes
    ]
    is_edge = ~(
        is_placeholder & (locate_ids(column_labels, row_labels)[column_indices] == row_indices)
    )
    edges = [row_labels.take(row_indices[is_edge]), column_labels.take(column_indices[is_edge])]
    if not (is_unit := match_regex(spellings, _UNIT_WEIGHT))[codes[is_edge]].all():
        edges.append(pc.if_else(is_unit, pa.scalar("1", TEXT), spellings).take(codes[is_edge]))
    names = _EDGE_NAMES[: len(edges)]
    return replace(
        cells, columns=edges, names=names, isolated_ids=row_labels, has_generated_names=True
    )


def _assign_ids(cells: Cells, index: MatrixIndex, ids: pa.Array) -> pa.Array:
    """Return the id of each matrix row: its number if the table's ids are such numbers."""
    for first_id in (index.first_id, 1 - index.first_id):
        numbering = pa.array(np.arange(index.size) + first_id).cast(TEXT)
        if pc.is_in(normalize_integer_text(ids), numbering).true_count == len(ids):
            return numbering
    if len(ids) != index.size:
        raise InputError(
            f"{cells.source} is a matrix of {index.size:,} unnamed nodes, and the node table has "
            f"{len(ids):,}: give the table a row for each, in order, or their numbers as ids"
        )
    cells.warnings.append(
        f"{cells.source} names no nodes: its rows are taken for the node table's, in order"
    )
    return ids
