"""Column types for the Parquet copy of a table that is written as text."""

from contextlib import suppress
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import NULL, TEXT
from mfp_exp.data.schema import Field
from mfp_exp.encoders.columns import RawColumn
from mfp_exp.io.node_table import NodeTable


def restore_column_types(table: NodeTable, frame: pd.DataFrame) -> pd.DataFrame:
    """Convert `frame`, which holds `table`'s columns as text, to typed columns.

    A column gets its type in the source, or a numeric type if it was parsed as numbers. Any other
    column stays text. Missing values become nulls.
    """
    fields = {name: values.field for name, values in table.encoded_columns.items()}
    columns = {
        name: _restore_type(pa.table({name: frame[name]})[0], column, fields.get(name))
        for name, column in table.raw_columns.items()
    }
    return pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)


def _restore_type(chunks: pa.ChunkedArray, column: RawColumn, field: Field | None) -> pa.Array:
    text = chunks.combine_chunks().cast(TEXT).fill_null("")
    is_missing = pc.equal(text, "")
    if column.type is not None and pa.types.is_duration(column.type):
        seconds = replace(column, values=text, type=TEXT).numbers
        return pa.array(pd.to_timedelta(seconds, "s")).cast(column.type, safe=False)
    types = [] if column.type is None or pa.types.is_nested(column.type) else [column.type]
    if field is not None:
        markers = replace(column, values=text, missing=(), not_missing=field.not_missing)
        is_missing = markers.missing_mask
        is_numeric = field.kind == "numeric" and field.decimal != "comma"
        if is_numeric or (field.kind, field.categories) == ("boolean", ("0", "1")):
            types += [pa.int64(), pa.float64()]
    text = pc.if_else(is_missing, NULL, text)
    for column_type in types:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            # A cast that fails is slow for every cell, so a sample goes first.
            text[:100].cast(column_type)
            return text.cast(column_type)
    return text
