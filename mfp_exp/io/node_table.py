"""A node table with its column roles and encoded columns, and the graph that carries it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from mfp_exp.data.graph import Graph
from mfp_exp.encoders.columns import EncodedValues, RawColumn
from mfp_exp.encoders.registry import fit_column
from mfp_exp.io.headers import list_absent_names, merge_attributes


@dataclass(frozen=True)
class PrivateAttributes:
    """The private node attributes that no setting has named yet."""

    columns: dict[str, pa.Array]
    template: RawColumn
    """An empty column with the table's length and settings."""

    def build_column(self, name: str) -> RawColumn:
        values = merge_attributes(self.columns, name, len(self.template.values))
        return replace(self.template, name=name, values=values, is_private=True)

    def take(self, nodes: np.ndarray) -> "PrivateAttributes":
        columns = {name: column.take(nodes) for name, column in self.columns.items()}
        return PrivateAttributes(columns, self.template.take(nodes))


@dataclass(frozen=True)
class NodeTable:
    """A node table with one row per node of its graph."""

    raw_columns: dict[str, RawColumn]
    """Every column in the file's order, with a cell for each node."""
    candidate_names: list[str]
    """The columns that may be features: all but the id, label, split and ignored ones."""
    declared_kinds: dict[str, str]
    """Each column's declared kind, as `fit_column` takes it."""
    encoded_columns: dict[str, EncodedValues]
    """The label and the candidate features, encoded, with all their categories."""
    row_to_node: np.ndarray
    """For each row, its node. The nodes that only the edges name have rows at the end."""
    has_row: np.ndarray
    """For each node, whether the table lists it, and not only the edges."""
    frame_row_to_node: np.ndarray | None = None
    """For each row of the DataFrame that it came from, its node, or -1 for an empty row."""
    attributes: PrivateAttributes | None = None
    """Set if the table holds private node attributes, and `features` does not list them."""

    @property
    def has_fixed_columns(self) -> bool:
        return self.attributes is None

    def include_columns(self, names: Iterable[object]) -> "NodeTable":
        """Return the table with a column for each of `names`, if it holds node attributes.

        A private table of attributes has only the columns that are asked for, whether or not any
        node has them. A table with a header is returned as it is.
        """
        if self.attributes is None:
            return self
        added = {
            name: self.attributes.build_column(name)
            for name in list_absent_names(list(self.raw_columns), names)
        }
        return replace(
            self,
            raw_columns=self.raw_columns | added,
            candidate_names=[*self.candidate_names, *added],
        )

    def encode_column(self, name: str) -> EncodedValues:
        """Encode the column `name`, even if it looks like an id or free text."""
        return fit_column(self.raw_columns[name], self.declared_kinds.get(name, "feature"))

    def take(self, nodes: np.ndarray) -> "NodeTable":
        """Return the table of only `nodes`."""
        return replace(
            self,
            raw_columns={name: column.take(nodes) for name, column in self.raw_columns.items()},
            encoded_columns={
                name: values.take(nodes) for name, values in self.encoded_columns.items()
            },
            row_to_node=np.arange(len(nodes)),
            has_row=self.has_row[nodes],
            frame_row_to_node=None,
            attributes=self.attributes and self.attributes.take(nodes),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class TableGraph(Graph):
    table: NodeTable
    index: pd.Index | None = None
    """The ids in their own type, where that is not text."""
    unused_warnings: list[str] = field(default_factory=list)
    """Name the columns that were left out. A job has them in `notes`, which Python never shows."""

    @property
    def typed_ids(self) -> pd.Index:
        index = super().typed_ids if self.index is None else self.index
        return index.rename(self.schema and self.schema.id)

    def subgraph(self, nodes: np.ndarray) -> Self:
        index = None if self.index is None else self.index[nodes]
        return replace(super().subgraph(nodes), table=self.table.take(nodes), index=index)
