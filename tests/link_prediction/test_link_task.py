import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from oracles import make_job as build_job

from mfp_exp import LinkPredictor, load
from mfp_exp.data.adjacency import Adjacency
from mfp_exp.experiments.tasks import link
from mfp_exp.link_prediction.features import PairFeatureExtractor
from mfp_exp.link_prediction.split import split_edges

SMALL_JOB = ("task=link", "dataset.num_nodes=150", "dataset.num_features=6", "sparsity=0.5")


@pytest.mark.parametrize(
    "overrides",
    [
        (),
        ("method=fp", "dataset.directed=true", "method.gamma=3"),
        ("method=fp", "classifier=gae", "classifier.epochs=3"),
    ],
)
def test_test_edges_do_not_leak_into_features_or_scores(overrides, monkeypatch):
    """Changing the test edges also changes which non-edges are sampled for the evaluation."""
    job, recorded = build_job(*SMALL_JOB, *overrides), []
    graph, extract, evaluate = job.preprocessor.graph, PairFeatureExtractor.__call__, link._evaluate
    split = split_edges(graph.adjacency, 0, 0.05, 0.1)
    probe_pairs = np.indices((graph.num_nodes,) * 2).reshape(2, -1)[:, ::7]

    def record_features(self, pairs):
        recorded.append((features := extract(self, pairs)).x)
        return features

    def record_scores(job, split, scorer, suggestion_count):
        training_count = len(recorded)
        result = evaluate(job, split, scorer, suggestion_count)
        del recorded[training_count:]
        recorded.append(scorer(probe_pairs))
        return result

    def trace_job(split, y):
        edges = np.hstack([split.train.list_edges()[0], split.validation, split.test])
        adjacency = Adjacency.from_edges(edges, graph.num_nodes, directed=graph.adjacency.directed)
        monkeypatch.setattr(link, "split_edges", lambda *_: split)
        recorded.clear()
        preprocessor = replace(job.preprocessor, graph=replace(graph, adjacency=adjacency, y=y))
        link.link(replace(job, preprocessor=preprocessor))
        return b"".join(array.tobytes() for array in recorded)

    monkeypatch.setattr(PairFeatureExtractor, "__call__", record_features)
    monkeypatch.setattr(link, "_evaluate", record_scores)
    expected = trace_job(split, graph.y)
    other_test = split._replace(test=np.stack([split.test[0], np.roll(split.test[1], 1)]))
    assert trace_job(other_test, graph.y[::-1].copy()) == expected
    # A positive control: the trace changes when a training edge is removed.
    smaller_train = split._replace(train=split_edges(split.train, 0, 0, 0.003).train)
    assert trace_job(smaller_train, graph.y) != expected


@pytest.fixture
def dataset(tables, tmp_path):
    """The overrides that read the training edges from a CSV file."""
    tables.edges.to_csv(tmp_path / "edges.csv", index=False)
    return "dataset=table", f"dataset.edges={tmp_path}/edges.csv"


@pytest.fixture(scope="module")
def edge_model(tables):
    return LinkPredictor().fit(tables.edges)


@pytest.fixture
def predict_task(edge_model, dataset, tmp_path):
    """The overrides that apply a saved `edge_model`."""
    edge_model.save(tmp_path / "model")
    return "task=predict", f"model={tmp_path}/model", *dataset


def test_the_task_finds_held_out_edges(run, dataset):
    (record,) = run("task=link", *dataset, "task.scores_only=true")
    assert record["metrics"]["auc"] > 0.95 and record["metrics"]["mrr"] > 0.3


def test_the_task_writes_the_model_and_suggestions_of_fit(run, dataset, edge_model, tmp_path):
    run("task=link", *dataset, "task.suggestions=3")
    out, expected = tmp_path / "out", edge_model.suggest(3)
    pd.testing.assert_frame_equal(load(out / "model").suggest(3), expected, check_dtype=False)
    assert pd.read_parquet(out / "links.parquet")["target"].tolist() == expected["target"].tolist()
    # The ids start with "=", which the CSV file escapes.
    assert pd.read_csv(out / "links.csv")["target"].tolist() == ("'" + expected["target"]).tolist()


@pytest.mark.parametrize(
    ("encoding", "overrides"),
    [
        ("utf-8", ()),
        ("utf-8", ("dataset.encoding=cp1252",)),
        ("cp1252", ("dataset.encoding=cp1252",)),
        ("utf-16", ("dataset.encoding={edges:utf-16}",)),
    ],
)
def test_pairs_are_read_in_the_dataset_encoding(
    run, predict_task, edge_model, scorable_pairs, tmp_path, encoding, overrides
):
    scorable_pairs.to_csv(tmp_path / "my pairs.csv", index=False, encoding=encoding)
    run(*predict_task, f"task.pairs={tmp_path}/my pairs.csv", *overrides)
    actual = pd.read_csv(tmp_path / "out" / "links.csv")["score"]
    np.testing.assert_allclose(actual, edge_model.predict(scorable_pairs), rtol=1e-5)


def test_pairs_match_ids_with_decomposed_accents(
    run, predict_task, edge_model, scorable_pairs, tmp_path
):
    text = unicodedata.normalize("NFD", scorable_pairs.to_csv(index=False))
    (tmp_path / "pairs.csv").write_text(text, "utf-8")
    run(*predict_task, f"task.pairs={tmp_path}/pairs.csv")
    actual = pd.read_csv(tmp_path / "out" / "links.csv")["score"]
    np.testing.assert_allclose(actual, edge_model.predict(scorable_pairs), rtol=1e-5)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_written_suggestions_can_be_scored_as_pairs(run, predict_task, tmp_path, suffix):
    run(*predict_task, "task.suggestions=3")
    expected = pd.read_parquet(tmp_path / "out" / "links.parquet").drop(columns="rank")
    run(*predict_task, f"task.pairs={tmp_path}/out/links.{suffix}", out=tmp_path / "scored")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "scored" / "links.parquet"), expected)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_pairs_file_is_not_overwritten(run_failing, dataset, scorable_pairs, tmp_path, suffix):
    path = tmp_path / "out" / f"links.{suffix}"
    path.parent.mkdir()
    getattr(scorable_pairs, f"to_{suffix}")(path, index=False)
    assert "is an input" in run_failing("task=link", *dataset, f"task.pairs={path}")


def test_a_node_task_rejects_a_link_classifier(run_failing):
    assert "needs task=link" in run_failing("classifier=pairs", "method=zero")
