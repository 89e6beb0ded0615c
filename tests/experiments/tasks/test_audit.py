import numpy as np
import pytest
import torch
from oracles import make_dense_adjacency, make_random_case, write_people_table

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.methods.noise import Noise
from mfp_exp.privacy.edge_recovery import measure_edge_recovery
from mfp_exp.privacy.exposure import compute_column_exposure

GRAPH = ("task=audit", "dataset.num_nodes=600", "dataset.num_features=6", "sparsity=0.9")


@pytest.fixture
def no_figure(monkeypatch):
    monkeypatch.setattr("mfp_exp.experiments.tasks.audit.draw_audit", lambda *_: None)


@pytest.mark.parametrize(
    ("method", "metric"),
    [("mfp", "repeats_fraction"), ("zero", "residual_fraction"), ("mfp_plus", "copied_fraction")],
)
def test_the_audit_detects_each_kind_of_leak(run, capsys, tmp_path, method, metric):
    (record,) = run(*GRAPH, f"method={method}")
    assert record["metrics"][metric] > (0.7 if method == "zero" else 0.99)
    assert "Verdict: LEAKS." in capsys.readouterr().out
    assert (tmp_path / "out" / "audit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("planted", [False, True])
def test_the_audit_reports_a_leak_only_if_one_is_planted(
    run, capsys, tmp_path, monkeypatch, no_figure, planted
):
    frame, table = write_people_table(tmp_path, count=1000)
    features = Noise.features

    def compute_leaky_features(method, observed):
        output = features(method, observed)
        output[:, -1] += 3 * planted * output.new_tensor(frame["luck"].fillna(0).to_numpy())
        return output

    monkeypatch.setattr(Noise, "features", compute_leaky_features)
    (record,) = run(
        *table, "task=audit", "task.sensitive=luck", "method=noise", "method.width=30", "gamma=0"
    )
    metrics = record["metrics"]
    assert metrics["recovered_fraction"] == metrics["copied_fraction"] == 0
    assert metrics["sensitive_graph"] < 0.05
    assert metrics["sensitive_output"] > 0.8 if planted else metrics["sensitive_output"] < 0.05
    assert ("LEAKS" in capsys.readouterr().out) == planted


def test_the_advantage_grows_with_epsilon_within_its_bound(run, no_figure):
    settings = (
        "task=audit",
        "method=private_mfp",
        "dataset.num_features=2",
        "dataset.bounds=[-0.1,0.1]",
    )
    low, high = (run(*settings, f"epsilon={epsilon}")[0]["metrics"] for epsilon in (1, 8))
    assert low["recovered_fraction"] == high["recovered_fraction"] == 0
    assert (
        0.1
        < low["advantage"]
        < low["advantage_bound"]
        < high["advantage"]
        < high["advantage_bound"]
    )


@pytest.mark.parametrize(
    ("settings", "category", "source"),
    [
        (("epsilon=0",), "EXPOSED BY THE GRAPH", "graph"),
        (("epsilon=1", "dataset.public=[team]"), "LEAKS IN PART", "public columns"),
        (("epsilon=1", "dataset.label=team"), "EXPOSED BY THE LABELS", "labels"),
        (("epsilon=14",), "LEAKS IN PART", "reports"),
    ],
)
def test_the_verdict_leads_with_the_worst_source(
    run, capsys, tmp_path, no_figure, settings, category, source
):
    declared = (
        "dataset.bounds={score:[900,1300],luck:[-3,3]}",
        "dataset.categories={city:[Åre,Nice]}",
    )
    table = write_people_table(tmp_path, count=1000)[1]
    (record,) = run(*table, "task=audit", "method=private_mfp", *declared, *settings)
    verdict = capsys.readouterr().out.strip().splitlines()[0]
    assert verdict.startswith(f"Verdict: {category}. ") and f"from the {source}" in verdict
    assert set(record["metrics"]["columns"]) == {"score", "city", "luck"}
    assert record["metrics"]["columns"]["luck"]["strengths"]["graph"] == 0


def test_only_views_reveal_the_edges(run, monkeypatch):
    figures = []
    monkeypatch.setattr(
        "mfp_exp.experiments.report.audit.add_legend", lambda figure, _: figures.append(figure)
    )
    settings = ("method=private_mfp", "task.views=true", "method.width=32", "method.depth=1")
    edges = run(*GRAPH[:3], *settings, "method.aim=false")[0]["metrics"]["edges"]
    assert edges["reports"]["strength"] == 0 and edges["views"]["strength"] > 0.2
    assert "ε = 1" in figures[0].get_suptitle()


def test_edge_recovery_counts_neighbours_among_the_ten_nearest_rows():
    x, pairs = make_random_case(60, edges=300, missing=0)
    adjacency = make_dense_adjacency(pairs, 60) * (1 - np.eye(60))
    x = (x + adjacency @ x).astype("f4")
    nearest = np.linalg.norm(x[:, None] - x, axis=2).argsort(1)[:, 1:11]
    actual = measure_edge_recovery(x, Adjacency.from_edges(pairs, 60), 0)
    expected = np.take_along_axis(adjacency, nearest, 1).mean(), adjacency.sum() / 60 / 59
    assert actual[:2] == pytest.approx(expected)


def test_mfp_on_cora_leaks_its_retained_entries(run, data_dir, no_figure):
    (record,) = run("task=audit", "dataset=cora")
    assert (
        min(record["metrics"]["recovered_fraction"], record["metrics"]["recovered_precision"])
        > 0.99
    )


def test_exposure_takes_each_columns_nearest_view():
    random = np.random.default_rng(0)
    x, views = random.normal(size=(50, 4)), random.normal(size=(3, 50, 4))
    views[1, :, 0], views[:, :, 3] = -2 * x[:, 0], 5
    actual = compute_column_exposure(torch.tensor(x), torch.tensor(np.hstack(views)))
    np.testing.assert_allclose(actual["rmse"], np.sqrt(((views - x) ** 2).mean(1)).min(0))
    correlations = [
        max((np.corrcoef(v[:, c], x[:, c])[0, 1] for v in views), key=abs) for c in (1, 2)
    ]
    np.testing.assert_allclose(actual["correlation"], [-1, *correlations, 0], atol=1e-9)
    assert actual["standardised_rmse"][3] == pytest.approx(1)


@pytest.mark.parametrize(
    ("id_order", "settings", "is_exposed"),
    [
        ("sorted", ("method=private_mfp",), True),
        ("sorted", ("method=private_mfp", "task.random_ids=true"), False),
        ("shuffled", ("method=private_mfp",), False),
        ("shuffled", ("method=noise", "method.width=4"), True),
    ],
)
def test_the_audit_infers_columns_from_ids_or_row_order(
    run, capsys, tmp_path, no_figure, id_order, settings, is_exposed
):
    frame, table = write_people_table(tmp_path, count=400)
    frame = frame[["person", "luck"]].fillna(0).sort_values("luck")
    if id_order == "sorted":
        frame["person"] = sorted(frame["person"])
    frame.to_csv(table[1].partition("=")[2], index=False)
    run(*table, "task=audit", "epsilon=0.1", "dataset.bounds={luck:[-3,3]}", *settings)
    verdict = capsys.readouterr().out.strip().splitlines()[0]
    assert ("'luck' can be inferred from the ids and positions" in verdict) == is_exposed


def test_the_record_holds_rounded_scores(run, no_figure):
    metrics = run(*GRAPH, "method=fp")[0]["metrics"]
    scores = [
        score for column in metrics["columns"].values() for score in column["scores"].values()
    ]
    assert any(scores) and scores == [round(score, 3) for score in scores]
