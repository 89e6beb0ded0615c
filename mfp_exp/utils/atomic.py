"""Atomic writes of files and directories."""

import glob
import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
# Temporary files of version 0.1.0 do not name their host and process.
_TEMPORARY_NAME = re.compile(r"\.(?:(?P<host>[0-9a-f]{8})\.(?P<process>\d+)\.)?[0-9a-f]+-.+\.part")
# A process on another host cannot be checked, but no writer pauses for this long.
ABANDONED_SECONDS = 3600


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes `path` if the block succeeds.

    If `path` is a symbolic link, its target is replaced and the link is kept.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(
        f".{_HOST}.{os.getpid()}.{uuid.uuid4().hex[:12]}-{path.name}.part"
    )
    try:
        yield temporary_path
        if temporary_path.is_dir() and path.is_dir():
            _swap_directories(temporary_path, path)
        else:
            temporary_path.replace(path)
        if path.is_dir():
            # Those of killed writers too, now that a complete directory supersedes them.
            for previous in path.parent.glob(f"{glob.escape(path.name)}.previous-{'[0-9a-f]' * 8}"):
                shutil.rmtree(previous, ignore_errors=True)
    finally:
        _remove_path(temporary_path)


def _swap_directories(temporary_path: Path, path: Path) -> None:
    """No rename replaces a directory. A kill between the two leaves the old one as `.previous`."""
    previous = path.with_name(f"{path.name}.previous-{uuid.uuid4().hex[:8]}")
    shutil.copymode(path, temporary_path)
    path.rename(previous)
    try:
        temporary_path.rename(path)
    except BaseException:
        previous.rename(path)
        raise


def write_text(path: Path, text: str) -> None:
    """Replace `path` atomically with `text` in UTF-8."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def remove_abandoned_temporaries(directory: Path) -> None:
    """Remove the temporary files in `directory` whose writer is no longer running."""
    for path in directory.glob(".*.part"):
        # Another job may be removing the same path.
        with suppress(OSError):
            if (name := _TEMPORARY_NAME.fullmatch(path.name)) and not _is_in_use(
                path, **name.groupdict()
            ):
                _remove_path(path)


def _is_in_use(temporary_path: Path, host: str | None, process: str) -> bool:
    if host != _HOST:
        return host is not None and time.time() - temporary_path.stat().st_mtime < ABANDONED_SECONDS
    return psutil.pid_exists(int(process))


def _remove_path(temporary_path: Path) -> None:
    if temporary_path.is_dir():
        shutil.rmtree(temporary_path)
    else:
        temporary_path.unlink(missing_ok=True)
