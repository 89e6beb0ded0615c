"""Find groups of binary columns in which no row has two ones."""

from math import comb, log

import numpy as np

from mfp_exp.imputation.rules.rule import MIN_ROW_COUNT, SIGNIFICANCE, ColumnRule
from mfp_exp.imputation.rules.sample import RowSample


def find_one_hot_groups(sample: RowSample) -> list[list[ColumnRule]]:
    """Return, for each group, its candidate rules from the strongest to the weakest."""
    positions = np.flatnonzero(sample.is_binary)
    values = sample.values[positions]
    ones, observed = (values == 1).astype(np.float32), (~np.isnan(values)).astype(np.float32)
    exclusive = ones @ ones.T == 0
    frequencies = ones.sum(1) / observed.sum(1)
    # The number of rows that would have both ones, if two columns were independent.
    expected = (observed @ observed.T) * np.outer(frequencies, frequencies)
    np.fill_diagonal(expected, 0)
    min_expected = log(len(sample.columns) ** 2 / SIGNIFICANCE)
    available = (frequencies > 0) & (frequencies < 1)
    ungrouped, groups = available.copy(), []
    for seed in np.argsort(-frequencies, kind="stable"):
        if not ungrouped[seed]:
            continue
        members = _grow_group(seed, exclusive, available * (frequencies + ungrouped))
        expected_overlaps = expected[np.ix_(members, members)].sum(1)
        complete_rows = sample.get_complete_rows(positions[members])
        row_count = complete_rows.shape[1]
        exhaustive = row_count >= MIN_ROW_COUNT and bool(complete_rows.any(0).all())
        if expected_overlaps.sum() / 2 < min_expected and not (
            exhaustive and _is_significant(complete_rows, len(positions))
        ):
            continue
        # A rare column avoids the others by chance, so it must be significant by itself.
        significant = expected_overlaps >= min_expected
        if exhaustive:
            significant |= complete_rows.any(1)
        core = members[significant]
        if len(core) < 2:
            continue
        optional = np.union1d(members, np.flatnonzero(frequencies == 0))
        columns = sample.columns[positions]
        extended = _add_adjacent(columns[core].tolist(), set(columns[optional].tolist()))
        variants = dict.fromkeys([tuple(extended), tuple(columns[core].tolist())])
        groups.append(
            [
                ColumnRule("one-hot", list(variant), [1] * len(variant), lower, 1.0)
                for lower in ([1.0, 0.0] if exhaustive else [0.0])
                for variant in variants
            ]
        )
        ungrouped[np.isin(columns, extended)] = False
    return groups


def _is_significant(complete_rows: np.ndarray, binary_count: int) -> bool:
    """Return whether no group among `binary_count` independent columns would have exactly one 1."""
    frequencies = complete_rows.mean(1)
    if frequencies.max() == 1:
        return False
    probability = np.prod(1 - frequencies) * (frequencies / (1 - frequencies)).sum()
    log_candidates = log(comb(binary_count, len(complete_rows)))
    return bool(complete_rows.shape[1] * log(probability) + log_candidates < log(SIGNIFICANCE))


def _grow_group(seed: int, exclusive: np.ndarray, priorities: np.ndarray) -> np.ndarray:
    """Return a maximal clique of `exclusive` that holds `seed`. A priority of 0 excludes."""
    members, priorities = [seed], priorities * exclusive[seed]
    while priorities.any():
        members.append(int(priorities.argmax()))
        priorities = priorities * exclusive[members[-1]]
    return np.sort(members)


def _add_adjacent(columns: list[int], optional: set[int]) -> list[int]:
    """Add those of `optional` that adjoin `columns`, as an encoder writes a group's columns."""
    members, frontier = set(columns), set(columns)
    while frontier:
        frontier = {column + side for column in frontier for side in (-1, 1)} & optional - members
        members |= frontier
    return sorted(members)
