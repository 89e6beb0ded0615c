"""Constant matrices whose product with a tensor is differentiable in that tensor."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp
import torch

from mfp_exp.data.adjacency import to_torch_csr
from mfp_exp.nn import panels

# Sparse products run at about a tenth of the dense kernel's rate.
MAX_SPARSE_DENSITY = 0.1


class Matrix(Protocol):
    def __matmul__(self, dense: torch.Tensor, /) -> torch.Tensor: ...


class ConstantMatrix(ABC):
    """An m x n matrix A that needs no gradient."""

    @abstractmethod
    def multiply(self, dense: torch.Tensor) -> torch.Tensor:
        """Return the m x k product `A @ dense`."""

    @abstractmethod
    def multiply_transposed(self, dense: torch.Tensor) -> torch.Tensor:
        """Return the n x k product `A.T @ dense`."""

    def __matmul__(self, dense: torch.Tensor) -> torch.Tensor:
        return _Product.apply(self, dense) if torch.is_grad_enabled() else self.multiply(dense)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, constant: ConstantMatrix, dense: torch.Tensor) -> torch.Tensor:
        context.constant = constant
        return constant.multiply(dense)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, context.constant.multiply_transposed(gradient)


class SparseMatrix(ConstantMatrix):
    """A CSR matrix that caches its transpose, which torch rebuilds on every backward pass."""

    def __init__(self, matrix: sp.csr_array, device: torch.device) -> None:
        self.matrix, self.device = matrix, device
        self.row_count: int = matrix.shape[0]
        self._tensor = to_torch_csr(matrix, device)

    @cached_property
    def _transposed_tensor(self) -> torch.Tensor:
        return to_torch_csr(self.matrix.T.tocsr(), self.device)

    @cached_property
    def entries(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The row and the column of each stored entry."""
        rows, columns = (torch.from_numpy(part).long() for part in self.matrix.tocoo().coords)
        return rows.to(self.device), columns.to(self.device)

    def multiply(self, dense: torch.Tensor) -> torch.Tensor:
        return self._tensor @ dense.contiguous()

    def multiply_transposed(self, dense: torch.Tensor) -> torch.Tensor:
        return self._transposed_tensor @ dense.contiguous()


class PackedProduct(ConstantMatrix):
    """`aggregation @ x`, packed for the CPU panel kernel.

    Validation and the next training step use the same weight, so the product is cached for it.
    """

    def __init__(self, aggregation: sp.csr_array, x: torch.Tensor) -> None:
        self.row_count, self.column_count = aggregation.shape[0], x.shape[1]
        self.panels = panels.pack_product(aggregation, x.numpy())
        self._in_training = False
        self._cache: tuple[torch.Tensor, torch.Tensor] | None = None

    def __matmul__(self, dense: torch.Tensor) -> torch.Tensor:
        product = super().__matmul__(dense)
        if self._in_training and not torch.is_grad_enabled():
            self._cache = dense.clone(), product
        return product

    def multiply(self, dense: torch.Tensor) -> torch.Tensor:
        cached, self._cache = self._cache, None
        if cached is not None and np.array_equal(cached[0].numpy(), dense.detach().numpy()):
            return cached[1]
        return torch.from_numpy(
            panels.multiply(self.panels, self.row_count, dense.detach().numpy())
        )

    def multiply_transposed(self, dense: torch.Tensor) -> torch.Tensor:
        self._in_training = True
        return torch.from_numpy(
            panels.multiply_transposed(self.panels, self.column_count, dense.numpy())
        )


class LazyProduct:
    """`aggregation @ x`, never materialised: cheaper if used once, or much denser than `x`."""

    def __init__(self, aggregation: sp.csr_array, x: torch.Tensor | SparseMatrix) -> None:
        self.aggregation, self.x = SparseMatrix(aggregation, x.device), x

    def __matmul__(self, dense: torch.Tensor) -> torch.Tensor:
        return self.aggregation @ (self.x @ dense)


def precompute_product(aggregation: sp.csr_array, x: torch.Tensor) -> Matrix:
    """Return `aggregation @ x` in the representation that is fastest to multiply repeatedly.

    Args:
        aggregation: An m x N sparse matrix.
        x: N x d features.
    """
    if not x.is_cpu:
        return SparseMatrix(aggregation, x.device).multiply(x)
    sample = x[:: max(1, len(x) // 64)]
    expected_density = (
        sample.count_nonzero() / sample.numel() * aggregation.nnz / aggregation.shape[0]
    )
    if expected_density < MAX_SPARSE_DENSITY:
        values = x.numpy()
        rows, columns = np.divmod(np.flatnonzero(values != 0), x.shape[1])
        sparse = sp.csr_array((values[rows, columns], (rows, columns)), shape=x.shape)
        product, used_indices = aggregation @ sparse, np.unique(aggregation.indices)
        used_rows = sparse[used_indices]
        if 2 * (aggregation.nnz + used_rows.nnz) < product.nnz:
            return LazyProduct(aggregation[:, used_indices], SparseMatrix(used_rows, x.device))
        return SparseMatrix(product.sorted_indices(), x.device)
    return PackedProduct(aggregation, x)
