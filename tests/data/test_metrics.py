"""Metrics and decision thresholds against scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics

from mfp_exp.data.metrics import (
    compute_calibration_error,
    compute_log_loss,
    compute_ranking_metrics,
    compute_regression_metrics,
)
from mfp_exp.data.target import ClassificationTarget

RNG = np.random.default_rng(0)
SCORES = RNG.random(4000).round(2)
Y = (RNG.random(4000) < SCORES).astype(int)
RARE_Y = (RNG.random(4000) < SCORES**4).astype(int)
PROBABILITIES = np.column_stack([1 - SCORES, SCORES])


def test_ranking_metrics_match_scikit_learn_with_ties():
    expected = {
        "auc": metrics.roc_auc_score(Y, SCORES),
        "average_precision": metrics.average_precision_score(Y, SCORES),
    }
    assert compute_ranking_metrics(Y == 1, SCORES) == pytest.approx(expected)


def test_log_loss_matches_scikit_learn():
    assert compute_log_loss(Y, PROBABILITIES) == pytest.approx(metrics.log_loss(Y, PROBABILITIES))


def test_regression_metrics_match_scikit_learn():
    expected = {
        "r2": metrics.r2_score(Y, SCORES),
        "mae": metrics.mean_absolute_error(Y, SCORES),
        "rmse": metrics.mean_squared_error(Y, SCORES) ** 0.5,
    }
    assert compute_regression_metrics(Y, SCORES) == pytest.approx(expected)


def test_true_probabilities_have_a_small_calibration_error():
    assert compute_calibration_error(Y, PROBABILITIES) < 0.02


def test_the_calibration_error_of_certain_predictions_is_their_error_rate():
    assert compute_calibration_error(Y, PROBABILITIES.round()) == pytest.approx(0.25, abs=0.02)


def test_the_fitted_threshold_maximises_the_metric():
    target = ClassificationTarget(2, "macro_f1").calibrate(PROBABILITIES, RARE_Y)
    expected = max(
        metrics.f1_score(RARE_Y, threshold < SCORES, average="macro")
        for threshold in np.arange(0.605, 0.95, 0.01)
    )
    assert target.compute_metric(PROBABILITIES, RARE_Y) == pytest.approx(expected, abs=0.003)
