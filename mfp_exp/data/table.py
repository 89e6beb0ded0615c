"""A table of typed Arrow columns, and conversion from and to pandas, polars and Arrow."""

import sys
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa

from mfp_exp.data.rendering import convert_to_text
from mfp_exp.errors import InputError

# The Arrow type of an object column, by pandas' inferred type. None lets Arrow choose parameters.
_OBJECT_TYPES = {
    "string": pa.large_string(),
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "floating": pa.float64(),
    "mixed-integer-float": pa.float64(),
    **dict.fromkeys(("decimal", "date", "datetime", "timedelta", "time")),
}


class Table:
    """Named Arrow columns of equal length. A missing value is a null, or NaN among floats.

    Args:
        frame: A pandas DataFrame, a polars DataFrame or LazyFrame, or an Arrow table. The index of
            a pandas DataFrame is not a column.

    Attributes:
        names: The column names as text, without outer whitespace.
        columns: One contiguous array per name. It shares memory with `frame` where it can.
    """

    def __init__(self, frame: Any) -> None:
        validate_frame(frame, "frame")
        if isinstance(frame, pd.DataFrame):
            names, columns = list(frame), [convert_series(series) for _, series in frame.items()]
        else:
            table = _convert_to_arrow(frame)
            names, columns = table.column_names, list(map(_normalize_array, table.columns))
        self.names: list[str] = [str(name).strip() for name in names]
        self.columns: list[pa.Array] = columns


def is_frame(value: Any) -> bool:
    """Return whether `value` is a pandas, polars (eager or lazy) or Arrow table."""
    return isinstance(value, pd.DataFrame | pa.Table | pa.RecordBatch) or _is_polars(value)


def validate_frame(value: Any, name: str) -> None:
    """Raise `InputError`, which names the argument `name`, unless `is_frame(value)`."""
    if not is_frame(value):
        raise InputError(
            f"{name} must be a pandas DataFrame, a polars DataFrame or an Arrow table, "
            f"got {type(value).__name__}"
        )


def convert_to_pandas(value: Any) -> Any:
    """Return a polars or Arrow table as an Arrow-backed DataFrame, and any other value unchanged.

    A LazyFrame is collected, and its row order may differ between calls, so convert it only once.
    """
    if isinstance(value, pd.DataFrame) or not is_frame(value):
        return value
    table = _convert_to_arrow(value)
    columns = list(map(_normalize_array, table.columns))
    table = pa.table(columns, table.column_names, metadata=table.schema.metadata)
    return table.to_pandas(
        types_mapper=lambda dtype: None if pa.types.is_dictionary(dtype) else pd.ArrowDtype(dtype)
    )


def restore_frame_type(result: Any, like: Any) -> Any:
    """Return the DataFrame `result` in the library of `like`, whose column names it has.

    A column gets its type in `like` if that can hold its values. Unless `like` is a polars or
    Arrow table, `result` is returned unchanged.
    """
    if isinstance(like, pd.DataFrame) or not is_frame(like):
        return result
    schema = _convert_to_arrow(like.clear() if _is_polars(like) else like).schema
    table = pa.Table.from_pandas(result, preserve_index=None if schema.pandas_metadata else False)
    fields, columns = [], []
    for field in schema:
        column = table[field.name]
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            column = column.cast(field.type)
        fields.append(field.with_type(column.type))
        columns.append(column)
    table = pa.table(columns, pa.schema(fields, schema.metadata))
    if _is_polars(like):
        polars = sys.modules["polars"]
        frame = polars.DataFrame(table)
        return frame.lazy() if isinstance(like, polars.LazyFrame) else frame
    return pa.record_batch(Table(table).columns, schema.names) if _is_batch(like) else table


def convert_series(series: pd.Series) -> pa.Array:
    """Return `series` as an Arrow array. Objects that have no common Arrow type become text."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        categories = convert_series(pd.Series(series.cat.categories))
        return pa.DictionaryArray.from_arrays(codes, categories, mask=codes < 0)
    if series.dtype == object:
        with suppress(KeyError, OverflowError, TypeError, ValueError):
            arrow_type = _OBJECT_TYPES[pd.api.types.infer_dtype(series)]
            # Arrow would truncate the datetimes in a column that starts with a date.
            if arrow_type is not None or len(set(map(type, series.dropna()))) == 1:
                return _normalize_array(pa.array(series, arrow_type, from_pandas=True))
        series = series.map(convert_to_text, na_action="ignore").astype("string")
    elif isinstance(series.dtype, pd.IntervalDtype | pd.PeriodDtype) or series.dtype.kind == "c":
        series = series.astype(str).mask(series.isna())
    # Keeping NaN, instead of a validity bitmap, lets the floats be read without a copy.
    return _normalize_array(pa.array(series, from_pandas=series.dtype.kind != "f"))


def _is_polars(value: Any) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(value, polars.DataFrame | polars.LazyFrame)


def _is_batch(value: Any) -> bool:
    return isinstance(value, pa.RecordBatch)


def _convert_to_arrow(frame: Any) -> pa.Table:
    if _is_polars(frame):
        return frame.lazy().collect().to_arrow()
    return pa.Table.from_batches([frame]) if _is_batch(frame) else frame


def _normalize_array(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a contiguous array of a type that Arrow's compute functions support."""
    dtype = array.type
    if pa.types.is_string(dtype) or pa.types.is_string_view(dtype):
        array = array.cast(pa.large_string())
    elif pa.types.is_binary_view(dtype):
        array = array.cast(pa.large_binary())
    elif pa.types.is_float16(dtype):
        array = array.cast(pa.float32())
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(dtype):
        indices = array.indices.cast(pa.int32())
        return pa.DictionaryArray.from_arrays(indices, _normalize_array(array.dictionary))
    return array
