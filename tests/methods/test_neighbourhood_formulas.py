"""The features of `Neighbourhoods` against dense formulas."""

from functools import partial

import numpy as np
import pytest
import torch
from oracles import make_dense_adjacency, make_observed, make_random_case
from scipy.stats import norm, rankdata
from sklearn.metrics import r2_score

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.methods import Neighbourhoods, Observed
from mfp_exp.preprocessing.roles import Role

X, EDGES = make_random_case(120, 20, 300, 0.3)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 300)
OBSERVED = Observed(torch.tensor(X), Adjacency.from_edges(EDGES, 120, WEIGHTS), 0)
A = make_dense_adjacency(EDGES, 120, WEIGHTS) * (1 - np.eye(120))
W = A / A.sum(1, keepdims=True).clip(1e-9)
MASK = ~np.isnan(X)
QUANTILES = norm.ppf((rankdata(X, axis=0, nan_policy="omit") - 0.5) / MASK.sum(0))
SCORES = (QUANTILES - np.nanmean(QUANTILES, 0)) / np.nanstd(QUANTILES, 0)

assert_close = partial(np.testing.assert_allclose, atol=1e-4)


@pytest.fixture(scope="module")
def features():
    """The features of `OBSERVED`, by role."""
    method = Neighbourhoods()
    x, roles = method.features(OBSERVED).numpy(), method.get_roles(OBSERVED)
    return {role: x[:, roles.find_features(role)] for role in Role}


def test_missing_raw_values_become_the_column_mean(features):
    assert_close(features[Role.VALUE], np.where(MASK, X, np.nanmean(X, 0)))


def test_scores_are_standardised_normal_quantiles(features):
    assert_close(features[Role.SCORE], np.nan_to_num(SCORES))


def test_imputation_keeps_the_observed_scores(features):
    assert_close(features[Role.IMPUTED][MASK], SCORES[MASK])


@pytest.mark.parametrize(("role", "steps"), [(Role.NEIGHBOURS, 1), (Role.TWO_HOPS, 2)])
def test_neighbour_means_skip_missing_values(features, role, steps):
    walk = np.linalg.matrix_power(W, steps)
    assert_close(features[role], walk @ np.nan_to_num(SCORES) / (walk @ MASK + 0.1 * MASK.mean(0)))


def test_the_region_is_the_centred_mean_at_depth_eight(features):
    region = np.linalg.matrix_power(W, 8) @ np.nan_to_num(SCORES)
    assert_close(features[Role.REGION], region - region.mean(0))


def test_extremes_cover_the_observed_neighbours(features):
    scores = np.where((A[:, :, None] > 0) & MASK, SCORES, np.nan)
    extremes = np.fmax.reduce(scores, 1, initial=-6), np.fmin.reduce(scores, 1, initial=6)
    assert_close(features[Role.EXTREME], np.hstack(extremes))


def test_extremes_report_their_source_columns():
    roles = Neighbourhoods().get_roles(OBSERVED)
    assert roles.sources[roles.find_features(Role.EXTREME)].tolist() == 2 * list(range(20))


def test_structural_features_are_standardised_log_degrees(features):
    for index, values in ((0, np.log1p((A > 0).sum(1))), (3, np.log(0.1 + W.sum(0)))):
        assert_close(features[Role.DEGREE][:, index], (values - values.mean()) / values.std())


def test_a_missing_value_is_imputed_from_its_row():
    (x, edges), missing_mask = make_random_case(800, 4, 2400, 0), np.arange(800) % 4 == 0
    x[:, 1] = expected = -x[:, 0]
    x[missing_mask, 1] = np.nan
    inputs, method = make_observed(x, edges), Neighbourhoods()
    actual = method.features(inputs)[
        missing_mask, method.get_roles(inputs).find_features(Role.IMPUTED)[1]
    ]
    assert r2_score(expected[missing_mask], actual.numpy()) > 0.95


def test_columns_beyond_the_main_ones_become_principal_components():
    x, edges = make_random_case(800, 3, 2400, 0)
    x = np.hstack([x[:, :2], np.repeat(x[:, 2:] > 0, 9, axis=1)])
    inputs, method = make_observed(x, edges), Neighbourhoods(columns=2)
    actual, roles = method.features(inputs).numpy(), method.get_roles(inputs)
    assert roles.sources[roles.find_features(Role.SCORE)].tolist() == [0, 1, -1, -1]
    assert abs(np.corrcoef(actual[:, roles.find_features(Role.SCORE)[2]], x[:, 2])[0, 1]) > 0.99
    assert actual.shape[1] <= method.width_for(11)
