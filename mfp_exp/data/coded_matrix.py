"""A feature matrix that stores each categorical column as codes, and one-hot encodes on access."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

# Codes are kept only if one-hot encoding would add this many entries (32 MB), and would multiply
# the width by this factor. Otherwise the dense matrix is cheap, and is faster to read.
MIN_ADDED_ENTRIES, MIN_WIDTH_RATIO = 2**23, 2
# The code of a value that is present but has no feature: all of its column's features are 0.
OTHER_CATEGORY = -1
# A column has high cardinality from this many categories. A matrix is wide if such columns have
# this many features in total.
MIN_HIGH_CARDINALITY, MIN_WIDE_FEATURES = 32, 512


@dataclass(frozen=True, eq=False)
class CodedMatrix:
    """A read-only float32 matrix of shape (rows, features), indexed like a NumPy array.

    Indexing returns a dense array of only the selected entries. `np.asarray` expands all of them.
    """

    values: np.ndarray
    """Shape (rows, columns), float32: a number or a category code, and NaN for a missing value."""
    category_counts: np.ndarray
    """Shape (columns,): the number of one-hot features of each column, or 0 if it is numeric."""
    imputed_values: np.ndarray | None = None
    """Shape (features,): what a missing value reads as. None means NaN."""

    dtype = np.dtype(np.float32)
    ndim = 2

    @cached_property
    def feature_to_column(self) -> np.ndarray:
        """The column of `values` that each feature encodes, shape (features,)."""
        return np.repeat(np.arange(len(self.category_counts)), self.category_counts.clip(1))

    @cached_property
    def first_features(self) -> np.ndarray:
        """The index of each column's first feature, shape (columns,)."""
        return np.searchsorted(self.feature_to_column, np.arange(len(self.category_counts)))

    @property
    def high_cardinality_columns(self) -> np.ndarray:
        """The indices of the columns with at least `MIN_HIGH_CARDINALITY` categories."""
        return np.flatnonzero(self.category_counts >= MIN_HIGH_CARDINALITY)

    @property
    def is_wide(self) -> bool:
        """Whether methods and learners should avoid expanding it."""
        return bool(self.category_counts[self.high_cardinality_columns].sum() >= MIN_WIDE_FEATURES)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values), len(self.feature_to_column)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, features = key if isinstance(key, tuple) else (key, slice(None))
        columns, codes = self.feature_to_column[features], self._feature_codes[features]
        if isinstance(features, slice):
            entries = self.values[rows].take(columns, axis=-1)
        else:
            entries = np.array(self.values[rows, columns])
        missing_mask = np.isnan(entries)
        np.equal(entries, codes, out=entries, where=(codes >= 0) & ~missing_mask)
        if self.imputed_values is not None:
            np.copyto(entries, self.imputed_values[features], where=missing_mask)
        return entries

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def to_sparse(self) -> sp.csr_array:
        """Return the matrix in CSR format, with 0 for a missing value."""
        is_categorical = self.category_counts > 0
        rows, columns = np.nonzero(
            np.where(is_categorical, self.values >= 0, ~np.isnan(self.values))
        )
        values, is_code = self.values[rows, columns], is_categorical[columns]
        features = self.first_features[columns] + np.where(is_code, values, 0).astype(np.int64)
        return sp.csr_array((np.where(is_code, 1, values), (rows, features)), shape=self.shape)

    @cached_property
    def _feature_codes(self) -> np.ndarray:
        """The code that each feature indicates, or -1 for a numeric feature."""
        columns = self.feature_to_column
        codes = np.arange(len(columns)) - self.first_features[columns]
        return np.where(self.category_counts[columns] > 0, codes, -1).astype(np.float32)


FeatureMatrix = np.ndarray | CodedMatrix


def build_feature_matrix(values: np.ndarray, category_counts: Sequence[int]) -> FeatureMatrix:
    """Return the `x` of a `Graph` whose categorical columns are one-hot encoded.

    Args:
        values: Shape (rows, columns), float32, with NaN for a missing value. A categorical column
            contains codes from 0, or `OTHER_CATEGORY`. It is not copied.
        category_counts: The number of categories of each column, or 0 for a numeric column.

    Returns:
        Shape (rows, features): a `CodedMatrix` if that saves much memory, else a dense array.
    """
    if not any(category_counts):
        return values
    matrix = CodedMatrix(values, np.array(category_counts, np.int64))
    (row_count, feature_count), column_count = matrix.shape, values.shape[1]
    is_large = row_count * (feature_count - column_count) >= MIN_ADDED_ENTRIES
    return matrix if is_large and feature_count >= MIN_WIDTH_RATIO * column_count else matrix[:]


def select_rows(x: FeatureMatrix, rows: np.ndarray) -> FeatureMatrix:
    """Return `x[rows]`, without expanding a `CodedMatrix`."""
    return replace(x, values=x.values[rows]) if isinstance(x, CodedMatrix) else x[rows]
