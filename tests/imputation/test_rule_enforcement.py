import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mfp_exp import NodeImputer, load
from mfp_exp.imputation.rules.rule import ColumnDomain, ColumnRule, RuleSet
from mfp_exp.imputation.rules.solver import RuleSolver
from mfp_exp.propagation.out_of_core.column_file import ColumnFile

ROW_COUNT = 300
SHARES, REGIONS = ["owner", "family", "bank"], ["east", "north", "west"]
DATES = ["ordered", "shipped", "delivered"]


def build_table(seed, row_count=ROW_COUNT):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.multinomial(100, rng.dirichlet([1, 1, 1], row_count)))
    table.columns = SHARES
    table["score"] = rng.normal(size=row_count)
    region = np.digitize(table["score"] + 0.3 * rng.normal(size=row_count), [0.3, 1])
    table[REGIONS] = np.eye(3, dtype=bool)[region]
    days = (rng.exponential([200, 10, 10], (row_count, 3)).round() + 1).cumsum(1)
    for name, column in zip(DATES, days.T, strict=True):
        table[name] = pd.Timestamp("2022-01-01") + pd.to_timedelta(column, "D")
    table["net"], table["tax"] = rng.lognormal([[4], [2]], size=(2, row_count)).round(2)
    table["gross"] = (table["net"] + table["tax"]).round(2)
    table = table.astype(dict.fromkeys(REGIONS, "boolean") | dict.fromkeys(SHARES, "Int64"))
    return table, table.mask(rng.random(table.shape) < 0.25)


def build_ring(row_count=ROW_COUNT):
    return pd.DataFrame({"source": range(row_count), "target": np.roll(range(row_count), 1)})


@pytest.fixture(scope="module")
def imputer():
    return NodeImputer().fit(build_table(0)[1], build_ring())


@pytest.fixture(scope="module")
def later(imputer, tmp_path_factory):
    """A later table's truth and input, and a saved model's completions and intervals for it."""
    imputer.save(directory := tmp_path_factory.mktemp("model"))
    loaded, (truth, table), edges = load(directory), build_table(1), build_ring()
    completions = [loaded.transform(table, edges), *loaded.draw(table, edges, 4)]
    return truth, table, completions, loaded.uncertainty(table, edges)


def merge_uncertainty(cells, name, truth):
    """`truth` with one column of `uncertainty` in the missing cells of its columns."""
    values = cells[name].unstack().reindex(index=truth.index, columns=truth.columns)
    return values.where(values.notna(), truth.astype(object))


def test_the_fitted_imputer_names_each_rule(imputer):
    assert set(imputer.rules_["rule"]) == {
        "owner + family + bank = 100",
        "net + tax = gross",
        "exactly one of east, north, west",
        "ordered <= shipped",
        "shipped <= delivered",
    }


def test_observed_values_never_change(later):
    _, table, completions, _ = later
    for completion in completions:
        pd.testing.assert_frame_equal(completion.mask(table.isna()), table, check_exact=True)


def test_integer_shares_add_up_to_their_constant(later):
    for completion in later[2]:
        assert (completion[SHARES].sum(axis=1) == 100).all()
        assert (completion[SHARES].dtypes == "Int64").all() and completion[SHARES].min().min() >= 0


def test_parts_add_up_to_their_total(later):
    for completion in later[2]:
        np.testing.assert_allclose(completion["net"] + completion["tax"], completion["gross"])
        assert completion[["net", "tax"]].min().min() >= 0


def test_a_one_hot_group_has_exactly_one(later):
    for completion in later[2]:
        assert (completion[REGIONS].sum(axis=1) == 1).all()


def test_a_chain_of_dates_stays_in_order(later):
    for completion in later[2]:
        assert (np.diff(completion[DATES].to_numpy(), axis=1) >= np.timedelta64(0)).all()


@pytest.mark.parametrize("end", ["low", "high"])
def test_interval_ends_stay_in_order(later, end):
    truth, _, _, cells = later
    ends = merge_uncertainty(cells, end, truth[DATES]).apply(pd.to_datetime)
    assert (np.diff(ends.to_numpy(), axis=1) >= np.timedelta64(0)).all()


def test_a_share_interval_leaves_room_for_the_observed_shares(later):
    truth, table, _, cells = later
    highs, remainders = (
        merge_uncertainty(cells, "high", truth[SHARES]),
        100 - table[SHARES].sum(axis=1),
    )
    assert not (highs.gt(remainders, axis=0) & table[SHARES].isna()).any(axis=None)


def test_the_only_missing_part_of_a_sum_is_exact(later):
    truth, table, _, cells = later
    rows = table[SHARES].isna().sum(axis=1) == 1
    for name in ("value", "low", "high"):
        assert (merge_uncertainty(cells, name, truth[SHARES]) == truth[SHARES])[rows].all(axis=None)


def test_constrained_intervals_still_cover(later):
    truth, table, _, cells = later
    names = [*SHARES, *DATES, "net", "tax", "gross"]
    low, high = (merge_uncertainty(cells, end, truth[names]) for end in ("low", "high"))
    covered = (low <= truth[names].astype(object)) & (truth[names].astype(object) <= high)
    assert covered.to_numpy()[table[names].isna()].mean() > 0.88


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_interval_of_a_derived_fraction_allows_for_floating_point_error(dtype):
    truth = np.random.default_rng(0).dirichlet(np.ones(3), ROW_COUNT).astype(dtype)
    x, edges = truth.copy(), build_ring().to_numpy().T
    x[:100, 0] = np.nan
    cells = NodeImputer().fit(x, edges).uncertainty(x, edges)
    assert cells["low"].le(truth[:100, 0]).all() and cells["high"].ge(truth[:100, 0]).all()
    assert (cells["high"] - cells["low"]).max() < 1e-6


def test_one_hot_draws_follow_the_frequencies_and_the_row(imputer):
    truth, _ = build_table(2, 600)
    table = truth.assign(**dict.fromkeys(REGIONS, pd.array([None] * 600, "boolean")))
    (drawn,) = imputer.draw(table, build_ring(600), 1)
    np.testing.assert_allclose(drawn[REGIONS].mean(), truth[REGIONS].mean(), atol=0.1)
    assert drawn["score"][drawn["west"]].mean() > drawn["score"][drawn["east"]].mean() + 0.5


def test_a_later_row_that_violates_the_rules_keeps_its_values(imputer):
    table = build_table(3, 3)[0]
    table.loc[0, SHARES], table.loc[1, SHARES] = [70, 60, None], [1, 2, 3]
    table.loc[0, REGIONS] = [True, True, None]
    table.loc[0, DATES] = pd.to_datetime(["2023-05-01", None, "2023-01-01"])
    actual = imputer.transform(table, build_ring(3))
    pd.testing.assert_frame_equal(actual.mask(table.isna()), table)
    assert actual.loc[0, ["bank", "west"]].tolist() == [0, False]


def test_a_rule_takes_a_value_out_of_the_fitted_range(imputer):
    table = build_table(3, 3)[0]
    table.loc[0, ["net", "tax", "gross"]] = [1e6, 0.5, None]
    table.loc[0, DATES] = pd.to_datetime(["2040-01-01", None, None])
    actual = imputer.transform(table, build_ring(3)).loc[0]
    assert actual["gross"] == 1_000_000.5
    assert actual["ordered"] <= actual["shipped"] <= actual["delivered"]


def test_a_sum_of_integers_still_holds_in_a_later_row_of_fractions(imputer):
    table = build_table(3, 3)[0].astype(dict.fromkeys(SHARES, float))
    table.loc[:1, SHARES] = [[20.5, 30.25, np.nan], [20, np.nan, np.nan]]
    actual = imputer.transform(table, build_ring(3))[SHARES]
    assert actual.loc[0, "bank"] == 49.25
    assert actual.loc[1].sum() == 100 and not (actual.loc[1] % 1).any()


def test_a_baseline_keeps_no_rule():
    table = build_table(0)[1]
    imputer = NodeImputer(imputer="mean")
    actual = imputer.fit_transform(table, build_ring())
    assert imputer.rules_.empty and actual["owner"][table["owner"].isna()].nunique() == 1


@example(14199, 0.0, False)
@given(st.integers(0, 10**6), st.sampled_from([0.0, 1.0]), st.booleans())
def test_a_contingency_table_gets_consistent_margins(seed, step, draw):
    rng = np.random.default_rng(seed)
    cells = rng.integers(20, size=(2, 3, 30)) * (step or 0.37)
    cells[0] = np.sort(cells[0], 0)
    truth = np.vstack([cells.reshape(6, -1), cells.sum(1), cells.sum(0)])
    sums = [[0, 1, 2, 6], [3, 4, 5, 7], [0, 3, 8], [1, 4, 9], [2, 5, 10]]
    rules = [ColumnRule("sum", terms, [1] * (len(terms) - 1) + [-1], 0, 0) for terms in sums]
    rules += [ColumnRule("order", pair, [1, -1], -np.inf, 0) for pair in ([0, 1], [1, 2])]
    domains = {
        n: ColumnDomain(row.min(), row.max(), step, False, []) for n, row in enumerate(truth)
    }
    missing_mask = rng.random(truth.shape) < 0.5
    start = np.where(missing_mask, rng.permuted(truth, axis=1), truth)
    solver = RuleSolver(RuleSet(rules, domains))
    actual = solver.solve(start, missing_mask, rng.random(truth.shape) + 0.1, draw=draw)
    np.testing.assert_array_equal(actual[~missing_mask], truth[~missing_mask])
    for *parts, total in sums:
        np.testing.assert_allclose(actual[parts].sum(0), actual[total], atol=1e-5)
    assert (np.diff(actual[:3], axis=0) >= 0).all() and actual.min() >= 0
    assert not step or not (actual % 1).any()


def test_the_summary_names_the_rules_at_fit_and_later(run, tmp_path, capsys):
    build_table(0)[1][SHARES].to_csv(tmp_path / "nodes.csv", index_label="id")
    build_ring().to_csv(tmp_path / "edges.csv", index=False)
    files = [f"dataset.{name}={tmp_path}/{name}.csv" for name in ("nodes", "edges")]
    tasks = {"out": ["task=impute"], "later": ["task=predict", f"model={tmp_path}/out/model"]}
    for directory, task in tasks.items():
        run("dataset=table", *files, "dataset.id=id", *task, out=tmp_path / directory)
        assert "owner + family + bank = 100" in capsys.readouterr().out
        imputed = pd.read_csv(tmp_path / directory / "imputed.csv")
        assert (imputed[SHARES].sum(axis=1) == 100).all()


def test_a_sum_across_column_groups_holds_in_a_resumed_array_job(run, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.dirichlet(np.ones(9), 100)
    x[rng.random(x.shape) < 0.1] = np.nan
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "edges.npy", build_ring(100).to_numpy())
    files = f"dataset.x={tmp_path}/x.npy", f"dataset.edges={tmp_path}/edges.npy"
    monkeypatch.setattr("mfp_exp.imputation.imputer.GROUP_CELLS", 1)
    monkeypatch.setattr("mfp_exp.imputation.imputer.MIN_NARROWED_FEATURES", 6)
    monkeypatch.setattr("mfp_exp.experiments.tasks.imputed_files.MAX_PLOTTED_COLUMNS", 1)
    finish = ColumnFile.record_block

    def finish_and_exit(file, note):
        finish(file, note)
        if note:
            raise SystemExit(137)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(ColumnFile, "record_block", finish_and_exit)
        run("dataset=arrays", *files, "task=impute", "task.draws=1")
    run("dataset=arrays", *files, "task=impute", "task.draws=1")
    for name in ("features.npy", "draws/features_1.npy"):
        np.testing.assert_allclose(np.load(tmp_path / "out" / name).sum(1), 1)
