"""Undo the apostrophe that our own CSV files put before text that looks like a formula.

A user's text may start with an apostrophe too, so none is removed without evidence that it is ours.
"""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from mfp_exp.data.cells import TEXT, Cells, trim_text
from mfp_exp.data.rendering import render_array
from mfp_exp.io.data_tables import COPY_METADATA_KEY, get_copy_path
from mfp_exp.io.spreadsheet import unescape_formulas


def unescape_output_cells(cells: Cells, csv_path: Path) -> None:
    """Restore the cells of a CSV file, edited or not, that has our Parquet copy beside it."""
    copy_path = get_copy_path(csv_path)
    columns = list(map(unescape_formulas, cells.columns))
    changed = [index for index, column in enumerate(columns) if column is not cells.columns[index]]
    if not changed or not _is_output_copy(copy_path):
        return
    copy = pyarrow.parquet.read_table(copy_path)
    for index in changed:
        written, unescaped = cells.columns[index], columns[index]
        names = [
            name for name in (written[0].as_py(), unescaped[0].as_py()) if name in copy.schema.names
        ]
        if not names:
            continue
        exact_values = render_array(copy[names[0]].combine_chunks())
        exact = pa.concat_arrays([pa.array(names[:1], TEXT), exact_values])
        is_escaped = pc.invert(pc.is_in(written, exact))
        # Only its row tells the escaped @u0 from a genuine '@u0 in the same column.
        if len(exact) == len(written):
            is_escaped = pc.or_(is_escaped, pc.equal(unescaped, exact))
        cells.columns[index] = pc.if_else(is_escaped, unescaped, written)


def unescape_by_edges(node_cells: Cells, id_index: int, edge_cells: Cells) -> None:
    """Restore a node table whose escaped ids the edges spell without their apostrophe."""
    ids = trim_text(node_cells.columns[id_index])
    if (unescaped_ids := unescape_formulas(ids)) is ids:
        return
    is_escaped = pc.not_equal(ids, unescaped_ids)
    # An id that the table also has without the apostrophe is another node.
    if pc.is_in(unescaped_ids.filter(is_escaped), ids).true_count:
        return

    def is_in_edges(values: pa.Array) -> bool:
        values = values.filter(is_escaped)
        return any(pc.is_in(trim_text(column), values).true_count for column in edge_cells.columns)

    if is_in_edges(unescaped_ids) and not is_in_edges(ids):
        node_cells.columns = list(map(unescape_formulas, node_cells.columns))


def _is_output_copy(path: Path) -> bool:
    try:
        return COPY_METADATA_KEY in (pyarrow.parquet.read_schema(path).metadata or {})
    except (OSError, pa.ArrowInvalid):
        return False
