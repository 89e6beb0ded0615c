"""The mechanism's input: a job's nodes in the release's order, and the labels to aim at."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency, as_tensor
from mfp_exp.data.cells import format_values
from mfp_exp.data.graph import Graph, Split
from mfp_exp.data.target import ClassificationTarget, Labels, RegressionTarget
from mfp_exp.encoders.inference import ID_NAME
from mfp_exp.errors import InputError
from mfp_exp.io.node_table import TableGraph
from mfp_exp.learners.recipient import Supervision
from mfp_exp.methods.private_mfp import MIN_LABELS, PrivateMFP
from mfp_exp.preprocessing.observed import Observed
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor
from mfp_exp.privacy.declarations import DeclaredGraph, DomainSpec, apply_declarations
from mfp_exp.privacy.node_order import get_row_mask, has_id_column, sort_by_id
from mfp_exp.propagation.columns import iter_row_chunks


def declare_rows(declared: DeclaredGraph, declarations: DomainSpec) -> DeclaredGraph:
    """Return `declared` without the nodes that only the edges name.

    The errors depend on the settings and the header, and on no cell.
    """
    graph, row_mask = declared.graph, get_row_mask(declared.graph)
    if not isinstance(graph, TableGraph):
        return declared
    if not row_mask.any():
        raise InputError("task=release needs dataset.nodes: it releases the nodes that have a row")
    if declarations.has_default_bounds and not graph.table.has_fixed_columns:
        raise InputError(
            "dataset.bounds=[low,high] would release the attributes that some node happens to "
            "have, which depends on private cells: name each column, as in "
            "dataset.bounds={age:[18,100]}, or list the columns in dataset.features"
        )
    id_like_names = [name for name in declared.left_out if ID_NAME.fullmatch(name)]
    if id_like_names and graph.table.has_fixed_columns and not has_id_column(graph):
        raise InputError(
            f"column {format_values(id_like_names)} is named like an id: name it in dataset.id, "
            "or in dataset.ignore if the edges count rows from 0"
        )
    if row_mask.all():
        return declared
    nodes = np.flatnonzero(row_mask)
    split = graph.split and Split(*(np.flatnonzero(np.isin(nodes, part)) for part in graph.split))
    return apply_declarations(replace(graph.subgraph(nodes), split=split), declarations)


def find_supervision(
    graph: Graph, method: PrivateMFP, order: np.ndarray | slice = slice(None)
) -> Supervision | None:
    """Return the labels of `order` outside a table's test split, if enough exist."""
    labels = Labels.from_array(np.empty(0) if graph.y is None else graph.y[order])
    if graph.schema and graph.split:
        labels = labels[~np.isin(np.arange(graph.num_nodes)[order][labels.nodes], graph.split.test)]
    if len(labels) >= MIN_LABELS and np.ptp(labels.y):
        return Supervision(
            ClassificationTarget.from_labels(labels.y, graph.num_classes)
            if graph.num_classes
            else RegressionTarget.from_labels(labels.y),
            labels,
        )
    if method.aim is True:
        raise InputError(
            f"method.aim=true needs {MIN_LABELS} or more labels with at least 2 distinct values, "
            f"got {len(labels)} with {len(np.unique(labels.y))}"
        )
    return None


@dataclass(frozen=True)
class ReleaseInput:
    """The nodes that have a row, sorted by their released `ids`. The others follow them."""

    preprocessor: GraphPreprocessor
    """The job's whole graph."""
    declared: DeclaredGraph
    """The nodes that have a row, in the input's order."""
    ids: np.ndarray
    """The released id of each of those."""

    @cached_property
    def order(self) -> np.ndarray:
        """For each of the release's rows, its node in `declared`."""
        return sort_by_id(self.ids)

    @cached_property
    def edge_only_nodes(self) -> np.ndarray:
        graph = self.preprocessor.graph
        nodes = np.flatnonzero(~get_row_mask(graph))
        return nodes[sort_by_id(graph.node_ids[nodes])]

    def renumber_edges(self) -> Adjacency:
        """Return the whole graph, with its nodes numbered as in the release."""
        graph = self.preprocessor.graph
        nodes = np.append(np.flatnonzero(get_row_mask(graph))[self.order], self.edge_only_nodes)
        new_indices = np.empty(graph.num_nodes, np.int32)
        new_indices[nodes] = np.arange(graph.num_nodes)
        edges, weights = graph.adjacency.list_edges()
        edges = new_indices[edges]
        return Adjacency.from_edges(edges, len(nodes), weights, directed=graph.adjacency.directed)

    def observe(self, *, with_edges: bool) -> tuple[Observed, Observed]:
        """Return the release's rows without edges, and the graph that `with_edges` asks for.

        Both share one copy of the features, which is on disk if it does not fit in memory.
        """
        preprocessor, graph, row_count = self.preprocessor, self.declared.graph, len(self.order)
        edgeless = Adjacency.from_edges(np.empty((2, 0)), row_count)
        adjacency = self.renumber_edges() if with_edges else edgeless
        x = preprocessor.workspace.allocate_matrix(
            adjacency.num_nodes, graph.x.shape[1], torch.device("cpu")
        )
        for rows in iter_row_chunks(*graph.x.shape):
            x[rows] = as_tensor(graph.x[self.order[rows]])
        x[row_count:] = torch.nan
        if preprocessor.mask.sparsity:
            y = None if graph.y is None else graph.y[self.order]
            preprocessor.mask.apply(
                x[:row_count].numpy(),
                preprocessor.seed,
                x,
                feature_to_column=graph.feature_to_column,
                y=y,
            )
        observed = Observed(
            x, adjacency, preprocessor.seed, self.declared.domain, preprocessor.workspace
        )
        return replace(observed, x=x[:row_count], adjacency=edgeless), observed
