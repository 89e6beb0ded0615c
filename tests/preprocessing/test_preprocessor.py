from dataclasses import replace

import numpy as np
import pytest
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.graph import Graph
from mfp_exp.methods import MeanFill
from mfp_exp.preprocessing.observed import FittedStatistics
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor
from mfp_exp.propagation.out_of_core.workspace import Workspace


@pytest.fixture(scope="module")
def dense_graph():
    random = np.random.default_rng(0)
    x = random.normal(5, 3, (400, 3)).astype(np.float32)
    x[random.random(x.shape) < 0.1] = np.nan
    ids = np.array([f"node {index}" for index in range(len(x))], object)
    return Graph(x, Adjacency.from_edges(random.integers(len(x), size=(2, 900)), len(x)), ids=ids)


def preprocess(graph, **options):
    return GraphPreprocessor.from_graph(graph, Workspace(), seed=0, **options)


def test_input_order_restores_the_rows(dense_graph):
    preprocessor = preprocess(dense_graph)
    assert preprocessor.graph.ids.tolist() != dense_graph.ids.tolist()
    np.testing.assert_array_equal(preprocessor.observe().x[preprocessor.input_order], dense_graph.x)


def test_input_order_survives_distinct_keys(dense_graph):
    preprocessor = preprocess(dense_graph).assign_distinct_keys(np.array([0, 7]))
    np.testing.assert_array_equal(preprocessor.graph.ids[preprocessor.input_order], dense_graph.ids)


def test_transform_applies_the_fitted_scaling(dense_graph):
    _, scaling = preprocess(dense_graph, standardise=True).fit_transform()
    later = preprocess(replace(dense_graph, x=dense_graph.x + 10))
    column = dense_graph.x[:, 0]
    expected = (column + 10 - np.nanmean(column)) / np.nanstd(column)
    np.testing.assert_allclose(later.transform(scaling).x[later.input_order, 0], expected, 1e-4)


def test_nodes_without_a_fitted_key_are_marked_as_added(dense_graph):
    fitted_keys = preprocess(dense_graph.subgraph(np.arange(390))).graph.adjacency.node_keys
    graph = preprocess(dense_graph).mark_added_nodes(fitted_keys).graph
    assert set(graph.ids[graph.adjacency.added_mask]) == set(dense_graph.ids[390:])


def test_statistics_are_replayed(dense_graph):
    observed, statistics = preprocess(dense_graph).observe(), FittedStatistics()
    MeanFill().features(statistics.bind(observed))
    all_missing = replace(observed, x=torch.full_like(observed.x, torch.nan))
    imputed = MeanFill().features(FittedStatistics(statistics.values).bind(all_missing))
    torch.testing.assert_close(imputed[0], observed.x.nanmean(0))


def test_binding_statistics_leaves_the_input_stateless(dense_graph):
    observed = preprocess(dense_graph).observe()
    bound = FittedStatistics({"value": 1}).bind(observed)
    inputs = bound, observed, bound.unbind_statistics()
    assert [item.fitted("value", lambda: 2) for item in inputs] == [1, 2, 2]
