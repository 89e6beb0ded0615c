"""Blend weights against known optima."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from mfp_exp.model_selection.blending import (
    fit_blend_weights,
    fit_least_squares_blend_weights,
    select_greedy_blend,
)

OUTPUTS = np.random.default_rng(0).normal(size=(50, 2))
PRIOR = np.array([0.25, 0.75])


def fit_by_gradient(outputs, y, prior, penalty):
    return fit_blend_weights(outputs, lambda blend: ((blend - y) ** 2).sum(), prior, penalty)


SOLVERS = [fit_by_gradient, fit_least_squares_blend_weights]


@pytest.mark.parametrize("fit_weights", SOLVERS)
def test_weights_are_a_ridge_regression_around_the_prior(fit_weights):
    y = OUTPUTS @ [0.9, 0.3]
    expected = PRIOR + Ridge(20, fit_intercept=False).fit(OUTPUTS, y - OUTPUTS @ PRIOR).coef_
    np.testing.assert_allclose(fit_weights(OUTPUTS, y, PRIOR, 20), expected, atol=1e-5)


@pytest.mark.parametrize("fit_weights", SOLVERS)
def test_weights_are_not_negative(fit_weights):
    assert fit_weights(OUTPUTS, OUTPUTS @ [1, -1], PRIOR, 1)[1] == 0


def test_greedy_selection_repeats_a_candidate_to_weight_it():
    candidates = [np.array([9.0]), np.array([1.0]), np.array([4.0])]
    assert select_greedy_blend(candidates, lambda blend: -abs(blend[0] - 2), 4) == [1, 2, 1, 1]


def test_greedy_selection_breaks_a_tie_by_the_lowest_index():
    assert select_greedy_blend([np.zeros(1), np.ones(1)], lambda _: 0, 2) == [0, 0]
