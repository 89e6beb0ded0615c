"""Reserve output files, so that runs that share `out` never overwrite each other's."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from mfp_exp.utils.atomic import write_text


@contextmanager
def claim_outputs(out: Path, key: str) -> Iterator[Callable[[Path], None]]:
    """Yield a function that reserves a path in `out` for the job `key`, until the block ends."""
    lock = FileLock(out / ".outputs.lock")

    def claim(path: Path) -> None:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print(f"Waiting for another run in {out}. Give each its own out", file=sys.stderr)
            lock.acquire()
        _transfer_ownership(path, key)

    try:
        yield claim
    finally:
        lock.release(force=True)


def disown_output(path: Path) -> None:
    """Make any later job move `path` aside, the job that wrote it included."""
    _get_owner_path(path).unlink(missing_ok=True)


def _get_owner_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.job")


def _transfer_ownership(path: Path, key: str) -> None:
    """Assign `path` to the job `key`, and move another job's file to that job's directory."""
    owner_path = _get_owner_path(path)
    owner = owner_path.read_text(encoding="utf-8") if owner_path.exists() else "earlier"
    if path.exists() and owner != key:
        candidates = (path.parent / "jobs" / (f"{owner}-{n}" if n else owner) for n in count())
        directory = next(
            directory for directory in candidates if not (directory / path.name).exists()
        )
        directory.mkdir(parents=True, exist_ok=True)
        path.rename(directory / path.name)
        print(f"Moved a different job's {path.name} to {directory}", file=sys.stderr)
    write_text(owner_path, key)
