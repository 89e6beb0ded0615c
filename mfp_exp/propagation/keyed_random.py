"""Counter-based random numbers, keyed by (seed, stream, node, column).

An entry's value does not depend on which other entries are generated, so tiles, threads, blocks,
shards and devices all get the same masks and noise. These numbers are predictable and meant for
experiments: private releases never use them.
"""

from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit
from scipy.special import ndtri

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.utils.threads import run_over_range

_LEVELS = 4096
_quantiles = ndtri((np.arange(_LEVELS) + 0.5) / _LEVELS)
# A normal variate is the sum of two of these: 8 million values up to 5.2 standard deviations, at a
# third of the cost of a logarithm.
NORMAL_QUANTILES = (_quantiles / np.sqrt(2 * _quantiles.var())).astype(np.float32)
UNIT = np.float32(2.0**-24)
HASH_MULTIPLIERS = 0x7FEB352D, 0x846CA68B

_inline = njit(forceinline=True)

Nodes = range | np.ndarray
"""Row indices, or the nodes' 32-bit keys."""


class Stream(IntEnum):
    """The independent random streams of one seed."""

    MASK = 0
    NOISE = 1
    VIEW = 2
    IMPUTATION = 3
    HOLDOUT = 4
    LABEL_FOLD = 5


class RandomKeys(NamedTuple):
    """A salt for the nodes, and one key for each column."""

    salt: np.uint32
    columns: np.ndarray


def _hash_lowbias32(bits: Any, wrap: Any) -> Any:
    """Wellons's lowbias32 hash of an integer, array or tensor. `wrap` keeps the low 32 bits."""
    bits = wrap(wrap(bits ^ (bits >> 16)) * HASH_MULTIPLIERS[0])
    bits = wrap(wrap(bits ^ (bits >> 15)) * HASH_MULTIPLIERS[1])
    return wrap(bits ^ (bits >> 16))


_compiled_hash = _inline(_hash_lowbias32)


@_inline
def hash_bits(bits: int | np.uint32) -> np.uint32:
    """Return the 32-bit hash of `bits`, inside a kernel."""
    return _compiled_hash(np.uint32(bits), np.uint32)


def _hash_tensor(bits: torch.Tensor) -> torch.Tensor:
    return _hash_lowbias32(bits, lambda wide: wide & 0xFFFFFFFF)


@lru_cache
def _derive_salts(seed: int, stream: int) -> np.ndarray:
    return np.random.SeedSequence([seed, stream]).generate_state(2)


def derive_keys(seed: int, stream: Stream, columns: np.ndarray) -> RandomKeys:
    """Derive the keys of `stream` under `seed` for the column indices `columns`."""
    node_salt, column_salt = _derive_salts(int(seed), int(stream))
    return RandomKeys(
        node_salt, _hash_lowbias32(columns.astype(np.uint32) ^ column_salt, np.uint32)
    )


@_inline
def bits_to_uniform(bits: np.uint32) -> np.float32:
    """Map 32 random `bits` to a uniform variate in [0, 1)."""
    return np.float32(np.int32(bits >> 8)) * UNIT


@_inline
def bits_to_normal(bits: np.uint32) -> np.float32:
    """Map 32 random `bits` to a standard normal variate."""
    return NORMAL_QUANTILES[bits >> 20] + NORMAL_QUANTILES[bits & _LEVELS - 1]


def sample_uniform(random_keys: RandomKeys, nodes: Nodes, device: torch.device) -> torch.Tensor:
    """Return float32 uniform variates in [0, 1), shape (nodes, columns), on `device`."""
    if device.type == "cpu":
        return _generate_on_cpu(random_keys, nodes, gaussian=False)
    return sample_uniform_with_torch(random_keys, nodes, device)


def sample_normal(random_keys: RandomKeys, nodes: Nodes, device: torch.device) -> torch.Tensor:
    """Return float32 standard normal variates, shape (nodes, columns), on `device`."""
    if device.type == "cpu":
        return _generate_on_cpu(random_keys, nodes, gaussian=True)
    return sample_normal_with_torch(random_keys, nodes, device)


def sample_node_noise(
    random_keys: RandomKeys, adjacency: Adjacency, device: torch.device
) -> torch.Tensor:
    """Return normal noise, shape (nodes, columns), with 0 for nodes added after fitting.

    The noise of an added node carries no information for the fitted model.
    """
    noise = sample_normal(random_keys, adjacency.random_keys, device)
    if adjacency.added_mask is not None:
        noise[torch.from_numpy(adjacency.added_mask)] = 0
    return noise


def sample_uniform_with_torch(
    random_keys: RandomKeys, nodes: Nodes, device: torch.device
) -> torch.Tensor:
    """Generate the same uniform variates as the CPU kernel, with torch on `device`."""
    return (_generate_tensor_bits(random_keys, nodes, device) >> 8).float() * float(UNIT)


def sample_normal_with_torch(
    random_keys: RandomKeys, nodes: Nodes, device: torch.device
) -> torch.Tensor:
    """Generate the same normal variates as the CPU kernel, with torch on `device`."""
    bits, quantiles = (
        _generate_tensor_bits(random_keys, nodes, device),
        torch.from_numpy(NORMAL_QUANTILES).to(device),
    )
    return quantiles[bits >> 20] + quantiles[bits & _LEVELS - 1]


def _to_node_ids(nodes: Nodes) -> np.ndarray:
    return np.arange(nodes.start, nodes.stop, dtype="u4") if isinstance(nodes, range) else nodes


def _generate_tensor_bits(
    random_keys: RandomKeys, nodes: Nodes, device: torch.device
) -> torch.Tensor:
    node_ids = torch.from_numpy(_to_node_ids(nodes).astype(np.int64)).to(device)
    node_keys = _hash_tensor(node_ids ^ int(random_keys.salt))
    column_keys = torch.from_numpy(random_keys.columns.astype(np.int64)).to(device)
    return _hash_tensor(node_keys[:, None] ^ column_keys)


def _generate_on_cpu(random_keys: RandomKeys, nodes: Nodes, *, gaussian: bool) -> torch.Tensor:
    out, node_ids = (
        np.empty((len(nodes), len(random_keys.columns)), np.float32),
        _to_node_ids(nodes),
    )
    run_over_range(
        lambda start, stop: _fill_random(
            out[start:stop], node_ids[start:stop], *random_keys, gaussian
        ),
        len(nodes),
        grain=1024,
    )
    return torch.from_numpy(out)


@njit(cache=True, nogil=True)
def _fill_random(
    out: np.ndarray, nodes: np.ndarray, salt: np.uint32, column_keys: np.ndarray, gaussian: bool
) -> None:
    for row in range(len(out)):
        node_key = hash_bits(nodes[row] ^ salt)
        for column in range(len(column_keys)):
            bits = hash_bits(node_key ^ column_keys[column])
            out[row, column] = bits_to_normal(bits) if gaussian else bits_to_uniform(bits)
