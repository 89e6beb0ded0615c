"""Encode declared columns. A private column's encoder is built from its declaration, never fitted.

No message quotes a cell, since logs are shared more widely than the data.
"""

from typing import Any, NamedTuple

import numpy as np

from mfp_exp.data.cells import match_regex
from mfp_exp.data.graph import Column
from mfp_exp.data.schema import Field
from mfp_exp.encoders.base import FLOAT32_MAX, validate_range
from mfp_exp.encoders.category_codes import build_exact_key
from mfp_exp.encoders.columns import RawColumn
from mfp_exp.encoders.number_formats import parse_with_both_marks
from mfp_exp.encoders.registry import fit_features, get_encoder
from mfp_exp.errors import InputError, format_setting
from mfp_exp.io.feature_matrix import build_column
from mfp_exp.io.node_table import NodeTable
from mfp_exp.io.options import to_list
from mfp_exp.io.reports import get_indicator_categories


class EncodedColumn(NamedTuple):
    data: np.ndarray
    """Shape (nodes,): numbers, days since 1970 or category codes, with NaN where missing."""
    column: Column
    warning: str = ""
    error: str = ""
    """Why the declaration matches no cell. It is not raised, as it depends on private cells."""


def encode_private_numbers(raw: RawColumn) -> EncodedColumn:
    """Encode a column that is declared with numeric bounds."""
    decimal = format_setting("decimal")
    cause = f"not numbers, or need {decimal}=point or {decimal}=comma"
    encoded = _encode_cells(raw, Field(raw.name, "numeric"), "bounds", cause)
    if encoded.warning or not _has_mixed_decimal_marks(raw):
        return encoded
    return encoded._replace(
        warning=f"Column {raw.name!r} has decimal commas, yet a cell such as 1.250 is read with a "
        f"decimal point: set {decimal}"
    )


def encode_private_dates(raw: RawColumn) -> EncodedColumn:
    """Encode a column whose declared bounds are dates."""
    dates = format_setting("dates")
    cause = f"not dates, or need {dates}=day_first or {dates}=month_first"
    return _encode_cells(raw, Field(raw.name, "date"), "bounds", cause)


def encode_private_categories(raw: RawColumn, categories: Any) -> EncodedColumn:
    """Encode each cell as its index in `categories`. Any other value is missing."""
    names = tuple(map(str, to_list(categories)))
    if len(set(map(build_exact_key, names))) < max(2, len(names)):
        raise InputError(
            f"{format_setting('categories')} of {raw.name!r} must list two or more different "
            f"values, got {categories!r}"
        )
    field = Field(raw.name, "categorical", names)
    return _encode_cells(raw, field, "categories", "none of the declared categories")


def merge_indicators(name: str, members: list[EncodedColumn]) -> EncodedColumn:
    """Merge 0/1 columns into one categorical column, which is missing unless exactly one is 1."""
    is_set = np.column_stack([member.data == 1 for member in members])
    codes = np.where(is_set.sum(1) == 1, is_set.argmax(1), np.nan).astype(np.float32)
    column = Column(name, get_indicator_categories([member.column.name for member in members]))
    if not np.isnan(codes).all():
        return EncodedColumn(codes, column)
    setting = format_setting("categories")
    error = f"{setting} of {name!r}: no row has a 1 in exactly one of its columns"
    return EncodedColumn(codes, column, error=error)


def encode_public_column(table: NodeTable, name: str) -> EncodedColumn:
    """Fit the encoder of a public column, and apply it."""
    values = table.encode_column(name)
    if not values.is_usable:
        raise InputError(f"{format_setting('public')}: column {name!r} is empty")
    # A date is not shifted, so that it counts days since 1970 as in the release.
    features = fit_features(values) if values.field.is_one_hot else validate_range(values)
    column, warning = build_column(features.field), " ".join(values.warnings)
    # A single category's code is 0, and its indicator is 1.
    data = features.data + (features.field.is_one_hot and column.width == 1)
    return EncodedColumn(data.astype(np.float32), column, warning)


def _encode_cells(raw: RawColumn, field: Field, setting: str, cause: str) -> EncodedColumn:
    """Apply the unfitted encoder of `field`. `cause` describes the cells that it cannot read."""
    data = get_encoder(field).transform_cells(raw)
    data = data.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)
    column = Column(raw.name, field.categories and get_indicator_categories(field.categories))
    is_missing = np.isnan(data)
    unmatched_count = (is_missing & ~raw.missing_mask).sum() if is_missing.any() else 0
    if is_missing.all():
        reason = f"its cells are {cause}" if unmatched_count else "it is empty"
        error = f"{format_setting(setting)} matches no cell of column {raw.name!r}: {reason}"
        return EncodedColumn(data, column, error=error)
    warning = (
        f"{unmatched_count:,} cell(s) of column {raw.name!r} count as missing: they are {cause}"
    )
    return EncodedColumn(data, column, warning if unmatched_count else "")


def _has_mixed_decimal_marks(raw: RawColumn) -> bool:
    if raw.is_typed_number or raw.decimal:
        return False
    text = raw.get_distinct_values().text
    # Only a comma or a second point can contradict a decimal point. This avoids a second parse.
    if not match_regex(text, r",|\..*\.").any():
        return False
    parses = parse_with_both_marks(text, raw.separator)
    return bool(parses.is_ambiguous.any() and np.isnan(parses.point).any())
