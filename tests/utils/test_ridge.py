"""Ridge regression against scikit-learn and against explicit refits."""

import numpy as np
from sklearn.linear_model import Ridge

from mfp_exp.utils import ridge
from mfp_exp.utils.ridge import RidgeGCV, fit_ridge_loo, predict_linear, solve_ridge

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 5))
Y = X @ RNG.normal(size=(5, 2)) + RNG.normal(size=(40, 2))


def test_solve_ridge_matches_scikit_learn():
    expected = Ridge(3, fit_intercept=False).fit(X, Y).coef_.T
    np.testing.assert_allclose(solve_ridge(X.T @ X, X.T @ Y, 3), expected)


def test_solve_ridge_solves_each_problem_of_a_batch():
    x, y = X.reshape(2, 20, 5), Y.reshape(2, 20, 2)
    actual = solve_ridge(x.swapaxes(1, 2) @ x, x.swapaxes(1, 2) @ y, 3)
    expected = [Ridge(3, fit_intercept=False).fit(x[i], y[i]).coef_.T for i in range(2)]
    np.testing.assert_allclose(actual, expected)


def test_loo_predictions_match_refits_without_each_row(monkeypatch):
    monkeypatch.setattr(ridge, "LOO_PENALTIES", np.array([3.0]))
    expected = [
        Ridge(3).fit(np.delete(X, row, 0), np.delete(Y, row, 0)).predict(X[[row]])[0]
        for row in range(len(X))
    ]
    np.testing.assert_allclose(fit_ridge_loo(X, Y)[1], expected, atol=1e-4)


def test_loo_weights_shrink_towards_the_prior_slope(monkeypatch):
    monkeypatch.setattr(ridge, "LOO_PENALTIES", np.array([30.0]))
    weights, _ = fit_ridge_loo(X, Y, np.array([2.0]))
    expected = 2 * X[:, :1] + Ridge(30).fit(X, Y - 2 * X[:, :1]).predict(X)
    np.testing.assert_allclose(predict_linear(weights, X), expected, atol=1e-4)


def test_gcv_predictions_match_scikit_learn_at_one_penalty(monkeypatch):
    monkeypatch.setattr(ridge, "GCV_PENALTIES", np.array([3.0]))
    y = Y[:30] - Y[:30].mean(0)
    expected = Ridge(3).fit(X[:30], y).predict(X)
    np.testing.assert_allclose(RidgeGCV(X, 30).fit_predict(y), expected)


def test_gcv_selects_a_penalty_for_each_target():
    y = np.column_stack([X[:, 0], np.random.default_rng(1).normal(size=40)])
    y -= y.mean(0)
    predictions = RidgeGCV(X, 40).fit_predict(y)
    np.testing.assert_allclose(predictions[:, 0], y[:, 0], atol=0.01)
    assert predictions[:, 1].std() < 0.1
