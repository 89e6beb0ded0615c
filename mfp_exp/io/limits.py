"""Size limits, which reject an input before it can exhaust the memory."""

from mfp_exp.errors import InputError

MAX_LINE_BYTES = 16_000_000
MAX_COLUMNS = 120_000
# A compressed file may decompress to this size, or to this multiple of its size if that is more.
MAX_DECOMPRESSED_BYTES = 250_000_000
MAX_COMPRESSION_RATIO = 100
# A worksheet is read as one rectangle, however empty.
MAX_SHEET_CELLS = 25_000_000
MAX_UNLISTED_NODES = 1_000_000


def check_column_count(column_count: int, source: str) -> None:
    """Raise `InputError` if the table `source` has too many columns."""
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"{source} has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}: "
            "use dataset=arrays"
        )


def check_decompressed_size(decompressed_bytes: int, compressed_bytes: int, source: str) -> None:
    """Raise `InputError` if the file `source` decompresses to too many bytes."""
    if decompressed_bytes > max(MAX_DECOMPRESSED_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise InputError(
            f"{source} unpacks to over {MAX_DECOMPRESSED_BYTES // 10**6} MB and over "
            f"{MAX_COMPRESSION_RATIO} "
            "times its own size, which is the limit: give it as uncompressed CSV"
        )


def check_node_count(node_count: int, byte_count: int, source: str) -> None:
    """Raise `InputError` if a file of `byte_count` bytes declares too many unlisted nodes."""
    if node_count > max(MAX_UNLISTED_NODES, byte_count):
        raise InputError(
            f"{source} states {node_count:,} nodes, and the limit is {MAX_UNLISTED_NODES:,} or one "
            "for each of its bytes: give it as an edge list"
        )


def check_line_lengths(data: bytes, source: str) -> None:
    """Raise `InputError` if `data` has a line of over `MAX_LINE_BYTES`."""
    start = 0
    while start + MAX_LINE_BYTES < len(data):
        stop = start + MAX_LINE_BYTES + 1
        end = max(data.rfind(b"\n", start, stop), data.rfind(b"\r", start, stop))
        if end < 0:
            raise InputError(f"{source} has a line of over {MAX_LINE_BYTES // 10**6} MB, the limit")
        start = end + 1
