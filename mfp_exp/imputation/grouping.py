"""Split a wide table into groups of correlated columns, so that time is linear in its width."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from mfp_exp.imputation.columns import ColumnReader, FeatureEncoder
from mfp_exp.propagation.columns import sample_rows

# A group's encoded features: of targets, of auxiliary columns, and in all under any memory budget.
MAX_TARGET_FEATURES, MAX_AUXILIARY_FEATURES, MIN_FEATURES = 48, 24, 4
# Correlations are estimated among this many adjacent columns at a time, on this many rows.
SEARCH_WIDTH, SAMPLED_ROWS = 2048, 4000


class ColumnGroup(NamedTuple):
    """Table indices of the columns that are imputed together, and of those used only as inputs."""

    targets: list[int]
    auxiliary: list[int]


def group_columns(
    read: ColumnReader, shape: tuple[int, int], max_features: int, seed: int
) -> Iterator[ColumnGroup]:
    """Yield groups of about `max_features` encoded features. Each column is a target of one.

    Args:
        shape: The table's numbers of rows and columns.
        seed: Selects the sampled rows.
    """
    rows = sample_rows(shape[0], 1, seed, max_rows=SAMPLED_ROWS)
    full_width = MAX_TARGET_FEATURES + MAX_AUXILIARY_FEATURES
    group_width = int(np.clip(max_features, MIN_FEATURES, full_width))
    target_width = group_width * MAX_TARGET_FEATURES // full_width
    for indices in np.array_split(np.arange(shape[1]), -(-shape[1] // SEARCH_WIDTH)):
        columns = read(indices.tolist(), rows)
        encoded = [FeatureEncoder.fit(column).transform(column.data) for column in columns]
        widths = np.array([max(1, block.shape[1]) for block in encoded])
        if widths.sum() <= group_width:
            yield ColumnGroup(indices.tolist(), [])
            continue
        similarity = _compute_similarity(encoded, widths)
        order = leaves_list(linkage(squareform(1 - similarity, checks=False), "average"))
        offsets = widths[order].cumsum() - widths[order]
        group_indices = offsets * -(-widths.sum() // target_width) // widths.sum()
        for targets in np.split(order, np.flatnonzero(np.diff(group_indices)) + 1):
            # The fourth power ranks one strong correlation above many weak ones.
            relevance = (similarity[targets] ** 4).sum(0)
            relevance[targets] = -1
            auxiliary = np.argsort(-relevance, kind="stable")[: len(indices) - len(targets)]
            auxiliary = auxiliary[widths[auxiliary].cumsum() <= group_width - target_width]
            yield ColumnGroup(indices[np.sort(targets)].tolist(), indices[auxiliary].tolist())


def _compute_similarity(encoded: list[np.ndarray], widths: np.ndarray) -> np.ndarray:
    """Return columns x columns: the largest absolute correlation between their encoded features.

    It is shrunk towards 0 where few rows have both.
    """
    x = np.hstack([b if b.size else np.full((len(b), 1), np.nan, np.float32) for b in encoded])
    observed_mask, x = (~np.isnan(x)).astype(np.float32), np.nan_to_num(x).clip(-3, 3)
    correlation = np.abs(x.T @ x) / (observed_mask.T @ observed_mask + 10)
    offsets = widths.cumsum() - widths
    return np.maximum.reduceat(np.maximum.reduceat(correlation, offsets, 0), offsets, 1).clip(0, 1)
