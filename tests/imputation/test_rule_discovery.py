import numpy as np
import pytest

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.graph import Graph
from mfp_exp.imputation.column_table import ColumnTable
from mfp_exp.imputation.rules.discovery import find_rules

ROW_COUNT = 400


def discover_rules(*columns, missing_rate=0.0, dtype=np.float64):
    """The rules' texts, with the columns named by index."""
    x = np.column_stack(columns).astype(dtype)
    x[np.random.default_rng(1).random(x.shape) < missing_rate] = np.nan
    table = ColumnTable(Graph(x, Adjacency.from_edges(np.array([[0], [1]]), len(x))))
    names = [f"c{index}" for index in range(x.shape[1])]
    return {rule.describe(names) for rule in find_rules(table, 0).rules}


def join_names(indices, separator=" + "):
    return separator.join(f"c{index}" for index in indices)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fractions_that_add_up_to_one_are_found_among_unrelated_columns(rng, dtype):
    fractions, others = rng.dirichlet(np.ones(5), ROW_COUNT), rng.normal(size=(ROW_COUNT, 20))
    actual = discover_rules(fractions, others, missing_rate=0.3, dtype=dtype)
    assert actual == {"c0 + c1 + c2 + c3 + c4 = 1"}


@pytest.mark.parametrize(("decimals", "tolerance"), [(0, "2"), (1, "0.2")])
def test_a_rounded_sum_is_found_with_its_tolerance(rng, decimals, tolerance):
    fractions = (100 * rng.dirichlet(np.ones(4), ROW_COUNT)).round(decimals)
    actual = discover_rules(fractions, missing_rate=0.2)
    assert actual == {f"c0 + c1 + c2 + c3 = 100, within {tolerance}"}


def test_a_total_of_parts_on_very_different_scales_is_found(rng):
    parts = (rng.lognormal(size=(ROW_COUNT, 3)) * [1e6, 100, 5]).round()
    actual = discover_rules(parts, parts.sum(1), missing_rate=0.1)
    assert {rule for rule in actual if "+" in rule} == {"c0 + c1 + c2 = c3"}


def test_the_parts_of_a_total_are_not_also_named_as_orders(rng):
    parts = rng.integers(50, size=(ROW_COUNT, 3))
    assert discover_rules(parts, parts.sum(1)) == {"c0 + c1 + c2 = c3"}


def test_overlapping_sums_are_all_found(rng):
    a, b, c, d = rng.integers(-50, 50, size=(4, ROW_COUNT))
    actual = discover_rules(a, b, c, d, a + b, c + d, a + c, b + d, missing_rate=0.15)
    assert actual == {"c0 + c1 = c4", "c2 + c3 = c5", "c0 + c2 = c6", "c1 + c3 = c7"}


def test_rules_are_found_between_distant_columns_of_a_wide_table(rng):
    x = rng.normal(size=(1000, 200))
    x[:, [3, 90, 170]] = rng.dirichlet(np.ones(3), len(x))
    x[:, 199] = x[:, 10] + rng.exponential(size=len(x))
    assert discover_rules(x, missing_rate=0.2) == {"c3 + c90 + c170 = 1", "c10 <= c199"}


def test_a_total_is_found_in_a_wide_table_whose_columns_share_factors(rng):
    x = rng.normal(size=(1000, 3)) @ rng.normal(size=(3, 250))
    x += rng.normal(size=x.shape)
    x[:, 249] = x[:, [5, 100, 180]].sum(1)
    assert discover_rules(x, missing_rate=0.2) == {"c5 + c100 + c180 = c249"}


def test_twenty_rows_are_enough_for_a_one_hot_group():
    assert discover_rules(np.eye(3)[np.arange(20) % 3]) == {"exactly one of c0, c1, c2"}


def test_a_chain_is_named_by_its_links(rng):
    chain = rng.exponential(size=(ROW_COUNT, 4)).cumsum(1)
    assert discover_rules(chain, missing_rate=0.2) == {"c0 <= c1", "c1 <= c2", "c2 <= c3"}


def test_orders_that_hold_on_different_rows_form_no_cycle(rng):
    x = np.full((300, 3), np.nan)
    for column, rows in enumerate(np.split(np.arange(300), 3)):
        x[rows, column] = rng.normal(size=100)
        x[rows, (column + 1) % 3] = x[rows, column] + rng.random(100)
    actual = discover_rules(x)
    assert len(actual) == 2 and actual < {"c0 <= c1", "c1 <= c2", "c2 <= c0"}


def test_two_one_hot_groups_are_told_apart(rng):
    first = np.eye(3)[rng.integers(3, size=ROW_COUNT)]
    second = np.eye(12)[rng.choice(12, ROW_COUNT, p=np.arange(1, 13) / 78)]
    actual = discover_rules(first, second, rng.random(ROW_COUNT) < 0.05, missing_rate=0.05)
    expected = [join_names(range(3), ", "), join_names(range(3, 15), ", ")]
    assert actual == {f"exactly one of {names}" for names in expected}


def test_a_group_without_its_reference_level_has_at_most_one(rng):
    dummies = np.eye(4)[rng.integers(4, size=ROW_COUNT), 1:]
    assert discover_rules(dummies) == {"at most one of c0, c1, c2"}


def test_one_row_outside_the_sample_refutes_a_rule(rng, monkeypatch):
    monkeypatch.setattr("mfp_exp.imputation.rules.discovery.SAMPLE_ROW_RANGE", (50, 50))
    parts = rng.normal(size=(2000, 2))
    x = np.column_stack([parts, parts.sum(1), parts[:, 0] + rng.random(2000)])
    assert discover_rules(x) == {"c0 + c1 = c2", "c0 <= c3"}
    x[7, 2:] -= 5
    assert discover_rules(x) == set()


@pytest.mark.parametrize("row_count", [12, 40, 300])
def test_independent_columns_have_no_rule(rng, row_count):
    shape = row_count, 15
    columns = [
        rng.normal(np.arange(15), size=shape),
        rng.poisson(np.geomspace(0.02, 5, 15), shape),
        rng.random(shape) < np.geomspace(0.005, 0.5, 15),
        rng.lognormal(np.arange(15), size=shape).round(1),
    ]
    assert discover_rules(*columns, missing_rate=0.1) == set()


def test_an_order_between_disjoint_ranges_is_not_named(rng):
    base = rng.random(ROW_COUNT)
    assert discover_rules(base, 2 + base**2) == set()


def test_a_close_but_inexact_total_is_no_rule(rng):
    parts = rng.normal(size=(ROW_COUNT, 2)) * 100
    total = parts.sum(1) + rng.normal(size=ROW_COUNT)
    assert discover_rules(parts.round(1), total.round(1)) == set()
