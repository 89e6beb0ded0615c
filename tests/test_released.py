"""What a released version stored, and the commands that its docs showed, still work."""

import json

import numpy as np
import pandas as pd
import pytest
from oracles import ROOT, make_job, make_planted_frames

from mfp_exp import load

RELEASED = ROOT / "tests" / "released"
RELEASE_1_OVERRIDES = "dataset=release", f"dataset.path={RELEASED / 'release'}"


def test_a_release_of_format_1_loads_its_stored_arrays():
    graph, manifest = (
        make_job(*RELEASE_1_OVERRIDES).preprocessor.graph,
        json.loads((RELEASED / "release/manifest.json").read_text()),
    )
    stored = np.load(RELEASED / "release" / "features.npy")
    np.testing.assert_array_equal(graph.x, stored[:, : manifest["public_values_start_at"]])
    with np.load(RELEASED / "unprotected" / "graph.npz") as arrays:
        np.testing.assert_array_equal(graph.adjacency.list_edges()[0], arrays["edges"])
        np.testing.assert_array_equal(graph.y, arrays["y"])


def test_a_job_trains_on_a_release_of_format_1(run, tmp_path):
    run(*RELEASE_1_OVERRIDES, "trainer.max_epochs=3")
    actual = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert actual["person"].equals(pd.read_csv(RELEASED / "release" / "ids.csv")["person"])
    assert set(actual["prediction"]) <= {"blue", "'=red"}


def test_a_release_of_format_2_opens_as_its_manifest_says():
    directory = RELEASED / "format_2" / "release"
    graph = make_job("dataset=release", f"dataset.path={directory}").preprocessor.graph
    rows = pd.Index(graph.ids).get_indexer(pd.read_csv(directory / "ids.csv")["person"])
    stored = np.load(directory / "features.npy")
    levels = json.loads((directory / "manifest.json").read_text())["reports"][0]["levels"]
    values = dict(enumerate(np.linspace(900, 1300, levels)))
    expected = [values.get(code, np.nan) for code in stored[:, 0].tolist()]
    np.testing.assert_allclose(graph.x[rows, 0], expected)
    np.testing.assert_array_equal(graph.x[rows, 2:], stored[:, 2:])
    assert graph.feature_names == ["score", "luck", "city=Nice", "city=Åre"]
    assert set(graph.class_names) == {"blue", "=red"} and graph.statistics["edges"] > 0


def test_models_of_format_1_predict_as_they_did():
    nodes, edges, _ = make_planted_frames(60)
    expected = pd.read_csv(RELEASED / "models" / "expected.csv")
    for name in expected:
        # MFP+ magnifies the rounding of its deep blocks, which differs on a GPU.
        model = load(RELEASED / "models" / name).set_params(device="cpu")
        actual = model.predict_proba(nodes, edges)["red"]
        np.testing.assert_allclose(actual, expected[name], atol=1e-3)


def test_an_imputer_of_format_1_imputes_as_it_did():
    nodes, edges, _ = make_planted_frames(60)
    directory = RELEASED / "models"
    expected = pd.read_csv(directory / "expected_others.csv")
    masked_nodes = nodes.assign(f0=nodes["f0"].mask(nodes.index % 3 == 0))
    imputed = load(directory / "imputer").transform(masked_nodes, edges)
    np.testing.assert_allclose(imputed["f0"], expected["f0"], atol=1e-3)
    assert imputed["team"].tolist() == expected["team"].tolist()


def test_a_link_model_of_format_1_predicts_as_it_did():
    nodes, _, _ = make_planted_frames(60)
    directory = RELEASED / "models"
    expected = pd.read_csv(directory / "expected_others.csv")
    pairs = list(zip(nodes["name"], nodes["name"][::-1], strict=True))
    np.testing.assert_allclose(
        load(directory / "links").predict(pairs), expected["link"], atol=1e-3
    )


# Each command appends its last columns and the closing bracket.
AMHERST_CATEGORICAL = "dataset.categorical=[status,gender,major,second_major,dorm,high_school"


@pytest.fixture
def amherst_overrides(data_dir):
    directory = data_dir / "tables" / "facebook100_amherst"
    files = (f"dataset.{name}={directory}/{name}.csv" for name in ("nodes", "edges"))
    return "dataset=table", *files, "dataset.id=node_id"


def test_the_amherst_classification_command_is_accurate(run, amherst_overrides):
    (record,) = run(
        *amherst_overrides,
        "dataset.label=year",
        "method=mfp_plus",
        f"{AMHERST_CATEGORICAL}]",
        "task.scores_only=true",
    )
    assert record["metrics"]["accuracy"] > 0.85


def test_the_amherst_imputation_command_outperforms_the_baseline(run, amherst_overrides, tmp_path):
    (record,) = run(*amherst_overrides, "task=impute", f"{AMHERST_CATEGORICAL},year]")
    assert not pd.read_csv(tmp_path / "out" / "imputed.csv").isna().any().any()
    year, dorm = (record["metrics"]["columns"][name] for name in ("year", "dorm"))
    assert year["graph_error"] < 0.2 < 0.75 < year["simple_error"]
    assert dorm["graph_error"] < dorm["simple_error"] - 0.15
