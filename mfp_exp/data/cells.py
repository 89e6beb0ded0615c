"""A table as a reader returns it, before its header, ids and column types are resolved."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.rendering import render_array
from mfp_exp.errors import InputError

TEXT = pa.large_string()
EMPTY, NULL = pa.scalar("", TEXT), pa.scalar(None, TEXT)
# Neo4j's import headers, such as age:int, id:ID(Person) and :START_ID.
NEO4J = re.compile(
    r"(?P<name>.*):(?P<type>(START_|END_)?ID|LABEL|TYPE|IGNORE|int|long|short|byte|float|double"
    r"|boolean|char|string|date|datetime|localdatetime)(\[\])?(?P<group>\(.*\))?(\{.*\})?"
)
# The column that a pandas index with no name becomes, here and in a Parquet file.
UNNAMED_INDEX = re.compile(r"__index(_level_\d+)?__")


class MatrixIndex(NamedTuple):
    size: int
    first_id: int
    """The number of the first row, by the format's convention."""


@dataclass
class Cells:
    source: str
    columns: list[pa.Array]
    """Text as written, in which a missing value is empty; or typed values, if `types` is set."""
    names: list[str] | None = None
    """None while the header, if there is one, is still the first row."""
    separator: str = ","
    types: dict[str, pa.DataType] | None = None
    """Each column's own type, from a source such as a DataFrame whose missing values are nulls."""
    is_weighted: bool | None = None
    """What an edge list's comments say of its third column."""
    isolated_ids: pa.Array | None = None
    """Nodes that an edge list names without giving them an edge."""
    matrix_index: MatrixIndex | None = None
    """Set while the edges' ends are the indices, from 0, of a matrix that names no nodes."""
    has_generated_names: bool = False
    """The reader, and not the user, named the edge columns `source` and `target`."""
    has_attribute_columns: bool = False
    """A column exists only because some node has that attribute."""
    is_trimmed: bool = False
    is_parquet: bool = False
    index_name: str | None = None
    """The column that was the index of the DataFrame which the file was written from."""
    warnings: list[str] = field(default_factory=list)

    @property
    def num_rows(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def get_row(self, index: int) -> list[str]:
        """Return a row of a table of text, without outer whitespace."""
        return [column[index].as_py().strip() for column in self.columns]

    def trim(self) -> None:
        """Remove outer whitespace from the text columns."""
        for index, column in enumerate(self.columns):
            if column.type == TEXT:
                self.columns[index] = pc.utf8_trim_whitespace(column)
        self.is_trimmed = True

    def take_header(self) -> list[str]:
        """Move the first row to `names` if they are not set yet, and return them."""
        if self.names is None:
            self.names, self.columns = self.get_row(0), [column[1:] for column in self.columns]
        return self.names

    def find_equal_rows(self, values: list[str]) -> np.ndarray:
        """Return a mask of the rows of a table of text that equal `values`."""
        equal = np.ones(self.num_rows, bool)
        for column, value in zip(self.columns, values, strict=True):
            equal &= pc.equal(column if self.is_trimmed else trim_text(column), value).to_numpy(
                zero_copy_only=False
            )
            if not equal.any():
                break
        return equal

    def find_blank_rows(self) -> np.ndarray:
        """Return a mask of the rows in which every cell is empty."""
        is_blank = np.ones(self.num_rows, bool)
        for column in self.columns:
            is_blank &= find_empty_cells(column, is_trimmed=self.is_trimmed)
            if not is_blank.any():
                break
        return is_blank

    def drop_rows(self, row_mask: np.ndarray) -> None:
        """Remove the rows under `row_mask`."""
        if row_mask.any():
            is_kept = pa.array(~row_mask)
            self.columns = [column.filter(is_kept) for column in self.columns]

    def drop_repeated_headers(self) -> None:
        repeats = self.find_equal_rows(self.take_header())
        if repeats.any():
            self.warnings.append(f"Skipped {repeats.sum():,} repeat(s) of {self.source}'s header")
            self.drop_rows(repeats)


@dataclass
class Header:
    """Finds the columns that settings name."""

    names: Sequence[str]
    source: str

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            for spelling in {name.casefold(), strip_neo4j_type(name).casefold()}:
                spellings.setdefault(spelling, []).append(name)
        return spellings

    def get(self, name: object) -> str | None:
        """Return the column called `name`, in any letter case unless that is ambiguous."""
        text = str(name).strip()
        candidates = self._spellings.get(text.casefold(), [])
        return text if text in candidates else candidates[0] if len(candidates) == 1 else None

    def get_any(self, names: Iterable[object]) -> str | None:
        """Return the column of the first of `names` that has one."""
        return next((column for column in map(self.get, names) if column is not None), None)

    def find(self, name: object, setting: str) -> str:
        """Return `get(name)`, or raise an `InputError` whose message starts with `setting`."""
        if (column := self.get(name)) is None:
            raise InputError(
                f"{setting}: {self.source} has no column {str(name).strip()!r}; "
                f"it has {format_values(self.names, 12)}"
            )
        return column


def trim_text(column: pa.Array) -> pa.Array:
    """Return the text of any `column` without outer whitespace: itself, if that changes nothing."""
    text = pc.utf8_trim_whitespace(render_array(column))
    return column if text.equals(column) else text


def find_empty_cells(column: pa.Array, *, is_trimmed: bool = False) -> np.ndarray:
    """Return a mask of the cells that are null, NaN, or text of nothing but whitespace."""
    if pa.types.is_dictionary(column.type):
        column, is_trimmed = column.dictionary_decode(), False
    if pa.types.is_floating(column.type):
        return np.isnan(column.to_numpy(zero_copy_only=False))
    if column.type != TEXT:
        return (
            column.is_null().to_numpy(False) if column.null_count else np.zeros(len(column), bool)
        )
    text = column if is_trimmed else pc.utf8_trim_whitespace(column)
    return pc.equal(text, "").fill_null(True).to_numpy(zero_copy_only=False)


def take_or_empty(column: pa.Array, indices: np.ndarray) -> pa.Array:
    """Return the cells of `column` at `indices`, with an empty cell for a negative index."""
    cells = column.take(pa.array(indices, mask=indices < 0))
    return cells.fill_null("") if column.type == TEXT else cells


def strip_neo4j_type(name: str) -> str:
    """Return a column's name without its Neo4j type."""
    match = NEO4J.fullmatch(name) if ":" in name else None
    return match["name"] or match["type"] if match else name


def format_values(values: Sequence[object], max_count: int = 5) -> str:
    """Return the first `max_count` of `values` as quoted text, and the number of the rest."""
    text = ", ".join(repr("" if value is None else str(value)[:40]) for value in values[:max_count])
    return text + (f" and {len(values) - max_count:,} more" if len(values) > max_count else "")


def match_regex(text: pa.Array, pattern: str) -> np.ndarray:
    """Return a mask of the values in which the regular expression `pattern` occurs."""
    is_match = pc.match_substring_regex(text, pattern).fill_null(False)
    return is_match.to_numpy(zero_copy_only=False, writable=True)
