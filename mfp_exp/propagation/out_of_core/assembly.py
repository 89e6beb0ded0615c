"""Compute the column blocks of a matrix, locally or on Ray, and concatenate them."""

from collections.abc import Iterator

import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.propagation.blocks import POSTPROCESS_COLUMNS, Block, Part, split_into_blocks
from mfp_exp.propagation.engine import allocate_matrix
from mfp_exp.propagation.out_of_core.sharding import compute_on_ray
from mfp_exp.propagation.out_of_core.workspace import Workspace


def compute_blocks(
    parts: list[Part], blocks: list[Block], adjacency: Adjacency, workspace: Workspace
) -> Iterator[tuple[Block, torch.Tensor]]:
    """Yield each of `blocks` with its values, shape (nodes, block width), in any order.

    The blocks index into `parts`. They run on Ray if `workspace` configures it, else locally.
    """
    if workspace.ray is not None:
        jobs = [(block.part, block.outputs) for block in blocks]
        for block_index, values in compute_on_ray(parts, jobs, adjacency, workspace.ray):
            yield blocks[block_index], values
        return
    for block in blocks:
        yield block, parts[block.part].compute(adjacency, block.outputs, device=workspace.device)


def concatenate_parts(
    parts: list[Part], adjacency: Adjacency, workspace: Workspace
) -> torch.Tensor:
    """Compute `parts` over `adjacency` and concatenate their columns in memory.

    Returns:
        A float32 matrix of shape (nodes, total width), on the device of the first input.

    Raises:
        InputError: If the matrix exceeds the memory budget of `workspace`.
    """
    row_count, width, device = (
        adjacency.num_nodes,
        sum(part.width for part in parts),
        parts[0].x.device,
    )
    if device.type == "cpu":
        workspace.require_bytes(4 * row_count * width, f"a {row_count:,} x {width:,} matrix")
    out = allocate_matrix(row_count, width, device)
    if workspace.ray is None:
        for block in split_into_blocks(parts):
            parts[block.part].compute(
                adjacency, block.outputs, out[:, block.columns], workspace.device
            )
    else:
        for block, values in compute_blocks(
            parts, split_into_blocks(parts, compute_shard_width(row_count)), adjacency, workspace
        ):
            out[:, block.columns] = values
    return out


def compute_shard_width(row_count: int) -> int:
    """Return the columns per block: about 16 MB for `row_count` rows, and at least one tile."""
    return POSTPROCESS_COLUMNS * max(1, min(8, 2**22 // (row_count * POSTPROCESS_COLUMNS)))
