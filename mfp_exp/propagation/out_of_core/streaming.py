"""Write a matrix to a `.npy` file block by block, in bounded memory and resumably."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.propagation.blocks import POSTPROCESS_COLUMNS, Part, prepare_layouts, split_into_blocks
from mfp_exp.propagation.cpu import compute_tile_bytes
from mfp_exp.propagation.engine import smooth_features
from mfp_exp.propagation.out_of_core.assembly import compute_blocks, compute_shard_width
from mfp_exp.propagation.out_of_core.column_file import ColumnFile
from mfp_exp.propagation.out_of_core.workspace import Workspace

log = logging.getLogger(__name__)


def iter_hop_features(
    x: torch.Tensor, adjacency: Adjacency, hops: tuple[int, ...]
) -> Iterator[torch.Tensor]:
    """Yield Â^k `x`, shaped like `x`, for each k of the ascending `hops`."""
    for previous, hop in zip((0, *hops), hops, strict=False):
        x = smooth_features(x, adjacency, hop - previous) if hop > previous else x
        yield x


def stream_parts(
    parts: list[Part],
    adjacency: Adjacency,
    workspace: Workspace,
    path: Path,
    identity: str,
    hops: tuple[int, ...] = (0,),
) -> np.ndarray:
    """Compute `parts` block by block, and write their concatenated columns to `path`.

    Args:
        parts: The diffusions.
        adjacency: The graph.
        workspace: The memory budget, the device and the Ray settings.
        path: The `.npy` file to write.
        identity: Identifies the computation. Only a call with the same value reuses finished
            blocks.
        hops: Ascending powers k. The file contains Â^k times the concatenated parts for each k.

    Returns:
        A read-only memory map of shape (nodes, total width * len(hops)).
    """
    row_count, width = adjacency.num_nodes, sum(part.width for part in parts)
    file = ColumnFile(path, (row_count, width * len(hops)), identity)
    if file.is_complete:
        return file.close()
    blocks = split_into_blocks(parts, compute_shard_width(row_count))
    remaining = [block for block in blocks if block.columns.start not in file.finished_blocks]
    blocks_bytes = 4 * row_count * compute_shard_width(row_count) * (1 + len(hops))
    working_bytes = (
        adjacency.nbytes + compute_tile_bytes(row_count, POSTPROCESS_COLUMNS) + blocks_bytes
    )
    workspace.require_bytes(working_bytes, f"streaming a {row_count:,} x {file.shape[1]:,} matrix")
    file.reserve(sum(len(block.outputs) for block in remaining) * len(hops))
    if file.finished_blocks:
        log.info(f"Resuming: {len(file.finished_blocks)} of {len(blocks)} blocks are finished")
    prepare_layouts(parts, adjacency)
    results = compute_blocks(parts, remaining, adjacency, workspace)
    quiet = not log.isEnabledFor(logging.INFO)
    for block, values in tqdm(results, "Blocks", len(remaining), leave=False, disable=quiet):
        for hop_index, matrix in enumerate(iter_hop_features(values, adjacency, hops)):
            file.write(hop_index * width + block.columns.start, matrix.numpy(force=True))
        file.record_block(block.columns.start)
        del values, matrix
    return file.close()
