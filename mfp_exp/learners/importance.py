"""Permutation importance: the rise in held-out loss when a column's features are shuffled."""

from collections.abc import Callable, Sequence

import numpy as np

from mfp_exp.preprocessing.roles import NO_SOURCE, OWN_ROLES, Role, Roles

OWN_SIDE, NEIGHBOURS_SIDE = "own", "neighbours"
LABEL_GROUP, STRUCTURE_GROUP, OTHER_GROUP = "(the label)", "(the graph's shape)", "(other columns)"
ROW_COUNT, MAX_COLUMNS = 2000, 64


def compute_permutation_importance(
    loss: Callable[[np.ndarray, np.ndarray, np.ndarray], float],
    x: np.ndarray,
    label_features: np.ndarray,
    y: np.ndarray,
    roles: Roles,
    column_names: Sequence[str],
) -> dict[tuple[str, str], float]:
    """Shuffle each group of features among held-out rows, and measure the rise in `loss`.

    Args:
        loss: Maps `x`, `label_features` and `y` to the model's loss.
        x: The method's features, of shape (rows, features).
        label_features: The label features of the same rows.
        y: Their labels.
        roles: The role and the source of each column of `x`.
        column_names: The table column behind each of the method's input features.

    Returns:
        The rise in loss by column name and side, which is "own" or "neighbours".
    """
    # Fewer rows are repeated, which averages over several shuffles. More rows are truncated.
    rows = np.resize(np.arange(len(x)), ROW_COUNT)
    x, label_features, y = x[rows], label_features[rows], y[rows]
    order, baseline = np.random.default_rng(0).permutation(ROW_COUNT), loss(x, label_features, y)
    groups = _assign_groups(roles, column_names)
    sides = np.where(np.isin(roles.kinds, OWN_ROLES), OWN_SIDE, NEIGHBOURS_SIDE)
    importance = {(LABEL_GROUP, NEIGHBOURS_SIDE): loss(x, label_features[order], y) - baseline}
    for group, side in dict.fromkeys(zip(groups, sides.tolist(), strict=True)):
        shuffled, columns = x.copy(), np.flatnonzero((groups == group) & (sides == side))
        shuffled[:, columns] = x[np.ix_(order, columns)]
        importance[group, side] = loss(shuffled, label_features, y) - baseline
    return importance


def _assign_groups(roles: Roles, column_names: Sequence[str]) -> np.ndarray:
    """Return each feature's group. Up to `MAX_COLUMNS` columns, the main ones first, have one."""
    main_names = [
        column_names[source] for source in roles.sources[roles.find_features(Role.OBSERVED)]
    ]
    reported = list(dict.fromkeys([*main_names, *column_names]))[:MAX_COLUMNS]
    source_groups = [name if name in reported else OTHER_GROUP for name in column_names]
    groups = np.array([*source_groups, OTHER_GROUP], object)
    groups = groups[np.where(roles.sources == NO_SOURCE, -1, roles.sources)]
    groups[roles.find_features(Role.DEGREE, Role.POSITION)] = STRUCTURE_GROUP
    return groups
