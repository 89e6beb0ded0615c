"""The memory available under Linux control groups, as set by Docker or Slurm."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

ROOT = Path("/")
# Version 1 writes "no limit" as a number near 2**63.
_UNLIMITED = 2**62


class _CgroupFiles(NamedTuple):
    """The file names of one cgroup version."""

    mount: str
    limit: str
    usage: str
    reclaimable: tuple[str, ...]
    """Keys of `memory.stat` that count as usage but that the kernel can reclaim."""


_V2 = _CgroupFiles(
    "sys/fs/cgroup", "memory.max", "memory.current", ("active_file", "inactive_file")
)
_V1 = _CgroupFiles(
    "sys/fs/cgroup/memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)


def iter_available_bytes() -> Iterator[int]:
    """Yield the bytes left under each memory limit of this process's cgroup and its ancestors."""
    for directory, files, limit in _read_limits(ROOT):
        with suppress(OSError):
            stat = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
            reclaimable = sum(int(stat.get(name, 0)) for name in files.reclaimable)
            yield max(0, limit - int((directory / files.usage).read_text()) + reclaimable)


@cache
def _read_limits(root: Path) -> list[tuple[Path, _CgroupFiles, int]]:
    listing, limits = root / "proc/self/cgroup", []
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        files, group = _V1 if controllers else _V2, PurePosixPath(path.lstrip("/"))
        # In a container, the process's cgroup is the mount point itself, the last candidate.
        for directory in (root / files.mount / ancestor for ancestor in (group, *group.parents)):
            # Version 2 writes "max", and a group without the controller has no such file.
            with suppress(OSError, ValueError):
                if (limit := int((directory / files.limit).read_text())) < _UNLIMITED:
                    limits.append((directory, files, limit))
    return limits
