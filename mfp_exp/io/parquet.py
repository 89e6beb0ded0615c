"""Read a Parquet file."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from mfp_exp.data.cells import UNNAMED_INDEX, Cells
from mfp_exp.data.table import Table
from mfp_exp.io import limits
from mfp_exp.io.frames import build_typed_cells


def read_parquet(data: bytes, path: Path, *, is_edge_list: bool) -> Cells:
    """Return the typed columns, with any index that pandas stored. Edges drop an unnamed one."""
    with pyarrow.parquet.ParquetFile(pa.BufferReader(data)) as file:
        metadata = file.metadata
        limits.check_column_count(metadata.num_columns, str(path))
        row_groups = map(metadata.row_group, range(metadata.num_row_groups))
        stored_bytes = sum(row_group.total_byte_size for row_group in row_groups)
        # A run of equal cells takes no room in the file, and at least a byte each in memory.
        unpacked_bytes = max(stored_bytes, metadata.num_rows * metadata.num_columns)
        limits.check_decompressed_size(unpacked_bytes, path.stat().st_size, str(path))
        arrow_table, index_names = _restore_index(file.read())
    if is_edge_list:
        arrow_table = arrow_table.drop_columns(list(filter(UNNAMED_INDEX.fullmatch, index_names)))
    table = Table(arrow_table)
    cells = build_typed_cells(table.columns, table.names, str(path))
    cells.is_parquet = True
    cells.index_name = index_names[0].strip() if len(index_names) == 1 else None
    return cells


def _restore_index(table: pa.Table) -> tuple[pa.Table, list[str]]:
    """Return `table` with a column for each level of its pandas index, and their names."""
    names = []
    for level in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(level, str):
            names += [level] * (level in table.column_names)
            continue
        # A RangeIndex is stored only in the metadata.
        values = range(level["start"], level["stop"], level["step"])
        name = "__index_level_0__" if level["name"] is None else str(level["name"])
        is_default = level["name"] is None and values == range(len(table))
        if not is_default and len(values) == len(table) and name not in table.column_names:
            table = table.add_column(0, name, [np.arange(values.start, values.stop, values.step)])
            names.append(name)
    return table, names
