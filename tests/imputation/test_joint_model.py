from types import SimpleNamespace

import numpy as np
import pytest

from mfp_exp.imputation.categorical_model import CategoricalModel
from mfp_exp.imputation.joint_model import JointGaussianModel
from mfp_exp.imputation.numeric_model import NumericModel

NODE_COUNT = 400
NODES, TRAIN_MASK = np.arange(NODE_COUNT), np.arange(NODE_COUNT) >= 100
NOISE, CORRELATED, SOURCE, NEIGHBOUR_MEAN, CATEGORY = range(5)


@pytest.fixture(scope="module")
def case(build_graph, extract_features):
    observed, dense = build_graph(NODE_COUNT)
    noise, source, error = np.random.default_rng(0).normal(size=(3, NODE_COUNT))
    x = np.array(
        [
            noise,
            0.8 * source + 0.6 * error,
            source,
            dense @ source / dense.sum(1).clip(1e-9),
            np.digitize(source, [-0.5, 0.5]),
        ]
    )
    features = extract_features(x, observed, [CATEGORY])
    model, prior_means = JointGaussianModel.fit(features, TRAIN_MASK)
    return SimpleNamespace(x=x, features=features, model=model, prior_means=prior_means)


def mask_column(case, column, features=None):
    features = features or case.features
    hidden_mask = np.tile(np.arange(5) == column, (NODE_COUNT, 1))
    prior_means = case.model.predict_prior_means(features)
    return case.model.condition_rows(features, prior_means, column, NODES, hidden_mask)


def test_prior_means_recover_the_neighbour_mean_of_another_column(case):
    errors = (case.prior_means - case.features.encoded)[~TRAIN_MASK, NEIGHBOUR_MEAN]
    assert errors.std() < 0.15


def test_fit_returns_the_predicted_prior_means_of_held_out_nodes(case):
    expected = case.model.predict_prior_means(case.features)[~TRAIN_MASK]
    np.testing.assert_allclose(case.prior_means[~TRAIN_MASK], expected, atol=1e-5)


def test_prior_means_of_training_cells_do_not_memorise_noise(build_graph, extract_features, rng):
    features = extract_features(rng.normal(size=(20, 40)), build_graph(40)[0])
    prior_means = JointGaussianModel.fit(features, np.ones(40, bool))[1]
    assert np.mean((features.encoded - prior_means) ** 2) > 1


def test_the_covariance_is_that_of_the_training_residuals(case):
    residuals = (case.features.encoded - case.prior_means)[TRAIN_MASK]
    expected = residuals.T @ residuals / len(residuals)
    np.testing.assert_allclose(case.model.gaussian.covariance, expected, atol=0.01)


def test_a_masked_value_is_its_prior_mean_plus_the_regression_on_other_residuals(case):
    covariance, prior_means = case.model.gaussian.covariance, mask_column(case, NOISE).prior_means
    others = np.arange(len(covariance)) != CORRELATED
    slopes = np.linalg.solve(covariance[others][:, others], covariance[others, CORRELATED])
    residuals = (case.features.encoded - prior_means)[:, others]
    actual = mask_column(case, CORRELATED).values[:, CORRELATED]
    np.testing.assert_allclose(actual, prior_means[:, CORRELATED] + residuals @ slopes, atol=1e-4)


def test_a_missing_value_is_completed_like_a_masked_one(case, extract_features):
    x = case.x.copy()
    x[CORRELATED, 0] = np.nan
    features = extract_features(x, case.features.observed, [CATEGORY], case.features.extractor)
    values, _ = case.model.complete_rows(features, case.model.predict_prior_means(features))
    np.testing.assert_allclose(values[0], mask_column(case, CORRELATED, features).values[0], 1e-5)


def test_the_most_correlated_other_feature_is_ranked_first(case):
    assert case.model.rank_related_features(case.features, CORRELATED)[0] == SOURCE


@pytest.mark.parametrize(
    ("model_class", "column"), [(NumericModel, CORRELATED), (CategoricalModel, CATEGORY)]
)
def test_a_held_out_cell_never_reaches_its_own_prediction(
    case, extract_features, model_class, column
):
    rows = mask_column(case, column)
    train_rows, validation_mask = rows.take(TRAIN_MASK), NODES[TRAIN_MASK] >= 340
    model = model_class.fit(case.features, case.model, column, train_rows, validation_mask)
    before = model.predict(case.features, rows)
    x = case.x.copy()
    x[column, 0] = (x[column, 0] + 2) % 3
    features = extract_features(x, case.features.observed, [CATEGORY], case.features.extractor)
    after = model.predict(features, mask_column(case, column, features))
    np.testing.assert_allclose(np.hstack(after)[0], np.hstack(before)[0], atol=1e-6)
    assert (np.hstack(after) != np.hstack(before)).any()
