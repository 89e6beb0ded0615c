"""The graph that every dataset and reader returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numba import njit

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.coded_matrix import FeatureMatrix, select_rows
from mfp_exp.data.schema import Schema
from mfp_exp.errors import InputError

UNLABELLED = -1


class Split(NamedTuple):
    """The node indices of each part of a split."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class Column(NamedTuple):
    """One of the user's columns: a numeric feature, or one 0/1 feature for each category."""

    name: str
    categories: tuple[str, ...] | None = None
    scalable: bool = True

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)


@dataclass(frozen=True, eq=False)
class Graph:
    """Node features, edges and optional labels."""

    x: FeatureMatrix
    """Shape (nodes, features), with NaN for a missing value. Read-only, as jobs share it."""
    adjacency: Adjacency
    y: np.ndarray | None = None
    """Shape (nodes,): class indices or `UNLABELLED`, or for a numeric label floats or NaN."""
    class_names: np.ndarray | None = None
    ids: np.ndarray | None = None
    """The user's id of each node. None for a benchmark dataset."""
    id_name: str = "id"
    named_columns: tuple[Column, ...] | None = None
    split: Split | None = None
    """The dataset's official split."""
    schema: Schema | None = None
    """How a table was encoded as `x` and `y`. Other graphs have none."""
    notes: list[str] = field(default_factory=list)
    """The reader's messages, for the job's opening summary."""
    warnings: list[str] = field(default_factory=list)
    """Messages that are shown even when progress is hidden, such as skipped rows."""

    @property
    def num_nodes(self) -> int:
        return len(self.x)

    @property
    def node_ids(self) -> np.ndarray:
        return np.arange(self.num_nodes) if self.ids is None else self.ids

    @property
    def typed_ids(self) -> pd.Index:
        """The ids in the type of the input. Those of a text file are strings."""
        return pd.Index(self.node_ids)

    @property
    def typed_classes(self) -> np.ndarray | None:
        """`class_names` in the type of the input."""
        return self.class_names if self.schema is None else self.schema.typed_classes

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        if self.named_columns is not None:
            return self.named_columns
        return tuple(Column(str(index)) for index in range(self.x.shape[1]))

    @cached_property
    def feature_to_column(self) -> np.ndarray:
        """For each feature, the index of the column that it encodes."""
        widths = np.array([column.width for column in self.columns], int)
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def feature_sources(self) -> list[str]:
        """For each feature, the name of the column that it encodes."""
        return [self.columns[index].name for index in self.feature_to_column]

    @property
    def feature_names(self) -> list[str]:
        return [
            column.name if category is None else f"{column.name}={category}"
            for column in self.columns
            for category in column.categories or [None]
        ]

    @property
    def num_classes(self) -> int:
        if self.y is None or self.y.dtype.kind == "f":
            return 0
        if self.schema is not None and self.class_names is not None:
            # A table that is read by a fitted schema need not show every class.
            return len(self.class_names)
        return int(self.y.max()) + 1

    @cached_property
    def largest_component(self) -> Self:
        components = self.adjacency.components
        nodes = np.flatnonzero(components == np.bincount(components).argmax())
        return self if len(nodes) == self.num_nodes else self.subgraph(nodes)

    def subgraph(self, nodes: np.ndarray) -> Self:
        """Return the subgraph induced by the indices `nodes`, in their order, without a split."""

        def select(values: Any) -> Any:
            return None if values is None else values[nodes]

        return replace(
            self,
            x=select_rows(self.x, nodes),
            adjacency=self.adjacency.subgraph(nodes),
            y=select(self.y),
            ids=select(self.ids),
            split=None,
        )

    @cached_property
    def statistics(self) -> dict[str, float | None]:
        """Sizes, with each edge counted in both directions, and the edge homophily."""
        y = (
            np.full(self.num_nodes, UNLABELLED)
            if self.y is None or not self.num_classes
            else self.y
        )
        edges, labelled, same_label = _count_edges(self.adjacency.indptr, self.adjacency.indices, y)
        directed_edges = self.adjacency.directed_edges
        return {
            "nodes": self.num_nodes,
            "features": self.x.shape[1],
            "edges": edges,
            "classes": self.num_classes,
            "homophily": same_label / labelled if labelled else None,
            **({} if directed_edges is None else {"directed_edges": len(directed_edges.indices)}),
        }

    def describe(self) -> list[str]:
        """Return the lines of a summary: the sizes, then `notes`."""
        statistics = self.statistics
        entry_count = int(statistics["edges"] or 0)
        edges = f"{entry_count // 2:,} undirected edges"
        if (directed_count := statistics.get("directed_edges")) is not None:
            edges = f"{directed_count:,} directed edges ({entry_count - directed_count:,} one-way)"
        line = f"{self.num_nodes:,} nodes, {edges}"
        line += f", {len(self.columns):,} columns"
        if self.ids is not None:
            line += f", {self.adjacency.components.max() + 1:,} connected component(s)"
        if statistics["homophily"] is not None:
            line += f", {self.num_classes} classes, label homophily {statistics['homophily']:.2f}"
        return [line, *self.notes]


def validate_undirected(directed: object, source: object) -> None:
    """Raise `InputError` if `directed` is set for `source`, whose edges are undirected."""
    if directed:
        raise InputError(f"the edges of {source} have no direction, got directed={directed!r}")


def summarize_edges(pairs: np.ndarray, directed: bool = False) -> str:
    """Return a line that counts the duplicate, loop and one-way edges of `pairs`, shape (2, E)."""
    sources, targets = pairs[:, pairs[0] != pairs[1]]
    keys = np.minimum(sources, targets).astype(np.int64) << 32
    keys |= np.maximum(sources, targets).astype(np.int64) << 1 | (sources < targets)
    keys.sort()
    directed_count = np.count_nonzero(keys[1:] != keys[:-1]) + bool(len(keys))
    keys >>= 1
    undirected_count = np.count_nonzero(keys[1:] != keys[:-1]) + bool(len(keys))
    outcome = "kept one-way" if directed else "made undirected"
    return (
        f"{pairs.shape[1]:,} edge rows: {len(keys) - directed_count:,} duplicates merged, "
        f"{pairs.shape[1] - len(keys):,} self-loops, "
        f"{2 * undirected_count - directed_count:,} one-way edges {outcome}"
    )


@njit(cache=True, nogil=True)
def _count_edges(indptr: np.ndarray, indices: np.ndarray, y: np.ndarray) -> tuple[int, int, int]:
    edges = labelled = same_label = 0
    for node in range(len(y)):
        for neighbour in indices[indptr[node] : indptr[node + 1]]:
            if neighbour != node:
                edges += 1
                labelled += min(y[node], y[neighbour]) != UNLABELLED
                same_label += y[node] == y[neighbour] != UNLABELLED
    return edges, labelled, same_label
