"""The privacy loss, estimated on neighbouring inputs. Each check must catch a planted bug."""

import math
from random import Random

import numpy as np
import pytest
from scipy.stats import chisquare, dlaplace

from mfp_exp.privacy import mechanism, noise
from mfp_exp.privacy.domain import Attribute

ATTRIBUTES = [
    Attribute("number", slice(0, 1), (-5, 5)),
    Attribute("kind", slice(1, 4), categories=("a", "b", "c")),
]
ROWS = [[-1e30, 1, 0, 0], [np.inf, 0, 0, 1], [np.nan] * 4]


def estimate_loss(counts):
    """Return bounds, at 4 standard errors, on the largest log ratio of two rows of counts."""
    max_counts, min_counts = counts.max(0) + 0.5, counts.min(0) + 0.5
    ratios, errors = np.log(max_counts / min_counts), 4 * np.sqrt(1 / max_counts + 1 / min_counts)
    return (ratios - errors).max(), (ratios + errors)[(ratios - errors).argmax()]


@pytest.mark.parametrize("bug", [None, "SENSITIVITY", "clip_l1_norm"])
def test_a_noisy_sums_privacy_loss_equals_epsilon(bug, monkeypatch):
    clip = noise.clip_l1_norm
    planted_bugs = {
        "SENSITIVITY": noise.SENSITIVITY // 2,
        "clip_l1_norm": lambda rows: 2 * clip(rows / 2),
    }
    if bug:
        monkeypatch.setattr(noise, bug, planted_bugs[bug])
    random, counts = Random(0), []
    for row in ([30.0, -10], [-30.0, 10]):
        table = np.array([[0.25, 0], row])
        sums = np.array([noise.compute_noisy_sum([table], 1, random) for _ in range(2000)])
        # Beyond both rows in both entries, the two probabilities differ max_counts.
        counts.append([((sums[:, 0] >= 1) & (sums[:, 1] <= -0.25)).sum()])
    low, high = estimate_loss(np.array(counts))
    assert low > 1 if bug else 0.5 < low <= 1 <= high


@pytest.mark.parametrize("epsilon", [1, 5.4])
@pytest.mark.parametrize("factor", [1, 2])
def test_a_rows_privacy_loss_equals_epsilon(epsilon, factor, monkeypatch):
    def randomise(codes, size, query_epsilon, random):
        return noise.randomise_responses(codes, size, factor * query_epsilon, random)

    monkeypatch.setattr(mechanism, "randomise_responses", randomise)
    queries, counts = mechanism.plan_column_queries(ATTRIBUTES, np.ones(2), epsilon), []
    for seed, row in enumerate(ROWS):
        x, out = np.tile(row, (100_000, 1)), np.empty((100_000, 2))
        mechanism.answer_queries(
            x, [attribute.features for attribute in ATTRIBUTES], queries, out, Random(seed)
        )
        counts.append(np.bincount((np.nan_to_num(out + 2) @ [1, 10]).astype(int), minlength=100))
    low, high = estimate_loss(np.array(counts))
    assert low > epsilon if factor > 1 else 0.9 * epsilon < low <= epsilon <= high


@pytest.mark.parametrize("scale", [1, 3])
def test_the_noise_is_discrete_laplace(scale):
    random, values = Random(0), np.arange(-6, 7)
    samples = np.clip([noise.draw_discrete_laplace(scale, random) for _ in range(10_000)], -6, 6)
    expected = np.diff([0, *dlaplace.cdf(values[:-1], 1 / scale), 1])
    assert chisquare((samples[:, None] == values).sum(0), len(samples) * expected).pvalue > 1e-3


@pytest.mark.parametrize(("size", "epsilon"), [(2, 1e-6), (5, 2.0), (7, 1e6)])
def test_randomised_response_has_its_textbook_probabilities(size, epsilon):
    counts = np.bincount(noise.randomise_responses(np.zeros(50_000, int), size, epsilon, Random(0)))
    other_probability = 1 / (math.exp(min(epsilon, 100)) + size - 1)
    expected = np.array([1 - (size - 1) * other_probability, *[other_probability] * (size - 1)])[
        : len(counts)
    ]
    assert counts / 50_000 == pytest.approx(expected, abs=0.007)
