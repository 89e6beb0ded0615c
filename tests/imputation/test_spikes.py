import numpy as np
import pytest

from mfp_exp import NodeImputer
from mfp_exp.imputation.spikes import find_spikes


def draw_missing(truth, covariate, **settings):
    """Eight draws of the first third of `truth`, as draws x rows."""
    row_count = len(truth)
    x = np.column_stack([covariate, truth])
    x[: row_count // 3, 1] = np.nan
    edges = np.random.default_rng(0).integers(row_count, size=(2, row_count))
    draws = NodeImputer(**settings).fit(x, edges).draw(x, edges, 8)
    return np.array(draws)[:, : row_count // 3, 1]


@pytest.mark.parametrize(("row_count", "held_out"), [(180, 0.2), (900, 0.2), (180, 0)])
def test_draws_keep_a_zero_inflated_distribution(row_count, held_out):
    rng = np.random.default_rng(0)
    claims = (60 + rng.exponential(100, row_count)) * (rng.random(row_count) < 0.25)
    draws = draw_missing(claims, rng.normal(size=row_count), held_out=held_out)
    assert (draws == 0).mean() == pytest.approx((claims[row_count // 3 :] == 0).mean(), abs=0.07)
    assert draws[draws != 0].min() >= 60


def test_draws_at_a_cap_depend_on_the_row():
    rng = np.random.default_rng(0)
    skill = rng.normal(size=900)
    scores = np.minimum(90 + 20 * skill + 4 * rng.normal(size=900), 100)
    draws, skill, scores = draw_missing(scores, skill), skill[:300], scores[:300]
    assert (draws[:, skill > 1] == 100).mean() > 0.95 and (draws[:, skill < 0] < 100).mean() > 0.98
    # Two independent errors of 4 differ by 5.7.
    assert (draws - scores)[:, skill < 0].std() == pytest.approx(5.7, abs=1.3)


def test_draws_keep_a_spike_inside_the_range():
    rng = np.random.default_rng(0)
    hours = np.where(rng.random(600) < 0.4, 40, rng.integers(10, 70, 600))
    draws = draw_missing(hours, rng.normal(size=600))
    assert (draws == 40).mean() == pytest.approx((hours[200:] == 40).mean(), abs=0.06)


def test_frequent_integers_of_a_smooth_distribution_are_no_spikes():
    counts = np.random.default_rng(0).poisson(6, 2000).astype(float)
    assert find_spikes(counts, 1).tolist() == []
    assert find_spikes(np.append(counts, np.zeros(200)), 1).tolist() == [0]
