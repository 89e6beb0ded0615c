import math
from collections import Counter
from itertools import combinations, product
from random import Random

import numpy as np
import pytest
from scipy.stats import chisquare

from mfp_exp.privacy.multibit import MultiBit

LOW, HIGH = np.array([0.0, -5, 10]), np.array([1.0, 5, 20])


def compute_distribution(mechanism, row):
    """Return the exact probability of every possible output."""
    subsets, probabilities = list(combinations(range(3), mechanism.sample_size)), {}
    for subset in map(np.array, subsets):
        p = mechanism.compute_bit_probability(np.array(row)[subset], subset)
        for signs in product((1, -1), repeat=len(subset)):
            output = np.zeros(3)
            output[subset] = signs
            probabilities[tuple(output)] = np.where(np.array(signs) > 0, p, 1 - p).prod() / len(
                subsets
            )
    return probabilities


@pytest.mark.parametrize("epsilon", [0.01, 1, 4.4, 8, 50, 5000])
def test_no_two_rows_differ_by_more_than_epsilon(epsilon):
    mechanism = MultiBit(epsilon, LOW, HIGH)
    extremes = [(low, high, np.nan, -1e30, np.inf) for low, high in zip(LOW, HIGH, strict=True)]
    table = np.array(
        [list(compute_distribution(mechanism, row).values()) for row in product(*extremes)]
    )
    np.testing.assert_allclose(table.sum(1), 1)
    max_loss = math.log((table.max(0) / table.min(0)).max())
    assert max_loss <= epsilon * (1 + 1e-9)
    assert max_loss == pytest.approx(min(epsilon, 60))


class OverspendingMultiBit(MultiBit):
    """Spends 1.1 times its stated ε."""

    def compute_bit_probability(self, values, columns):
        return MultiBit(1.1 * self.epsilon, self.low, self.high).compute_bit_probability(
            values, columns
        )


@pytest.mark.parametrize("epsilon", [1, 4.4])
@pytest.mark.parametrize(
    ("sampler", "is_correct"), [(MultiBit, True), (OverspendingMultiBit, False)]
)
def test_the_sampler_follows_the_exact_probabilities(epsilon, sampler, is_correct):
    row, draw_count = (1, np.nan, 12), 40_000
    out = np.empty((draw_count, 3), np.float32)
    sampler(epsilon, LOW, HIGH).write_reports(np.tile(row, (draw_count, 1)), out, Random(0))
    counts, exact = (
        Counter(map(tuple, np.nan_to_num(2 * out - 1).tolist())),
        compute_distribution(MultiBit(epsilon, LOW, HIGH), row),
    )
    assert set(counts) <= set(exact)
    fit = chisquare(
        [counts[output] for output in exact], draw_count * np.array(list(exact.values()))
    )
    assert (fit.pvalue > 1e-3) == is_correct
