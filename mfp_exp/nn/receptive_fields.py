"""Receptive fields: the nodes and edges that the output at some nodes depends on."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from mfp_exp.nn.matrices import SparseMatrix


class ReceptiveField(NamedTuple):
    nodes: np.ndarray
    """The indices of the input nodes, starting with the target nodes."""
    blocks: list[SparseMatrix]
    """One submatrix per hop, in order of use. A block's row nodes are a prefix of its column
    nodes, and the rows of the last block are the target nodes."""


def compute_receptive_field(
    operator: sp.csr_array, targets: np.ndarray, hops: int, device: torch.device
) -> ReceptiveField:
    """Find the nodes within `hops` hops of `targets`, and the submatrices that connect them.

    Args:
        operator: The N x N aggregation matrix.
        targets: The indices of the output nodes.
        hops: The number of aggregations.
        device: The device of the returned blocks.
    """
    nodes = targets
    blocks: list[SparseMatrix] = []
    local_index = np.full(operator.shape[0], -1, np.int32)
    local_index[nodes] = np.arange(len(nodes))
    while len(blocks) < hops:
        rows = operator[nodes]
        reached_mask = np.zeros(len(local_index), bool)
        reached_mask[rows.indices] = True
        new_nodes = np.flatnonzero(reached_mask & (local_index < 0))
        local_index[new_nodes] = len(nodes) + np.arange(len(new_nodes))
        shape = len(nodes), len(nodes) + len(new_nodes)
        block = sp.csr_array((rows.data, local_index[rows.indices], rows.indptr), shape=shape)
        nodes = np.concatenate([nodes, new_nodes])
        # Once the field stops growing, every further hop has the same block.
        blocks += [SparseMatrix(block.sorted_indices(), device)] * (1 if len(new_nodes) else hops)
    return ReceptiveField(nodes, blocks[:hops][::-1])


def make_row_selector(nodes: np.ndarray, num_nodes: int) -> sp.csr_array:
    """Return the len(nodes) x num_nodes matrix S for which `S @ x` equals `x[nodes]`."""
    return sp.eye_array(num_nodes, format="csr", dtype=np.float32)[nodes]
