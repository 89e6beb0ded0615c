from types import SimpleNamespace

import numpy as np
import pytest

from mfp_exp.imputation.neighbour_features import (
    COMPLETED_MEAN,
    CONFIDENCE,
    OBSERVED_MEAN,
    OutOfFoldPropagator,
    compute_neighbour_features,
    select_depths,
)

NODE_COUNT = 40
FOLDS = np.arange(NODE_COUNT) % 5


@pytest.fixture
def case(build_graph, rng):
    observed, dense = build_graph(NODE_COUNT)
    completed = rng.normal(size=(NODE_COUNT, 1)).astype(np.float32)
    mask = rng.random(completed.shape) < 0.7
    propagator = OutOfFoldPropagator(observed.adjacency, FOLDS, (2, 4))
    encoded = np.where(mask, completed, np.nan)
    features = compute_neighbour_features(observed, propagator, encoded, completed, np.array([0.7]))
    walk, degrees = dense / dense.sum(1, keepdims=True).clip(1e-9), (dense > 0).sum(1)
    return SimpleNamespace(
        adjacency=observed.adjacency,
        x=completed,
        mask=mask,
        walk=walk,
        degrees=degrees,
        observed_counts=(walk @ mask)[:, 0] * degrees,
        statistics=features[0],
    )


def test_the_observed_mean_is_the_shrunk_mean_of_the_observed_neighbours(case):
    expected = case.walk @ (case.x * case.mask) / (case.walk @ case.mask + 0.07)
    np.testing.assert_allclose(case.statistics[:, [OBSERVED_MEAN]], expected, atol=1e-5)


def test_the_completed_mean_includes_every_neighbour(case):
    np.testing.assert_allclose(case.statistics[:, [COMPLETED_MEAN]], case.walk @ case.x, atol=1e-5)


def test_confidence_grows_with_the_number_of_observed_neighbours(case):
    expected = case.observed_counts / (case.observed_counts + 2)
    np.testing.assert_allclose(case.statistics[:, CONFIDENCE], expected, atol=1e-5)


def test_the_last_statistic_is_the_excess_of_observed_neighbours(case):
    expected = 2 * (case.observed_counts - 0.7 * case.degrees) / (case.degrees + 2)
    np.testing.assert_allclose(case.statistics[:, -1], expected, atol=1e-5)


def test_multi_hop_means_exclude_the_fold_of_each_node(case):
    other_fold = FOLDS[:, None] != FOLDS
    expected = [np.linalg.matrix_power(case.walk, k) * other_fold @ case.x for k in (2, 4)]
    actual = case.statistics[:, [COMPLETED_MEAN + 2, COMPLETED_MEAN + 4]]
    np.testing.assert_allclose(actual, np.hstack(expected), atol=1e-5)


def test_a_single_depth_excludes_only_the_returning_walks(case):
    two_steps = case.walk @ case.walk * (1 - np.eye(NODE_COUNT))
    propagator = OutOfFoldPropagator(case.adjacency, FOLDS, (2,))
    (actual,) = propagator.compute_multi_hop_means(case.x, case.mask)
    np.testing.assert_allclose(actual, two_steps @ case.x, atol=1e-5)


@pytest.mark.parametrize(("fraction", "expected"), [(1, (2,)), (0.4, (2, 4)), (0.1, (2, 4, 16))])
def test_fewer_observed_neighbours_select_more_depths(build_graph, fraction, expected):
    assert select_depths(build_graph(60, 25)[0].adjacency, fraction) == expected


@pytest.mark.parametrize(("directed", "max_nonzeros"), [(False, 10**6), (True, 10**6), (False, 0)])
def test_a_row_never_reaches_its_own_neighbour_features(
    build_graph, extract_features, rng, directed, max_nonzeros, monkeypatch
):
    monkeypatch.setattr("mfp_exp.imputation.neighbour_features.MAX_DEEP_NONZEROS", max_nonzeros)
    x = np.where(rng.random((3, 60)) < 0.3, np.nan, rng.normal(size=(3, 60)))
    x[:, 7] = 0.5, -0.5, np.nan
    observed = build_graph(60, 6, directed)[0]
    features = extract_features(x, observed)
    x[:2, 7] = -2, 2
    after = extract_features(x, observed, extractor=features.extractor).neighbour_features
    np.testing.assert_allclose(after[:, 7], features.neighbour_features[:, 7], atol=1e-6)
    assert (after != features.neighbour_features).any((0, 2)).sum() > 10
