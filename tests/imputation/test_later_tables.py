import numpy as np
import pandas as pd
import pytest

from mfp_exp import NodeImputer, load

pytestmark = pytest.mark.filterwarnings("ignore:Node columns not used")

ROW_COUNT = 60
EDGES = pd.DataFrame({"source": range(ROW_COUNT), "target": np.roll(range(ROW_COUNT), 1)})


@pytest.fixture
def truth():
    x = np.random.default_rng(0).normal(size=ROW_COUNT)
    return pd.DataFrame({"x": x, "y": 3 * x + 10})


def hide_first_rows(table, name):
    return table.assign(**{name: table[name].mask(table.index < 8)})


@pytest.mark.parametrize("as_array", [False, True])
def test_a_column_that_was_empty_at_fit_is_imputed_later(truth, as_array, tmp_path):
    convert = np.asarray if as_array else pd.DataFrame
    edges = EDGES.to_numpy().T if as_array else EDGES
    NodeImputer().fit(convert(truth.assign(y=np.nan)), edges).save(tmp_path)
    later = convert(hide_first_rows(truth, "y"))
    expected = NodeImputer().fit_transform(later, edges)
    np.testing.assert_allclose(load(tmp_path).transform(later, edges), expected, equal_nan=False)


def test_a_column_that_was_empty_at_fit_keeps_its_declared_kind(truth):
    imputer = NodeImputer(categorical=["y"]).fit(truth.assign(y=np.nan), EDGES)
    later = hide_first_rows(truth.assign(y=np.resize([10, 50, 90], ROW_COUNT)), "y")
    assert set(imputer.transform(later, EDGES)["y"]) == {10, 50, 90}


def test_a_column_that_was_empty_at_fit_obeys_its_rules_later(truth):
    imputer = NodeImputer().fit(truth.assign(y=np.nan), EDGES)
    actual = imputer.transform(hide_first_rows(truth.assign(y=7 - truth["x"]), "y"), EDGES)
    np.testing.assert_allclose(actual.sum(axis=1), 7)


def test_a_column_that_was_empty_at_fit_may_stay_empty_or_be_absent(truth):
    imputer = NodeImputer().fit(truth.assign(y=np.nan), EDGES)
    assert imputer.transform(truth.assign(y=np.nan), EDGES)["y"].isna().all()
    assert imputer.transform(hide_first_rows(truth[["x"]], "x"), EDGES)["x"].notna().all()


def test_the_summary_names_a_column_that_was_empty_at_fit(run, truth, tmp_path, capsys):
    EDGES.to_csv(tmp_path / "edges.csv", index=False)
    truth.assign(y=np.nan).to_csv(tmp_path / "first.csv", index_label="id")
    hide_first_rows(truth, "y").to_csv(tmp_path / "later.csv", index_label="id")
    common = "dataset=table", f"dataset.edges={tmp_path}/edges.csv", "dataset.id=id"
    run(*common, f"dataset.nodes={tmp_path}/first.csv", "task=impute")
    later = f"dataset.nodes={tmp_path}/later.csv", "task=predict", f"model={tmp_path}/out/model"
    run(*common, *later, out=tmp_path / "later")
    assert "own values: y" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "later/imputed.csv")["y"].corr(truth["y"], min_periods=60) > 0.95


@pytest.mark.filterwarnings("ignore:Column 'x' holds")
def test_an_undeclared_sentinel_is_not_imputed(truth, tmp_path):
    truth.loc[:3, "x"] = [999, 999, -77, np.nan]
    NodeImputer(missing=[-77]).fit(truth, EDGES).save(tmp_path)
    imputer = load(tmp_path)
    for actual in imputer.transform(truth, EDGES), *imputer.draw(truth, EDGES, 1):
        assert actual["x"][:2].tolist() == [999, 999] and actual["x"][2:4].abs().max() < 5
    assert imputer.uncertainty(truth, EDGES).index.tolist() == [(2, "x"), (3, "x")]


def test_a_sentinel_that_was_declared_missing_is_imputed(truth):
    truth.loc[:1, "x"] = 999
    actual = NodeImputer(missing=[999.0]).fit(truth, EDGES).transform(truth, EDGES)
    assert actual["x"].abs().max() < 5


@pytest.mark.filterwarnings("ignore:The model was not fitted on")
def test_an_unseen_word_in_a_boolean_column_stays(truth):
    table = truth.assign(member=np.where(truth["x"] > 0, "yes", "no"))
    imputer = NodeImputer().fit(table, EDGES)
    table.loc[:1, "member"] = ["maybe", None]
    actual = imputer.transform(table, EDGES)["member"]
    assert actual[0] == "maybe" and actual[1] in ("yes", "no")
