"""Concatenated diffusions, split into column blocks for threads, disk or a cluster."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.propagation.engine import diffuse
from mfp_exp.propagation.plan import Diffusion

POSTPROCESS_COLUMNS = 32


class Part(NamedTuple):
    """A diffusion of one input, which gives a contiguous range of output columns."""

    x: torch.Tensor
    """The input, shape (nodes, features), with NaN for a missing value."""
    plan: Diffusion
    postprocess: Callable[[torch.Tensor, slice], object] | None = None
    """Modifies the result in place, given up to `POSTPROCESS_COLUMNS` columns and their slice."""
    rounds: int = 1
    """Each later round repeats the plan's steps without clamping, and postprocesses again."""

    @property
    def width(self) -> int:
        """The number of output columns."""
        return self.plan.compute_width(self.x.shape[1])

    def compute(
        self,
        adjacency: Adjacency,
        outputs: range,
        out: torch.Tensor | None = None,
        device: torch.device | None = None,
    ) -> torch.Tensor:
        """Return the output columns `outputs`, shape (nodes, len(outputs)).

        Args:
            adjacency: The graph.
            outputs: A range within `width`.
            out: Receives the result. None allocates it on the device of `x`.
            device: The compute device. None means the device of `x`.
        """
        out = diffuse(self.x, adjacency, self.plan, outputs=outputs, out=out, device=device)
        if self.postprocess is not None:
            plan = self.plan
            unclamped_plan = Diffusion(
                steps=plan.steps,
                clamp=False,
                symmetric=plan.symmetric,
                along_weight=plan.along_weight,
            )
            groups = out.split(POSTPROCESS_COLUMNS, dim=1)
            for first_column, group in zip(outputs[::POSTPROCESS_COLUMNS], groups, strict=False):
                column_slice = slice(first_column, first_column + group.shape[1])
                # Sums are reproducible only if every group has the same memory layout.
                contiguous = group.contiguous()
                self.postprocess(contiguous, column_slice)
                for _ in range(self.rounds - 1):
                    contiguous = diffuse(contiguous, adjacency, unclamped_plan, device=device)
                    self.postprocess(contiguous, column_slice)
                group.copy_(contiguous)
        return out


def prepare_layouts(parts: list[Part], adjacency: Adjacency) -> None:
    """Cache the clustered layout of each matrix that `parts` use, for their blocks to share."""
    for along in {part.plan.along_weight for part in parts}:
        adjacency.mix_directions(along).get_layout(clustered=True)


class Block(NamedTuple):
    """A range of output columns of one part."""

    part: int
    """The index of the part."""
    outputs: range
    """The columns within that part."""
    columns: slice
    """The same columns within the concatenated matrix."""


def split_into_blocks(parts: list[Part], width: int | None = None) -> list[Block]:
    """Split `parts` into blocks of at most `width` columns, or one block each if it is None."""
    blocks, offset = [], 0
    for part_index, part in enumerate(parts):
        for first_column in range(0, part.width, width or part.width or 1):
            outputs = range(first_column, min(first_column + (width or part.width), part.width))
            blocks.append(
                Block(part_index, outputs, slice(offset + first_column, offset + outputs.stop))
            )
        offset += part.width
    return blocks
