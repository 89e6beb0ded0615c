"""Typed Arrow values as text: for category names, ids, messages and CSV output."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

UNITS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_TEXT = pa.large_string()


def render_array(array: pa.Array, *, elementwise: bool = False) -> pa.Array:
    """Return the text of each value, which is empty for a missing value.

    Args:
        array: Values of any Arrow type.
        elementwise: Whether a timestamp has only the digits that it needs itself. By default all
            have those of the most precise one.
    """
    dtype = array.type
    if pa.types.is_dictionary(dtype):
        text = render_array(array.dictionary, elementwise=elementwise).take(array.indices)
    elif pa.types.is_floating(dtype):
        text = _render_floats(array)
    elif pa.types.is_duration(dtype):
        text = _render_floats(pa.array(convert_to_seconds(array)))
    elif pa.types.is_timestamp(dtype):
        text = _render_timestamps(array, elementwise)
    elif pa.types.is_nested(dtype) or isinstance(dtype, pa.BaseExtensionType):
        text = render_objects(array.to_pylist(), None)
    elif dtype in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(dtype):
        # One value that is not UTF-8 would fail a cast.
        values = (value or b"" for value in array.to_pylist())
        text = pa.array([value.decode(errors="backslashreplace") for value in values], _TEXT)
    else:
        text = array if dtype == _TEXT else array.cast(_TEXT)
    return text.fill_null("") if text.null_count else text


def render_objects(values: Iterable[Any], decimal: str | None) -> pa.Array:
    """Return `render_object` of each value, so that no text depends on another value."""
    return pa.array([render_object(value, decimal) for value in values], _TEXT)


def render_object(value: Any, decimal: str | None) -> str:
    """Return the text of `value`, with the decimal mark `decimal`. A missing value is empty."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        text = str(int(value) if value.is_integer() and abs(float(value)) < 2**63 else value)
        return text.replace(".", ",") if decimal == "comma" else text
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return convert_to_text(value)


def convert_to_text(value: Any) -> str:
    """Return `str(value)` with any lone surrogate escaped, as Arrow holds only valid UTF-8."""
    return str(value).encode(errors="backslashreplace").decode()


def convert_to_seconds(array: pa.Array) -> np.ndarray:
    """Return durations, or times of day, as float64 seconds with NaN for null."""
    counts = array.view(pa.int32() if pa.types.is_time32(array.type) else pa.int64())
    return counts.to_numpy(zero_copy_only=False) / UNITS_PER_SECOND[array.type.unit]


def _render_floats(array: pa.Array) -> pa.Array:
    """Arrow would write a large integer with an exponent, which matches no id or category."""
    array = pc.if_else(pc.is_nan(array), None, array)
    wide = array.cast(pa.float64())
    is_integer = pc.and_(pc.equal(pc.floor(wide), wide), pc.less(pc.abs(wide), 2.0**53))
    if not is_integer.false_count:
        return wide.cast(pa.int64()).cast(_TEXT)
    text = array.cast(_TEXT)
    if is_integer.true_count:
        integers = wide.filter(is_integer).cast(pa.int64()).cast(_TEXT)
        text = pc.replace_with_mask(text, is_integer.fill_null(False), integers)
    return text


def _render_timestamps(array: pa.Array, elementwise: bool) -> pa.Array:
    """Return ISO 8601 text, in UTC if the type has a time zone."""
    has_zone = array.type.tz is not None
    array = array.cast(pa.timestamp(array.type.unit))
    coarser_types = (("day", pa.date32()), ("second", pa.timestamp("s")))[has_zone:]
    for unit, coarser_type in () if elementwise else coarser_types:
        if pc.all(pc.equal(pc.floor_temporal(array, unit=unit), array)).as_py():
            array = array.cast(coarser_type)
            break
    text = array.cast(_TEXT)
    if elementwise:
        redundant_suffix = r"\.0+$" if has_zone else r"( 00:00:00)?(\.0+)?$"
        text = pc.replace_substring_regex(text, redundant_suffix, "", max_replacements=1)
    return pc.replace_substring_regex(text, "(.)$", r"\1Z") if has_zone else text
