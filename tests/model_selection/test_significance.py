"""The paired test against SciPy."""

import numpy as np
import pytest
from scipy.stats import sem

from mfp_exp.model_selection.significance import Improvement, compare_losses

BASELINE, CANDIDATE = np.random.default_rng(0).random((2, 30))


def test_improvement_is_the_mean_paired_difference_with_its_standard_error():
    expected = BASELINE.mean() - CANDIDATE.mean(), sem(BASELINE - CANDIDATE, ddof=0)
    assert compare_losses(BASELINE, CANDIDATE) == pytest.approx(expected)


def test_small_sample_correction_adds_to_the_unbiased_variance():
    actual = compare_losses(BASELINE, CANDIDATE, small_sample=True).standard_error
    assert actual == pytest.approx(np.hypot(sem(BASELINE - CANDIDATE), 1 / 30))


@pytest.mark.parametrize(
    ("z_score", "minimum", "expected"), [(2, 0, True), (3, 0, False), (2, 3, False), (2, 2.5, True)]
)
def test_significance_requires_both_thresholds(z_score, minimum, expected):
    assert Improvement(3, 1).is_significant(z_score, minimum) is expected
