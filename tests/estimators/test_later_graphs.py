"""Which labels a fitted model uses on a later graph."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from oracles import make_planted_data, make_planted_frames
from torch_geometric.data import Data

from mfp_exp import LinkPredictor, NodeClassifier, NodeRegressor, load
from mfp_exp.learners import LP, Ensemble
from mfp_exp.learners.tabular.linear import Linear
from mfp_exp.methods import MFP

NODES, EDGES, TRUTH = make_planted_frames()
LINEAR = Ensemble(members={"linear": Linear()}, gnn=None)
LABEL_READERS = {
    "ensemble": {"classifier": LINEAR},
    "lp": {"method": "lp"},
    "plus": {"method": "fp", "classifier": "plus"},
    "nfa_labels": {"method": "nfa_labels"},
    "private": {"method": "private_mfp", "classifier": LINEAR, "bounds": {"f0": [-3, 3]}},
}
UNMATCHED = "have the number of a fitted node"


def predict_outputs(model, *inputs):
    return getattr(model, "predict_proba", model.predict)(*inputs)


@pytest.mark.parametrize("kind", [NodeClassifier, NodeRegressor])
@pytest.mark.parametrize("learner", LABEL_READERS)
def test_new_labels_join_the_fitted_labels(kind, learner):
    truth = TRUTH if kind is NodeClassifier else TRUTH.map({"blue": 1.0, "green": 2.0, "red": 4.0})
    truth = truth.reset_index(drop=True)
    nodes = NODES.assign(team=truth.where(NODES["team"].notna()))
    settings = {"trainer": {"max_epochs": 2}, "device": "cpu", **LABEL_READERS[learner]}
    model = kind("team", "name", **settings).fit(nodes, EDGES)
    is_new = nodes["team"].isna() & (nodes.index < 100)
    with_all = nodes.assign(team=truth.where(nodes["team"].notna() | is_new))
    actual = predict_outputs(model, nodes.assign(team=truth.where(is_new)), EDGES)
    assert actual.equals(predict_outputs(model, with_all, EDGES))
    assert not actual.equals(predict_outputs(model, nodes, EDGES))


def test_the_inputs_label_wins_over_the_fitted_one():
    corrected = NODES.assign(team=NODES["team"].mask(TRUTH.to_numpy() == "red", "blue"))
    corrected.loc[(NODES["team"] == "red").idxmax(), "team"] = "red"
    only_corrections = corrected.assign(team=corrected["team"].where(TRUTH.to_numpy() == "red"))
    model, oracle = (NodeClassifier("team", "name", method=LP()) for _ in range(2))
    actual = model.fit(NODES, EDGES).predict_proba(only_corrections, EDGES)
    assert actual.equals(oracle.fit(corrected, EDGES).predict_proba(corrected, EDGES))


def generate_arrays(seed):
    """Features, edges and labels, with the classes in no pattern of the row numbers."""
    data, order = make_planted_data(seed=seed), np.random.default_rng([seed, 1]).permutation(150)
    return data.x.numpy()[order], np.argsort(order)[data.edge_index], data.y.numpy()[order]


def build_frames(x, edges, y=None, first_id=0):
    nodes = pd.DataFrame(x, first_id + np.arange(len(x))).add_prefix("f")
    links = pd.DataFrame(first_id + edges.T, columns=["source", "target"])
    return (nodes if y is None else nodes.assign(y=y)), links


def build_data(x, edges, y=None):
    labels = None if y is None else torch.tensor(y)
    return (Data(torch.tensor(x), torch.tensor(edges), y=labels),)


def build_networkx(x, edges, y=None):
    network = nx.Graph()
    network.add_nodes_from(build_frames(x, edges, y)[0].to_dict("index").items())
    network.add_edges_from(edges.T.tolist())
    return (network,)


def build_frames_with_ids(x, edges, y=None):
    nodes, links = build_frames(x, edges, y, first_id=1)
    return nodes.rename_axis("id"), links


def build_arrays(x, edges, y=None):
    return x, edges, y


FORMS = [build_arrays, build_data, build_frames, build_frames_with_ids, build_networkx]
FITTED, SEPARATE = generate_arrays(0), generate_arrays(1)


@pytest.mark.parametrize("build", FORMS)
def test_a_separate_graph_gets_no_fitted_label(build):
    model = NodeClassifier("y", method=LP()).fit(*build(*FITTED))
    with pytest.warns(UserWarning, match=f"150 row.* {UNMATCHED}"):
        probabilities = model.predict_proba(*build(*SEPARATE[:2]))
    np.testing.assert_allclose(probabilities, 1 / 3, atol=1e-6)


@pytest.mark.parametrize("build", FORMS)
def test_a_grown_graph_keeps_the_fitted_labels(build, tmp_path):
    x, edges, y = FITTED
    old_edges = edges[:, (edges < 120).all(0)]
    NodeClassifier("y", method=LP()).fit(*build(x[:120], old_edges, y[:120])).save(tmp_path)
    later_x = np.where(np.random.default_rng(0).random(x.shape) < 0.2, np.nan, x)
    later_edges = edges[:, edges.sum(0) % 10 > 0]
    labels = np.where(np.arange(150) < 120, y, -1)
    oracle = NodeClassifier(method=LP()).fit(later_x, later_edges, labels)
    actual = load(tmp_path).predict_proba(*build(later_x, later_edges))
    np.testing.assert_allclose(actual, oracle.predict_proba(later_x, later_edges), atol=1e-6)


def test_swapped_rows_are_predicted_as_nodes_with_new_ids():
    x, edges, y = FITTED
    model = NodeClassifier("y", method=LP()).fit(*build_frames(np.nan_to_num(x), edges, y))
    rows = np.arange(150)
    rows[[3, 77]] = 77, 3
    ids = np.where(rows == np.arange(150), rows, rows + 1000)
    nodes, links = build_frames(np.nan_to_num(x)[rows], rows[edges])
    with pytest.warns(UserWarning, match=f"2 row.* {UNMATCHED}"):
        actual = model.predict_proba(nodes, links)
    expected = model.predict_proba(nodes.set_axis(ids), links.map(ids.__getitem__))
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("method", ["pe", MFP(eta=1, gamma=4)], ids=["pe", "mfp"])
def test_a_separate_graph_gets_no_state_that_is_stored_by_node(method):
    def build(x, edges, y=None, first_id=0):
        return build_frames(x[:, :0], edges, y, first_id)

    model = NodeClassifier("y", method=method, trainer={"max_epochs": 3}, device="cpu")
    model.fit(*build(*FITTED))
    expected = model.predict_proba(*build(*SEPARATE[:2], first_id=1000))
    np.testing.assert_allclose(model.predict_proba(*build(*SEPARATE[:2])), expected, atol=1e-6)


def test_a_link_model_gives_a_separate_graph_no_fitted_eigenvectors():
    model = LinkPredictor(method="pe", classifier="gae", trainer={"max_epochs": 2}, device="cpu")
    model.fit(*build_frames(*FITTED[:2]))
    pairs = np.arange(20).reshape(10, 2)
    expected = model.predict(pairs + 1000, *build_frames(*SEPARATE[:2], first_id=1000))
    np.testing.assert_allclose(model.predict(pairs, *build_frames(*SEPARATE[:2])), expected)


def test_an_ensemble_predicts_a_separate_graph_from_its_features():
    random = np.random.default_rng(0)
    fitted, separate = (
        (2 * np.eye(3)[y] + random.normal(size=(150, 3)), edges, y)
        for _, edges, y in (FITTED, SEPARATE)
    )
    model = NodeClassifier(classifier=LINEAR).fit(*fitted)
    with pytest.warns(UserWarning, match=UNMATCHED):
        assert (model.predict(*separate[:2]) == separate[2]).mean() > 0.8


@pytest.mark.parametrize("build", [build_arrays, build_frames])
class TestWithoutFingerprint:
    @pytest.fixture
    def model(self, build):
        model = NodeClassifier("y", method=LP()).fit(*build(*FITTED))
        model.model_ = replace(model.model_, fingerprint=None)
        return model

    def test_the_fitted_graph_keeps_its_labels(self, model, build):
        x, edges, y = FITTED
        later_x = np.where(np.random.default_rng(0).random(x.shape) < 0.1, np.nan, x)
        assert (model.predict(*build(later_x, edges)) == y).mean() > 0.9

    @pytest.mark.parametrize(
        "later",
        [
            SEPARATE[:2],
            (FITTED[0][:100], FITTED[1][:, (FITTED[1] < 100).all(0)]),
            (*FITTED[:2], SEPARATE[2]),
        ],
        ids=["other_means", "fewer_rows", "other_labels"],
    )
    def test_a_graph_that_contradicts_the_model_is_separate(self, model, build, later):
        with pytest.warns(UserWarning, match=UNMATCHED):
            model.predict(*build(*later))


def test_a_private_model_stores_no_private_feature():
    nodes, edges = build_frames(*FITTED)
    settings = LABEL_READERS["private"] | {"public": ["f1"]}
    model = NodeClassifier("y", **settings).fit(nodes, edges).model_
    assert [model.features[index] for index in model.fingerprint.features] == ["f1"]


def test_a_job_reports_rows_that_are_not_the_fitted_nodes(run, tmp_path, capsys):
    def write_tables(*arrays):
        for name, frame in zip(("nodes", "edges"), build_frames(*arrays), strict=True):
            frame.to_csv(tmp_path / f"{name}.csv", index=False)

    table = ("dataset=table", *(f"dataset.{n}={tmp_path / n}.csv" for n in ("nodes", "edges")))
    NodeClassifier("y", method=LP()).fit(*build_frames(*FITTED)).save(tmp_path / "model")
    for arrays, expected in ((FITTED, 0), (SEPARATE, 150)):
        write_tables(*arrays[:2])
        (record,) = run("task=predict", f"model={tmp_path / 'model'}", *table)
        assert record["metrics"]["unmatched_rows"] == record["metrics"]["new_nodes"] == expected
        assert (UNMATCHED in capsys.readouterr().out) == bool(expected)
