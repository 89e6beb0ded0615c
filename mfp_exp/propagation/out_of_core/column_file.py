"""A `.npy` file that is written in column blocks and can be resumed after an interruption."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mfp_exp.propagation.columns import iter_row_chunks
from mfp_exp.utils.atomic import write_text
from mfp_exp.utils.memory import require_disk

# A pass over a column-major file reads this many rows of each column at a time.
READ_ROWS = 4096


class ColumnFile:
    """A column-major matrix file, in which each column block is contiguous.

    Data goes to a temporary file, which `close` renames to `path`. A JSON progress file stores one
    record per finished block.

    Args:
        path: The final `.npy` file.
        shape: (rows, columns).
        identity: Identifies the computation. Only a writer with the same value resumes the file.
        dtype: The element type.
    """

    def __init__(
        self, path: Path, shape: tuple[int, int], identity: str, dtype: Any = np.float32
    ) -> None:
        self.path, self.shape, self.identity, self.dtype = path, shape, identity, np.dtype(dtype)
        self.temporary_path, self.progress_path = (
            path.with_name(f"{path.name}.{suffix}") for suffix in ("partial", "blocks")
        )
        state = json.loads(self.progress_path.read_text()) if self.progress_path.exists() else {}
        same_identity = state.get("identity") == identity
        self.is_complete = same_identity and path.exists() and not self.temporary_path.exists()
        resumable = self.is_complete or (same_identity and self.temporary_path.exists())
        self.finished_blocks: list[Any] = state["done"] if resumable else []

    def reserve(self, column_count: int) -> None:
        """Create the temporary file if needed. Raise unless `column_count` more columns fit."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        description = f"a {self.shape[0]:,} x {self.shape[1]:,} matrix"
        require_disk(
            self.dtype.itemsize * self.shape[0] * column_count, description, self.path.parent
        )
        if not self.finished_blocks:
            self.progress_path.unlink(missing_ok=True)
            np.lib.format.open_memmap(self.temporary_path, "w+", self.dtype, self.shape, True)

    def write(self, first_column: int, block: np.ndarray) -> None:
        """Write `block`, shape (rows, block width), starting at `first_column`."""
        transposed = np.empty(block.shape[::-1], self.dtype)
        # Transpose in chunks that fit the CPU cache.
        for rows in iter_row_chunks(len(block), 16 * block.shape[1]):
            transposed[:, rows] = block[rows].T
        self.write_columns([(first_column, transposed)])

    def write_columns(self, column_blocks: Iterable[tuple[int, np.ndarray]]) -> None:
        """Write and sync (first column, values) pairs, of shape (rows,) or (columns, rows)."""
        data_offset = np.lib.format.open_memmap(self.temporary_path, "r").offset
        with self.temporary_path.open("r+b") as file:
            for first_column, values in column_blocks:
                file.seek(data_offset + self.dtype.itemsize * self.shape[0] * first_column)
                file.write(np.ascontiguousarray(values, self.dtype).data)
            file.flush()
            os.fsync(file.fileno())

    def record_block(self, record: Any) -> None:
        """Append the JSON-serializable `record` of a finished block to the progress file."""
        self.finished_blocks.append(record)
        write_text(
            self.progress_path,
            json.dumps({"identity": self.identity, "done": self.finished_blocks}),
        )

    def close(self) -> np.ndarray:
        """Rename the temporary file to `path`, and return a read-only memory map of it."""
        if not self.is_complete:
            self.temporary_path.replace(self.path)
        return np.load(self.path, mmap_mode="r")
