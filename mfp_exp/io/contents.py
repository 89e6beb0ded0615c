"""A file's bytes: decompressed within the size limits, and decoded to UTF-8."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from mfp_exp.errors import InputError
from mfp_exp.io import limits
from mfp_exp.utils.memory import require_memory

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
UTF8_BOM = b"\xef\xbb\xbf"


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise any failure to read `path` as a one-line `InputError`."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory") from error
    # Each format's library has exceptions of its own for a damaged file.
    except Exception as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise InputError(f"cannot read {path}: {cause[:200]}") from error


def read_bytes(path: Path) -> bytes:
    size, compression = path.stat().st_size, COMPRESSIONS.get(path.suffix.lower())
    if compression is None:
        require_memory(2 * size, f"reading {path}")
        return path.read_bytes()
    data = io.BytesIO()
    with pa.input_stream(path, compression) as stream:
        while data.write(stream.read(2**24)):
            limits.check_decompressed_size(data.tell(), size, str(path))
    return data.getvalue()


def convert_to_utf8(data: bytes, path: Path, encoding: str | None, *, prefer_utf8: bool) -> bytes:
    """With `prefer_utf8`, `encoding` applies only if `data` is not valid UTF-8."""
    if encoding and not (prefer_utf8 and _is_utf8(data)):
        try:
            data = data.decode(str(encoding)).encode()
        except (LookupError, UnicodeError) as error:
            raise InputError(f"dataset.encoding: cannot read {path}: {error}") from error
    if not _is_utf8(data):
        raise InputError(
            f"{path} is not UTF-8 text: set dataset.encoding, such as cp1252 for Excel's CSV or "
            "utf-16 for its Unicode Text"
        )
    return data.removeprefix(UTF8_BOM)


def _is_utf8(data: bytes) -> bool:
    # UTF-16 with no byte-order mark is valid UTF-8 with a NUL after each letter.
    return b"\0" not in data[:4] and (
        data.isascii() or data.decode(errors="replace").encode() == data
    )
