"""Dates and timestamps."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from mfp_exp.data.cells import TEXT, format_values, match_regex
from mfp_exp.data.schema import Field
from mfp_exp.encoders.base import ColumnEncoder, build_field
from mfp_exp.encoders.columns import EncodedValues, RawColumn
from mfp_exp.encoders.date_formats import (
    DATE_PATTERN,
    choose_iso_format,
    convert_to_days,
    convert_to_timestamps,
    find_calendar_limits,
    find_sentinels,
    format_days,
    get_resolution,
    list_formats,
    parse_days,
    parse_each_date,
)
from mfp_exp.encoders.inference import (
    describe_sentinels,
    is_dominant,
    validate_parsed,
)
from mfp_exp.errors import format_setting


class DateEncoder(ColumnEncoder):
    """The data are days since 1970, in UTC if the column has a time zone."""

    kind = "date"

    @classmethod
    def fit(cls, column: RawColumn, requested_kind: str | None) -> EncodedValues | None:
        if column.numbers is not None or (parsed := _read_dates(column, None)) is None:
            return None
        days, date_format = parsed
        marked_days = _parse_markers(column.missing, column.dates)
        days[np.isin(np.floor(days), marked_days)] = np.nan
        if np.isnan(days).all():
            return None
        sentinels = _exclude_declared(column, find_sentinels(days))
        missing_days = tuple(np.append(marked_days, sentinels).tolist())
        field = build_field(column, cls.kind, date_format=date_format, missing_days=missing_days)
        return _remove_sentinels(column, field, days, sentinels)

    def transform(self, column: RawColumn) -> EncodedValues:
        if column.missing_mask.all():
            return EncodedValues(self.field, np.full(len(column.values), np.nan))
        if (parsed := _read_dates(column, self.field.date_format)) is None:
            examples = format_values(column.get_distinct_values().text[:3].to_pylist())
            raise column.build_error(f"held dates at fitting, and now holds {examples}")
        days, date_format = parsed
        field = replace(self.field, date_format=date_format)
        if field.missing_days is None:
            return EncodedValues(field, days)
        days[np.isin(np.floor(days), field.missing_days)] = np.nan
        sentinels = _exclude_declared(column, find_calendar_limits(days))
        return _remove_sentinels(column, field, days, sentinels)

    def transform_cells(self, column: RawColumn) -> np.ndarray:
        if _is_typed(column):
            days = _read_typed_dates(column)
        else:
            distinct = column.get_distinct_values()
            days = distinct.map_to_cells(parse_each_date(distinct.text, column.dates))
        days[np.isin(np.floor(days), _parse_markers(column.missing, column.dates))] = np.nan
        return days

    def inverse_transform(self, data: np.ndarray, dtype: pa.DataType | None = None) -> pa.Array:
        if dtype is None or not _is_date_type(dtype):
            return format_days(data, self.field.date_format or "%Y-%m-%d")
        return pa.array(convert_to_timestamps(data)).cast(dtype)

    def get_step(self, data: np.ndarray) -> float | None:
        return get_resolution(self.field.date_format or "")

    def fit_features(self, values: EncodedValues) -> EncodedValues:
        origin = float(np.floor(np.fmin.reduce(values.data)))
        return ColumnEncoder.fit_features(DateEncoder(replace(self.field, origin=origin)), values)


def _is_date_type(dtype: pa.DataType) -> bool:
    return pa.types.is_timestamp(dtype) or pa.types.is_date(dtype)


def _is_typed(column: RawColumn) -> bool:
    return _is_date_type(column.values.type)


def _read_typed_dates(column: RawColumn) -> np.ndarray:
    days = convert_to_days(column.values.to_numpy(zero_copy_only=False))
    days[column.missing_mask] = np.nan
    return days


def _parse_markers(markers: tuple[str, ...], order: str | None) -> np.ndarray:
    """Return the days among `markers`. Each stands for any time on that day, in any format."""
    days = parse_each_date(pa.array(markers, TEXT), order) if markers else np.empty(0)
    return days[days % 1 == 0]


def _exclude_declared(column: RawColumn, sentinels: list[float]) -> np.ndarray:
    return np.setdiff1d(sentinels, _parse_markers(column.not_missing, column.dates))


def _remove_sentinels(
    column: RawColumn, field: Field, days: np.ndarray, sentinels: np.ndarray
) -> EncodedValues:
    if not len(sentinels):
        return EncodedValues(field, days)
    sentinel_mask = np.isin(np.floor(days), sentinels)
    days[sentinel_mask] = np.nan
    return EncodedValues(field, days, sentinel_mask, (describe_sentinels(column, sentinel_mask),))


def _read_dates(column: RawColumn, default_format: str | None) -> tuple[np.ndarray, str] | None:
    """Return the days and their format, or None if the column does not hold dates.

    `default_format` decides the order of day and month where both would fit.
    """
    if _is_typed(column):
        return _read_typed_dates(column), choose_iso_format(column.values)
    distinct = column.get_distinct_values()
    is_date = match_regex(distinct.text, DATE_PATTERN)
    if not is_date.any() or not (default_format or is_dominant(distinct, is_date)):
        return None
    formats = list_formats(distinct.text.filter(is_date), column.dates)
    parsed = {candidate: parse_days(distinct.text, candidate) for candidate in formats}
    counts = {candidate: np.count_nonzero(~np.isnan(days)) for candidate, days in parsed.items()}
    best = [candidate for candidate in formats if counts[candidate] == max(counts.values())]
    best = [candidate for candidate in best if candidate[:2] == (default_format or "")[:2]] or best
    if not best or not is_dominant(distinct, ~np.isnan(days := parsed[best[0]])):
        return None
    validate_parsed(column, distinct.select_values(np.isnan(days)), "dates")
    if (is_ambiguous := days != parsed[best[-1]]).any():
        setting = format_setting("dates")
        raise column.build_error(
            f"has dates such as {distinct.select_values(is_ambiguous)[0]!r}, whose day and month "
            "could be "
            f"in either order: set {setting}=day_first or {setting}=month_first"
        )
    return distinct.map_to_cells(days), best[0]
