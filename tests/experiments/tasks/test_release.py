import json
import shutil
from random import Random, SystemRandom

import numpy as np
import pandas as pd
import pytest
from oracles import TINY, make_job, make_random_case, write_people_table

from mfp_exp import InputError, private_multi_view
from mfp_exp.privacy.estimates import estimates
from mfp_exp.privacy.mechanism import SYSTEM_RANDOMNESS
from mfp_exp.propagation.out_of_core.workspace import Workspace

DECLARED = ("dataset.bounds={score:[900,1300]}", "dataset.categories={city:[Åre,Nice]}")
LINEAR = ("classifier=linear", "task.scores_only=true")
VIEWS = (*TINY, "task.views=true", "method.width=8")


@pytest.fixture
def release(run, tmp_path, monkeypatch):
    """Release with fixed randomness, and return the release's directory."""

    def make_release(*arguments, name="out"):
        monkeypatch.setattr("mfp_exp.experiments.tasks.release.SYSTEM_RANDOMNESS", Random(0))
        run(*arguments, "task=release", out=tmp_path / name)
        return tmp_path / name / "release"

    return make_release


def read_release(directory):
    return json.loads((directory / "manifest.json").read_text()), np.load(
        directory / "features.npy"
    )


def test_a_release_holds_the_declared_columns(release, tmp_path, capsys):
    frame, table = write_people_table(tmp_path)
    directory = release(*table, *DECLARED)
    output = capsys.readouterr().out
    assert "'luck'" in output and "guarantee is local" in output
    names = {path.name for path in directory.iterdir()}
    assert names == {"features.npy", "ids.csv", "ids.json", "manifest.json"}
    manifest, features = read_release(directory)
    assert (manifest["format"], manifest["epsilon"], manifest["guarantee"]) == (2, 1, "local")
    assert manifest["left_out"] == ["team", "luck"]
    assert manifest["columns"] == [
        {"name": "score", "sensitivity": "private", "bounds": [900, 1300]},
        {"name": "city", "sensitivity": "private", "categories": ["Åre", "Nice"]},
    ]
    assert json.loads((directory / "ids.json").read_text()) == {"person": sorted(frame["person"])}
    assert features.shape == (240, 2) and (np.isin(features, (-1, 0, 1, 2)).sum(1) == 1).all()


def test_a_release_is_never_overwritten(release, run_failing, tmp_path):
    arguments = *write_people_table(tmp_path)[1], *DECLARED
    directory = release(*arguments)
    _, features = read_release(directory)
    assert "spends epsilon again" in run_failing(*arguments, "task=release")
    np.testing.assert_array_equal(read_release(directory)[1], features)


def test_a_release_draws_from_the_operating_system(run, tmp_path):
    arguments, unsampled_masks = (*write_people_table(tmp_path)[1], "task=release", *DECLARED), []
    for name in "ab":
        run(*arguments, out=tmp_path / name)
        unsampled_masks.append(np.isnan(read_release(tmp_path / name / "release")[1]))
    assert np.not_equal(*unsampled_masks).mean() > 0.3
    assert isinstance(SYSTEM_RANDOMNESS, SystemRandom)


@pytest.fixture
def aimed_release(release, tmp_path):
    return release(*write_people_table(tmp_path)[1], "dataset.label=team", *DECLARED, "epsilon=6")


def test_an_aimed_release_accounts_for_all_of_epsilon(capsys, aimed_release):
    assert "guarantee is central" in capsys.readouterr().out
    manifest, features = read_release(aimed_release)
    assert (manifest["guarantee"], features.shape) == ("central", (240, 1))
    assert sum(part["epsilon"] for part in manifest["budget"]) == pytest.approx(6)
    assert sum(part["share"] for part in manifest["budget"]) == pytest.approx(1)


def test_an_aimed_release_has_no_estimates(aimed_release):
    with pytest.raises(InputError, match=r"method\.aim=false"):
        estimates(aimed_release)


@pytest.mark.parametrize("label_file", ["graph.npz", "labels.npz", "labels.csv"])
def test_an_aimed_release_trains_with_any_source_of_labels(
    aimed_release, run, tmp_path, label_file
):
    arguments = "dataset=release", f"dataset.path={aimed_release}", *LINEAR
    for path in aimed_release.with_name("unprotected").iterdir():
        if path.name != label_file:
            path.unlink()
    if label_file == "labels.csv":
        write_people_table(tmp_path)[0][["team", "person"]][:40:-1].to_csv(
            tmp_path / label_file, index=False
        )
        arguments += f"dataset.nodes={tmp_path / label_file}", "dataset.label=team"
    (record,) = run(*arguments, out=tmp_path / "trained")
    assert record["metrics"]["accuracy"] > 0.75
    assert (record["graph"]["edges"] > 0) == (label_file == "graph.npz")


def test_training_on_a_release_requires_labels(aimed_release, run_failing):
    shutil.rmtree(aimed_release.with_name("unprotected"))
    assert "labels: set dataset.label" in run_failing(
        "dataset=release", f"dataset.path={aimed_release}"
    )


def release_numeric_label(release, table):
    """Return the overrides that load a release whose label is a number."""
    declared = (DECLARED[1], "dataset.bounds={luck:[-3,3]}", "dataset.public=[team]")
    return "dataset=release", f"dataset.path={release(*table, 'dataset.label=score', *declared)}"


def test_a_release_aimed_at_a_number_trains_a_regressor(release, run, tmp_path):
    opened = release_numeric_label(release, write_people_table(tmp_path)[1])
    (record,) = run(*opened, *LINEAR, "dataset.use_graph=false", out=tmp_path / "trained")
    assert record["metrics"]["r2"] > 0.6 and record["graph"]["edges"] == 0


def test_a_public_column_can_be_the_recipients_label(release, tmp_path):
    frame, table = write_people_table(tmp_path)
    opened = release_numeric_label(release, table)
    graph = make_job(*opened, "dataset.label=team").preprocessor.graph
    teams = pd.Series(np.append(graph.class_names, "")[graph.y], graph.ids)
    assert teams[frame["person"]].tolist() == frame["team"].fillna("").tolist()
    assert graph.feature_names == ["score_1"]


@pytest.mark.parametrize("settings", [("epsilon=0",), ("dataset.label=team",)])
def test_only_the_reports_depend_on_private_input(release, tmp_path, settings):
    frame, table = write_people_table(tmp_path)
    command = (*table, *DECLARED, "dataset.public=[luck]", *settings)
    first = release(*command, name="a")
    (tmp_path / "edges.csv").write_text("source,target\np000,p001\n")
    rewired = release(*command, name="b")
    changed = frame.assign(score=["?", "1.250,5", None] * 80, city=["Oslo", None, "Nice"] * 80)
    changed.to_csv(table[1].partition("=")[2], index=False)
    other = release(*command, name="c")
    for path in first.iterdir():
        assert path.read_bytes() == (rewired / path.name).read_bytes()
        is_equal = path.name != "features.npy" or "epsilon=0" in settings
        assert (path.read_bytes() == (other / path.name).read_bytes()) == is_equal
    np.testing.assert_array_equal(
        read_release(other)[1][:, -1], frame.sort_values("person")["luck"].astype("f4")
    )


def test_the_estimates_cover_the_true_statistics(release, run, tmp_path):
    frame, table = write_people_table(tmp_path)
    directory = release(*table, *DECLARED, "epsilon=12", "method.weights={score:2}")
    assert [query["epsilon"] for query in read_release(directory)[0]["reports"]] == [8, 4]
    run("dataset=release", f"dataset.path={directory}", "task=estimate", "task.confidence=0.99")
    statistics = pd.read_csv(tmp_path / "out" / "estimates.csv").set_index(["statistic", "column"])
    mean, frequencies = (
        statistics.loc["mean"].iloc[0],
        statistics.loc["share"].set_index("category"),
    )
    assert mean["high"] - 15 < mean["low"] < frame["score"].mean() < mean["high"]
    assert (
        frequencies.loc["Nice", "low"]
        < (frame["city"] == "Nice").mean()
        < frequencies.loc["Nice", "high"]
    )


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("dataset.bounds={score:[0,1]}", "dataset.bounds clips every value of 'score'"),
        ("dataset.bounds={city:[0,1]}", "dataset.bounds matches no cell of column 'city'"),
        ("dataset.categories={city:[Oslo,Rome]}", "dataset.categories matches no cell"),
    ],
)
def test_an_unmatched_declaration_is_released_with_a_warning(
    release, tmp_path, capsys, declaration, message
):
    directory = release(*write_people_table(tmp_path)[1], declaration)
    output = capsys.readouterr()
    assert f"WARNING: {message}" in output.out and f"warning: {message}" in output.err
    assert message not in (directory / "manifest.json").read_text()


def test_with_nothing_declared_no_column_is_used(release, tmp_path):
    directory = release(*write_people_table(tmp_path)[1], "dataset.label=team")
    manifest = read_release(directory)[0]
    assert (manifest["columns"], manifest["mechanism"]["reports_per_node"]) == ([], 0)
    assert manifest["left_out"] == ["score", "city", "luck"]
    assert make_job("dataset=release", f"dataset.path={directory}").preprocessor.graph.x.shape == (
        240,
        0,
    )


def test_views_come_with_a_warning(release, capsys):
    directory = release(*VIEWS)
    assert "shows the graph" in capsys.readouterr().out
    assert "shows the graph" in str(read_release(directory)[0]["not_protected"])


def test_a_recipient_without_edges_reads_the_views(release):
    directory = release(*VIEWS)
    opened = "dataset=release", f"dataset.path={directory}", "dataset.use_graph=false"
    np.testing.assert_array_equal(
        make_job(*opened).preprocessor.graph.x, np.load(directory / "views.npy")
    )


def test_an_out_of_core_release_equals_one_in_memory(release, monkeypatch):
    expected = release(*VIEWS, name="a")
    monkeypatch.setattr(Workspace, "fits_in_memory", lambda *_: False)
    actual = release(*VIEWS, name="b")
    for name in ("features.npy", "views.npy"):
        assert (actual / name).read_bytes() == (expected / name).read_bytes()


def test_a_release_of_coded_categories_equals_that_of_indicators(release, tmp_path, monkeypatch):
    arguments = (
        *write_people_table(tmp_path)[1],
        "dataset.label=team",
        "epsilon=6",
        "dataset.public=[score]",
    )
    arguments += (f"dataset.categories={{city:[Åre,Nice,{','.join(map(str, range(600)))}]}}",)
    expected = release(*arguments, name="a")
    monkeypatch.setattr("mfp_exp.data.coded_matrix.MIN_ADDED_ENTRIES", 0)
    actual = release(*arguments, name="b")
    for name in ("features.npy", "manifest.json"):
        assert (actual / name).read_bytes() == (expected / name).read_bytes()


def test_a_forecast_lies_between_no_features_and_true_ones(run, tmp_path, capsys):
    settings = ("task=forecast", "task.epsilons=[6,0.1]", "task.repeats=2", "task.use_graph=false")
    run(
        *write_people_table(tmp_path)[1],
        "dataset.label=team",
        *DECLARED,
        *settings,
        "classifier=linear",
    )
    table = pd.read_csv(tmp_path / "out" / "forecast.csv")
    assert table["epsilon"].tolist() == [0, 0.1, 6, np.inf]
    baseline, low_epsilon, high_epsilon, true_features = table["auc"]
    assert max(baseline, low_epsilon) < 0.7 < 0.8 < high_epsilon < true_features
    assert table["gain"].tolist() == pytest.approx(table["auc"] - baseline, abs=1e-5)
    assert "for the owner alone" in capsys.readouterr().out
    assert {path.name for path in (tmp_path / "out").glob("f*")} == {
        "forecast.csv",
        "forecast.png",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("method=mfp",), "private_mfp"),
        (("-m", "seed=0,1"), "swept"),
        (("sparsity=by_value",), "by_value"),
        (("dataset.bounds=[1,1]",), "low below high"),
    ],
)
def test_an_unsafe_release_is_rejected(run_failing, arguments, message):
    assert message in run_failing(*TINY, "task=release", *arguments)


def test_private_multi_view_draws_new_noise_at_each_call():
    x, pairs = make_random_case(200)
    first, second = (private_multi_view(x, pairs, bounds=(-2, 2), width=8) for _ in range(2))
    assert len(np.unique(np.abs(first[:, :5]))) == 2
    assert (first[:, :5] != second[:, :5]).any(1).mean() > 0.5


def test_private_multi_view_has_only_structure_at_epsilon_zero():
    x, pairs = make_random_case(200)
    assert private_multi_view(x, pairs, bounds=(-2, 2), epsilon=0, width=8).shape == (200, 24)


def test_private_multi_view_requires_bounds_for_each_column():
    with pytest.raises(InputError, match=r"bounds .* pairs"):
        private_multi_view(*make_random_case(200), bounds=[(0, 1), (0, 1)])


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("method.weights={age:2}", "has no column 'age'"),
        ("method.aim=true", "20 or more labels"),
    ],
)
def test_an_invalid_setting_spends_nothing(run_failing, tmp_path, declaration, message):
    assert message in run_failing(*write_people_table(tmp_path)[1], "task=release", declaration)
    assert not list(tmp_path.glob("out/**/*.npy"))
