"""Read a sheet of an Excel workbook, with its merged cells."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Container
from datetime import timedelta
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from mfp_exp.data.cells import TEXT, Cells, format_values
from mfp_exp.data.rendering import render_object
from mfp_exp.errors import InputError, format_setting
from mfp_exp.io import limits
from mfp_exp.io.options import Options
from mfp_exp.io.titles import trim_table


class MergedRange(NamedTuple):
    """Row and column indices from 0, with both ends included."""

    top: int
    left: int
    bottom: int
    right: int


def read_workbook(data: bytes, path: Path, sheet_name: str | None, options: Options) -> Cells:
    """Read the sheet `sheet_name`, or else the first visible one."""
    # pandas would conflate TRUE with 1 within a column.
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    if options.private and options.id is None:
        raise InputError(
            f"{path} needs {format_setting('id')} for privacy: it keeps no empty last row"
        )
    _validate_size(data, path)
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
        names = workbook.sheet_names
        visible_names = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if (sheet.visible, sheet.typ) == (SheetVisibleEnum.Visible, SheetTypeEnum.WorkSheet)
        ]
        name = (visible_names or names)[0] if sheet_name is None else str(sheet_name)
        if name not in names:
            raise InputError(
                f"dataset.sheet: {path} has no sheet {name!r}; it has {format_values(names)}"
            )
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        values = sheet.to_python(skip_empty_area=False)
        merges = sorted(MergedRange(*start, *end) for start, end in sheet.merged_cell_ranges)
    rows = [[_render_cell(value, options.decimal) for value in row] for row in values]
    cells = _build_cells(rows, str(path))
    header_index = trim_table(cells, [], options)
    # An empty merged cell may lie outside the rows that hold values.
    merges = [merge for merge in merges if merge.top < len(rows) and merge.left < len(rows[0])]
    header_top = _find_header_top(rows, merges, header_index)
    # Above the header, a merged cell is a title.
    if merges := [merge for merge in merges if merge.top >= header_top]:
        titles = [" ".join(row).strip() for row in rows[:header_top] if any(row)]
        rows = _expand_merges(rows, merges, header_top, str(path), private=options.private)
        cells = _build_cells(rows, str(path))
        trim_table(cells, titles, options)
    if sheet_name is None and len(visible_names) > 1:
        cells.warnings.append(
            f"Read only the sheet {name!r} of {path}: dataset.sheet names another"
        )
    return cells


def _render_cell(value: Any, decimal: str | None) -> str:
    if isinstance(value, str):
        return value
    return render_object(pd.Timedelta(value) if isinstance(value, timedelta) else value, decimal)


def _build_cells(rows: list[list[str]], source: str) -> Cells:
    return Cells(source, [pa.array(column, TEXT) for column in zip(*rows, strict=True)])


def _find_header_top(rows: list[list[str]], merges: list[MergedRange], header_index: int) -> int:
    """Return the header's first row: one of group names may have been taken for a title."""
    first_index = _find_first_nonempty(rows[header_index])
    for merge in merges:
        if merge.top < header_index <= merge.bottom:
            return _find_header_top(rows, merges, merge.top)
        if merge.bottom == header_index - 1:
            filled_count = sum(map(bool, rows[merge.top]))
            # A title has its row to itself, and starts at the table's first column or before.
            if filled_count > 1 or (filled_count and merge.left > first_index):
                return _find_header_top(rows, merges, merge.top)
    return header_index


def _find_first_nonempty(row: list[str]) -> int:
    return next((index for index, cell in enumerate(row) if cell), 0)


def _join_header(
    rows: list[list[str]], merges: list[MergedRange], top: int, source: str
) -> tuple[list[str], int]:
    """Return the column names, such as "Before mass", and the index of the header's last row."""
    bottom, first_index, group_starts = top, _find_first_nonempty(rows[top]), []
    for merge in merges:
        if merge.top > bottom:
            break
        bottom = max(bottom, merge.bottom)
        # A merged name is a group if the next row names its columns, and else only a wide cell.
        next_row = rows[merge.bottom + 1] if merge.bottom + 1 < len(rows) else []
        if rows[merge.top][merge.left] and any(next_row[merge.left + 1 : merge.right + 1]):
            bottom = max(bottom, merge.bottom + 1)
            group_starts.append(merge.left)
            _fill_range(rows, merge, range(len(next_row)))
    # With no second header row, the first node's values would become column names.
    first_name, below = rows[top][first_index], rows[bottom][first_index]
    if group_starts and first_index < min(group_starts) and below not in ("", first_name):
        raise InputError(
            f"the header {rows[top][group_starts[0]]!r} of {source} is merged across columns, and "
            f"the next row has a value under {first_name!r}: if that is a second header row, "
            "empty that cell; otherwise give each column its own name"
        )
    names = [
        " ".join(part for part, _ in groupby(filter(None, map(str.strip, parts))))
        for parts in zip(*rows[top : bottom + 1], strict=True)
    ]
    # The id's column is under a group too, and settings name it without that group.
    if first_index in group_starts:
        counts = Counter(rows[bottom])
        names = [
            lower_name if lower_name and counts[lower_name] == 1 else name
            for lower_name, name in zip(rows[bottom], names, strict=True)
        ]
    return names, bottom


def _expand_merges(
    rows: list[list[str]], merges: list[MergedRange], header_top: int, source: str, *, private: bool
) -> list[list[str]]:
    """Return one header row and the data rows, with a merged value in each cell that it covers."""
    names, header_bottom = _join_header(rows, merges, header_top, source)
    named_columns = {index for index, name in enumerate(names) if name}
    for merge in merges:
        if merge.top <= header_bottom:
            continue
        if private and merge.bottom > merge.top:
            raise InputError(
                f"{source} has a cell merged across rows {merge.top + 1} to {merge.bottom + 1}: "
                "for privacy, unmerge it, so that each cell belongs to one node"
            )
        _fill_range(rows, merge, named_columns | {merge.left})
    return [names, *rows[header_bottom + 1 :]]


def _fill_range(rows: list[list[str]], merge: MergedRange, columns: Container[int]) -> None:
    value = rows[merge.top][merge.left]
    for row in rows[merge.top : merge.bottom + 1]:
        for index in range(merge.left, min(merge.right + 1, len(row))):
            if index in columns:
                row[index] = value


def _validate_size(data: bytes, path: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
        limits.check_decompressed_size(
            sum(part.file_size for part in parts), path.stat().st_size, str(path)
        )
        for part in parts:
            with archive.open(part) as file:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4096))
            if corner:
                width = sum((letter - 64) * 26**n for n, letter in enumerate(corner[1][::-1]))
                if width * int(corner[2]) > limits.MAX_SHEET_CELLS:
                    raise InputError(
                        f"a sheet of {path} reaches to {(corner[1] + corner[2]).decode()}, past "
                        f"the limit of {limits.MAX_SHEET_CELLS:,} cells: clear stray cells, or "
                        "use CSV"
                    )
