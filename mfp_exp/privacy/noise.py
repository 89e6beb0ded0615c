"""Randomised response and the discrete Laplace mechanism, both sampled in integer arithmetic."""

import math
from collections.abc import Iterable
from fractions import Fraction
from random import Random

import numpy as np

# The maximum L1 norm of a row's term in a sum. Replacing the row moves the sum by twice that.
MAX_ROW_NORM = 2**24
SENSITIVITY = 2 * MAX_ROW_NORM
_WORD_CHUNK_SIZE = 2**20


def draw_uniform(count: int, random: Random) -> np.ndarray:
    """Return `count` floats in [0, 1), for choices that the guarantee does not depend on."""
    return (_draw_words(count, random) >> 11) * 2.0**-53


def randomise_responses(
    codes: np.ndarray, code_count: int, epsilon: float, random: Random
) -> np.ndarray:
    """Apply k-ary randomised response to each of `codes`, where k is `code_count`.

    Returns:
        For each code, a uniform one with probability k / (k + e^ε - 1), and otherwise itself.
    """
    # The series of e^ε - 1 is truncated and the threshold is rounded up. Both add noise.
    term, expm1 = Fraction(1), Fraction(0)
    for power in range(1, 100):
        term *= Fraction(epsilon) / power
        expm1 += term
        if term * 2**53 < expm1 or expm1 > 2**64 * code_count:
            break
    threshold = math.ceil(2**64 * code_count / (code_count + expm1))
    replaced_mask = _draw_words(len(codes), random) <= np.uint64(threshold - 1)
    responses = codes.clip(0, code_count - 1)
    responses[replaced_mask] = draw_integers(code_count, int(replaced_mask.sum()), random)
    return responses


def compute_noisy_sum(blocks: Iterable[np.ndarray], epsilon: float, random: Random) -> np.ndarray:
    """Sum the rows of `blocks`, with ε-differential privacy for each row.

    Args:
        blocks: Matrices of shape (rows, entries). Each row is clipped to an L1 norm of 1.

    Returns:
        The sum with discrete Laplace noise, of shape (entries,).
    """
    total = sum(
        np.trunc(MAX_ROW_NORM * clip_l1_norm(block)).astype(np.int64).sum(0) for block in blocks
    )
    scale = math.ceil(SENSITIVITY / Fraction(epsilon))
    noisy = [entry + draw_discrete_laplace(scale, random) for entry in np.ravel(total).tolist()]
    return np.array([entry / MAX_ROW_NORM for entry in noisy])


def compute_noise_std(epsilon: float) -> float:
    """Return the standard deviation of the noise in each entry of `compute_noisy_sum`."""
    return 2**0.5 * SENSITIVITY / MAX_ROW_NORM / epsilon


def clip_l1_norm(rows: np.ndarray) -> np.ndarray:
    """Return `rows` scaled down to L1 norms of at most 1, with 0 for a non-finite entry."""
    rows = np.nan_to_num(rows.astype(np.float64), copy=False, posinf=0, neginf=0)
    return rows / np.abs(rows).sum(1, keepdims=True).clip(1)


def draw_discrete_laplace(scale: int, random: Random) -> int:
    """Return z with probability exactly proportional to e^(-|z| / scale) (Canonne et al., 2020)."""
    while True:
        magnitude = random.randrange(scale)
        if not _draw_bernoulli_exp(magnitude, scale, random):
            continue
        while _draw_bernoulli_exp(1, 1, random):
            magnitude += scale
        is_negative = random.getrandbits(1)
        if magnitude or not is_negative:
            return -magnitude if is_negative else magnitude


def _draw_bernoulli_exp(numerator: int, denominator: int, random: Random) -> bool:
    """Return True with probability e^(-numerator / denominator), for a ratio of at most 1."""
    count = 1
    while random.randrange(denominator * count) < numerator:
        count += 1
    return count % 2 == 1


def draw_integers(stop: int, count: int, random: Random) -> np.ndarray:
    """Return `count` exactly uniform integers in [0, stop), by rejection sampling."""
    bit_mask = np.uint64(2 ** (stop - 1).bit_length() - 1)
    integers, pending = np.empty(count, np.int64), np.arange(count)
    while len(pending):
        integers[pending] = _draw_words(len(pending), random) & bit_mask
        pending = pending[integers[pending] >= stop]
    return integers


def _draw_words(count: int, random: Random) -> np.ndarray:
    sizes = (min(_WORD_CHUNK_SIZE, count - start) for start in range(0, count, _WORD_CHUNK_SIZE))
    return np.frombuffer(b"".join(random.randbytes(8 * size) for size in sizes), np.uint64)
