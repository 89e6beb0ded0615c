"""The size of the CPU's last-level cache."""

from functools import cache
from pathlib import Path

CACHE_DIRECTORY = Path("/sys/devices/system/cpu/cpu0/cache")
# For systems that do not report their cache sizes.
DEFAULT_KILOBYTES = 32 * 1024


@cache
def get_last_level_cache_bytes() -> int:
    """Return the size of the last-level cache in bytes."""
    sizes = (int(path.read_text().rstrip("K\n")) for path in CACHE_DIRECTORY.glob("index*/size"))
    return 1024 * max(sizes, default=DEFAULT_KILOBYTES)
