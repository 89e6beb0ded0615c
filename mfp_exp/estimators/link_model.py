"""The fitted state of a `LinkPredictor`, which scores pairs of the fitted graph or a new one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.fingerprint import Fingerprint
from mfp_exp.data.graph import Graph
from mfp_exp.data.identity import are_row_numbers, find_key_indices
from mfp_exp.errors import InputError
from mfp_exp.estimators.link_graph import LinkGraph
from mfp_exp.link_prediction.learner import LinkModel
from mfp_exp.methods.method import Observed
from mfp_exp.preprocessing.ordering import has_id_column
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor
from mfp_exp.propagation.out_of_core.workspace import Workspace
from mfp_exp.settings import Storable


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedLinkPredictor(Storable):
    """A link model, its preprocessing, and the graph that it was fitted on."""

    model: LinkModel
    schema: dict[str, Any] | None
    """The encoding of the node table. None for array input."""
    scaling: dict[str, object]
    """Empty if the columns were not standardised."""
    seed: int
    directed: bool
    x: torch.Tensor
    """N x d preprocessed features."""
    edges: np.ndarray
    """2 x E node indices."""
    weights: np.ndarray | None
    """Edge weights, shape (E,), or None."""
    keys: np.ndarray
    """Ascending node keys, shape (N,)."""
    ids: np.ndarray | list[Any]
    """The user's id of each node."""
    input_indices: np.ndarray
    """The node index of each input row."""

    @cached_property
    def fitted_graph(self) -> LinkGraph:
        """The model bound to the graph that it was fitted on."""
        adjacency = Adjacency.from_edges(
            self.edges, len(self.x), self.weights, directed=self.directed
        )
        observed = Observed(self.x, replace(adjacency, keys=self.keys), self.seed)
        ids = pd.Index(self.ids, tupleize_cols=False)
        return LinkGraph(self.model, observed, ids, self.input_indices)

    def bind_graph(self, graph: Graph, workspace: Workspace) -> LinkGraph:
        """Return the model bound to `graph`, which may have other nodes and edges.

        Raises:
            InputError: If its feature count, directedness or weightedness is not the fitted one.
        """
        adjacency = graph.adjacency
        expected = _describe_graph(self.x.shape[1], self.directed, self.weights)
        actual = _describe_graph(graph.x.shape[1], adjacency.directed, adjacency.weights)
        if actual != expected:
            raise InputError(f"the model was fitted on {expected}, and this graph has {actual}")
        preprocessor = GraphPreprocessor.from_graph(
            graph, replace(workspace, device=None), seed=self.seed
        )
        observed = preprocessor.transform(self.scaling)
        if len(unmatched_rows := self._find_unmatched_rows(preprocessor.graph, observed)):
            preprocessor = preprocessor.assign_distinct_keys(unmatched_rows)
            observed = preprocessor.transform(self.scaling)
        ids = preprocessor.graph.typed_ids
        return LinkGraph(self.model, observed, ids, preprocessor.input_indices)

    def _find_unmatched_rows(self, graph: Graph, observed: Observed) -> np.ndarray:
        """Return the rows that have a fitted node's row number, but are not that node."""
        if not are_row_numbers(self.keys):
            return np.empty(0, int)
        return self._fingerprint.find_unmatched_rows(
            observed.x.numpy(),
            graph.adjacency,
            find_key_indices(self.keys, graph.adjacency.node_keys),
            has_ids=has_id_column(graph),
        )

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        return Fingerprint.from_graph(self.x.numpy(), self.fitted_graph.observed.adjacency)


def _describe_graph(feature_count: int, directed: bool, weights: np.ndarray | None) -> str:
    direction = "directed" if directed else "undirected"
    weighting = "unweighted" if weights is None else "weighted"
    return f"{feature_count:,} features and {direction}, {weighting} edges"
