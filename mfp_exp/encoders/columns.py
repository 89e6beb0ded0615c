"""A column of a table, before and after it is encoded."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import TEXT, find_empty_cells, trim_text
from mfp_exp.data.rendering import convert_to_seconds, render_array
from mfp_exp.data.schema import UNUSABLE_KINDS, Field
from mfp_exp.encoders.number_formats import convert_to_numbers, parse_plain_numbers
from mfp_exp.errors import InputError

# In lower case. The last is \N, the null of MySQL and PostgreSQL.
MISSING_MARKERS = ("na", "n/a", "nan", "null", "#n/a", "<na>", r"\n")


class DistinctValues(NamedTuple):
    """A column's distinct observed values as text, so that each is parsed once."""

    text: pa.Array
    counts: np.ndarray
    """The number of cells with each value."""
    cell_indices: np.ndarray
    """For each cell, its index in `text`, or -1 if it is missing."""

    def map_to_cells(self, values: np.ndarray) -> np.ndarray:
        """Map one value per entry of `text` to one per cell, with NaN for a missing cell."""
        return np.append(values, np.nan)[self.cell_indices]

    def exclude_values(self, mask: np.ndarray) -> "DistinctValues":
        """Return a copy in which the entries of `text` under `mask` count as missing."""
        if not mask.any():
            return self
        indices = np.append(np.where(mask, -1, np.cumsum(~mask) - 1), -1)
        return DistinctValues(
            self.text.filter(~mask), self.counts[~mask], indices[self.cell_indices]
        )

    def select_values(self, mask: np.ndarray) -> list[str]:
        """Return the sorted entries of `text` under `mask`."""
        return sorted(self.text.filter(mask).to_pylist())


@dataclass(frozen=True)
class RawColumn:
    """A column's values, with the settings and metadata that depend on none of them."""

    name: str
    values: pa.Array
    """Typed values, or text in which a missing value is empty."""
    source: str
    separator: str = ","
    type: pa.DataType | None = None
    """The type in a typed source, whose text is never a default missing marker. None otherwise."""
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    decimal: str | None = None
    dates: str | None = None
    is_private: bool = False
    """Whether the text of a value must not depend on any other value."""
    is_parquet: bool = False

    @cached_property
    def raw_text(self) -> pa.Array:
        """The text of each cell. Typed values are rendered only when this is first read."""
        return render_array(self.values, elementwise=self.is_private)

    @cached_property
    def text(self) -> pa.Array:
        """`raw_text` without outer whitespace."""
        return trim_text(self.raw_text)

    @property
    def is_typed_number(self) -> bool:
        """Whether the values are typed numbers or durations."""
        dtype, types = self._value_type, pa.types
        checks = (types.is_floating, types.is_integer, types.is_decimal, types.is_duration)
        return any(check(dtype) for check in checks)

    @property
    def has_decimal_point(self) -> bool:
        """Whether 1.234 is certain to be a fraction."""
        return self.is_typed_number or (self.decimal or self.separator) not in ("comma", ";")

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The values as float64 with NaN for empty cells, before any missing marker is applied.

        None unless the column holds typed numbers, durations (as seconds) or plain numeric text.
        The array may share memory with the caller's table: never write to it.
        """
        values = self.decode_values()
        if pa.types.is_duration(values.type):
            return convert_to_seconds(values)
        if pa.types.is_decimal(values.type):
            # Arrow's own cast is not correctly rounded, so 1.1 would match no missing marker.
            unscaled = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
            return np.where(abs(unscaled) < 1e15, unscaled.round(values.type.scale), unscaled)
        if self.is_typed_number:
            return values.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
        if values.type != TEXT or (numbers := parse_plain_numbers(self.text)) is None:
            return None
        is_certain = self.has_decimal_point or not pc.match_substring(self.text, ".").true_count
        return numbers if is_certain else None

    @cached_property
    def missing_numbers(self) -> np.ndarray:
        """The missing markers as numbers, with NaN for one that is not a number."""
        numbers = convert_to_numbers(pa.array(self.missing, TEXT)) if self.missing else np.empty(0)
        if self._value_type != pa.float32():
            return numbers
        with np.errstate(over="ignore"):
            return np.append(numbers, numbers.astype(np.float32))

    @property
    def missing_mask(self) -> np.ndarray:
        """For each cell, whether it is empty or a missing marker."""
        if self.is_typed_number and self.numbers is not None:
            return np.isnan(self.numbers) | np.isin(self.numbers, self.missing_numbers)
        if self.type is not None and not self.missing:
            return find_empty_cells(self.values)
        return self.get_distinct_values().cell_indices < 0

    def decode_values(self) -> pa.Array:
        """Return `values` without dictionary encoding."""
        is_encoded = pa.types.is_dictionary(self.values.type)
        return self.values.dictionary_decode() if is_encoded else self.values

    def get_distinct_values(self) -> DistinctValues:
        """Return the distinct values that are not missing."""
        return self._distinct_values

    def take(self, indices: np.ndarray) -> "RawColumn":
        """Return the column with only the cells at `indices`."""
        return replace(self, values=self.values.take(indices))

    def add_markers(
        self, missing: tuple[str, ...] = (), not_missing: tuple[str, ...] = ()
    ) -> "RawColumn":
        """Return the column with these markers in addition to its own."""
        return replace(
            self, missing=missing + self.missing, not_missing=not_missing + self.not_missing
        )

    def build_error(self, predicate: str) -> InputError:
        """Return an error whose message is the column's name followed by `predicate`."""
        return InputError(f"column {self.name!r} of {self.source} {predicate}")

    @property
    def _value_type(self) -> pa.DataType:
        dtype = self.values.type
        return dtype.value_type if pa.types.is_dictionary(dtype) else dtype

    @cached_property
    def _distinct_values(self) -> DistinctValues:
        if pa.types.is_primitive(self._value_type) and self._value_type != pa.null():
            typed = self.decode_values().dictionary_encode(null_encoding="encode")
            # Several values may have one text, as NaN and null do.
            encoded = render_array(typed.dictionary, elementwise=self.is_private)
            encoded = encoded.dictionary_encode()
            indices = encoded.indices.to_numpy()[typed.indices.to_numpy()]
        else:
            encoded = self.text.dictionary_encode()
            indices = encoded.indices.to_numpy()
        text = encoded.dictionary
        excluded = {marker.lower() for marker in self.not_missing}
        markers = [
            marker for marker in MISSING_MARKERS if self.type is None and marker not in excluded
        ]
        markers += ["", *(marker.lower() for marker in self.missing)]
        is_marker = pc.is_in(pc.utf8_lower(text), pa.array(markers, TEXT)).to_numpy(False)
        if self.missing:
            is_marker = is_marker | np.isin(convert_to_numbers(text), self.missing_numbers)
        counts = np.bincount(indices, minlength=len(text))
        return DistinctValues(text, counts, indices).exclude_values(is_marker)


@dataclass(frozen=True)
class EncodedValues:
    """A column as its encoder represents it."""

    field: Field
    data: np.ndarray
    """float64 numbers, days since 1970, seconds or category codes, with NaN where missing.
    It may share memory with the caller's table: never write to it."""
    sentinel_mask: np.ndarray | None = None
    """A mask of the cells that hold a sentinel. They are NaN in `data`, but are not imputed."""
    warnings: tuple[str, ...] = ()
    note: str = ""

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def categories(self) -> tuple[str, ...] | None:
        return self.field.categories

    @property
    def is_usable(self) -> bool:
        """Whether the column has an encoder, and so can be a feature."""
        return self.field.kind not in UNUSABLE_KINDS

    @property
    def missing_mask(self) -> np.ndarray:
        """A mask of the cells to impute."""
        return np.isnan(self.data) & (True if self.sentinel_mask is None else ~self.sentinel_mask)

    def take(self, indices: np.ndarray) -> "EncodedValues":
        """Return the column with only the cells at `indices`."""
        sentinel_mask = None if self.sentinel_mask is None else self.sentinel_mask[indices]
        return replace(self, data=self.data[indices], sentinel_mask=sentinel_mask)
