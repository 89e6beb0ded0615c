"""The engine for any device and precision: column blocks, through Triton or torch's CSR product."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.propagation import keyed_random
from mfp_exp.propagation.plan import Columns, Diffusion
from mfp_exp.utils.device import get_free_cuda_bytes, uses_triton

CPU_BLOCK_ENTRIES = 2**22
# Generating noise with torch allocates several int64 temporaries for each entry of a block.
BYTES_PER_BLOCK_ENTRY = 64

Pass = Callable[[torch.Tensor, Columns, torch.Tensor | None, torch.Tensor, bool], None]


def _run_csr_pass(
    adjacency: Adjacency,
    plan: Diffusion,
    sqrt_degree: torch.Tensor,
    x: torch.Tensor,
    columns: Columns,
    multipliers: torch.Tensor | None,
    out: torch.Tensor,
    accumulate: bool,
) -> None:
    device, transition, sqrt_degree = (
        x.device,
        adjacency.get_transition_matrix(x.device, x.dtype),
        sqrt_degree[:, None],
    )
    sources = torch.from_numpy(columns.sources).to(device)
    values = x[:, sources].contiguous()
    multipliers = None if multipliers is None else multipliers[:, sources].contiguous()
    clamped_mask = ~values.isnan()
    if plan.keep_probability < 1:
        clamped_mask &= (
            keyed_random.sample_uniform(columns.sample, adjacency.random_keys, device)
            < plan.keep_probability
        )
    noise = (
        plan.sigma * keyed_random.sample_node_noise(columns.noise, adjacency, device)
        if plan.sigma
        else 0
    )
    source, target = (
        torch.where(clamped_mask, values, plan.mu + noise).div_(sqrt_degree),
        torch.zeros_like(values),
    )
    clamped_mask &= plan.clamp
    for _ in range(plan.steps):
        torch.addmm(target, transition, source, beta=0, out=target)
        if multipliers is not None:
            target *= multipliers
        source, target = torch.where(clamped_mask, source, target, out=target), source
    (out.add_ if accumulate else out.copy_)(
        torch.where(clamped_mask, values, source.mul_(sqrt_degree))
    )


def _build_pass(
    adjacency: Adjacency, plan: Diffusion, device: torch.device, dtype: torch.dtype
) -> Pass:
    sqrt_degree = torch.from_numpy(adjacency.compute_sqrt_degree() ** plan.symmetric).to(
        device, dtype
    )
    if dtype == torch.float32 and uses_triton(device):
        from mfp_exp.propagation.triton_engine import TritonPass

        return TritonPass(adjacency, plan, sqrt_degree)
    return partial(_run_csr_pass, adjacency, plan, sqrt_degree)


def _compute_block_width(num_nodes: int, device: torch.device) -> int:
    entries = CPU_BLOCK_ENTRIES
    if device.type == "cuda":
        entries = get_free_cuda_bytes(device) // BYTES_PER_BLOCK_ENTRY
    return max(1, entries // num_nodes)


def diffuse_with_torch(
    x: torch.Tensor,
    adjacency: Adjacency,
    plan: Diffusion,
    outputs: range,
    out: torch.Tensor,
    multipliers: torch.Tensor | None,
    device: torch.device,
) -> None:
    """Run `plan` on `device`, transferring one column block at a time. See `engine.diffuse`."""
    dtype = torch.promote_types(x.dtype, torch.float32)
    run_pass, width = (
        _build_pass(adjacency, plan, device, dtype),
        _compute_block_width(len(x), device),
    )
    for first_column in range(0, len(outputs), width):
        passes = plan.list_passes(outputs[first_column : first_column + width], x.shape[1])
        input_columns: torch.Tensor | slice = slice(None)
        if (count := len(passes[0].sources)) < x.shape[1]:
            input_columns = torch.from_numpy(passes[0].sources)
            passes = [columns._replace(sources=np.arange(count)) for columns in passes]
        values = x[:, input_columns].to(device, dtype)
        block_multipliers = (
            None if multipliers is None else multipliers[:, input_columns].to(device, dtype)
        )
        out_block = out[:, first_column : first_column + width]
        writes_in_place = (out_block.device, out_block.dtype) == (values.device, dtype)
        total = out_block if writes_in_place else values.new_empty(out_block.shape)
        for pass_index, columns in enumerate(passes):
            run_pass(values, columns, block_multipliers, total, pass_index > 0)
        if len(passes) > 1:
            total /= len(passes)
        if not writes_in_place:
            out_block.copy_(total)
