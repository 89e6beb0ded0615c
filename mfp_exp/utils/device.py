"""Resolve a `device` setting to a torch device, and limit this process's GPU memory."""

import os

import torch

from mfp_exp.errors import InputError

# Each process uses some hundreds of MB of GPU memory, and a few processes saturate a GPU.
WORKERS_PER_GPU = 4

_memory_fractions: dict[torch.device, float] = {}


def resolve_device(name: str | torch.device) -> torch.device:
    """Return the device for `name`, such as "auto", "cpu", "cuda" or "cuda:1".

    The workers of a sweep are assigned to GPUs round-robin, and split the memory of a GPU equally.

    Raises:
        InputError: If `name` refers to a CUDA device that does not exist.
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type != "cuda":
        return get_compute_device(device)
    if (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device={name}, but torch sees {torch.cuda.device_count()} CUDA devices")
    # A parallel sweep sets this in each of its workers on one machine.
    worker_index, worker_count = map(int, os.environ.get("MFP_WORKER", "0/1").split("/"))
    gpu_indices = _list_gpu_indices(device)
    device = torch.device("cuda", gpu_indices[worker_index % len(gpu_indices)])
    workers_on_gpu = len(range(worker_index % len(gpu_indices), worker_count, len(gpu_indices)))
    if workers_on_gpu > 1:
        _memory_fractions[device] = 1 / workers_on_gpu
        # Otherwise one worker's caching allocator could exhaust the memory of the others.
        torch.cuda.set_per_process_memory_fraction(_memory_fractions[device], device)
    return device


def get_compute_device(device: torch.device) -> torch.device:
    """Return `device`, or the CPU for MPS, which has neither CSR products nor float64."""
    return torch.device("cpu") if device.type == "mps" else device


def get_max_workers(name: str) -> int | None:
    """Return the maximum number of concurrent jobs on device `name`, or None for the CPU."""
    if name == "cpu" or not torch.cuda.is_available():
        return None
    return WORKERS_PER_GPU * len(
        _list_gpu_indices(torch.device("cuda" if name == "auto" else name))
    )


def _list_gpu_indices(device: torch.device) -> list[int]:
    return list(range(torch.cuda.device_count())) if device.index is None else [device.index]


def uses_triton(device: torch.device) -> bool:
    """Return whether `device` runs the Triton kernels instead of torch's CSR product."""
    return device.type == "cuda" and os.environ.get("MFP_KERNEL") == "triton"


def get_free_cuda_bytes(device: torch.device) -> int:
    """Return the free bytes on `device`, including torch's cache, within this process's limit."""
    free, total = torch.cuda.mem_get_info(device)
    used = torch.cuda.memory_allocated(device)
    unused = torch.cuda.memory_reserved(device) - used
    return max(0, min(free + unused, int(total * _memory_fractions.get(device, 1)) - used))
