"""Import the libraries with the cycle collector off, which saves seconds of traversal."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

from mfp_exp.cli.tracking import import_wandb

# The default of 700 makes it run thousands of times while Lightning is imported.
GC_THRESHOLD = 50_000


@contextmanager
def _freeze_after_import() -> Iterator[None]:
    """Garbage that exists at the end is never freed, so each caller runs only once."""
    gc.disable()
    try:
        yield
    finally:
        # Triton, which Lightning and PyG load, would report leaks at exit if it were frozen.
        if "triton" not in sys.modules:
            gc.freeze()
        gc.set_threshold(GC_THRESHOLD)
        gc.enable()


@cache
def import_libraries(*, tracked: bool) -> None:
    with _freeze_after_import():
        import_module("mfp_exp.cli.assemble")
        import_module("mfp_exp.estimators.base")
        if tracked:
            import_wandb()


@cache
def import_lightning() -> None:
    """Import Lightning before a job that needs it, so that the recorded times exclude it."""
    with _freeze_after_import():
        # Most of what Lightning loads, except Triton.
        import_module("sympy")
        import_module("torchmetrics")
    import_module("mfp_exp.lightning.fitting")
