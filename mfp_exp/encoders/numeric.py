"""Numbers: typed, or text with thousands separators, a decimal comma or a currency sign."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import TEXT, format_values, match_regex
from mfp_exp.data.rendering import UNITS_PER_SECOND
from mfp_exp.encoders.base import ColumnEncoder, build_field, has_fractions, validate_range
from mfp_exp.encoders.columns import DistinctValues, EncodedValues, RawColumn
from mfp_exp.encoders.inference import (
    ID_NAME,
    LEADING_ZERO,
    MIN_SAMPLE_SIZE,
    describe_sentinels,
    is_dominant,
    validate_parsed,
)
from mfp_exp.encoders.number_formats import (
    CURRENCY,
    DecimalParses,
    find_sentinels,
    parse_with_both_marks,
    round_float32,
)
from mfp_exp.errors import format_setting

# Consecutive integers under such a name number the rows. Under any other, they are a rank.
_COUNTER_NAME = re.compile(
    r"(?i:(.*[\W_])?(no|nr|num|number|idx|index|code|serial|#)\.?|(row|record|line|obs)(num|no)?"
    r"|rownames?|rowid|nid|x|\.{3}1|level_0|unnamed: [\d.]+|__index_level_\d+__)"
)
_WITH_UNIT = r"^-?[\d.,]+( \pL{1,4}| ?%)$"


class NumericEncoder(ColumnEncoder):
    """The data are the numbers themselves."""

    kind = "numeric"

    @classmethod
    def fit(cls, column: RawColumn, requested_kind: str | None) -> EncodedValues | None:
        is_declared = requested_kind == cls.kind
        if column.numbers is not None:
            if not is_declared and _has_leading_zeros(column):
                return None
            return _fit_numbers(column, _read_plain_numbers(column), requested_kind, None)
        distinct = column.get_distinct_values()
        if not is_declared and (
            not match_regex(distinct.text, r"\d").any()
            or match_regex(distinct.text, LEADING_ZERO).any()
        ):
            return None
        parses = parse_with_both_marks(distinct.text, column.separator)
        if is_declared or is_dominant(distinct, ~np.isnan(parses.point_or_comma)):
            data, decimal = parse_numbers(column, distinct, parses)
            return _fit_numbers(column, data, requested_kind, decimal)
        if match_regex(distinct.text, _WITH_UNIT).all():
            raise column.build_error(
                f"has units in its cells, as in {pc.min(distinct.text)}: remove them, or name the "
                f"column in {format_setting('categorical')} or {format_setting('ignore')}"
            )
        return None

    def transform(self, column: RawColumn) -> EncodedValues:
        field = self.field
        if field.decimal == "comma" and column.type is None and column.separator != ",":
            # As in a file with semicolons, 1.234 may then be a thousand.
            column = replace(column, separator=";")
        if column.numbers is None:
            distinct = column.get_distinct_values()
            parses = parse_with_both_marks(distinct.text, column.separator)
            data = parse_numbers(column, distinct, parses, field.decimal)[0]
        else:
            data = _read_plain_numbers(column)
        return validate_range(EncodedValues(field, data))

    def transform_cells(self, column: RawColumn) -> np.ndarray:
        if column.is_typed_number and column.numbers is not None:
            data = column.numbers
        else:
            distinct = column.get_distinct_values()
            parses = parse_with_both_marks(distinct.text, column.separator)
            if decimal := column.decimal or self.field.decimal:
                parsed = getattr(parses, decimal)
            else:
                is_ambiguous = _find_ambiguous_numbers(column, distinct, parses)
                parsed = np.where(is_ambiguous, np.nan, parses.point_or_comma)
            data = distinct.map_to_cells(parsed)
        return np.where(np.isinf(data) | np.isin(data, column.missing_numbers), np.nan, data)

    def inverse_transform(self, data: np.ndarray, dtype: pa.DataType | None = None) -> pa.Array:
        if dtype is not None and pa.types.is_duration(dtype):
            counts = (data * UNITS_PER_SECOND[dtype.unit]).round().astype(np.int64)
            return pa.array(counts).cast(dtype)
        if dtype is not None and pa.types.is_decimal(dtype):
            return pa.array(data).cast(pa.decimal256(76, dtype.scale))
        if dtype is None or not (dtype == TEXT or pa.types.is_integer(dtype)):
            return pa.array(data)
        if (data % 1).any():
            result = pa.array(data)
        elif np.abs(data).max(initial=0) < 2**63:
            result = pa.array(data.astype(np.int64))
        else:
            result = pa.array([f"{value:.0f}" for value in data] if dtype == TEXT else data)
        return result.cast(TEXT) if dtype == TEXT else result


def parse_numbers(
    column: RawColumn, distinct: DistinctValues, parses: DecimalParses, default: str | None = None
) -> tuple[np.ndarray, str]:
    """Return each cell's number, and the column's decimal mark: `default` if both would fit."""
    validate_parsed(column, distinct.select_values(~np.isfinite(parses.point_or_comma)), "numbers")
    signs = pc.extract_regex(distinct.text, f"(?P<sign>{CURRENCY})").drop_null()
    if len(currencies := signs.field("sign").unique()) > 1:
        raise column.build_error(
            f"mixes the currencies {format_values(sorted(currencies.to_pylist()))}: use one"
        )
    candidates = [mark for mark, parsed in parses._asdict().items() if not np.isnan(parsed).any()]
    decimal = column.decimal
    if decimal is None and len(candidates) == 2:
        is_ambiguous = _find_ambiguous_numbers(column, distinct, parses)
        # Where the currency comes first, as in $1,200, the comma separates thousands.
        is_price = match_regex(distinct.text, r"^[(+-]?[$£¥]")
        decimal = default if (is_ambiguous & ~is_price).any() else "point"
    elif decimal is None and candidates:
        decimal = candidates[0]
    if decimal is None or decimal not in candidates:
        examples = format_values(distinct.select_values(match_regex(distinct.text, "[.,]")), 3)
        setting = format_setting("decimal")
        raise column.build_error(
            f"has an unclear decimal mark, as in {examples}: use one mark throughout, and name it "
            f"with {setting}=point or {setting}=comma"
        )
    data = distinct.map_to_cells(getattr(parses, decimal))
    data[np.isin(data, column.missing_numbers)] = np.nan
    return data, decimal


def _find_ambiguous_numbers(
    column: RawColumn, distinct: DistinctValues, parses: DecimalParses
) -> np.ndarray:
    """Return a mask of the values, such as 1,250, that depend on an unspecified decimal mark."""
    return parses.is_ambiguous & (match_regex(distinct.text, ",") | (not column.has_decimal_point))


def _read_plain_numbers(column: RawColumn) -> np.ndarray:
    data = column.numbers
    assert data is not None
    if column.missing:
        data = np.where(np.isin(data, column.missing_numbers), np.nan, data)
    if (is_infinite := np.isinf(data)).any():
        validate_parsed(column, list(map(str, np.unique(data[is_infinite]))), "numbers")
    return round_float32(data) if column.values.type == pa.float32() else data


def _has_leading_zeros(column: RawColumn) -> bool:
    """Return whether a column of plain numeric text holds integer codes such as 007."""
    if column.is_typed_number or column.numbers is None or has_fractions(column.numbers):
        return False
    candidates = column.text.filter(pc.starts_with(column.text, "0")).unique()
    return bool(match_regex(candidates, LEADING_ZERO).any())


def _fit_numbers(
    column: RawColumn, data: np.ndarray, requested_kind: str | None, decimal: str | None
) -> EncodedValues:
    low, high = np.fmin.reduce(data), np.fmax.reduce(data)
    if np.isnan(low):
        return EncodedValues(build_field(column, "empty"), data)
    if requested_kind is None and _are_ids(column.name, data, low, high):
        return EncodedValues(build_field(column, "id-like"), data)
    if requested_kind != "numeric" and (low, high) == (0, 1) and not has_fractions(data):
        return EncodedValues(build_field(column, "boolean", categories=("0", "1")), data)
    field = build_field(column, "numeric", decimal=decimal)
    sentinels = find_sentinels(data, low, high)
    if sentinels and column.not_missing:
        excluded = replace(column, missing=column.not_missing).missing_numbers
        sentinels = np.setdiff1d(sentinels, excluded).tolist()
    if not sentinels:
        return EncodedValues(field, data)
    sentinel_mask = np.isin(data, sentinels)
    field = replace(field, missing=(*column.missing, *map(repr, sentinels)))
    warning = describe_sentinels(column, sentinel_mask)
    return EncodedValues(field, np.where(sentinel_mask, np.nan, data), sentinel_mask, (warning,))


def _are_ids(name: str, data: np.ndarray, low: float, high: float) -> bool:
    has_id_name, is_counter = ID_NAME.fullmatch(name), _COUNTER_NAME.fullmatch(name)
    if not (has_id_name or is_counter or max(-low, high) > 2**53):
        return False
    observed = data[~np.isnan(data)]
    if (observed != observed.round()).any():
        return False
    is_large_sample = len(observed) >= MIN_SAMPLE_SIZE
    if is_large_sample and np.abs(observed).min() > 2**53:
        return True
    is_consecutive = is_large_sample and high - low == len(observed) - 1
    return bool((has_id_name or (is_counter and is_consecutive)) and pd.Series(observed).is_unique)
