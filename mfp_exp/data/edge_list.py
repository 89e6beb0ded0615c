"""Validate an edge list and convert it to a CSR matrix with sorted rows."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit

import mfp_exp.utils.threads  # noqa: F401 (configures the kernel cache)
from mfp_exp.errors import InputError

MAX_NODES = 2**31 - 1


class CSRArrays(NamedTuple):
    """The arrays of a CSR matrix. `weights=None` means that every entry is 1."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray | None


def select_index_dtype(entry_count: int) -> type:
    """Return the narrowest dtype of a CSR `indptr` that can address `entry_count` entries."""
    return np.int32 if entry_count <= np.iinfo(np.int32).max else np.int64


def _to_numpy(values: Any) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)


def validate_edges(edge_index: Any, num_nodes: int) -> np.ndarray:
    """Return `edge_index` as a (2, E) integer array of indices below `num_nodes`, or raise."""
    if num_nodes > MAX_NODES:
        raise InputError(f"num_nodes must be at most {MAX_NODES:,}, got {num_nodes:,}")
    edges = _to_numpy(edge_index)
    if edges.size == 0:
        return np.empty((2, 0), np.int64)
    if edges.ndim != 2 or len(edges) != 2:
        raise InputError(f"edge_index must have shape 2 x E, got {edges.shape}")
    if edges.dtype.kind not in "iu":
        raise InputError(f"edge_index must contain integers, got dtype {edges.dtype}")
    for extreme in (edges.min(), edges.max()):
        if not 0 <= extreme < num_nodes:
            raise InputError(
                f"edge_index must be in the range 0 to {num_nodes - 1}, got node {extreme}"
            )
    return edges


def validate_weights(edge_weight: Any, num_edges: int) -> np.ndarray:
    """Return `edge_weight` as `num_edges` finite, non-negative float64 values, or raise."""
    weights = _to_numpy(edge_weight).astype(np.float64)
    if weights.shape != (num_edges,):
        raise InputError(f"edge_weight must contain {num_edges} values, got shape {weights.shape}")
    if not np.isfinite(weights).all():
        invalid = weights[~np.isfinite(weights)][0]
        raise InputError(f"edge_weight must not contain NaN or an infinity, got {invalid}")
    if (weights < 0).any():
        raise InputError(f"edge_weight must not be negative, got {weights.min():g}")
    if (weights / 1e307).sum() > 1:
        raise InputError("edge_weight sums to more than 1e307: divide it by a constant")
    return weights


def build_undirected_csr(
    edges: np.ndarray, weights: np.ndarray | None, num_nodes: int, self_loops: bool
) -> CSRArrays:
    """Build the symmetric adjacency matrix. Duplicate edges keep their largest weight.

    Args:
        edges: Validated node indices, shape (2, E).
        weights: Shape (E,), or None for all ones. An edge of weight 0 is dropped.
        num_nodes: The number of rows and columns.
        self_loops: Whether to add a self-loop of weight 1 to each node that has none.
    """
    merged_weights = None
    # NumPy's arrays get huge pages, and Numba's do not.
    indptr = np.zeros(num_nodes + 1, np.int64)
    indices = np.empty(edges.shape[1] + num_nodes, np.int32)
    if weights is None and _copy_if_sorted(edges[0], edges[1], self_loops, indptr, indices):
        indices = indices[: indptr[-1]]
    else:
        del indptr, indices
        keys = _encode_node_pairs(edges[0], edges[1])
        if weights is None:
            keys.sort()
        else:
            order = np.argsort(keys)
            order = order[weights[order] > 0]
            keys, weights = keys[order], weights[order]
        indptr, indices, merged_weights = _build_symmetric_rows(
            keys, weights, num_nodes, self_loops
        )
    narrow_indptr: np.ndarray = indptr.astype(select_index_dtype(len(indices)), copy=False)
    return CSRArrays(narrow_indptr, indices, None if weights is None else merged_weights)


def build_directed_csr(edges: np.ndarray, weights: np.ndarray | None, num_nodes: int) -> CSRArrays:
    """Build the directed adjacency matrix, without self-loops.

    Row i lists the targets of the edges from node i. Duplicate edges keep their largest weight.

    Args:
        edges: Validated node indices, shape (2, E).
        weights: Shape (E,), or None for all ones. An edge of weight 0 is dropped.
        num_nodes: The number of rows and columns.
    """
    keep_mask = edges[0] != edges[1]
    if weights is not None:
        keep_mask &= weights > 0
    keys = edges[0, keep_mask].astype(np.int64) << 32 | edges[1, keep_mask].astype(np.int64)
    if weights is None:
        keys.sort()
    else:
        order = np.argsort(keys)
        keys, weights = keys[order], weights[keep_mask][order]
    group_starts = np.flatnonzero(np.diff(keys, prepend=-1))
    keys = keys[group_starts]
    indptr = np.searchsorted(keys, np.arange(num_nodes + 1, dtype=np.int64) << 32)
    return CSRArrays(
        indptr.astype(select_index_dtype(len(keys))),
        (keys & 0xFFFFFFFF).astype(np.int32),
        None if weights is None else np.maximum.reduceat(weights, group_starts),
    )


@njit(forceinline=True)
def _hash_edge(source: int, target: int) -> np.uint64:
    """Hash an edge so that its hash and the hash of its reverse sum to 0 modulo 2^64."""
    bits = np.uint64(min(source, target)) << np.uint64(32) | np.uint64(max(source, target))
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return (bits ^ bits >> np.uint64(31)) * np.uint64((source < target) - (source > target))


@njit(cache=True, nogil=True)
def _copy_if_sorted(
    sources: np.ndarray,
    targets: np.ndarray,
    self_loops: bool,
    indptr: np.ndarray,
    indices: np.ndarray,
) -> bool:
    """Write the CSR arrays in one pass if the edge list is sorted and symmetric, as PyG's are.

    Return whether it was. Symmetry is tested by a hash sum, with a false positive rate of 2^-64.
    """
    edge, write_index, hash_sum = 0, 0, np.uint64(0)
    for node in range(len(indptr) - 1):
        previous_target, lacks_loop = -1, self_loops
        while edge < len(sources) and sources[np.uint64(edge)] == node:
            target: Any = np.int64(targets[np.uint64(edge)])
            if target <= previous_target:
                return False
            # Written without a branch, which would be mispredicted in every row.
            indices[np.uint64(write_index)] = node
            write_index += lacks_loop & (target > node)
            lacks_loop &= target < node
            indices[np.uint64(write_index)] = previous_target = target
            hash_sum += _hash_edge(node, target)
            edge, write_index = edge + 1, write_index + 1
        indices[np.uint64(write_index)] = node
        indptr[node + 1] = write_index = write_index + lacks_loop
    return edge == len(sources) and not hash_sum


@njit(cache=True, nogil=True)
def _encode_node_pairs(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    keys = np.empty(len(sources), np.int64)
    for edge in range(len(keys)):
        source, target = np.int64(sources[edge]), np.int64(targets[edge])
        keys[edge] = min(source, target) << 32 | max(source, target)
    return keys


@njit(cache=True, nogil=True)
def _build_symmetric_rows(
    keys: np.ndarray, weights: np.ndarray | None, num_nodes: int, self_loops: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Sorted keys reach each row in column order, so the rows need no sort of their own.
    counts = np.zeros(num_nodes + 1, np.int64)
    adds_loop = np.full(num_nodes, self_loops)
    for edge in range(len(keys)):
        if edge == 0 or keys[edge] != keys[edge - 1]:
            low, high = keys[edge] >> 32, keys[edge] & 0xFFFFFFFF
            counts[low + 1] += 1
            if low == high:
                adds_loop[low] = False
            else:
                counts[high + 1] += 1
    for node in range(num_nodes):
        counts[node + 1] += counts[node] + adds_loop[node]
    indices = np.empty(counts[-1], np.int32)
    merged_weights = np.ones(0 if weights is None else counts[-1])
    write_indices = counts[:-1].copy()
    edge = 0
    for low in range(num_nodes):
        if adds_loop[low]:
            indices[write_indices[low]] = low
            write_indices[low] += 1
        while edge < len(keys) and keys[edge] >> 32 == low:
            key, weight = keys[edge], 0.0
            while edge < len(keys) and keys[edge] == key:
                if weights is not None:
                    weight = max(weight, weights[edge])
                edge += 1
            high = key & 0xFFFFFFFF
            indices[write_indices[low]], indices[write_indices[high]] = high, low
            if weights is not None:
                merged_weights[write_indices[low]] = merged_weights[write_indices[high]] = weight
            write_indices[low] += 1
            write_indices[high] += low != high
    return counts, indices, merged_weights
