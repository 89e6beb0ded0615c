"""The sparse adjacency matrix that every method and network operates on."""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components

from mfp_exp.data.edge_list import (
    MAX_NODES,
    build_directed_csr,
    build_undirected_csr,
    select_index_dtype,
    validate_edges,
    validate_weights,
)
from mfp_exp.data.layout import Layout, build_layout
from mfp_exp.errors import TwoWayWarning
from mfp_exp.settings import check_setting

# The largest ratio between square roots of degrees that leaves float32 range for the features.
MAX_SQRT_DEGREE_RATIO = 1e24

DeviceCopy = TypeVar("DeviceCopy")


@dataclass(frozen=True, eq=False)
class Adjacency:
    """An adjacency matrix A in CSR form with sorted rows. Build one with `from_edges`.

    The matrix of a graph is symmetric even if the graph is directed. `incoming` and `outgoing` then
    give the two directions.
    """

    indptr: np.ndarray
    """Row offsets, shape (nodes + 1,)."""
    indices: np.ndarray
    """Column indices in int32, shape (entries,)."""
    weights: np.ndarray | None = None
    """Shape (entries,). None means that every entry is 1."""
    keys: np.ndarray | None = None
    """Ascending node keys, shape (nodes,), which seed per-node random values. None: the indices."""
    added_mask: np.ndarray | None = None
    """Shape (nodes,). True for nodes added after a model was fitted, which get no initial noise."""
    directed_edges: "Adjacency | None" = None
    """The directed edges without self-loops: row i lists the targets of i. None if undirected."""
    _layouts: dict[bool, Layout] = field(default_factory=dict, repr=False)
    _mixed_directions: dict[float, "Adjacency"] = field(default_factory=dict, repr=False)
    _warned: set[str] = field(default_factory=set, repr=False)
    _device_copies: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def from_edges(
        cls,
        edge_index: Any,
        num_nodes: int,
        edge_weight: Any = None,
        *,
        self_loops: bool = True,
        directed: bool = False,
    ) -> "Adjacency":
        """Symmetrize an edge list. Duplicate edges are merged and keep their largest weight.

        Args:
            edge_index: Integer array or tensor of node indices, shape (2, E).
            num_nodes: The number of nodes, including isolated ones.
            edge_weight: Finite, non-negative weights, shape (E,). An edge of weight 0 is dropped.
                None means all ones.
            self_loops: Whether to add a self-loop of weight 1 to each node that has none.
            directed: Whether to also store the direction from `edge_index[0]` to `edge_index[1]`.

        Raises:
            InputError: If a shape, a node index or a weight is invalid.
        """
        check_setting("directed", directed, bool)
        edges = validate_edges(edge_index, num_nodes)
        weights = None if edge_weight is None else validate_weights(edge_weight, edges.shape[1])
        directed_part = cls(*build_directed_csr(edges, weights, num_nodes)) if directed else None
        return cls(
            *build_undirected_csr(edges, weights, num_nodes, self_loops),
            directed_edges=directed_part,
        )

    @property
    def directed(self) -> bool:
        """Whether edge directions are stored."""
        return self.directed_edges is not None

    @cached_property
    def outgoing(self) -> "Adjacency":
        """Row i lists the nodes with an edge from i."""
        if self.directed_edges is None:
            return self.without_loops
        return replace(self.directed_edges, keys=self.keys, added_mask=self.added_mask)

    @cached_property
    def incoming(self) -> "Adjacency":
        """Row i lists the nodes with an edge to i."""
        if self.directed_edges is None:
            return self.without_loops
        transposed = _from_matrix(
            self.directed_edges.to_scipy().T.tocsr(), weighted=self.weights is not None
        )
        return replace(transposed, keys=self.keys, added_mask=self.added_mask)

    @property
    def directions(self) -> tuple["Adjacency", ...]:
        """(`incoming`, `outgoing`) if directed, else one symmetric matrix. None has self-loops."""
        return (self.incoming, self.outgoing) if self.directed else (self.without_loops,)

    @cached_property
    def undirected(self) -> "Adjacency":
        """The graph without its edge directions."""
        return replace(self, directed_edges=None) if self.directed else self

    def warn_undirected(self, component_name: str) -> None:
        """Warn, once per `component_name`, that the component ignores the edge directions."""
        if self.directed and component_name not in self._warned:
            message = f"{component_name} needs a symmetric graph, so it made every edge two-way"
            warnings.warn(message, TwoWayWarning, stacklevel=2)
            self._warned.add(component_name)

    def mix_directions(self, along_weight: float | None) -> "Adjacency":
        """Return w * `incoming` + (1 - w) * `outgoing` + the self-loops, for w = `along_weight`.

        If `along_weight` is None or the graph is undirected, return the matrix unchanged.
        """
        if along_weight is None or not self.directed:
            return self
        if along_weight not in self._mixed_directions:
            total = sp.diags_array(self.loop_weights, format="csr")
            for weight, direction in zip(
                (along_weight, 1 - along_weight), self.directions, strict=True
            ):
                if weight:
                    total = total + weight * direction.to_scipy(dtype=np.float64)
            self._mixed_directions[along_weight] = _from_matrix(
                total, weighted=bool((total.data != 1).any())
            )
        return replace(
            self._mixed_directions[along_weight], keys=self.keys, added_mask=self.added_mask
        )

    @property
    def num_nodes(self) -> int:
        return len(self.indptr) - 1

    @property
    def nbytes(self) -> int:
        """The size of the CSR arrays, including both directions of a directed graph."""
        arrays = (self.indptr, self.indices, self.weights)
        array_bytes = sum(array.nbytes for array in arrays if array is not None)
        return (
            array_bytes
            if self.directed_edges is None
            else array_bytes + 2 * self.directed_edges.nbytes
        )

    @property
    def node_keys(self) -> np.ndarray:
        """`keys`, or the node indices as uint64 if there are none."""
        return np.arange(self.num_nodes, dtype=np.uint64) if self.keys is None else self.keys

    @cached_property
    def random_keys(self) -> np.ndarray:
        """The node keys reduced to uint32, as the keyed random generator requires."""
        keys = self.node_keys
        return (keys ^ keys >> 32).astype(np.uint32)

    @property
    def original_rows(self) -> np.ndarray | slice:
        """Index of the rows to normalise over, so that added nodes shift no other features."""
        return slice(None) if self.added_mask is None or self.added_mask.all() else ~self.added_mask

    @cached_property
    def degree(self) -> np.ndarray:
        """Row sums in float64, with 1 for an empty row so that dividing by it is safe."""
        sums = np.diff(self.indptr) if self.weights is None else self.to_scipy().sum(axis=1)
        return np.where(sums > 0, sums, 1).astype(np.float64)

    def compute_sqrt_degree(self) -> np.ndarray:
        """Return D^1/2, shape (nodes,), times a factor that cancels in Â and avoids overflow."""
        sqrt_degree = np.sqrt(self.degree)
        if self.weights is None or not len(self.weights):
            return sqrt_degree
        sqrt_degree = (sqrt_degree / np.sqrt(self.weights.max())).clip(
            1 / MAX_SQRT_DEGREE_RATIO, np.sqrt(MAX_NODES)
        )
        return sqrt_degree / np.sqrt(sqrt_degree.min() * sqrt_degree.max())

    def get_layout(self, *, clustered: bool) -> Layout:
        """Return the cached node order for the CPU kernel. A clustered one serves every call."""
        if True not in self._layouts and clustered not in self._layouts:
            self._layouts.clear()
            self._layouts[clustered] = build_layout(
                self.indptr, self.indices, self.weights, self.degree, clustered=clustered
            )
        return next(iter(self._layouts.values()))

    @cached_property
    def components(self) -> np.ndarray:
        """The connected component label of each node, shape (nodes,)."""
        # A zero-stride array of ones saves SciPy a float64 value for every edge.
        ones = np.broadcast_to(1.0, self.indices.shape)
        pattern = sp.csr_array((ones, self.indices, self.indptr), shape=(self.num_nodes,) * 2)
        return connected_components(pattern, connection="strong")[1]

    @cached_property
    def loop_weights(self) -> np.ndarray:
        """The self-loop weight of each node, shape (nodes,)."""
        return self.to_scipy().diagonal()

    @property
    def loop_mask(self) -> np.ndarray:
        """True for the stored entries on the diagonal, shape (entries,)."""
        return self.indices == self._expand_row_indices()

    @cached_property
    def without_loops(self) -> "Adjacency":
        """The graph with its self-loops removed."""
        loop_mask = self.loop_mask
        loop_counts = np.bincount(self.indices[loop_mask] + 1, minlength=len(self.indptr))
        indptr = self.indptr - loop_counts.cumsum(dtype=self.indptr.dtype)
        weights = None if self.weights is None else self.weights[~loop_mask]
        return Adjacency(
            indptr,
            self.indices[~loop_mask],
            weights,
            self.keys,
            self.added_mask,
            self.directed_edges,
        )

    @cached_property
    def normalised(self) -> sp.csr_array:
        """Â = D^-1/2 A D^-1/2."""
        return self.to_scipy(row_power=-0.5, column_power=-0.5)

    @cached_property
    def neighbour_mean_matrix(self) -> sp.csr_array:
        """The row-normalised matrix without self-loops, which averages a node's neighbours."""
        return self.without_loops.to_scipy(row_power=-1, dtype=np.float32)

    def to_scipy(
        self, row_power: float = 0, column_power: float = 0, dtype: Any = None
    ) -> sp.csr_array:
        """Return D^`row_power` A D^`column_power`, shape (nodes, nodes).

        `dtype` defaults to that of `weights`, or to float32 for an unweighted graph.
        """
        values = np.ones(len(self.indices), dtype or "f4") if self.weights is None else self.weights
        if row_power:
            values = values * np.repeat(
                (self.degree**row_power).astype(values.dtype), self.row_lengths
            )
        if column_power:
            values = values * (self.degree**column_power).astype(values.dtype)[self.indices]
        # Cast last, as float32 may represent the product but not the weights.
        values = values.astype(dtype or values.dtype, copy=False)
        return sp.csr_array((values, self.indices, self.indptr), shape=(self.num_nodes,) * 2)

    @property
    def row_lengths(self) -> np.ndarray:
        """The number of stored entries in each row, shape (nodes,)."""
        return np.diff(self.indptr)

    def get_device_copy(self, key: Hashable, build: Callable[[], DeviceCopy]) -> DeviceCopy:
        """Return the device copy of the matrix cached under `key`, calling `build` if absent."""
        if key not in self._device_copies:
            self._device_copies[key] = build()
        return self._device_copies[key]

    def get_transition_matrix(self, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
        """Return D^-1 A as a cached torch CSR tensor of `dtype` on `device`."""
        numpy_dtype = np.float64 if dtype == torch.float64 else np.float32
        return self.get_device_copy(
            (device, dtype),
            lambda: to_torch_csr(self.to_scipy(row_power=-1, dtype=numpy_dtype), device, dtype),
        )

    def copy_without_tensors(self) -> "Adjacency":
        """Return a copy with the cached layouts but no device tensors, for another process."""
        mixed = {
            along_weight: adjacency.copy_without_tensors()
            for along_weight, adjacency in self._mixed_directions.items()
        }
        return replace(self, _mixed_directions=mixed, _device_copies={})

    def list_edges(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return each edge once, without self-loops.

        Returns:
            The node indices, shape (2, E), as sources and targets if the graph is directed, and the
            weights, shape (E,), or None if the graph is unweighted.
        """
        if self.directed_edges is not None:
            return np.stack(
                [self.directed_edges._expand_row_indices(), self.directed_edges.indices]
            ), self.directed_edges.weights
        rows = self._expand_row_indices()
        upper = rows < self.indices
        weights = None if self.weights is None else self.weights[upper]
        return np.stack([rows[upper], self.indices[upper]]), weights

    def to_edge_index(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return PyG's `edge_index` and `edge_weight`, listing undirected edges both ways."""
        edges, weights = self.list_edges()
        if self.directed:
            return edges, weights
        return np.hstack([edges, edges[::-1]]), None if weights is None else np.tile(weights, 2)

    def subgraph(self, nodes: np.ndarray) -> "Adjacency":
        """Return the subgraph induced by the indices `nodes`, numbered in their order."""
        induced = _from_matrix(self.to_scipy()[nodes][:, nodes], weighted=self.weights is not None)
        return (
            induced
            if self.directed_edges is None
            else replace(induced, directed_edges=self.directed_edges.subgraph(nodes))
        )

    def _expand_row_indices(self) -> np.ndarray:
        return np.repeat(np.arange(self.num_nodes, dtype=np.int32), self.row_lengths)


def _from_matrix(matrix: sp.csr_array, *, weighted: bool) -> Adjacency:
    matrix.sort_indices()
    weights = matrix.data if weighted else None
    return Adjacency(matrix.indptr, matrix.indices.astype(np.int32), weights)


def to_torch_csr(
    matrix: sp.csr_array, device: torch.device, dtype: torch.dtype = torch.float32
) -> torch.Tensor:
    """Convert a SciPy CSR `matrix` to a torch CSR tensor of `dtype` on `device`."""
    indptr_dtype: Any = select_index_dtype(matrix.nnz)
    indptr, indices = (
        array.astype(indptr_dtype, copy=False) for array in (matrix.indptr, matrix.indices)
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        return torch.sparse_csr_tensor(
            as_tensor(indptr).to(device),
            as_tensor(indices).to(device),
            as_tensor(matrix.data).to(device, dtype),
            size=matrix.shape,
            check_invariants=False,
        )


def as_tensor(array: np.ndarray) -> torch.Tensor:
    """Return a tensor that shares the memory of `array`, which may be read-only."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)
