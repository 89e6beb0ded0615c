"""From a graph as it was read to a method's input: declare, order, mask and scale."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch

from mfp_exp.data.coded_matrix import CodedMatrix, FeatureMatrix
from mfp_exp.data.graph import Graph
from mfp_exp.data.identity import find_key_indices
from mfp_exp.errors import InputError
from mfp_exp.preprocessing.masks import Mask
from mfp_exp.preprocessing.observed import FittedStatistics, Observed
from mfp_exp.preprocessing.ordering import SortedGraph, assign_distinct_keys, sort_nodes_by_key
from mfp_exp.privacy.declarations import DeclaredGraph, DomainSpec, apply_declarations
from mfp_exp.propagation.columns import compute_observed_moments, iter_row_chunks
from mfp_exp.propagation.out_of_core.workspace import Workspace


@dataclass(frozen=True)
class GraphPreprocessor:
    """The only path by which a graph's features reach a method. Build it with `from_graph`."""

    graph: Graph
    """The declared graph, with its nodes in canonical order."""
    mask: Mask = field(default_factory=Mask)
    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    standardise: bool = False
    declared: DeclaredGraph | None = None
    """The declared domain, for a private method."""
    workspace: Workspace = field(default_factory=Workspace)
    input_order: np.ndarray | slice = field(default_factory=lambda: slice(None))
    """The node of `graph` for each input row: `result[input_order]` is in the input's order."""

    @classmethod
    def from_graph(
        cls,
        graph: Graph,
        workspace: Workspace,
        *,
        seed: int,
        standardise: bool = False,
        mask: Mask | None = None,
        declarations: DomainSpec | None = None,
        largest_component: bool = False,
        sort_nodes: bool = True,
    ) -> Self:
        """Declare the columns of `graph` and sort its nodes. No feature matrix is allocated yet.

        Args:
            graph: The graph as it was read.
            workspace: The memory budget and the device. No device means the CPU.
            seed: Determines the mask, and becomes `Observed.seed`.
            standardise: Whether `fit_transform` and `observe` standardise the numeric columns.
            mask: The values to hide. None hides nothing.
            declarations: The domain for a private method, or None.
            largest_component: Whether to keep only the largest connected component.
            sort_nodes: Whether to sort the nodes by key, so that no result depends on row order.
        """
        mask, declared = mask or Mask(), None
        if declarations is not None:
            if mask.pattern == "by_value":
                raise InputError(
                    "sparsity=by_value mixes private rows, so it cannot precede privacy"
                )
            declared = apply_declarations(graph, declarations)
            graph = declared.graph
        if largest_component:
            graph = graph.largest_component
        graph, input_order = sort_nodes_by_key(graph) if sort_nodes else (graph, slice(None))
        device = workspace.device or torch.device("cpu")
        return cls(graph, mask, seed, device, standardise, declared, workspace, input_order)

    @property
    def input_indices(self) -> np.ndarray:
        """`input_order` as an array of shape (nodes,)."""
        return np.arange(self.graph.num_nodes)[self.input_order]

    def assign_distinct_keys(self, nodes: np.ndarray) -> Self:
        """Return a re-sorted copy in which nothing that is stored by key applies to `nodes`."""
        graph, input_order = assign_distinct_keys(SortedGraph(self.graph, self.input_order), nodes)
        return replace(self, graph=graph, input_order=input_order)

    def mark_added_nodes(self, fitted_keys: np.ndarray) -> Self:
        """Return a copy whose `adjacency.added_mask` flags the nodes absent from `fitted_keys`."""
        adjacency = self.graph.adjacency
        added_mask = find_key_indices(adjacency.node_keys, fitted_keys) < 0
        if not added_mask.any():
            return self
        adjacency = replace(adjacency, added_mask=added_mask)
        return replace(self, graph=replace(self.graph, adjacency=adjacency))

    def fit_transform(self, method: object = None) -> tuple[Observed, dict[str, object]]:
        """Return the input of `method`, and the scaling to store (empty if nothing is scaled)."""
        # `method` may also be a learner or None, which have none of a `FeatureMethod`'s traits.
        if getattr(method, "needs_symmetry", False):
            self.graph.adjacency.warn_undirected(type(method).__name__)
        scaling = FittedStatistics()
        observed = self._build_observed(self._select_mask(method), scaling, self._is_scaled)
        return observed, scaling.values

    def transform(self, scaling: Mapping[str, object]) -> Observed:
        """Return the input of a fitted model, given the `scaling` from `fit_transform`."""
        return self._build_observed(self.mask, FittedStatistics(scaling), bool(scaling))

    def observe(self, method: object = None) -> Observed:
        """Return the input of `method`, for a caller that stores no scaling."""
        return self.fit_transform(method)[0]

    def compute_unmasked_features(self, method: object) -> torch.Tensor:
        """Return the unmasked features, shape (nodes, features), scaled like `method`'s input."""
        scaling = FittedStatistics()
        if self._is_scaled:
            self._build_observed(self._select_mask(method), scaling, is_scaled=True)
        return self._build_observed(Mask(), scaling, self._is_scaled).x

    @property
    def _is_scaled(self) -> bool:
        # No statistic may depend on a private value.
        return self.standardise and self.declared is None

    def _select_mask(self, method: object) -> Mask:
        return self.mask if getattr(method, "masked", True) else Mask()

    def _build_observed(self, mask: Mask, scaling: FittedStatistics, is_scaled: bool) -> Observed:
        graph = self.graph
        x: torch.Tensor | CodedMatrix
        # `values` is the storage of `x`, and `features` has one feature for each of its columns.
        features: np.ndarray | slice
        # The by_value pattern weighs a column by its number of features, so it needs them all.
        if isinstance(graph.x, CodedMatrix) and graph.x.is_wide and mask.pattern != "by_value":
            features = graph.x.first_features
            values = self._apply_mask(mask, graph.x.values, features, torch.device("cpu"))
            x = replace(graph.x, values=values.numpy())
        else:
            features = slice(None)
            x = values = self._apply_mask(mask, graph.x, features, self.device)
        domain = self.declared.domain if self.declared else None
        observed = Observed(x, graph.adjacency, self.seed, domain, self.workspace)
        if is_scaled:
            mean, deviation = scaling.bind(observed).fitted(
                "scaling", lambda: self._compute_scaling(values, features)
            )
            _standardise_in_place(values, mean[features], deviation[features])
        return observed

    def _apply_mask(
        self, mask: Mask, values: FeatureMatrix, features: np.ndarray | slice, device: torch.device
    ) -> torch.Tensor:
        out = self.workspace.allocate_matrix(len(values), values.shape[1], device)
        feature_to_column = self.graph.feature_to_column[features]
        return mask.apply(
            values, self.seed, out, feature_to_column=feature_to_column, y=self.graph.y
        )

    def _compute_scaling(
        self, values: torch.Tensor, features: np.ndarray | slice
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each numeric feature's observed mean and deviation, and 0 and 1 for the rest."""
        graph, device = self.graph, values.device
        is_numeric = [column.scalable and column.categories is None for column in graph.columns]
        is_scaled = torch.tensor(is_numeric, dtype=torch.bool)[graph.feature_to_column].to(device)
        mean, deviation = torch.zeros(2, len(is_scaled), dtype=torch.float64, device=device)
        mean[features], deviation[features] = compute_observed_moments(values)
        return mean * is_scaled, torch.where(is_scaled, deviation, 1)


def _standardise_in_place(x: torch.Tensor, mean: torch.Tensor, deviation: torch.Tensor) -> None:
    for rows in iter_row_chunks(*x.shape):
        x[rows] = (x[rows] - mean) / deviation
