import numpy as np
import pytest
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.link_prediction import paths, sampling
from mfp_exp.link_prediction.candidates import CandidateGenerator
from mfp_exp.link_prediction.content import ContentEncoder
from mfp_exp.link_prediction.evaluation import LinkEvaluationSet
from mfp_exp.link_prediction.features import PairFeatureExtractor
from mfp_exp.link_prediction.learner import Scorer
from mfp_exp.link_prediction.similarity_search import find_similar_rows
from mfp_exp.link_prediction.split import split_edges
from mfp_exp.nn.decoder import compute_inner_products

NODE_COUNT, HUB_DEGREE = 60, 25
ALL_PAIRS = np.indices((NODE_COUNT, NODE_COUNT)).reshape(2, -1)
parametrize_direction = pytest.mark.parametrize("directed", [False, True])


def make_graph(directed=False, weighted=False):
    """Return a sparse graph with two high-degree nodes and an isolated node."""
    rng = np.random.default_rng(0)
    edges = rng.integers(NODE_COUNT - 1, size=(2, 150))
    edges[0, :50], edges[1, 50:70] = 0, 1
    weights = rng.uniform(1, 9, 150) if weighted else None
    return Adjacency.from_edges(edges, NODE_COUNT, weights, directed=directed)


def to_dense(adjacency):
    return adjacency.to_scipy().toarray().astype(float)


def compute_degree(graph):
    return np.sign(to_dense(graph.without_loops)).sum(1).clip(1)


@parametrize_direction
def test_is_edge_matches_the_adjacency_matrix(directed):
    graph = make_graph(directed)
    np.testing.assert_array_equal(paths.is_edge(graph, ALL_PAIRS), to_dense(graph.outgoing).ravel())


@parametrize_direction
def test_common_neighbour_sums_are_matrix_products(directed, monkeypatch):
    monkeypatch.setattr(paths, "HUB_DEGREE", HUB_DEGREE)
    graph = make_graph(directed, weighted=True)
    weights = to_dense(graph.outgoing)
    a, weighted_degree = np.sign(weights), to_dense(graph.without_loops).sum(1).clip(1)
    expected = [a @ a, a / compute_degree(graph) @ a, weights / weighted_degree @ weights]
    actual = paths.sum_common_neighbours(
        graph.outgoing, graph.incoming, graph.without_loops, ALL_PAIRS
    )
    np.testing.assert_allclose(actual.T.reshape(3, NODE_COUNT, NODE_COUNT), expected)


@parametrize_direction
def test_long_path_sums_are_matrix_products_without_hubs(directed, monkeypatch):
    monkeypatch.setattr(paths, "HUB_DEGREE", HUB_DEGREE)
    graph = make_graph(directed, weighted=True)
    a, degree = np.sign(to_dense(graph.outgoing)), compute_degree(graph)
    assert degree[0] > HUB_DEGREE
    counts, three_hop_weights, four_hop_weights = paths.sum_long_paths(
        graph.outgoing, graph.outgoing, graph.incoming, graph.without_loops, ALL_PAIRS
    ).T
    without_hubs = a * (degree <= HUB_DEGREE)
    step = without_hubs / degree
    np.testing.assert_allclose(counts, (without_hubs @ without_hubs @ a).ravel())
    np.testing.assert_allclose(three_hop_weights, (step @ step @ a).ravel())
    if not directed:
        np.testing.assert_allclose(four_hop_weights, (step @ step @ step @ a).ravel())


@parametrize_direction
def test_sampled_pairs_follow_the_stated_density(directed, monkeypatch):
    monkeypatch.setattr(sampling, "HUB_DEGREE", HUB_DEGREE)
    graph, sampler, edge_count = make_graph(directed), sampling.NonEdgeSampler(), 200_000
    a = to_dense(graph.without_loops)
    step = a / compute_degree(graph)
    step_without_hubs = step * (a.sum(1) <= HUB_DEGREE)
    expected = edge_count * sampler.compute_density(
        graph, a * directed, step @ a, step_without_hubs @ step_without_hubs @ a
    )
    counts = np.zeros((NODE_COUNT, NODE_COUNT))
    np.add.at(counts, tuple(sampler.sample_pairs(graph, edge_count, np.random.default_rng(1))), 1)
    counts += 0 if directed else counts.T
    residuals = ((counts - expected) / np.sqrt(expected))[~np.eye(NODE_COUNT, dtype=bool)]
    assert np.abs(residuals).max() < 5


@parametrize_direction
def test_split_partitions_the_edges_by_the_fractions(directed):
    graph = make_graph(directed)
    split, edges = split_edges(graph, 3, 0.05, 0.1), graph.list_edges()[0]
    parts = [split.train.list_edges()[0], split.validation, split.test]
    assert [part.shape[1] for part in parts[1:]] == [edges.shape[1] // 20, edges.shape[1] // 10]
    assert sorted(np.hstack(parts).T.tolist()) == edges.T.tolist()


@parametrize_direction
def test_split_keeps_the_training_edge_weights(directed):
    graph = make_graph(directed, weighted=True)
    actual = to_dense(split_edges(graph, 3, 0.05, 0.1).train.outgoing)
    np.testing.assert_array_equal(actual, to_dense(graph.outgoing) * (actual > 0))


def test_positional_embeddings_are_invariant_to_the_weight_scale():
    edges, weights = make_graph(weighted=True).list_edges()
    x = np.random.default_rng(0).standard_normal((NODE_COUNT, 3), np.float32)
    content = ContentEncoder.fit(x, np.arange(3), edges, 0)(x)

    def compute_embeddings(edge_weights):
        graph = Adjacency.from_edges(edges, NODE_COUNT, edge_weights)
        return np.array(PairFeatureExtractor(graph, content, 8, 0).embeddings[:2])

    expected = compute_embeddings(weights)
    np.testing.assert_allclose(compute_embeddings(weights * 1e-9), expected, atol=1e-4)
    assert np.abs(compute_embeddings(None) - expected).max() > 0.1


class TestWideContent:
    """Of 78 columns, the numeric column 40 and the one-hot column 77 correlate across edges."""

    groups = np.arange(900) % 3

    @pytest.fixture(scope="class")
    @classmethod
    def x(cls):
        rng = np.random.default_rng(0)
        x = rng.standard_normal((900, 80), np.float32)
        x[:, 40] += cls.groups
        x[:, 77:] = np.eye(3)[cls.groups]
        x[rng.random(900) < 0.2, 77:] = np.nan
        return x

    @pytest.fixture(scope="class")
    @classmethod
    def encoder(cls, x):
        rng = np.random.default_rng(1)
        edges = 3 * rng.integers(300, size=(2, 2000)) + rng.integers(3, size=2000)
        return ContentEncoder.fit(x, np.arange(80).clip(max=77), edges, 0)

    def test_correlated_columns_are_selected(self, encoder):
        assert [features.tolist() for features in encoder.compared_features] == [[40], [77, 78, 79]]

    def test_one_hot_features_become_category_codes(self, x, encoder):
        expected = np.where(x[:, 77] >= 0, self.groups, np.nan)
        np.testing.assert_array_equal(encoder(x).column_values[:, 1], expected)

    def test_reduced_vectors_have_unit_norm(self, x, encoder):
        np.testing.assert_allclose(np.linalg.norm(encoder(x).reduced_vectors, axis=1), 1, rtol=1e-5)


class TestHardNegatives:
    """Node 0 of a ring, with a held-out edge to node 2."""

    @pytest.fixture
    def negatives(self):
        ring = np.stack([np.arange(300), np.roll(np.arange(300), 1)])
        train_graph = Adjacency.from_edges(ring, 300)
        full_graph = Adjacency.from_edges(np.hstack([ring, [[0], [2]]]), 300)
        rng = np.random.default_rng(0)
        return sampling.sample_hard_negatives(train_graph, full_graph, np.array([0]), 50, rng)[0]

    def test_nearby_nodes_come_first(self, negatives):
        assert set(negatives[:3]) == {3, 297, 298}

    def test_all_are_distinct_non_neighbours(self, negatives):
        assert len(set(negatives) - {-1, 0, 1, 2, 299}) == 50


def test_tied_scores_get_their_mean_rank():
    class TargetScorer(Scorer):
        def __call__(self, pairs):
            return np.array([0.0, 5, 5, 5, 9, 1])[pairs[1]]

    edges, non_edges = np.array([[0, 0], [1, 4]]), np.array([[0, 0], [2, 5]])
    hard_negatives = np.array([[2, 3, 4, 5], [5, -1, -1, -1]])
    evaluation_set = LinkEvaluationSet(edges, non_edges, edges, hard_negatives)
    metrics = evaluation_set.compute_metrics(TargetScorer())
    assert (metrics["mrr"], metrics["auc"]) == (pytest.approx((1 / 3 + 1) / 2), 3.5 / 4)


def generate_candidates(graph, count):
    """Return each node's candidates, and its non-neighbours."""
    embeddings = np.random.default_rng(0).standard_normal((NODE_COUNT, 4), np.float32)
    rows = CandidateGenerator(graph, embeddings, count, 0)(np.arange(NODE_COUNT))
    a = to_dense(graph.outgoing) + np.eye(NODE_COUNT)
    return [row[row >= 0] for row in rows], [set(np.flatnonzero(row == 0)) for row in a]


@parametrize_direction
@pytest.mark.parametrize("count", [12, 100])
def test_candidates_are_as_many_distinct_non_neighbours_as_requested(directed, count):
    for actual, allowed in zip(*generate_candidates(make_graph(directed), count), strict=True):
        assert len(actual) == min(count, len(allowed)) == len(allowed & set(actual))


def test_candidates_include_in_neighbours():
    graph = make_graph(directed=True)
    rows = zip(*generate_candidates(graph, 12), to_dense(graph.incoming), strict=True)
    for actual, allowed, incoming in rows:
        in_neighbours = allowed & set(np.flatnonzero(incoming))
        assert len(in_neighbours) > 8 or in_neighbours <= set(actual)


class TestSimilaritySearch:
    """Row i + 1000 is a perturbed copy of row i."""

    @pytest.fixture(scope="class")
    @classmethod
    def similar_rows(cls):
        x = np.random.default_rng(0).standard_normal((2000, 16), np.float32)
        x[1000:] = x[:1000] + 0.02 * x[1000:]
        return find_similar_rows(x / np.linalg.norm(x, axis=1, keepdims=True), 3, 0)

    def test_near_duplicates_rank_first(self, similar_rows):
        assert (similar_rows[:, 0] == (np.arange(2000) + 1000) % 2000).mean() > 0.95

    def test_results_are_distinct(self, similar_rows):
        assert (np.diff(np.sort(similar_rows), axis=1) > 0).all()


def test_decoder_gradient_equals_that_of_indexing():
    z = torch.randn(NODE_COUNT, 5, generator=torch.Generator().manual_seed(0), requires_grad=True)
    pairs = ALL_PAIRS[:, ::7]
    outputs = compute_inner_products(z, pairs), (z[pairs[0]] * z[pairs[1]]).sum(1)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(output.sin().sum(), z) for output in outputs))
