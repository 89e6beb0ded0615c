"""Report an error in one line."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException

from mfp_exp.errors import InputError

# Errors in the input or the environment. Anything else is a bug, and keeps its traceback.
EXPECTED_ERRORS = (InputError, HydraException, OmegaConfBaseException, OSError, MemoryError)
_SHOW_TRACEBACK = os.environ.get("HYDRA_FULL_ERROR") == "1"


def format_error(error: BaseException) -> str:
    """Return the cause of `error` as one line."""
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"{group}={name} is unknown: choose from {', '.join(error.options)}"
    text = re.split(r"\n+(?:To append|See https|Config search path|\s*full_key)", str(error))[0]
    is_expected = isinstance(error, EXPECTED_ERRORS) and text
    return " ".join((text if is_expected else f"{type(error).__name__}: {text}").split())


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Print an expected error and exit with status 1, or with 130 on an interrupt."""
    try:
        yield
    except EXPECTED_ERRORS as error:
        if _SHOW_TRACEBACK:
            raise
        print(f"error: {format_error(error)}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
