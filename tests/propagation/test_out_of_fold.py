import numpy as np
import pytest

from mfp_exp.propagation.masked_means import compute_masked_mean, compute_shrunk_mean
from mfp_exp.propagation.out_of_fold import (
    propagate_labels_out_of_fold,
    propagate_out_of_fold,
)

NODE_COUNT, FOLD_COUNT = 40, 10
RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.random((NODE_COUNT, NODE_COUNT), np.float32)
VALUES = RANDOM.normal(size=(NODE_COUNT, 3)).astype(np.float32)
FOLDS = RANDOM.integers(FOLD_COUNT, size=NODE_COUNT)


def propagate(values):
    return [WEIGHTS @ values, WEIGHTS @ WEIGHTS @ values]


def propagate_without_fold(values, fold):
    return np.array(propagate(values * (fold != FOLDS)[:, None]))


def test_masked_mean_skips_missing_values():
    x = np.array([[1], [np.nan], [5]], np.float32)
    weights = np.array([[0, 1, 1], [1, 0, 3], [0, 1, 0]], np.float32)
    np.testing.assert_array_equal(compute_masked_mean(x, weights.dot), [[5], [4], [np.nan]])


def test_shrunk_mean_is_zero_without_observed_values():
    totals, coverage = np.array([3.0, 0.0]), np.array([0.5, 0.0])
    np.testing.assert_allclose(compute_shrunk_mean(totals, coverage, np.array([0.1, 0])), [5, 0])


def test_only_protected_entries_exclude_their_fold():
    protected_mask = VALUES > 0
    actual = propagate_out_of_fold(propagate, VALUES, FOLDS, protected_mask)
    hidden = [propagate_without_fold(VALUES, fold)[:, node] for node, fold in enumerate(FOLDS)]
    expected = np.where(protected_mask, np.stack(hidden, 1), propagate(VALUES))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("folds_per_batch", [1, 4, 32])
def test_label_propagation_matches_dense_oracle(folds_per_batch):
    nodes = np.arange(0, NODE_COUNT, 2)
    actual = np.full((NODE_COUNT, 2, 3), np.nan, np.float32)
    propagate_labels_out_of_fold(
        propagate,
        lambda fold: VALUES[nodes] + fold,
        nodes,
        FOLDS[nodes],
        actual,
        fold_count=FOLD_COUNT,
        folds_per_batch=folds_per_batch,
    )
    is_labelled = np.isin(np.arange(NODE_COUNT), nodes)[:, None]
    by_fold = np.array(
        [propagate_without_fold((VALUES + fold) * is_labelled, fold) for fold in range(FOLD_COUNT)]
    )
    expected = by_fold.mean(0).swapaxes(0, 1)
    expected[nodes] = by_fold[FOLDS[nodes], :, nodes]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-3)
