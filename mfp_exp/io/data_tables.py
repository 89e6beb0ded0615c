"""Data outputs: a CSV file that is safe to open, and an exact Parquet copy beside it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from mfp_exp.io.spreadsheet import write_csv
from mfp_exp.utils.atomic import replace_atomically

# Schema metadata by which a reader recognises the Parquet copy of an escaped CSV file.
COPY_METADATA_KEY = b"mfp_exp.csv_copy"


def get_copy_path(csv_path: Path) -> Path:
    """Return the path of the Parquet copy of `csv_path`."""
    return csv_path.with_suffix(".parquet")


def reserve_table(reserve_output: Callable[[str], Path], csv_name: str) -> Path:
    """Reserve both of a table's files with `reserve_output` (`Job.output`). Return the CSV path."""
    csv_path = reserve_output(csv_name)
    reserve_output(get_copy_path(Path(csv_name)).name)
    return csv_path


def write_table(
    csv_path: Path,
    rows: pd.DataFrame | Iterable[pd.DataFrame],
    float_format: str | None = None,
    convert_types: Callable[[pd.DataFrame], pd.DataFrame] | None = None,
) -> None:
    """Write `rows` to `csv_path` and to its Parquet copy. A failed write replaces neither.

    Args:
        csv_path: The CSV file.
        rows: One frame, or chunks with equal columns and dtypes, which are streamed.
        float_format: Applies to the CSV file only.
        convert_types: Maps a chunk to its typed form, for the Parquet file only.
    """
    chunks = [rows] if isinstance(rows, pd.DataFrame) else rows

    def copy_chunks(parquet_path: Path) -> Iterator[pd.DataFrame]:
        with ExitStack() as stack:
            writer = None
            for chunk in chunks:
                table = _convert_to_arrow(convert_types(chunk) if convert_types else chunk)
                if writer is None:
                    writer = pyarrow.parquet.ParquetWriter(parquet_path, table.schema)
                    stack.enter_context(writer)
                writer.write_table(table.cast(writer.schema))
                yield chunk
            if writer is None:
                pyarrow.parquet.write_table(_convert_to_arrow(pd.DataFrame()), parquet_path)

    with replace_atomically(get_copy_path(csv_path)) as temporary_path:
        write_csv(csv_path, copy_chunks(temporary_path), float_format)


def _convert_to_arrow(frame: pd.DataFrame) -> pa.Table:
    # An object column may mix types, which Parquet cannot store.
    columns = [
        pa.array(column.astype("string") if _is_text(column) else column, from_pandas=True)
        for _, column in frame.items()
    ]
    return pa.table(columns, list(map(str, frame.columns)), metadata={COPY_METADATA_KEY: b"1"})


def _is_text(column: pd.Series) -> bool:
    typed_kinds = ("boolean", "integer", "floating")
    return column.dtype == object and pd.api.types.infer_dtype(column) not in typed_kinds
