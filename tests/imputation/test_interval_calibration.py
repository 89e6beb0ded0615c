import numpy as np
import pytest
from scipy import stats

from mfp_exp.imputation.calibration import ConformalInterval, Prediction, ProbabilityCalibrator
from mfp_exp.imputation.columns import FeatureEncoder, ImputationColumn

NUMERIC = FeatureEncoder.fit(ImputationColumn(np.array([-100.0, 100])))
CATEGORICAL = FeatureEncoder.fit(ImputationColumn(np.repeat([0.0, 1, 2, 3], [4, 3, 2, 1]), True))


def build_prediction(values, weights):
    return Prediction(*(np.array(a, float)[:, None] for a in np.broadcast_arrays(values, weights)))


def compute_interval(calibrator, values, scales, encoder=NUMERIC):
    return np.array(list(calibrator.impute(encoder, build_prediction(values, scales))[1].values()))


def test_interval_ends_are_the_conformal_order_statistics_of_scaled_residuals(rng):
    residuals, scales = rng.exponential(size=99) - 1, rng.uniform(1, 3, 99)
    calibrator = ConformalInterval.fit(build_prediction(2, scales), 2 + scales * residuals)
    expected = 7 + 4 * np.sort(residuals)[[4, 94]]
    np.testing.assert_allclose(compute_interval(calibrator, [7], 4)[:, 0], expected)


def test_few_residuals_give_a_student_interval(rng):
    truth = rng.normal(size=8)
    calibrator = ConformalInterval.fit(build_prediction(np.zeros(8), 1), truth)
    expected = stats.t.interval(0.9, 8, scale=np.sqrt(np.mean(truth**2)))
    np.testing.assert_allclose(compute_interval(calibrator, [0], 1)[:, 0], expected)


def test_coverage_holds_in_each_range_of_heteroscedastic_predictions(rng):
    values = rng.uniform(-10, 10, (2, 4000))
    truth = values + np.where(values > 0, 5, 0.5) * rng.normal(size=values.shape)
    calibrator = ConformalInterval.fit(build_prediction(values[0], 1), truth[0])
    low, high = compute_interval(calibrator, values[1], 1)
    covered = (low <= truth[1]) & (truth[1] <= high)
    actual = [covered[mask].mean() for mask in (values[1] < -3, values[1] > 3)]
    assert actual == pytest.approx([0.9, 0.9], abs=0.03)


def test_integer_intervals_are_rounded_inwards():
    calibrator = ConformalInterval.fit(build_prediction(np.zeros(5), 1), np.full(5, 0.9))
    encoder = FeatureEncoder.fit(ImputationColumn(np.array([0.0, 20]), step=1))
    # 10 ± 0.9 × 2.015, the 95% quantile of Student's t with 5 degrees of freedom.
    assert compute_interval(calibrator, [10], 1, encoder)[:, 0].tolist() == [9, 11]


def test_numeric_draws_follow_the_residual_distribution(rng):
    calibrator = ConformalInterval.fit(build_prediction(np.zeros(5000), 1), rng.gumbel(size=5000))
    prediction = build_prediction(np.full(1000, 3), 2)
    draws = calibrator.draw(NUMERIC, prediction, rng.normal(size=1000), np.empty(0))
    assert stats.kstest(draws, stats.gumbel_r(3, 2).cdf).statistic < 0.06


@pytest.mark.parametrize(("prior_count", "expected"), [(0, 0.6), (100, 0.75), (300, 0.825)])
def test_a_probability_moves_to_the_accuracy_as_far_as_the_prior_allows(prior_count, expected):
    prediction = build_prediction(np.zeros(100), 0.9)
    calibrator = ProbabilityCalibrator.fit(prediction, np.repeat([0, 1], [60, 40]), prior_count)
    np.testing.assert_allclose(
        calibrator.impute(CATEGORICAL, prediction)[1]["probability"], expected
    )


def test_each_range_of_probabilities_is_calibrated_separately():
    prediction = build_prediction(0, np.repeat([0.5, 0.9], 200))
    calibrator = ProbabilityCalibrator.fit(
        prediction, np.repeat([0, 1, 0, 1], [120, 80, 160, 40]), 0
    )
    actual = calibrator.impute(CATEGORICAL, prediction)[1]["probability"]
    np.testing.assert_allclose(actual, np.repeat([0.6, 0.8], 200))


def test_category_draws_divide_the_remaining_mass_by_frequency():
    prediction = Prediction(np.tile([3.0, 1], (1000, 1)), np.tile([0.5, 0.2], (1000, 1)))
    calibrator = ProbabilityCalibrator(np.zeros(1), np.zeros(1))
    z_scores = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    draws = calibrator.draw(CATEGORICAL, prediction, z_scores, np.array([3, 2, 1, 0]))
    np.testing.assert_array_equal(draws, np.repeat([3, 2, 1, 0], [500, 100, 200, 200]))
