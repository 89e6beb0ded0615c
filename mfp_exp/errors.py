"""Errors and warnings that users see, and how their messages name a setting."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_setting_prefix: ContextVar[str] = ContextVar("setting_prefix", default="")


class InputError(ValueError):
    """Invalid settings or data. The message is one line and names the cause."""


class TwoWayWarning(UserWarning):
    """A component that requires an undirected graph ignored the edge directions."""


class DeviceWarning(UserWarning):
    """`device=auto` found a GPU that does not work, and uses the CPU."""


def format_setting(name: str) -> str:
    """Return a table setting as the caller writes it: `decimal`, or `dataset.decimal` in a job."""
    return _setting_prefix.get() + name


@contextmanager
def prefix_settings() -> Iterator[None]:
    """Make `format_setting` return the command line's names. It also works as a decorator."""
    token = _setting_prefix.set("dataset.")
    try:
        yield
    finally:
        _setting_prefix.reset(token)
