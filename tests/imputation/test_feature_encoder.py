import numpy as np
import pytest
from scipy.stats import norm, rankdata
from sklearn.metrics import root_mean_squared_error, zero_one_loss
from sklearn.preprocessing import StandardScaler

from mfp_exp.imputation.columns import FeatureEncoder, ImputationColumn


def fit_encoder(data, **options):
    return FeatureEncoder.fit(ImputationColumn(np.array(data, float), **options))


def test_a_numeric_column_is_encoded_as_by_a_standard_scaler(rng):
    data = np.append(rng.normal(5, 3, 50), np.nan)
    expected = StandardScaler().fit_transform(data[:, None])
    np.testing.assert_allclose(fit_encoder(data).transform(data), expected, atol=1e-6)


def test_a_heavy_tailed_column_also_gets_its_normal_scores(rng):
    data = rng.lognormal(0, 2, 1000)
    errors = fit_encoder(data).transform(data)[:, 1] - norm.ppf((rankdata(data) - 0.5) / 1000)
    assert np.abs(errors).mean() < 0.03


def test_categories_become_standardised_indicators_by_frequency():
    data = np.repeat([0.0, 1, 2], [2, 5, 3])
    expected = StandardScaler().fit_transform(data[:, None] == [1, 2, 0])
    np.testing.assert_allclose(fit_encoder(data, categorical=True).transform(data), expected, 1e-6)


@pytest.mark.parametrize("data", [[3, 3, np.nan], [np.nan, np.nan]])
def test_a_constant_or_empty_column_has_no_feature(data):
    assert fit_encoder(data).transform(np.array(data)).shape == (len(data), 0)


def test_missing_or_unseen_categories_have_no_rank():
    encoder = fit_encoder([0, 2, 2], categorical=True)
    ranks = encoder.compute_ranks(np.array([2, 0, 1, 9, -1, np.nan]))
    assert ranks.tolist() == [0, 1, -1, -1, -1, -1]


def test_values_are_rounded_into_the_observed_range():
    actual = fit_encoder([2, 5, 9], step=1).round_and_clip(np.array([-4, 3.4, 3.6, 20]))
    assert actual.tolist() == [2, 3, 4, 9]


@pytest.mark.parametrize(
    ("categorical", "metric"), [(False, root_mean_squared_error), (True, zero_one_loss)]
)
def test_the_error_matches_scikit_learn(rng, categorical, metric):
    truth, predicted = rng.integers(5, size=(2, 40)).astype(float)
    encoder = fit_encoder(truth, categorical=categorical)
    actual = encoder.compute_error(encoder.compute_losses(predicted, truth))
    assert actual == pytest.approx(metric(truth, predicted))
