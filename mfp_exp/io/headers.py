"""A node table's column names: whether its first row is a header, and which columns exist."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import (
    EMPTY,
    TEXT,
    Cells,
    Header,
    find_empty_cells,
    format_values,
    match_regex,
)
from mfp_exp.data.rendering import render_array
from mfp_exp.data.schema import Schema
from mfp_exp.encoders.columns import MISSING_MARKERS
from mfp_exp.encoders.date_formats import DATE_PATTERN
from mfp_exp.encoders.number_formats import convert_to_numbers, parse_with_both_marks
from mfp_exp.errors import InputError, format_setting
from mfp_exp.io.options import Options


def take_header(cells: Cells, options: Options, schema: Schema | None) -> list[str]:
    """Move the first row to `cells.names` if they are not set yet, and return them."""
    if cells.names is None:
        fitted_names = [field.name for field in schema.features] if schema else []
        _validate_header_row(cells, [*options.list_column_names(), *fitted_names], options.private)
    names = cells.take_header()
    repeated = sorted(name for name, count in Counter(names).items() if count > 1)
    if repeated:
        hint = ": name each column, and join a header of two rows into one" * ("" in repeated)
        raise InputError(
            f"{cells.source} has more than one column named {format_values(repeated)}{hint}"
        )
    return names


def _validate_header_row(cells: Cells, expected_names: list[str], private: bool) -> None:
    """Raise `InputError` for a first row of data, without quoting it: it may be private."""
    row = cells.get_row(0)
    text = pa.array(row, TEXT)
    numbers = parse_with_both_marks(text, cells.separator).point_or_comma
    is_data = (
        ~np.isnan(numbers)
        | match_regex(text, DATE_PATTERN)
        | match_regex(text, "^(?i:true|false|yes)$")
    )
    is_data |= np.isin([cell.lower() for cell in row], MISSING_MARKERS)
    names = Header([name for name, flag in zip(row, is_data, strict=True) if not flag], "")
    if names.get_any(expected_names) is not None:
        return
    # pandas heads its index with nothing, and unnamed columns with 0, 1, 2, ...
    if len(row) > 2 and not row[0] and np.array_equal(numbers[1:], np.arange(len(row) - 1)):
        return
    has_only_data = is_data.any() and not any(names.names)
    if has_only_data or (convert_to_numbers(text) % 1 > 0).any() or (private and is_data.any()):
        raise InputError(
            f"the first row of {cells.source} holds numbers, dates or missing values: it needs a "
            "header of column names. If that row is the header, name one of its other columns in "
            f"{format_setting('id')}, {format_setting('label')} or {format_setting('features')}"
        )


def fix_attribute_columns(cells: Cells, options: Options) -> list[str]:
    """Return the columns that `options` name, and put them first in `cells`.

    Any other column exists only if some node has that attribute, which is private. That includes
    the keys of GraphML and GEXF, which writers such as NetworkX derive from the nodes.
    """
    attributes = dict(zip(cells.names or [], cells.columns, strict=True))
    names = list_absent_names([], options.list_column_names())
    columns = {name: merge_attributes(attributes, name, cells.num_rows) for name in names}
    columns |= {name: column for name, column in attributes.items() if name not in columns}
    cells.names, cells.columns = list(columns), list(columns.values())
    cells.types = dict.fromkeys(names, TEXT) | (cells.types or {})
    return names


def list_absent_names(names: list[str], requested_names: Iterable[object]) -> list[str]:
    header = Header(names, "")
    absent: dict[str, str] = {}
    for name in (str(name).strip() for name in requested_names):
        if header.get(name) is None:
            absent.setdefault(name.casefold(), name)
    return list(absent.values())


def merge_attributes(attributes: Mapping[str, pa.Array], name: str, row_count: int) -> pa.Array:
    """Return each row's attribute `name`, or else one that differs only in letter case."""
    column = attributes.get(name, pa.repeat(EMPTY, row_count))
    for other_name in sorted(attributes):
        if other_name != name and other_name.casefold() == name.casefold():
            text, other_text = render_array(column), render_array(attributes[other_name])
            column = pc.if_else(find_empty_cells(text), other_text, text)
    return column
