"""A graph's columns as the imputer reads them: in their own units, and sorted by node key."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from mfp_exp.data.graph import Graph
from mfp_exp.data.schema import Schema
from mfp_exp.encoders.categorical import ONE_HOT_WIDTHS
from mfp_exp.encoders.category_codes import BOOLEANS
from mfp_exp.encoders.columns import EncodedValues
from mfp_exp.encoders.registry import get_encoder
from mfp_exp.errors import InputError
from mfp_exp.imputation.columns import ImputationColumn, ImputedColumn
from mfp_exp.imputation.table_columns import list_usable_columns
from mfp_exp.io.node_table import TableGraph
from mfp_exp.preprocessing.masks import Mask
from mfp_exp.preprocessing.ordering import sort_nodes_by_key
from mfp_exp.propagation.columns import iter_row_chunks

_BINARY_CATEGORIES = (*BOOLEANS, ("0", "1"))


class ColumnTable:
    """Column-wise access to a node table or a feature matrix.

    Rows are sorted by node key, so that no result depends on the order of the input.

    Args:
        values: Encoded columns that replace the table's own. Stays None for a feature matrix.
        mask: Hides observed cells from `read`, to evaluate an imputer.
        seed: The seed of `mask`.
    """

    def __init__(
        self,
        graph: Graph,
        values: list[EncodedValues] | None = None,
        mask: Mask | None = None,
        seed: int = 0,
    ) -> None:
        if values is None and isinstance(graph, TableGraph):
            values = list_usable_columns(graph.table)
        self.graph, self.values = graph, values
        self.column_count = graph.x.shape[1] if self.values is None else len(self.values)
        if not self.column_count:
            raise InputError("nodes has no column with observed values to impute from")
        ordered = sort_nodes_by_key(Graph(graph.x[:, :0], graph.adjacency, ids=graph.ids))
        self.adjacency, self._row_to_node = ordered.graph.adjacency, np.arange(graph.num_nodes)
        self._row_to_node[ordered.input_order] = self._row_to_node.copy()
        self._hidden_mask = None
        if mask and mask.sparsity:
            columns = self.read(list(range(self.column_count)))
            x = np.column_stack([column.data for column in columns])
            y = None if graph.y is None else graph.y[self._row_to_node]
            self._hidden_mask = mask.apply(x, seed, torch.empty(x.shape), y=y).isnan().numpy()

    @property
    def names(self) -> list[str]:
        return self.graph.feature_names if self.values is None else [v.name for v in self.values]

    @property
    def schemas(self) -> tuple[Schema, Schema] | None:
        """The schema for reading new data, and one with all the imputed columns."""
        if self.values is None or self.graph.schema is None:
            return None
        # If a boolean is categorical, an unseen third value is observed, and is not overwritten.
        fields = [
            replace(values.field, kind="categorical") if values.categories else values.field
            for values in self.values
        ]
        narrow = tuple(field for field in fields if field.width <= ONE_HOT_WIDTHS[0])
        return replace(self.graph.schema, features=narrow, label=None), Schema(tuple(fields))

    @cached_property
    def date_columns(self) -> set[int]:
        return {index for index, values in enumerate(self.values or ()) if values.field.date_format}

    @cached_property
    def _steps(self) -> list[float | None]:
        return [get_encoder(values.field).get_step(values.data) for values in self.values or ()]

    def is_numeric(self, column: int) -> bool:
        """Return whether the column holds numbers, dates, durations, or booleans as 0 and 1."""
        categories = None if self.values is None else self.values[column].categories
        if categories is None:
            return True
        return len(categories) == 2 and tuple(map(str.casefold, categories)) in _BINARY_CATEGORIES

    def read(
        self, indices: list[int], rows: np.ndarray | slice = slice(None)
    ) -> list[ImputationColumn]:
        """Return copies of the columns at `indices`, at the sorted `rows`, with `mask` applied."""
        columns = self.read_unmasked(indices, self._row_to_node[rows])
        if self._hidden_mask is not None:
            for index, column in zip(indices, columns, strict=True):
                column.data[self._hidden_mask[rows, index]] = np.nan
        return columns

    def read_unmasked(self, indices: list[int], nodes: np.ndarray) -> list[ImputationColumn]:
        """Return copies of the columns at `indices`, at the input's node indices `nodes`."""
        if self.values is not None:
            pairs = [(self.values[index], self._steps[index]) for index in indices]
            return [
                ImputationColumn(values.data[nodes], values.categories is not None, step)
                for values, step in pairs
            ]
        # One pass over a row-major file serves all the columns.
        columns = np.empty((len(indices), len(nodes)))
        for rows in iter_row_chunks(len(nodes), len(indices)):
            columns[:, rows] = self.graph.x[nodes[rows, None], indices].T
        return [
            ImputationColumn(data, step=None if (data > np.floor(data)).any() else 1)
            for data in columns
        ]

    def restore_input_order(self, column: int, imputed: ImputedColumn) -> ImputedColumn:
        """Return `imputed` by the input's node indices, without the cells that hold a sentinel."""
        imputed = imputed._replace(nodes=self._row_to_node[imputed.nodes])
        imputed = imputed.take(np.argsort(imputed.nodes, kind="stable"))
        sentinel_mask = None if self.values is None else self.values[column].sentinel_mask
        return imputed if sentinel_mask is None else imputed.take(~sentinel_mask[imputed.nodes])
