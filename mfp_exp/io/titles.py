"""Remove the empty columns and the padded title rows that a spreadsheet adds to a table."""

import pyarrow.compute as pc

from mfp_exp.data.cells import Cells, Header, format_values, trim_text
from mfp_exp.errors import InputError
from mfp_exp.io.options import Options

MAX_TITLES = 10


def trim_table(cells: Cells, titles: list[str], options: Options) -> int:
    """Trim `cells` in place, and return the number of rows removed above the header.

    `titles` are the lines that the caller has already skipped. With `options.private`, no row
    below the header affects the result.
    """
    if not options.private:
        top_cells = zip(cells.columns, cells.get_row(0) if cells.num_rows else [], strict=False)
        cells.columns = [
            column
            for column, top in top_cells
            if top or pc.max(pc.binary_length(trim_text(column))).as_py()
        ]
    header_index = _find_id_row(cells, options.id) if options.private else None
    if header_index is None:
        header_index = _count_title_rows(cells, MAX_TITLES - len(titles), options.private)
    skipped_rows = (" ".join(cells.get_row(index)).strip() for index in range(header_index))
    titles = [*titles, *filter(None, skipped_rows)]
    if header_index:
        cells.columns = [column[header_index:] for column in cells.columns]
    if options.private and cells.num_rows:
        _drop_unnamed_columns(cells)
    if not cells.num_rows:
        raise InputError(f"{cells.source} is empty")
    if titles:
        cells.warnings.append(
            f"Skipped as titles at the top of {cells.source}: {format_values(titles, 3)}"
        )
    return header_index


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def _count_title_rows(cells: Cells, max_titles: int, private: bool) -> int:
    index, title_count = 0, 0
    while index < cells.num_rows - 1 and title_count < max_titles:
        row = cells.get_row(index)
        non_empty_count = sum(map(bool, row))
        # A private table's empty columns are still there, so its width is uninformative.
        is_short = non_empty_count == 1 < len(row) if private else 2 * non_empty_count <= len(row)
        if non_empty_count and not (is_short and has_letters(row[0])):
            break
        index, title_count = index + 1, title_count + bool(non_empty_count)
    return index


def _find_id_row(cells: Cells, id_name: object) -> int | None:
    """Return the index of the first row near the top that names the id column."""
    for index in range(0 if id_name is None else min(cells.num_rows, 3 * MAX_TITLES)):
        if Header(list(filter(None, cells.get_row(index))), "").get(id_name) is not None:
            return index
    return None


def _drop_unnamed_columns(cells: Cells) -> None:
    """Keep only the one before the first name, which may hold pandas' index or R's row names."""
    names = cells.get_row(0)
    first_index = next((index for index, name in enumerate(names) if name), 0)
    cells.columns = [
        column
        for index, column in enumerate(cells.columns)
        if names[index] or index == first_index - 1
    ]
