from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mfp_exp.io.reports import decode_reports
from mfp_exp.privacy.domain import Attribute
from mfp_exp.privacy.estimates import estimate_statistics
from mfp_exp.privacy.mechanism import answer_queries, plan_column_queries

ATTRIBUTES = [
    Attribute("age", slice(0, 1), (20, 80)),
    Attribute("kind", slice(1, 4), categories=("a", "b", "c")),
    Attribute("flag", slice(4, 5), categories=("no", "yes")),
]


def make_table(count=1500):
    random = np.random.default_rng(0)
    kind = np.eye(3)[random.choice(3, count, p=[0.7, 0.28, 0.02])]
    x = np.column_stack([15 + random.gamma(2, 10, count), kind, random.random(count) < 0.2])
    x[(random.random(count) < 0.3) & (x[:, 0] < 50), 0] = np.nan
    x[random.random(count) < 0.1, 1:4] = np.nan
    return x


def draw_responses(x, attributes, weights, epsilon, seed=0):
    queries = plan_column_queries(attributes, np.array(weights, float), epsilon)
    out = np.empty((len(x), len(queries)))
    answer_queries(x, [attribute.features for attribute in attributes], queries, out, Random(seed))
    return queries, out


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=9), st.floats(0.01, 40))
def test_each_nodes_epsilon_is_split_by_the_column_weights(weights, epsilon):
    attributes = [Attribute(str(n), slice(0, 1), (0, 1)) for n in range(len(weights))]
    queries, out = draw_responses(np.zeros((4000, 1)), attributes, weights, epsilon)
    spent = ~np.isnan(out) * [query.epsilon for query in queries]
    assert spent.sum(1) == pytest.approx(epsilon, rel=1e-12)
    assert spent.mean(0) / epsilon == pytest.approx(np.divide(weights, sum(weights)), abs=0.035)


def test_a_large_epsilon_reproduces_the_table():
    x = make_table()
    queries, out = draw_responses(x, ATTRIBUTES, [1, 1, 1], 300)
    expected = np.column_stack([x[:, 0].clip(20, 80), x[:, 1:]])
    np.testing.assert_allclose(decode_reports(out, queries, x[:, :0]), expected, atol=60 / 255)


def test_the_number_of_levels_grows_with_epsilon():
    levels = [plan_column_queries(ATTRIBUTES[:1], np.ones(1), e)[0].levels for e in (0.5, 4, 8)]
    assert levels[0] == 2 < levels[1] < levels[2]


@pytest.fixture(scope="module", params=[2, 15])
def repeated_estimates(request):
    """The true statistics, and the estimates and their 90% intervals as (statistics, releases)."""
    x = make_table()
    kind_rates, flag_rate = np.nan_to_num(x[:, 1:4]).mean(0), x[:, 4].mean()
    truth = [np.nanmean(x[:, 0].clip(20, 80)), np.isnan(x[:, 0]).mean()]
    truth += [*kind_rates, 1 - kind_rates.sum(), 1 - flag_rate, flag_rate, 0]
    frames = [
        estimate_statistics(*draw_responses(x, ATTRIBUTES, [2, 1, 1], request.param, seed), 0.9)
        for seed in range(200)
    ]
    return truth, *np.array([frame[["estimate", "low", "high"]] for frame in frames]).T


def test_estimates_are_unbiased(repeated_estimates):
    truth, estimate, _, _ = repeated_estimates
    assert (abs(estimate.mean(1) - truth) < 4 * estimate.std(1) / 200**0.5).all()


def test_intervals_have_their_nominal_coverage(repeated_estimates):
    truth, _, low, high = repeated_estimates
    assert ((truth >= low.T) & (truth <= high.T)).mean(0).min() > 0.83


def test_intervals_are_not_much_wider_than_necessary(repeated_estimates):
    _, estimate, low, high = repeated_estimates
    assert ((high - low).mean(1) < 1.35 * 2 * 1.645 * estimate.std(1)).all()


def test_with_no_response_an_interval_is_the_feasible_range():
    queries = plan_column_queries(ATTRIBUTES[:1], np.ones(1), 1)
    statistics = estimate_statistics(queries, np.full((5, 1), np.nan), 0.95)
    assert statistics[["low", "high"]].to_numpy().tolist() == [[20, 80], [0, 1]]
