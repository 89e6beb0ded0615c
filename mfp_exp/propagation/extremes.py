"""The maximum and minimum observed value among each node's neighbours."""

import numpy as np
from numba import njit

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.utils.threads import run_over_range


def compute_neighbour_extremes(x: np.ndarray, adjacency: Adjacency) -> np.ndarray:
    """Return the maxima and minima of `x`, shape (nodes, features), over each node's neighbours.

    Returns:
        [maxima, minima] in float32, shape (nodes, 2 * features). They are -inf and inf where no
        neighbour is observed.
    """
    # With min(x) as -max(-x) and NaN as -inf, the loop has no branch and vectorises.
    signed = np.hstack([x, -x]).astype(np.float32, copy=False)
    signed[np.isnan(signed)] = -np.inf
    out = np.full_like(signed, -np.inf)
    run_over_range(
        lambda start, stop: _compute_maxima(
            signed, adjacency.indptr, adjacency.indices, out, start, stop
        ),
        len(x),
        grain=1024,
    )
    out[:, x.shape[1] :] *= -1
    return out


@njit(cache=True, nogil=True)
def _compute_maxima(
    x: np.ndarray, indptr: np.ndarray, indices: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    for node in range(start, stop):
        maxima = out[node]
        for neighbour in indices[indptr[node] : indptr[node + 1]]:
            if neighbour != node:
                row = x[neighbour]
                for column in range(len(row)):
                    maxima[column] = row[column] if row[column] > maxima[column] else maxima[column]
