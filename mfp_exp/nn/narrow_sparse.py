"""A sparse matrix times a narrow dense one on the CPU, with each row's sum held in registers."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from numba import njit

from mfp_exp.nn.matrices import ConstantMatrix
from mfp_exp.utils import simd
from mfp_exp.utils.threads import run_over_range

WIDTH = 16
_LANES = simd.make_lanes(WIDTH)
# Below this many entries a second thread costs more than it saves.
_MIN_ENTRIES_PER_THREAD = 200_000


class NarrowSparse(ConstantMatrix):
    """A CSR matrix whose product with 16 columns is several times faster than torch's."""

    def __init__(self, matrix: sp.csr_array) -> None:
        self.matrix = matrix

    @cached_property
    def _transposed(self) -> sp.csr_array:
        return self.matrix.T.tocsr()

    def multiply(self, dense: torch.Tensor) -> torch.Tensor:
        return _multiply(self.matrix, dense)

    def multiply_transposed(self, dense: torch.Tensor) -> torch.Tensor:
        return _multiply(self._transposed, dense)


def _multiply(matrix: sp.csr_array, dense: torch.Tensor) -> torch.Tensor:
    row_count, width = matrix.shape[0], dense.shape[1]
    right = torch.nn.functional.pad(dense.detach(), (0, -width % WIDTH)).contiguous()
    out = torch.empty(row_count, right.shape[1])
    arrays = matrix.indptr, matrix.indices, matrix.data, right.numpy(), out.numpy()
    grain = row_count * _MIN_ENTRIES_PER_THREAD // max(1, matrix.nnz) + 1
    run_over_range(lambda start, stop: _multiply_rows(*arrays, start, stop), row_count, grain=grain)
    return out[:, :width]


@njit(cache=True, nogil=True, fastmath={"contract"})
def _multiply_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    width = right.shape[1]
    for first_column in range(0, width, WIDTH):
        for row in range(start, stop):
            # Two accumulators, so that consecutive additions are independent.
            total = other_total = simd.splat(0, _LANES)
            for entry in range(indptr[row], indptr[row + 1]):
                neighbour = simd.load(
                    right, simd.load_element(indices, entry) * width + first_column, _LANES
                )
                total, other_total = (
                    other_total,
                    simd.add_scaled(total, simd.load_element(values, entry), neighbour),
                )
            simd.store(out, row * width + first_column, simd.add(total, other_total))
