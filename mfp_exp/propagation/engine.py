"""The clamped diffusion engine that every method uses."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.propagation.cpu import diffuse_on_cpu
from mfp_exp.propagation.plan import Diffusion
from mfp_exp.propagation.torch_engine import diffuse_with_torch
from mfp_exp.utils.memory import require_memory

# Querying the available memory takes as long as diffusing a matrix of this size.
UNCHECKED_BYTES = 1_000_000


def allocate_matrix(
    row_count: int, column_count: int, device: torch.device, dtype: torch.dtype = torch.float32
) -> torch.Tensor:
    """Allocate an uninitialised matrix. Raise `InputError` if it exceeds the host memory."""
    if device.type != "cpu":
        return torch.empty(row_count, column_count, dtype=dtype, device=device)
    if (size := row_count * column_count * dtype.itemsize) > UNCHECKED_BYTES:
        require_memory(size, f"a {row_count:,} x {column_count:,} matrix")
    if dtype != torch.float32:
        return torch.empty(row_count, column_count, dtype=dtype)
    # NumPy requests huge pages, which makes the first write several times cheaper.
    return torch.from_numpy(np.empty((row_count, column_count), np.float32))


def diffuse(
    x: torch.Tensor,
    adjacency: Adjacency,
    plan: Diffusion,
    *,
    outputs: range | None = None,
    out: torch.Tensor | None = None,
    multipliers: torch.Tensor | None = None,
    device: torch.device | None = None,
) -> torch.Tensor:
    """Run the diffusion `plan` on `x`.

    Args:
        x: Shape (nodes, features), with NaN for a missing value.
        adjacency: The graph.
        plan: The steps, views and noise.
        outputs: The output columns to compute, or None for all. A column has the same values in any
            range.
        out: Receives the result. None allocates it on the device of `x`.
        multipliers: Shaped like `x`. Multiplies every entry after each step.
        device: The compute device. None means the device of `x`.

    Returns:
        `out`, shape (nodes, len(outputs)).
    """
    outputs = range(plan.compute_width(x.shape[1])) if outputs is None else outputs
    out = allocate_matrix(len(x), len(outputs), x.device, x.dtype) if out is None else out
    device = device or x.device
    if out.numel() == 0:
        return out
    adjacency = adjacency.mix_directions(plan.along_weight)
    if device.type == x.device.type == "cpu" and x.dtype == torch.float32:
        host_multipliers = None if multipliers is None else multipliers.numpy()
        diffuse_on_cpu(x.numpy(), adjacency, plan, outputs, out.numpy(), host_multipliers)
    else:
        diffuse_with_torch(x, adjacency, plan, outputs, out, multipliers, device)
    return out


def smooth_features(
    x: torch.Tensor,
    adjacency: Adjacency,
    steps: int = 1,
    *,
    symmetric: bool = True,
    along_weight: float | None = None,
) -> torch.Tensor:
    """Return Â^`steps` `x`, or (D^-1 A)^`steps` `x` if not `symmetric`, with NaN read as 0.

    `x` and the result have shape (nodes, features). For `along`, see `Diffusion`.
    """
    return diffuse(
        x,
        adjacency,
        Diffusion(steps=steps, clamp=False, symmetric=symmetric, along_weight=along_weight),
    )


def compute_neighbour_mean(x: torch.Tensor, adjacency: Adjacency, steps: int = 1) -> torch.Tensor:
    """Replace each row of `x` by the weighted mean of its neighbours' rows, `steps` times.

    Self-loops are excluded, and an isolated node gets 0. The result is shaped like `x`.
    """
    return smooth_features(x, adjacency.without_loops, steps, symmetric=False)


def iter_neighbour_means(
    x: torch.Tensor, adjacency: Adjacency, depths: Sequence[int]
) -> Iterator[torch.Tensor]:
    """Yield the iterated neighbour mean of `x` at each of the ascending `depths`."""
    for steps in np.diff([0, *depths]):
        yield (x := compute_neighbour_mean(x, adjacency, int(steps)))
