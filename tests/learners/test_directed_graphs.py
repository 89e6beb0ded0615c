"""Learners distinguish incoming from outgoing neighbours, or warn that they do not."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import (
    compute_job_accuracy,
    list_options,
    make_job,
    make_random_case,
    normalise_adjacency,
)
from torch_geometric.data import Data

from mfp_exp import NodeClassifier, load
from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.target import Labels, RegressionTarget
from mfp_exp.datasets.synthetic import in_versus_out
from mfp_exp.errors import TwoWayWarning
from mfp_exp.estimators.presets import build_method_preset
from mfp_exp.learners import LP
from mfp_exp.learners.label_encoder import DEPTHS, OutOfFoldLabelEncoder
from mfp_exp.lightning import GraphDataModule
from mfp_exp.methods import FeatureMethod, Neighbourhoods, Observed
from mfp_exp.model_selection.folds import assign_node_folds
from mfp_exp.nn.adapters import GraphInput
from mfp_exp.preprocessing.roles import Role

X, EDGES = make_random_case(60, 3, 150, 0.3)
A = np.zeros((60, 60))
A[tuple(EDGES)] = 1
np.fill_diagonal(A, 0)
INCOMING, OUTGOING = (a / a.sum(1, keepdims=True).clip(1) for a in (A.T, A))
SMALL = ("dataset=in_versus_out", "dataset.num_nodes=300", "trainer.max_epochs=1")


def make_observed(edges=EDGES):
    return Observed(torch.tensor(X), Adjacency.from_edges(edges, 60, directed=True), 0)


def test_the_features_of_each_direction_match_dense_formulas():
    method, observed_mask = Neighbourhoods(), ~np.isnan(X)
    actual, roles = method.features(make_observed()).numpy(), method.get_roles(make_observed())
    assert (
        method.width_for(3) < actual.shape[1] <= method.compute_width(3, make_observed().adjacency)
    )
    scores = actual[:, roles.find_features(Role.SCORE)]
    for direction, walk in ((1, INCOMING), (2, OUTGOING)):
        for role, steps in ((Role.NEIGHBOURS, walk), (Role.TWO_HOPS, walk @ walk)):
            expected = steps @ scores / (steps @ observed_mask + 0.1 * observed_mask.mean(0))
            columns = np.split(roles.find_features(role), 3)[direction]
            np.testing.assert_allclose(actual[:, columns], expected, atol=1e-4)
        shape = actual[:, np.split(roles.find_features(Role.DEGREE), 3)[direction]]
        for index, values in ((0, np.log1p((walk > 0).sum(1))), (3, np.log(0.1 + walk.sum(0)))):
            np.testing.assert_allclose(
                shape[:, index], (values - values.mean()) / values.std(), atol=1e-4
            )


def test_label_features_follow_each_directed_path_out_of_fold():
    y = np.random.default_rng(0).normal(size=60)
    observed = replace(make_observed(), x=torch.empty(60, 0))
    encoder = OutOfFoldLabelEncoder.fit(observed, Labels.from_array(y), RegressionTarget())
    actual = encoder.transform(observed, Labels.from_array(y)).reshape(60, -1, 2)[
        :, len(DEPTHS) :, 1
    ]
    folds = assign_node_folds(observed.adjacency, observed.seed)
    visible, centred = folds[:, None] != folds, y - encoder.means[folds]
    paths = [
        second @ first
        for first in (INCOMING, OUTGOING)
        for second in (np.eye(60), INCOMING, OUTGOING)
    ]
    expected = [
        (p * visible * centred).sum(1) / ((p * visible).sum(1) + encoder.shrinkage) for p in paths
    ]
    np.testing.assert_allclose(actual, np.transpose(expected), atol=1e-5)


def test_a_label_that_depends_on_direction_requires_a_directed_graph():
    settings = "dataset=in_versus_out", "dataset.num_nodes=1000", "trainer.max_epochs=2"
    assert compute_job_accuracy(make_job(*settings, "dataset.directed=true")) > 0.9
    assert compute_job_accuracy(make_job(*settings, "classifier=linear")) < 0.6


def test_the_deep_gnn_uses_direction():
    disabled_members = [f"classifier.members.{name}=null" for name in ("trees", "linear", "mlp")]
    settings = "dataset=in_versus_out", "dataset.num_nodes=1000", "trainer.max_epochs=8"
    assert (
        compute_job_accuracy(make_job(*settings, *disabled_members, "dataset.directed=true")) > 0.8
    )


@pytest.mark.parametrize("method", ["neighbourhoods", "nfa"])
def test_a_saved_model_uses_direction_in_any_row_order(method, tmp_path):
    graph = in_versus_out(num_nodes=600, num_features=1, directed=True)
    nodes = pd.DataFrame({"x": graph.x[:, 0], "y": np.where(np.arange(600) % 4, graph.y, np.nan)})
    edges = pd.DataFrame(graph.adjacency.list_edges()[0].T, columns=["source", "target"])
    with warnings.catch_warnings(action="error", category=TwoWayWarning):
        model = NodeClassifier("y", method=method, classifier="linear", directed=True)
        model.fit(nodes, edges).save(tmp_path / "model")
    actual = load(tmp_path / "model").predict(nodes[::-1], edges[::-1]).sort_index()
    assert actual.equals(model.predict(nodes, edges))
    assert (actual[::4] == graph.y[::4]).mean() > 0.8


def test_label_propagation_follows_its_flow():
    initial = torch.tensor(X).nan_to_num()
    expected, step = initial.numpy(), normalise_adjacency(A + np.eye(60))
    for _ in range(4):
        expected = 0.7 * step @ expected + 0.3 * initial.numpy()
    actual = LP(alpha=0.7, steps=4, flow="against").propagate(
        initial, make_observed().adjacency, clamp=False
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


METHODS = {name: build_method_preset(name)[0].method for name in list_options("method")}


@pytest.mark.parametrize(
    "name", [n for n, m in METHODS.items() if isinstance(m, FeatureMethod) and not m.private]
)
def test_a_method_warns_exactly_if_it_uses_edges_without_their_direction(name):
    method = METHODS[name]
    original, flipped, subgraph = (
        method.features(make_observed(p)).nan_to_num() for p in (EDGES, EDGES[::-1], EDGES[:, :99])
    )
    ignores_direction = torch.equal(original, flipped) and not torch.allclose(original, subgraph)
    with warnings.catch_warnings(record=True, action="always") as caught:
        method.warn_if_symmetrised(make_observed().adjacency)
    assert [warning.category for warning in caught] == [TwoWayWarning] * ignores_direction


def test_the_warning_names_the_component_that_symmetrised_the_graph(run, capsys):
    for settings, names in (
        (("method=pcfi",), ["PCFI", "GCN"]),
        (("method=fp", "classifier=sign"), ["classifier.hops"]),
        (("method=fp", "classifier=mlp"), []),
    ):
        run(*SMALL, "dataset.directed=true", *settings)
        assert capsys.readouterr().err.splitlines() == [
            f"warning: {name} needs a symmetric graph, so it made every edge two-way"
            for name in names
        ]


def test_a_users_net_receives_the_directed_edges():
    class Echo(torch.nn.Module):
        def forward(self, x, edge_index):
            return edge_index

    data = Data(torch.tensor(X), torch.tensor(EDGES), y=torch.arange(60) % 2)
    data.train_mask = torch.ones(60, dtype=torch.bool)
    graph = GraphDataModule(data, directed=True).batches.graph
    assert isinstance(graph, GraphInput)
    assert graph.compute_outputs(Echo()).T.tolist() == np.argwhere(A).tolist()


def test_the_experiment_pairs_directed_with_undirected_jobs(run, tmp_path):
    records = run(
        "experiment=direction", *SMALL, "seed=0,1", "method=lp", "method.alpha=0.5", "sparsity=0"
    )
    scores = {
        (r["config"]["dataset"]["directed"], r["config"]["seed"]): 100 * r["metrics"]["accuracy"]
        for r in records
    }
    ((_, row),) = pd.read_csv(tmp_path / "out" / "direction.csv").iterrows()
    assert row["directed_mean"] == pytest.approx((scores[True, 0] + scores[True, 1]) / 2, abs=0.01)
    assert row["gain"] == pytest.approx(row["directed_mean"] - row["two_way_mean"], abs=0.02)
    assert row["gain"] != 0
