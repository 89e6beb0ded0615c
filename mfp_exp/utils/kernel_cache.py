"""Numba cannot define a cached kernel without a writable cache directory."""

import atexit
import shutil
import tempfile

import numba


def ensure_kernel_cache() -> None:
    """Use a temporary cache directory if neither the install nor the home directory is writable."""
    try:
        numba.njit(cache=True)(ensure_kernel_cache)
    except RuntimeError:
        # Numba unpickles the cached files, so the directory must be private.
        cache_directory = tempfile.mkdtemp(prefix="mfp_exp-")
        atexit.register(shutil.rmtree, cache_directory, ignore_errors=True)
        numba.config.CACHE_DIR = cache_directory  # type: ignore[attr-defined]
