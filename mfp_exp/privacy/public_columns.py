"""A release's public columns: their cells as written, and features that keep their values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from mfp_exp.data.cells import TEXT
from mfp_exp.data.graph import Column
from mfp_exp.encoders.category_codes import (
    build_category_key,
    encode_one_hot,
    find_most_frequent_codes,
)
from mfp_exp.encoders.registry import get_encoder
from mfp_exp.io.node_table import NodeTable, TableGraph
from mfp_exp.io.output_types import restore_column_types
from mfp_exp.privacy.declarations import DeclaredGraph
from mfp_exp.propagation.columns import iter_row_chunks

# A column's indicators stop at this many entries, within the range of widths below.
MAX_INDICATOR_ENTRIES = 2**24
MIN_INDICATORS, MAX_INDICATORS = 16, 1024
# From this magnitude on, float64 does not hold every integer.
FLOAT64_INTEGER_STOP = 2**53


class ParsedColumn(NamedTuple):
    """A public column of a table, before its categories are one-hot encoded."""

    column: Column
    values: np.ndarray
    """A number, or a category's code, for each node. NaN where missing."""
    indicator_codes: np.ndarray | None
    """The codes of the categories that have an indicator. None for a number."""
    is_exact: bool
    """Whether the features determine every cell's value."""


@dataclass(frozen=True)
class PublicColumns:
    """The public columns of `declared`, whose nodes are released in `order`."""

    declared: DeclaredGraph
    order: np.ndarray

    @cached_property
    def columns(self) -> list[Column]:
        if isinstance(self.declared.graph, TableGraph):
            return [parsed.column for parsed in self._parsed_columns]
        return list(map(Column, self.declared.public_names))

    @cached_property
    def inexact_names(self) -> list[str]:
        """The columns whose features lose a digit or a category."""
        graph = self.declared.graph
        if isinstance(graph, TableGraph):
            return [parsed.column.name for parsed in self._parsed_columns if not parsed.is_exact]
        is_large = np.zeros(len(self.columns), bool)
        for block in self._iter_numbers() if graph.x.dtype.kind in "iu" else ():
            is_large |= (np.abs(block) >= FLOAT64_INTEGER_STOP).any(0)
        return [self.columns[index].name for index in np.flatnonzero(is_large)]

    @cached_property
    def dtype(self) -> type:
        """float32, unless a number has more digits than that holds."""
        return np.float32 if all(map(_fits_float32, self._iter_numbers())) else np.float64

    def encode_features(self, rows: slice) -> np.ndarray:
        """Return the features of the release's `rows`: numbers, and indicators of categories."""
        graph, nodes = self.declared.graph, self.order[rows]
        if not isinstance(graph, TableGraph):
            return graph.x[np.ix_(nodes, self.declared.domain.public_mask)]
        blocks = [
            values[nodes, None] if codes is None else encode_one_hot(values[nodes], codes)
            for _, values, codes, _ in self._parsed_columns
        ]
        return np.hstack([np.empty((len(nodes), 0)), *blocks])

    def collect_cells(self) -> pd.DataFrame:
        """Return a table's public cells, or those columns of an array that features round."""
        graph = self.declared.graph
        if not isinstance(graph, TableGraph):
            find_index = graph.feature_sources.index
            return pd.DataFrame({n: graph.x[self.order, find_index(n)] for n in self.inexact_names})
        raw = {name: graph.table.raw_columns[name] for name in self.declared.public_names}
        text = pa.table({name: column.raw_text.take(self.order) for name, column in raw.items()})
        return restore_column_types(
            replace(graph.table, raw_columns=raw, encoded_columns={}), text.to_pandas()
        )

    @cached_property
    def _parsed_columns(self) -> list[ParsedColumn]:
        assert isinstance(self.declared.graph, TableGraph)
        table = self.declared.graph.table
        return [_parse_column(table, name) for name in self.declared.public_names]

    def _iter_numbers(self) -> Iterator[np.ndarray]:
        graph, public = self.declared.graph, self.declared.domain.public_mask
        if isinstance(graph, TableGraph):
            yield from (parsed.values for parsed in self._parsed_columns)
        elif public.any() and not np.can_cast(graph.x.dtype, np.float32):
            for rows in iter_row_chunks(*graph.x.shape):
                yield graph.x[rows][:, public].astype(np.float64)


def _parse_column(table: NodeTable, name: str) -> ParsedColumn:
    """Encode a column as for a model, but merge no spellings and keep sentinel values."""
    parsed, raw = table.encode_column(name), table.raw_columns[name]
    if not parsed.field.is_one_hot:
        values = parsed.data.copy()
        if parsed.sentinel_mask is not None:
            sentinels = raw.take(np.flatnonzero(parsed.sentinel_mask))
            values[parsed.sentinel_mask] = get_encoder(parsed.field).transform_cells(sentinels)
        is_exact = not (np.abs(values) >= FLOAT64_INTEGER_STOP).any()
        return ParsedColumn(Column(name), values, None, is_exact)
    cells = replace(raw, not_missing=parsed.field.not_missing).get_distinct_values()
    spellings = cells.text.to_pylist()
    categories = sorted(spellings, key=lambda spelling: (build_category_key(spelling), spelling))
    codes = cells.map_to_cells(pd.Index(categories).get_indexer(spellings))
    max_width = np.clip(MAX_INDICATOR_ENTRIES // len(codes), MIN_INDICATORS, MAX_INDICATORS)
    kept_codes = find_most_frequent_codes(codes, int(max_width))
    column = Column(name, tuple(categories[code] for code in kept_codes))
    return ParsedColumn(column, codes, kept_codes, len(kept_codes) == len(categories))


def _fits_float32(values: np.ndarray) -> bool:
    """Return whether each value is a float32, or a fraction that is one's shortest decimal."""
    rounded = values[(values.astype(np.float32) != values) & ~np.isnan(values)]
    printed = pa.array(rounded.astype(np.float32)).cast(TEXT).cast(pa.float64()).to_numpy()
    return bool(((printed == rounded) & (rounded % 1 != 0)).all())
