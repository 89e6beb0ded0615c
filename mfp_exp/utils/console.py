"""Console output that survives any encoding."""

import io
import sys


def escape_unencodable_output() -> None:
    """Make stdout write an escape for a character that its encoding lacks, as stderr does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
