"""Check that memory and disk space suffice before allocating them."""

import shutil
from pathlib import Path

import psutil

from mfp_exp.errors import InputError
from mfp_exp.utils import cgroup

GB = 1e9


def get_available_bytes() -> int:
    """Return the available system memory in bytes, capped by any cgroup limit."""
    return min([int(psutil.virtual_memory().available), *cgroup.iter_available_bytes()])


def require_memory(required_bytes: float, description: str, budget: float | None = None) -> None:
    """Raise `InputError` if `required_bytes` exceeds the available memory.

    Args:
        required_bytes: The size of the planned allocation.
        description: What needs the memory, for the error message.
        budget: The limit in bytes. None means the available system memory.
    """
    available = get_available_bytes() if budget is None else budget
    if required_bytes > available:
        raise InputError(
            f"{description} needs {required_bytes / GB:.3g} GB of memory, "
            f"but {available / GB:.3g} GB is available"
        )


def require_disk(required_bytes: float, description: str, directory: Path) -> None:
    """Raise `InputError`, naming `description`, unless `directory` has `required_bytes` free."""
    free = shutil.disk_usage(directory).free
    if required_bytes > free:
        raise InputError(
            f"{description} needs {required_bytes / GB:.3g} GB of disk in {directory}, "
            f"but {free / GB:.3g} GB is free"
        )


def get_allocated_bytes() -> int:
    """Return this process's resident bytes, excluding mapped files, which can be paged out."""
    usage = psutil.Process().memory_info()
    return int(usage.rss - getattr(usage, "shared_weights", 0))
