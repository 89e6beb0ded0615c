"""Find pairs of columns of which one never exceeds the other."""

from math import log

import numpy as np

from mfp_exp.imputation.rules.rule import MIN_ROW_COUNT, SIGNIFICANCE, ColumnRule
from mfp_exp.imputation.rules.sample import RowSample
from mfp_exp.propagation.columns import iter_row_chunks

# All pairs are compared on this many rows. Only the pairs that pass are compared on the rest.
DENSE_ROWS = 32
# Each column keeps this many nearest bounds on each side. The others mostly follow from those.
MAX_BOUNDS = 6
FREQUENT_TIES = 0.1


def find_orders(sample: RowSample) -> list[ColumnRule]:
    """Return the orders that `sample` obeys, and that independent columns would not."""
    smaller, larger = _find_ordered_pairs(sample)
    means, variances = np.nanmean(sample.values, 1), np.nanvar(sample.values, 1)
    gaps = (means[larger] - means[smaller]) / np.sqrt(variances[larger] + variances[smaller])
    nearest = np.minimum(_rank_within(smaller, gaps), _rank_within(larger, gaps)) < MAX_BOUNDS
    max_log_p_value = log(SIGNIFICANCE / len(sample.columns) ** 2)
    rules = []
    for pair in np.column_stack([smaller, larger])[nearest]:
        first, second = sample.get_complete_rows(pair)
        ties = first == second
        # Equal columns are a sum.
        if len(first) < MIN_ROW_COUNT or ties.all():
            continue
        if _compute_log_p_value(first, second) < max_log_p_value:
            columns, has_ties = sample.columns[pair].tolist(), bool(ties.mean() > FREQUENT_TIES)
            rules.append(ColumnRule("order", columns, [1, -1], -np.inf, 0.0, has_ties=has_ties))
    return rules


def _find_ordered_pairs(sample: RowSample) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of comparable columns with overlapping ranges and no row out of order."""
    values, kinds = sample.values, sample.is_date + 2 * sample.is_binary
    possible = (kinds[:, None] == kinds) & sample.is_varying[:, None] & sample.is_varying
    possible &= np.nanmax(values, 1)[:, None] > np.nanmin(values, 1)
    np.fill_diagonal(possible, False)
    for row in np.ascontiguousarray(values[:, :DENSE_ROWS].T):
        possible &= ~(row[:, None] > row)
    smaller, larger = np.nonzero(possible)
    start = DENSE_ROWS
    while start < values.shape[1] and len(smaller):
        block, ordered = values[:, start : 2 * start], np.empty(len(smaller), bool)
        for pairs in iter_row_chunks(len(smaller), block.shape[1]):
            ordered[pairs] = ~(block[smaller[pairs]] > block[larger[pairs]]).any(1)
        smaller, larger, start = smaller[ordered], larger[ordered], 2 * start
    return smaller, larger


def _rank_within(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the rank of each of `keys` among those of the same group."""
    order, ranks = np.lexsort((keys, groups)), np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _compute_log_p_value(smaller: np.ndarray, larger: np.ndarray) -> float:
    """Return the log probability that a random pairing of the values has none out of order."""
    count, paired = len(smaller), np.arange(len(smaller))
    options = count - np.searchsorted(np.sort(larger), np.sort(smaller)[::-1])
    return float(np.log((options - paired) / (count - paired)).sum())
