"""One thread pool for kernels that release the GIL, sized by `torch.get_num_threads()`."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

from mfp_exp.utils.kernel_cache import ensure_kernel_cache

# Every module with a kernel imports this one first.
ensure_kernel_cache()

Item = TypeVar("Item")
Result = TypeVar("Result")

_thread_budget: ContextVar[int | None] = ContextVar("thread_budget", default=None)


@cache
def _get_pool(_process_id: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="mfp")


@cache
def _get_controller() -> ThreadpoolController:
    # Finding the libraries takes milliseconds. SciPy's BLAS is loaded long before any caller runs.
    return ThreadpoolController()


def get_thread_count() -> int:
    """Return how many threads the caller may use."""
    return _thread_budget.get() or torch.get_num_threads()


@contextmanager
def limit_torch_to_one_thread() -> Iterator[None]:
    """Run torch on one thread, while `get_thread_count` keeps its value for our own pool.

    Torch's idle threads spin for milliseconds after each operation, which halves the speed of
    a kernel that alternates with many small ones.
    """
    previous_count, token = torch.get_num_threads(), _thread_budget.set(get_thread_count())
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
        _thread_budget.reset(token)


def run_on_threads(work: Callable[[int], object], count: int) -> None:
    """Run `work(0)` to `work(count - 1)` concurrently. The caller's thread runs the first."""
    if count <= 1:
        work(0)
        return
    futures = [_get_pool(os.getpid()).submit(work, index) for index in range(1, count)]
    try:
        work(0)
    finally:
        wait(futures)
    for future in futures:
        future.result()


def run_over_range(work: Callable[[int, int], object], size: int, *, grain: int = 1) -> None:
    """Split `range(size)` among the threads as `work(start, stop)`, at least `grain` each."""
    count = max(1, min(get_thread_count(), size // grain))
    run_on_threads(lambda index: work(size * index // count, size * (index + 1) // count), count)


def map_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], max_threads: int
) -> list[Result]:
    """Return `work(item)` for every item, in order. torch and BLAS use one thread per call."""
    count = min(get_thread_count(), len(items), max_threads)
    results: dict[int, Result] = {}
    pending_indices = iter(range(len(items)))

    def process_items(_thread: int) -> None:
        token = _thread_budget.set(1)
        try:
            for index in pending_indices:
                results[index] = work(items[index])
        finally:
            # After a failure, the remaining items are dropped.
            deque(pending_indices, 0)
            _thread_budget.reset(token)

    with limit_torch_to_one_thread(), _get_controller().limit(limits=1, user_api="blas"):
        run_on_threads(process_items, count)
    return [results[index] for index in range(len(items))]
