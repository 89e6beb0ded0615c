import numpy as np
import pytest

from mfp_exp.imputation.columns import ImputationColumn
from mfp_exp.imputation.grouping import group_columns
from mfp_exp.imputation.imputer import plan_groups

ROW_COUNT = 300


def make_reader(x):
    return lambda indices, rows: [ImputationColumn(x[rows, index]) for index in indices]


def list_groups(x, max_features):
    return list(group_columns(make_reader(x), x.shape, max_features, 0))


@pytest.fixture
def x(rng):
    """Twelve columns, of which column j follows factor j % 3 with a random sign."""
    factors = np.tile(rng.normal(size=(ROW_COUNT, 3)), 4) * rng.choice([-1, 1], 12)
    x = factors + 0.5 * rng.normal(size=factors.shape)
    return np.where(rng.random(x.shape) < 0.2, np.nan, x)


def test_a_narrow_table_is_one_group(x):
    assert list_groups(x, 12) == [(list(range(12)), [])]


def test_correlated_columns_share_a_group(x):
    actual = sorted(group.targets for group in list_groups(x, 6))
    assert actual == [[0, 3, 6, 9], [1, 4, 7, 10], [2, 5, 8, 11]]


@pytest.mark.parametrize("max_features", [4, 7, 11])
def test_each_column_is_a_target_once(x, max_features, monkeypatch):
    monkeypatch.setattr("mfp_exp.imputation.grouping.SEARCH_WIDTH", 9)
    x[:, 0], x[:, 1] = 1, np.nan
    targets = [column for group in list_groups(x, max_features) for column in group.targets]
    assert sorted(targets) == list(range(12))


@pytest.mark.parametrize("max_features", [4, 7, 11])
def test_no_group_exceeds_the_feature_limit(x, max_features):
    widths = [len(targets + auxiliary) for targets, auxiliary in list_groups(x, max_features)]
    assert max(widths) <= max_features


def test_the_first_auxiliary_column_is_the_most_correlated_other_one(x):
    x[:, 1] += 0.6 * x[:, 0]
    group = next(group for group in list_groups(x, 6) if 0 in group.targets)
    assert group.auxiliary[0] == 1


def test_finished_columns_become_auxiliary(x, build_graph):
    plan = plan_groups(make_reader(x), 4, build_graph(ROW_COUNT)[0], finished={0, 2})
    assert plan == [([1, 3], [0, 2])]
