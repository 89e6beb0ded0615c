"""Node keys: integers that depend only on the ids, and not on the order of the rows."""

from hashlib import blake2b
from typing import Any

import numpy as np

_HASHED_BIT = 1 << 63
# No id has a key with this bit and without `_HASHED_BIT`.
DISTINCT_BIT = np.uint64(1 << 62)


def compute_node_keys(ids: np.ndarray) -> np.ndarray:
    """Return a uint64 for each id. A non-negative integer is its own key, and text is hashed.

    The number 7 and the text "7" get one key, so that a file and a DataFrame agree.
    """
    if ids.dtype.kind in "iu" and ids.min(initial=0) >= 0 and ids.max(initial=0) < 10**18:
        return ids.astype(np.uint64)
    return np.fromiter(map(_compute_key, ids), np.uint64, len(ids))


def _compute_key(node_id: Any) -> int:
    text = str(node_id)
    if len(text) <= 18 and text.isascii() and text.isdigit() and (text[0] != "0" or text == "0"):
        return int(text)
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little") | _HASHED_BIT


def are_row_numbers(keys: np.ndarray) -> bool:
    """Return whether the sorted `keys` could be row numbers from 0 or 1, with some dropped."""
    return bool(keys[-1] <= 2 * len(keys))


def find_key_indices(keys: np.ndarray, sorted_keys: np.ndarray) -> np.ndarray:
    """Return the index of each of `keys` in `sorted_keys`, or -1 if it is absent."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    indices = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == keys, indices, -1)
