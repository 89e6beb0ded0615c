"""Locks on process-wide state, so that a result does not depend on what other threads compute."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

import torch

_locks: dict[tuple[int, str], RLock] = {}


def _get_lock(name: str) -> RLock:
    # Keyed by process, because a forked child inherits a held lock without the thread that owns it.
    return _locks.setdefault((os.getpid(), name), RLock())


@contextmanager
def run_exclusively() -> Iterator[None]:
    """Run one estimator call at a time. It is reentrant, and also works as a decorator.

    A call changes the thread counts of torch and BLAS, which are process-wide and affect rounding.
    Work on the pool of `threads.py` must not enter it: the thread that awaits that work holds it.
    """
    with _get_lock("estimator"):
        yield


@contextmanager
def fork_generator(seed: int | None = None, device: torch.device | None = None) -> Iterator[None]:
    """Reserve torch's global generator for this thread, and restore its state afterwards.

    Args:
        seed: If given, the generator is seeded with it.
        device: An accelerator whose generator is seeded and restored too.
    """
    accelerated = device is not None and device.type != "cpu"
    cuda_devices = [device] if device is not None and device.type == "cuda" else []
    with _get_lock("generator"), torch.random.fork_rng(cuda_devices):
        if seed is not None:
            # `torch.manual_seed` also seeds every accelerator.
            (torch if accelerated else torch.default_generator).manual_seed(seed)
        yield
