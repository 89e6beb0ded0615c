"""Durations and times of day: typed, or text such as `01:15:00` and `2 days 01:15:00`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import TEXT, match_regex
from mfp_exp.data.rendering import UNITS_PER_SECOND, convert_to_seconds
from mfp_exp.encoders.base import build_field
from mfp_exp.encoders.columns import EncodedValues, RawColumn
from mfp_exp.encoders.inference import MIN_SAMPLE_SIZE, validate_parsed
from mfp_exp.encoders.number_formats import convert_to_numbers
from mfp_exp.encoders.numeric import NumericEncoder

_PATTERN = (
    r"^(?:(?P<days>-?\d+) days?,? \+?|(?P<sign>-))?"
    r"(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?$"
)
_SECONDS_PER_PART = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


class DurationEncoder(NumericEncoder):
    """The data are seconds. In a later table, a plain number is also read as seconds."""

    kind = "duration"

    @classmethod
    def fit(cls, column: RawColumn, requested_kind: str | None) -> EncodedValues | None:
        dtype = column.values.type
        if pa.types.is_duration(dtype):
            duration_format = "seconds"
        elif pa.types.is_time(dtype):
            duration_format = "%H:%M:%S"
        elif column.numbers is not None or not (duration_format := _infer_format(column)):
            return None
        encoder = cls(build_field(column, cls.kind, duration_format=duration_format))
        seconds = encoder.transform_cells(column)
        return None if np.isnan(seconds).all() else EncodedValues(encoder.field, seconds)

    def transform(self, column: RawColumn) -> EncodedValues:
        seconds = self.transform_cells(column)
        invalid_indices = np.flatnonzero(np.isnan(seconds) & ~column.missing_mask)
        validate_parsed(column, column.take(invalid_indices).text.unique().to_pylist(), "durations")
        return EncodedValues(self.field, seconds)

    def transform_cells(self, column: RawColumn) -> np.ndarray:
        if pa.types.is_time(column.values.type):
            return np.where(column.missing_mask, np.nan, convert_to_seconds(column.values))
        if column.is_typed_number:
            return super().transform_cells(column)
        distinct = column.get_distinct_values()
        return distinct.map_to_cells(parse_seconds(distinct.text))

    def inverse_transform(self, data: np.ndarray, dtype: pa.DataType | None = None) -> pa.Array:
        if dtype is not None and pa.types.is_time(dtype):
            counts = (data * UNITS_PER_SECOND[dtype.unit]).round()
            return pa.array(counts.astype(f"int{dtype.bit_width}")).cast(dtype)
        if self.field.duration_format == "seconds" or dtype not in (None, TEXT):
            return super().inverse_transform(data, dtype)
        duration_format = self.field.duration_format or ""
        return pa.array([_format_seconds(value, duration_format) for value in data.tolist()], TEXT)

    def get_step(self, data: np.ndarray) -> float | None:
        return 60 if (self.field.duration_format or "").endswith("%M") else super().get_step(data)


def _infer_format(column: RawColumn) -> str:
    """Return the format of a column of durations as text, or "" for any other column."""
    text = column.get_distinct_values().text
    if (
        not len(text)
        or not match_regex(text[:1], _PATTERN).all()
        or not match_regex(text, _PATTERN).all()
    ):
        return ""
    has_seconds = match_regex(text, ":.*:").any()
    # A few values such as 09:00 or 3:16 may as well be categories.
    if not has_seconds and len(text) <= MIN_SAMPLE_SIZE:
        return ""
    days = "%d days " if match_regex(text, "day").any() else ""
    hours = "%-H" if match_regex(text, r"(^|[ -])\d:").any() else "%H"
    return f"{days}{hours}:%M" + (":%S" if has_seconds else "")


def parse_seconds(text: pa.Array) -> np.ndarray:
    """Return each value in seconds, or NaN if it is neither a duration nor a finite number."""
    parts = pc.extract_regex(text, _PATTERN)
    seconds = sum(
        factor * np.nan_to_num(convert_to_numbers(parts.field(name)))
        for name, factor in _SECONDS_PER_PART.items()
    )
    seconds = np.where(match_regex(parts.field("sign"), "-"), -seconds, seconds)
    seconds = np.where(parts.is_valid().to_numpy(False), seconds, convert_to_numbers(text))
    return np.where(np.isinf(seconds), np.nan, seconds)


def _format_seconds(value: float, duration_format: str) -> str:
    microseconds = round(value * 10**6)
    if duration_format.startswith("%d"):
        days, microseconds = divmod(microseconds, 86_400 * 10**6)
        prefix = f"{days} days " + "+" * (days < 0)
    else:
        prefix, microseconds = "-" * (microseconds < 0), abs(microseconds)
    minutes, microseconds = divmod(microseconds, 60 * 10**6)
    hour_width = 1 if "%-H" in duration_format else 2
    text = f"{prefix}{minutes // 60:0{hour_width}}:{minutes % 60:02}"
    if duration_format.endswith("%M") and not microseconds:
        return text
    return f"{text}:{microseconds / 10**6:09.6f}".rstrip("0").removesuffix(".")
