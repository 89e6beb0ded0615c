import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from mfp_exp.data.target import RegressionTarget
from mfp_exp.imputation.boosting import Boosting
from mfp_exp.imputation.nearest_neighbours import KNeighborsCorrector
from mfp_exp.imputation.neighbour_ridge import NeighbourRidge
from mfp_exp.imputation.nystroem_ridge import NystroemRidge

PENALTY = 3.0
RELEVANCE = np.array([1, 0.5, 0])


@pytest.fixture(autouse=True)
def use_exact_solvers(monkeypatch):
    """With one penalty and an exact search, each model has a closed form."""
    monkeypatch.setattr("mfp_exp.utils.ridge.LOO_PENALTIES", np.array([PENALTY]))
    monkeypatch.setattr("mfp_exp.imputation.neighbour_ridge.PRIOR_SLOPES", np.ones(1, np.float32))
    monkeypatch.setattr("mfp_exp.imputation.nearest_neighbours.SEARCH_TOLERANCE", 0)


@pytest.fixture
def data(rng):
    """Training inputs and targets, and new inputs."""
    x, new_x = rng.normal(size=(2, 30, 3)).astype(np.float32)
    return x, np.sin(2 * x[:, 0]) + x[:, 1] + 0.3 * rng.standard_normal(30, np.float32), new_x


def predict_leave_one_out(x, y):
    return cross_val_predict(Ridge(PENALTY), x, y, cv=LeaveOneOut())


@pytest.fixture
def neighbour_case(rng):
    """Statistics, targets, and the design matrix of `NeighbourRidge`."""
    statistics = (rng.normal(size=(30, 4)) * [0.2, 1, 0.1, 1] + [0.5, 0, 0, 0]).astype(np.float32)
    means, excess = statistics[:, 1:3], statistics[:, 3:]
    clipped = excess.clip(*np.quantile(excess, [0.05, 0.95]))
    x = np.hstack([means, (2 * statistics[:, :1] - 1) * means, clipped])
    x[:, 1:-1] *= (0.4 / x[:, 1:-1].std(0)).clip(1, 8)
    return statistics, (statistics.sum(1) + 5 * statistics[:, 2]), x


def test_neighbour_ridge_shrinks_towards_the_diffused_mean(neighbour_case):
    statistics, y, x = neighbour_case
    expected = x[:, 0] + Ridge(PENALTY).fit(x, y - x[:, 0]).predict(x)
    actual = NeighbourRidge.fit(statistics, y)[0].predict(statistics)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_neighbour_ridge_returns_leave_one_out_predictions(neighbour_case):
    statistics, y, x = neighbour_case
    expected = x[:, 0] + predict_leave_one_out(x, y - x[:, 0])
    np.testing.assert_allclose(NeighbourRidge.fit(statistics, y)[1], expected, atol=1e-4)


def test_neighbour_ridge_without_training_rows_predicts_zero(neighbour_case):
    statistics, y, _ = neighbour_case
    assert not NeighbourRidge.fit(statistics[:0], y[:0])[0].predict(statistics).any()


def compute_nystroem_features(model, x):
    """Return K(x, landmarks) K(landmarks, landmarks)^(-1/2), scaled, by an eigendecomposition."""
    squares = [
        cdist(a, model.landmarks, "sqeuclidean")
        for a in (x * model.feature_scales, model.landmarks)
    ]
    cross, gram = (np.exp(-square) + 1 / (5 + 75 * square) for square in squares)
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    return 16 * cross @ eigenvectors / np.sqrt(eigenvalues + 0.01)


@pytest.mark.parametrize("landmark_count", [10, 100])
def test_nystroem_ridge_is_a_ridge_regression_on_nystroem_features(data, landmark_count):
    x, y, new_x = data
    model = NystroemRidge.fit(x, y, RELEVANCE, landmark_count)[0]
    oracle = Ridge(PENALTY).fit(compute_nystroem_features(model, x), y)
    expected = oracle.predict(compute_nystroem_features(model, new_x))
    np.testing.assert_allclose(model.predict(new_x), expected, atol=1e-3)


def test_nystroem_ridge_returns_leave_one_out_predictions(data):
    x, y, _ = data
    model, actual = NystroemRidge.fit(x, y, RELEVANCE, 10)
    expected = predict_leave_one_out(compute_nystroem_features(model, x), y)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_nystroem_ridge_weights_squared_distances_by_relevance(data):
    squares = NystroemRidge.fit(*data[:2], RELEVANCE, 10)[0].feature_scales ** 2
    np.testing.assert_allclose(squares / squares[-1], [11, 6, 1], rtol=1e-5)


def compute_nearest_means(x, y, new_x):
    """With `new_x=None`, scikit-learn excludes each training row from its own neighbours."""
    return np.column_stack([KNeighborsRegressor(k).fit(x, y).predict(new_x) for k in (1, 3, 8)])


def test_the_nearest_corrector_is_a_ridge_regression_on_neighbour_means(data):
    (x, y, new_x), scales = data, RELEVANCE + 0.1
    oracle = Ridge(PENALTY).fit(compute_nearest_means(x * scales, y, None), y)
    expected = oracle.predict(compute_nearest_means(x * scales, y, new_x * scales))
    actual = KNeighborsCorrector.fit(x, y, scales)[0].predict(new_x)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_the_nearest_corrector_returns_leave_one_out_predictions(data):
    x, y, _ = data
    expected = predict_leave_one_out(compute_nearest_means(x, y, None), y)
    np.testing.assert_allclose(KNeighborsCorrector.fit(x, y, np.ones(3))[1], expected, atol=1e-4)


def test_a_duplicate_row_is_not_its_own_nearest_neighbour(rng):
    x, y = np.repeat(rng.normal(size=(300, 2)), 2, 0), rng.normal(size=600)
    predictions = KNeighborsCorrector.fit(x.astype("f4"), y.astype("f4"), np.ones(2))[1]
    assert (y - predictions).std() > 0.95 * y.std()


def fit_boosting(x, y, validation_count, selected=None):
    validation_mask = np.arange(len(y)) < validation_count
    return Boosting.fit(x, y.astype("f4"), RegressionTarget(), validation_mask, 0, selected)


def test_trees_fit_a_step_function(rng):
    x = rng.standard_normal((300, 2), np.float32)
    y = np.sign(x[:, 0])
    assert np.abs(fit_boosting(x, y, 60).predict(x) - y).mean() < 0.3


def test_trees_are_rejected_on_noise(rng):
    x = rng.standard_normal((300, 2), np.float32)
    assert fit_boosting(x, rng.normal(size=300), 60).trees is None


def test_trees_are_rejected_with_too_few_validation_rows(rng):
    x = rng.standard_normal((300, 2), np.float32)
    assert fit_boosting(x, np.sign(x[:, 0]), 19).trees is None


def test_a_refit_trains_at_most_the_selected_number_of_rounds(rng):
    x = rng.standard_normal((300, 2), np.float32)
    assert 0 < fit_boosting(x, x[:, 0], 0, Boosting(rounds=7)).rounds <= 7
