"""Directed graphs, against dense matrices."""

import pickle

import numpy as np
import pytest
import torch
from oracles import make_dense_adjacency, make_random_case, normalise_adjacency, propagate_dense

from mfp_exp import impute, multi_view, private_multi_view, propagate
from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.graph import Graph
from mfp_exp.errors import InputError, TwoWayWarning
from mfp_exp.methods import FP, MFP, Observed
from mfp_exp.preprocessing.ordering import sort_nodes_by_key
from mfp_exp.propagation.blocks import prepare_layouts
from mfp_exp.propagation.out_of_core.sharding import compute_block
from mfp_exp.propagation.out_of_core.streaming import stream_parts
from mfp_exp.propagation.out_of_core.workspace import Workspace

NODES = 30
X, _RANDOM = make_random_case(NODES, 5, 50)
# Random edges among 20 nodes, then a source, a sink, a cycle, a pair, a loop and an isolated node.
_SPECIAL_EDGES = [
    (20, 0),
    (20, 1),
    (2, 21),
    (3, 21),
    (22, 23),
    (23, 24),
    (24, 22),
    (4, 22),
    (25, 26),
]
EDGES = np.hstack(
    [_RANDOM % 20, np.transpose([*_SPECIAL_EDGES, (26, 25), (20, 0), (27, 27), (27, 28)])]
)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, EDGES.shape[1]) * (np.arange(63) != 7)
FLOWS = {"along": 1, "against": 0, "both": 0.5, 0.8: 0.8}


def build_dense_directed(weights=None):
    a = np.zeros((NODES, NODES))
    np.maximum.at(a, tuple(EDGES), 1 if weights is None else weights)
    return a * (1 - np.eye(NODES))


def build_dense_flow(along, weights=None):
    return along * build_dense_directed(weights).T + (1 - along) * build_dense_directed(weights)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_directed_graph_has_the_symmetrized_matrix(weights):
    adjacency = Adjacency.from_edges(EDGES, NODES, weights, directed=True)
    np.testing.assert_array_equal(
        adjacency.to_scipy().toarray(), make_dense_adjacency(EDGES, NODES, weights)
    )


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_directed_graph_lists_each_edge_from_its_source(weights):
    adjacency = Adjacency.from_edges(EDGES, NODES, weights, directed=True)
    assert (
        adjacency.list_edges()[0].T.tolist() == np.argwhere(build_dense_directed(weights)).tolist()
    )


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_reordering_preserves_the_weights_of_each_direction(weights):
    adjacency, a = (
        Adjacency.from_edges(EDGES, NODES, weights, directed=True),
        build_dense_directed(weights),
    )
    ids = 2 * np.random.default_rng(0).permutation(NODES)
    reordered, order = (
        sort_nodes_by_key(Graph(X, adjacency, ids=ids)).graph.adjacency,
        ids.argsort(),
    )
    for direction, expected in zip(reordered.directions, (a.T, a), strict=True):
        np.testing.assert_array_equal(direction.to_scipy().toarray(), expected[order][:, order])
        assert direction.to_scipy().has_sorted_indices and direction.keys.tolist() == sorted(ids)


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize(("weights", "loops"), [(None, True), (WEIGHTS, True), (WEIGHTS, False)])
def test_both_engines_match_dense_propagation(flow, weights, loops, device):
    self_loops = np.diag(make_dense_adjacency(EDGES, NODES, weights, loops).diagonal())
    expected = propagate_dense(
        X, normalise_adjacency(build_dense_flow(FLOWS[flow], weights) + self_loops), 9
    )
    settings = {"edge_weight": weights, "self_loops": loops, "directed": True, "flow": flow}
    for x in (X, X.astype(np.float64)):
        actual = propagate(x, EDGES, 9, device=device, **settings)
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_values_propagate_along_the_edge_direction():
    x, path = np.array([[np.nan], [1], [np.nan]], "f4"), np.array([[0, 1], [1, 2]])
    assert (propagate(x, path, directed=True)[:, 0] > 0).tolist() == [False, True, True]


def test_flow_has_no_effect_on_a_symmetric_graph():
    symmetric_edges = np.hstack([EDGES, EDGES[::-1]])
    for flow in FLOWS:
        assert np.array_equal(
            propagate(X, symmetric_edges, directed=True, flow=flow), propagate(X, EDGES)
        )


@pytest.fixture
def views():
    return multi_view(X, EDGES, 3, 6, p=1, seed=1, directed=True, flow=0.8)


@pytest.fixture
def inputs():
    return Observed(torch.tensor(X), Adjacency.from_edges(EDGES, NODES, directed=True), 1)


def test_views_match_dense_propagation(views):
    initial = multi_view(X, EDGES, 3, 0, p=1, seed=1)
    a_hat = normalise_adjacency(build_dense_flow(0.8) + np.eye(NODES))
    np.testing.assert_allclose(views, propagate_dense(np.tile(X, 3), a_hat, 6, initial), atol=1e-5)


def test_streamed_views_equal_those_in_memory(views, inputs, tmp_path):
    parts = MFP(eta=3, gamma=6, p=1, flow=0.8).parts(inputs)
    actual = stream_parts(parts, inputs.adjacency, Workspace(), tmp_path / "x.npy", "")
    assert np.array_equal(actual, views)


def test_a_pickled_graph_gives_the_same_views(views, inputs):
    parts = MFP(eta=3, gamma=6, p=1, flow=0.8).parts(inputs)
    prepare_layouts(parts, inputs.adjacency)
    unpickled = pickle.loads(pickle.dumps(inputs.adjacency.copy_without_tensors()))
    assert np.array_equal(compute_block(parts[0], X, unpickled, range(15)), views)


def test_flow_against_equals_reversing_the_edges(inputs):
    actual = FP(flow="against").features(inputs)
    assert np.array_equal(actual, propagate(X, EDGES[::-1], directed=True))


@pytest.mark.parametrize("flow", FLOWS)
def test_imputing_is_the_limit_of_averaging_from_the_columns_means(flow):
    x = np.column_stack([1000 + 50 * X.astype(float), np.full(NODES, np.nan)])
    flow_matrix = build_dense_flow(FLOWS[flow], WEIGHTS)
    flow_matrix += np.diag(flow_matrix.sum(1) == 0)
    transition = flow_matrix / flow_matrix.sum(1, keepdims=True)
    expected = propagate_dense(x[:, :-1], transition, 3000, np.nanmean(x[:, :-1], 0))
    actual = impute(x, EDGES, edge_weight=WEIGHTS, directed=True, flow=flow)
    np.testing.assert_allclose(actual[:, :-1], expected, atol=3e-4, rtol=0)
    assert not actual[:, -1].any()


@pytest.fixture
def long_path():
    x, path = np.full((2000, 1), np.nan), np.stack([np.arange(1999), np.arange(1, 2000)])
    x[0], x[-1] = 0, 1999
    return x, path


def test_a_long_path_is_interpolated_linearly_with_flow_both(long_path):
    x, path = long_path
    actual = impute(x, path, directed=True, flow="both")
    np.testing.assert_allclose(actual[:, 0], np.arange(2000), atol=2e-3)


def test_a_long_path_takes_the_value_of_its_source(long_path):
    x, path = long_path
    assert np.abs(impute(x, path, directed=True)[:-1]).max() < 2e-3


def test_a_system_whose_error_cannot_be_bounded_is_rejected(long_path):
    x, path = long_path
    # A random walk drifts to the middle from both halves, so its hitting time is about 9^1000.
    path[:, :1000] = path[::-1, :1000].copy()
    with pytest.raises(InputError, match="did not converge"):
        impute(x, path, directed=True, flow=0.9)


def test_an_invalid_direction_setting_is_named_in_the_error():
    for settings in ({"flow": "against"}, {"flow": 2, "directed": True}, {"directed": "no"}):
        for function in (propagate, impute):
            with pytest.raises(InputError, match=next(iter(settings))):
                function(X, EDGES, **settings)


def test_private_views_warn_that_they_ignore_direction():
    with pytest.warns(TwoWayWarning, match="made every edge two-way"):
        private_multi_view(X, EDGES, bounds=(0, 1), width=2, directed=True)
