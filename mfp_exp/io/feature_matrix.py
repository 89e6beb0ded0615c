"""Lay out encoded columns as a feature matrix."""

import numpy as np

from mfp_exp.data.coded_matrix import FeatureMatrix, build_feature_matrix
from mfp_exp.data.graph import Column
from mfp_exp.data.schema import Field
from mfp_exp.encoders.columns import EncodedValues
from mfp_exp.utils.memory import require_memory

# A block of this many rows stays in the cache while its columns are written.
BLOCK_ROWS = 4096


def build_column(field: Field) -> Column:
    """Return the features of `field`: one per category, or a single one."""
    if field.is_one_hot:
        return Column(field.name, field.categories)
    return Column(field.name, scalable=field.categories is None)


def build_features(
    features: list[EncodedValues], node_count: int
) -> tuple[FeatureMatrix, tuple[Column, ...]]:
    """Return the float32 features of shape (nodes, features), and the columns that they encode.

    A categorical column has one 0/1 feature per category, and any other column one feature.
    """
    fields = [values.field for values in features]
    description = f"a table of {node_count:,} nodes and {len(fields):,} columns"
    require_memory(4 * node_count * len(fields), description)
    matrix = np.empty((node_count, len(fields)), np.float32)
    for start in range(0, node_count, BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        for index, values in enumerate(features):
            block, origin = values.data[rows], values.field.origin
            matrix[rows, index] = block - origin if origin else block
    columns = tuple(map(build_column, fields))
    category_counts = [field.width * field.is_one_hot for field in fields]
    return build_feature_matrix(matrix, category_counts), columns
