"""Approximate maximum inner product search by locality-sensitive hashing."""

import numpy as np
from numba import njit

from mfp_exp.nn.decoder import compute_pair_dots

HASH_COUNT, HASH_BITS = 4, 24
# Rows are compared if they are at most this far apart when sorted by hash.
MIN_WINDOW_SIZE = 16


def find_similar_rows(x: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Find for each row of `x` other rows with a large positive inner product.

    Rows are sorted by a random-hyperplane hash, and compared only within a sliding window.

    Args:
        x: N x d vectors.
        count: The maximum number of results for each row.
        seed: Seeds the hyperplanes.

    Returns:
        N x `count` row indices by descending inner product, padded with -1.
    """
    indices = np.full((len(x), count), -1, np.int32)
    similarities = np.zeros((len(x), count), np.float32)
    rng = np.random.default_rng([seed, 3])
    for hyperplanes in rng.standard_normal((HASH_COUNT, x.shape[1], HASH_BITS), "f4"):
        hashes = (x @ hyperplanes > 0).astype(np.int32) @ 2 ** np.arange(HASH_BITS)
        order = np.argsort(hashes, kind="stable")
        sorted_x, top_indices, top_similarities = x[order], indices[order], similarities[order]
        for offset in range(1, min(len(x), max(MIN_WINDOW_SIZE, 2 * count) + 1)):
            rows = np.arange(len(x) - offset)
            products = compute_pair_dots(sorted_x, sorted_x, np.stack([rows, rows + offset]))
            _update_top_lists(order, offset, products, top_indices, top_similarities)
        indices[order], similarities[order] = top_indices, top_similarities
    return indices


@njit(cache=True, nogil=True)
def _update_top_lists(
    order: np.ndarray,
    offset: int,
    products: np.ndarray,
    indices: np.ndarray,
    similarities: np.ndarray,
) -> None:
    """Insert the sorted rows i and i + `offset` in each other's lists, by `products[i]`."""
    for first in range(len(products)):
        for row, other in ((first, order[first + offset]), (first + offset, order[first])):
            slot = indices.shape[1] - 1
            should_insert = products[first] > similarities[row, slot]
            for existing_slot in range(slot + 1 if should_insert else 0):
                should_insert &= indices[row, existing_slot] != other
            if should_insert:
                while slot and similarities[row, slot - 1] < products[first]:
                    indices[row, slot] = indices[row, slot - 1]
                    similarities[row, slot] = similarities[row, slot - 1]
                    slot -= 1
                indices[row, slot], similarities[row, slot] = other, products[first]
