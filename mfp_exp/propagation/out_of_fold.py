"""Out-of-fold propagation: a node reads a propagation from which its own fold was hidden.

A node's own value therefore never reaches it, so the result can be a feature for predicting it.
"""

from collections.abc import Callable, Iterable

import numpy as np

Propagate = Callable[[np.ndarray], Iterable[np.ndarray]]
"""Maps a (nodes, columns) matrix to one of the same shape for each level, such as each depth."""


def propagate_out_of_fold(
    propagate: Propagate,
    values: np.ndarray,
    folds: np.ndarray,
    protected_mask: np.ndarray,
    hidden_value: float = 0,
) -> np.ndarray:
    """Propagate `values`, and recompute each protected entry with its node's fold hidden.

    Args:
        propagate: The propagation.
        values: Shape (nodes, columns).
        folds: The fold of each node, shape (nodes,).
        protected_mask: Shaped like `values`: the entries that must not depend on their own row.
        hidden_value: Replaces the rows of the hidden fold: 0, or NaN if `propagate` imputes.

    Returns:
        Shape (levels, nodes, columns).
    """
    result = np.array(list(propagate(np.ascontiguousarray(values))))
    for fold in np.unique(folds):
        fold_mask = (folds == fold)[:, None]
        levels = propagate(np.where(fold_mask, hidden_value, values))
        for result_level, level in zip(result, levels, strict=True):
            np.copyto(result_level, level, where=protected_mask & fold_mask)
    return result


def propagate_labels_out_of_fold(
    propagate: Propagate,
    compute_values: Callable[[int], np.ndarray],
    nodes: np.ndarray,
    node_folds: np.ndarray,
    out: np.ndarray,
    *,
    fold_count: int,
    folds_per_batch: int,
) -> None:
    """Propagate values that are fitted per fold. Unlabelled nodes get the mean over the folds.

    Args:
        propagate: The propagation.
        compute_values: Maps a fold to the values of `nodes`, shape (labelled nodes, columns).
            The rows of that fold are hidden here.
        nodes: The labelled nodes, shape (labelled nodes,).
        node_folds: The fold of each of `nodes`, below `fold_count`.
        out: Receives the result, shape (nodes, levels, columns), float32.
        fold_count: The number of folds.
        folds_per_batch: How many folds are propagated in one call, as adjacent columns.
    """
    node_count, _, column_count = out.shape
    out[:] = 0
    for first_fold in range(0, fold_count, folds_per_batch):
        batch = np.arange(first_fold, min(first_fold + folds_per_batch, fold_count))
        values = np.zeros((node_count, len(batch), column_count), np.float32)
        weights = np.full((node_count, len(batch)), 1 / fold_count, np.float32)
        weights[nodes] = node_folds[:, None] == batch
        for index, fold in enumerate(batch.tolist()):
            values[nodes, index] = np.where(node_folds[:, None] == fold, 0, compute_values(fold))
        for index, level in enumerate(propagate(values.reshape(node_count, -1))):
            out[:, index] += np.einsum("nf,nfc->nc", weights, level.reshape(values.shape))
