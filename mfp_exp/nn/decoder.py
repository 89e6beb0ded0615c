"""The decoder of a graph autoencoder: the inner product of two node embeddings."""

from typing import Any

import numpy as np
import torch
from numba import njit

from mfp_exp.utils.threads import run_over_range


def compute_pair_dots(first: np.ndarray, second: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Compute `first[u] · second[v]` for each pair (u, v), without copying rows.

    Args:
        first: N x d source embeddings.
        second: N x d target embeddings.
        pairs: 2 x P node indices.

    Returns:
        P float32 inner products.
    """
    sources, targets = np.ascontiguousarray(pairs, np.int64)
    out = np.empty(len(sources), np.float32)

    def compute_range(start: int, stop: int) -> None:
        _compute_dots(first, second, sources[start:stop], targets[start:stop], out[start:stop])

    run_over_range(compute_range, len(out), grain=2**20 // max(1, first.shape[1]) + 1)
    return out


def compute_inner_products(z: torch.Tensor, pairs: np.ndarray) -> torch.Tensor:
    """Return the P differentiable products `z[u] · z[v]`, for N x d `z` and 2 x P `pairs`."""
    if z.is_cpu and z.dtype == torch.float32:
        return _InnerProducts.apply(z.contiguous(), np.ascontiguousarray(pairs, np.int64))
    sources, targets = torch.from_numpy(pairs).to(z.device, torch.long)
    return (z[sources] * z[targets]).sum(1)


class _InnerProducts(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, z: torch.Tensor, pairs: np.ndarray) -> torch.Tensor:
        context.z, context.pairs = z.detach().numpy(), pairs
        return torch.from_numpy(compute_pair_dots(context.z, context.z, pairs))

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        out = np.zeros_like(context.z)
        _accumulate_gradient(
            context.z, context.pairs[0], context.pairs[1], gradient.contiguous().numpy(), out
        )
        return torch.from_numpy(out), None


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _compute_dots(
    first: np.ndarray, second: np.ndarray, sources: np.ndarray, targets: np.ndarray, out: np.ndarray
) -> None:
    for pair in range(len(out)):
        u, v, total = sources[pair], targets[pair], np.float32(0)
        for column in range(first.shape[1]):
            total += first[u, column] * second[v, column]
        out[pair] = total


@njit(cache=True, nogil=True)
def _accumulate_gradient(
    z: np.ndarray, sources: np.ndarray, targets: np.ndarray, gradient: np.ndarray, out: np.ndarray
) -> None:
    for pair in range(len(gradient)):
        u, v, pair_gradient = sources[pair], targets[pair], gradient[pair]
        for column in range(z.shape[1]):
            out[u, column] += pair_gradient * z[v, column]
        for column in range(z.shape[1]):
            out[v, column] += pair_gradient * z[u, column]
