"""The float32 CUDA engine: one kernel launch to initialize, one per step, and one to finalize."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from triton import cdiv

from mfp_exp.data.adjacency import Adjacency, as_tensor
from mfp_exp.propagation import keyed_random
from mfp_exp.propagation import triton_kernels as kernels
from mfp_exp.propagation.plan import Columns, Diffusion

# A row's clamped bitmask is an int32, which limits the tile width.
ROWS, COLUMNS, UNROLL, WARPS = 16, 32, 4, 4
# Initialization and finalization gather nothing, so their programs take more rows.
PATCH_ROWS = 32
HUB_EDGES = 64
# Triton warns unless `enable_fp_fusion` is stated.
OPTIONS = {"enable_fp_fusion": True}


class DeviceGraph(NamedTuple):
    """The graph arguments of the step kernel, with the rows ordered by descending length."""

    indptr: torch.Tensor
    indices: torch.Tensor
    weights: torch.Tensor | None
    """Rows of D^-1 A for a weighted graph."""
    order: torch.Tensor
    hub_count: int


def _build_device_graph(adjacency: Adjacency, device: torch.device) -> DeviceGraph:
    indptr, indices = (as_tensor(a).to(device) for a in (adjacency.indptr, adjacency.indices))
    weights = None
    if adjacency.weights is not None:
        weights = as_tensor(adjacency.to_scipy(row_power=-1, dtype=np.float32).data).to(device)
    counts, order = indptr.diff().sort(descending=True, stable=True)
    return DeviceGraph(indptr, indices, weights, order.int(), int((counts > HUB_EDGES).sum()))


class TritonPass:
    """Runs one diffusion pass over a block of columns."""

    def __init__(self, adjacency: Adjacency, plan: Diffusion, sqrt_degree: torch.Tensor) -> None:
        self.plan, self.sqrt_degree = plan, sqrt_degree
        self.graph = adjacency.get_device_copy(
            (sqrt_degree.device, DeviceGraph),
            partial(_build_device_graph, adjacency, sqrt_degree.device),
        )
        self.keys, self.quantiles = (
            self._to_device(adjacency.random_keys),
            self._to_device(keyed_random.NORMAL_QUANTILES),
        )
        self.added = (
            None
            if adjacency.added_mask is None
            else self._to_device(adjacency.added_mask.view("u1"))
        )

    def __call__(
        self,
        x: torch.Tensor,
        columns: Columns,
        multipliers: torch.Tensor | None,
        out: torch.Tensor,
        accumulate: bool,
    ) -> None:
        plan, (node_count, width), hub_count = self.plan, out.shape, self.graph.hub_count
        tile_count, sources = cdiv(width, COLUMNS), self._to_device(columns.sources)
        source, target = out.new_empty(2, tile_count, node_count, COLUMNS)
        clamped_bits = out.new_empty(tile_count, node_count, dtype=torch.int32)
        if multipliers is not None:
            multipliers = torch.nn.functional.pad(multipliers[:, sources], (0, -width % COLUMNS))
            multipliers = (
                multipliers.view(node_count, tile_count, COLUMNS).transpose(0, 1).contiguous()
            )
        keys = [
            self._to_device(np.append(*random_keys))
            for random_keys in (columns.noise, columns.sample)
        ]
        distribution = map(float, (plan.keep_probability, plan.mu, plan.sigma))
        random_arguments = (self.keys, self.added, *keys, self.quantiles, *distribution)
        input_arguments = (clamped_bits, x, *x.stride(), sources, self.sqrt_degree)
        patch_grid, sizes = (
            (tile_count * cdiv(node_count, PATCH_ROWS),),
            (node_count, width, PATCH_ROWS, COLUMNS),
        )
        step = kernels.step_tiles[tile_count * (hub_count + cdiv(node_count - hub_count, ROWS)),]
        step_arguments = (
            clamped_bits,
            multipliers,
            *self.graph,
            node_count,
            width,
            ROWS,
            COLUMNS,
            UNROLL,
        )
        with torch.cuda.device_of(out):
            kernels.initialize_tiles[patch_grid](
                source, *input_arguments, *random_arguments, *sizes, **OPTIONS
            )
            if not plan.clamp:
                clamped_bits.zero_()
            for mean_weight in plan.compute_step_weights().tolist():
                step(source, target, mean_weight, *step_arguments, num_warps=WARPS, **OPTIONS)
                source, target = target, source
            kernels.finalize_tiles[patch_grid](
                source, *input_arguments, out, *out.stride(), int(accumulate), *sizes, **OPTIONS
            )

    def _to_device(self, array: np.ndarray) -> torch.Tensor:
        return as_tensor(array).to(self.sqrt_degree.device)
