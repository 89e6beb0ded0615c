"""Category codes give the same inputs as one-hot features, without being expanded."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.coded_matrix import CodedMatrix
from mfp_exp.data.graph import Column, Graph
from mfp_exp.data.target import ClassificationTarget, Labels
from mfp_exp.learners import Training
from mfp_exp.learners.category_encoder import fit_target_encoder
from mfp_exp.methods import Neighbourhoods
from mfp_exp.model_selection.folds import assign_node_folds
from mfp_exp.preprocessing.masks import Mask
from mfp_exp.preprocessing.observed import FittedStatistics, Observed
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor
from mfp_exp.preprocessing.roles import Role
from mfp_exp.propagation.out_of_core.workspace import Workspace

NODE_COUNT, CATEGORY_COUNTS = 400, [0, 300, 3, 250, 0]


@pytest.fixture(scope="module")
def coded_graph():
    random = np.random.default_rng(0)
    # The skew gives the principal components distinct variances.
    values = np.column_stack(
        [
            np.floor(count * random.random(NODE_COUNT) ** 4)
            if count
            else random.normal(5, 3, NODE_COUNT)
            for count in CATEGORY_COUNTS
        ]
    ).astype(np.float32)
    values[random.random(values.shape) < 0.1] = np.nan
    return Graph(
        CodedMatrix(values, np.array(CATEGORY_COUNTS)),
        Adjacency.from_edges(random.integers(NODE_COUNT, size=(2, 1200)), NODE_COUNT),
        y=random.integers(3, size=NODE_COUNT),
        ids=np.array([f"node {index}" for index in range(NODE_COUNT)], object),
        named_columns=tuple(
            Column(f"column {index}", tuple(map(str, range(count))) or None)
            for index, count in enumerate(CATEGORY_COUNTS)
        ),
    )


@pytest.fixture(scope="module")
def dense_graph(coded_graph):
    return replace(coded_graph, x=np.asarray(coded_graph.x))


def preprocess(graph, **options):
    return GraphPreprocessor.from_graph(graph, Workspace(), seed=0, **options)


@pytest.mark.parametrize("pattern", ["uniform", "structural", "by_value", "by_class"])
def test_codes_are_masked_and_scaled_like_one_hot_features(coded_graph, dense_graph, pattern):
    actual, expected = (
        preprocess(graph, standardise=True, mask=Mask(0.3, pattern)).observe().x
        for graph in (coded_graph, dense_graph)
    )
    torch.testing.assert_close(actual, expected, equal_nan=True)


def test_neighbourhoods_do_not_expand_codes(coded_graph, monkeypatch):
    observed = FittedStatistics().bind(preprocess(coded_graph, standardise=True).observe())
    monkeypatch.delattr(Observed, "_expanded_x")
    features = Neighbourhoods().compute_compact_features(observed)
    assert features.shape[1] - features.values.shape[1] == 299 + 2 + 249


def test_fitted_neighbourhoods_are_equal_on_codes(coded_graph, dense_graph):
    statistics = FittedStatistics()
    expected, actual = (
        Neighbourhoods().features(statistics.bind(preprocess(graph).observe()))
        for graph in (dense_graph, coded_graph)
    )
    torch.testing.assert_close(actual, expected)


def test_components_of_codes_match_dense_svd(coded_graph, dense_graph):
    statistics = FittedStatistics()
    Neighbourhoods(columns=4).get_roles(statistics.bind(preprocess(coded_graph).observe()))
    mean, main_features, _, _, components = statistics.values["columns"]
    centred = np.nan_to_num(dense_graph.x - mean)
    left_vectors = np.linalg.svd(np.delete(centred, main_features, 1), full_matrices=False)[0]
    expected = np.abs(left_vectors[:, :2]) * NODE_COUNT**0.5
    np.testing.assert_allclose(np.abs(centred @ components[:, :2]), expected, atol=0.02)


def test_overridden_features_are_not_bypassed(coded_graph):
    class Doubled(Neighbourhoods):
        def features(self, observed):
            return 2 * super().features(observed)

    observed = preprocess(coded_graph).observe()
    expected = 2 * Neighbourhoods().features(observed)
    torch.testing.assert_close(Doubled().compute_compact_features(observed), expected)


def fit_encoder(observed, y):
    train = Labels.from_array(y, np.arange(300))
    return fit_target_encoder(observed, Training(ClassificationTarget(3), train, train[:0])), train


@pytest.mark.parametrize("node", [0, 1, 2, 350, 351])
def test_target_encoding_is_the_shrunk_out_of_fold_mean(coded_graph, node):
    observed, y = preprocess(coded_graph, sort_nodes=False).observe(), coded_graph.y
    encoder, train = fit_encoder(observed, y)
    folds, codes = assign_node_folds(observed.adjacency, 0), coded_graph.x.values[:, 1]
    visible = train.nodes[(folds[:300] != folds[node]) | (node >= 300)]
    centred = np.eye(3)[y[visible]] - np.eye(3)[y[visible]].mean(0)
    matches = centred[codes[visible] == codes[node]]
    actual = encoder.transform(observed, train).x[node, 5:8]
    np.testing.assert_allclose(actual, matches.sum(0) / (len(matches) + 5), atol=1e-6)


def test_target_encoding_is_equal_on_one_hot_features(coded_graph, dense_graph):
    coded, dense = (preprocess(g, sort_nodes=False).observe() for g in (coded_graph, dense_graph))
    encoder, train = fit_encoder(coded, coded_graph.y)
    np.testing.assert_array_equal(*(encoder.transform(item, train).x for item in (coded, dense)))


def test_target_encoding_keeps_each_feature_with_its_source(coded_graph):
    observed, method = preprocess(coded_graph, sort_nodes=False).observe(), Neighbourhoods()
    roles = method.get_roles(observed)
    observed = replace(observed, x=method.compute_compact_features(observed), roles=roles)
    encoder, train = fit_encoder(observed, coded_graph.y)
    encoded = encoder.transform(observed, train)
    actual, expected = (
        item.x[:, item.roles.sources[item.roles.find_features(Role.OBSERVED)]]
        for item in (encoded, observed)
    )
    torch.testing.assert_close(actual, expected)
