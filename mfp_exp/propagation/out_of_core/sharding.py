"""Compute column blocks on Ray workers, which share one copy of the graph."""

import logging
import os
from collections.abc import Iterator
from itertools import islice
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency, as_tensor
from mfp_exp.errors import InputError
from mfp_exp.propagation.blocks import Part, prepare_layouts

# Finished blocks occupy the object store, so only this many per worker are in flight.
BLOCKS_PER_WORKER = 2


def connect(address: str | None, workers: int | None) -> Any:
    """Initialize Ray unless it is running, and return the `ray` module.

    Args:
        address: The cluster to join. None starts a local instance on the loopback interface.
        workers: The CPU count of a local instance. None means all CPUs.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ModuleNotFoundError:
        raise InputError('ray.enabled=true needs Ray: pip install ".[ray]"') from None
    if ray.is_initialized():
        return ray
    if address is not None:
        ray.init(address, logging_level=logging.ERROR)
        return ray
    # Ray has no public switch for either: it would listen on the machine's public address, and
    # its API server queries cloud metadata addresses even with usage statistics disabled.
    with (
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.services.start_api_server", return_value=(None, None)),
    ):
        ray.init("local", num_cpus=workers, include_dashboard=False, logging_level=logging.ERROR)
    return ray


def compute_on_ray(
    parts: list[Part],
    blocks: list[tuple[int, range]],
    adjacency: Adjacency,
    settings: dict[str, Any],
) -> Iterator[tuple[int, torch.Tensor]]:
    """Yield the index and the values of each block as it finishes. Ray retries lost tasks.

    Args:
        parts: The diffusions.
        blocks: (index into `parts`, output columns of that part) for each block.
        adjacency: The graph.
        settings: The `address` and `workers` arguments of `connect`.
    """
    ray = connect(settings["address"], settings["workers"])
    prepare_layouts(parts, adjacency)
    adjacency_ref = ray.put(adjacency.copy_without_tensors())
    # Workers read NumPy arrays without copying. Several parts may share one input.
    inputs = {id(part.x): part.x for part in parts}
    input_refs = {key: ray.put(x.numpy(force=True)) for key, x in inputs.items()}
    task = ray.remote(num_cpus=1, max_retries=5)(compute_block)
    pending = iter(enumerate(blocks))
    running: dict[Any, int] = {}
    max_running = BLOCKS_PER_WORKER * int(
        settings["workers"] or ray.cluster_resources().get("CPU", 1)
    )
    while True:
        for block_index, (part_index, outputs) in islice(pending, max_running - len(running)):
            part = parts[part_index]
            part_without_input = part._replace(x=torch.empty(0))
            running[
                task.remote(part_without_input, input_refs[id(part.x)], adjacency_ref, outputs)
            ] = block_index
        if not running:
            return
        (finished_ref,), _ = ray.wait(list(running))
        yield running.pop(finished_ref), as_tensor(ray.get(finished_ref))


def compute_block(part: Part, x: np.ndarray, adjacency: Adjacency, outputs: range) -> np.ndarray:
    """Return the columns `outputs` of `part` for the input `x`, shape (nodes, len(outputs))."""
    return part._replace(x=as_tensor(x)).compute(adjacency, outputs).numpy()
