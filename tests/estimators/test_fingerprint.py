"""Which rows of a later graph are taken for the fitted nodes. No model is trained."""

import networkx as nx
import numpy as np
import pytest

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.fingerprint import Fingerprint

NODE_COUNT = 400
SEEDS = range(2)


def generate_blocks(random, classes, inside, outside):
    probability = np.where(classes[:, None] == classes, inside, outside)
    return np.argwhere(np.triu(random.random(probability.shape) < probability, 1)).T


def get_edges(network):
    return np.array(nx.convert_node_labels_to_integers(network).edges).T


SORTED, ALTERNATING = np.arange(NODE_COUNT) // 100, np.arange(NODE_COUNT) % 4
TOPOLOGIES = {
    "sparse": lambda random: generate_blocks(random, SORTED, 0.06, 0.004),
    "dense": lambda random: generate_blocks(random, SORTED, 0.8, 0.1),
    "dense_alternating": lambda random: generate_blocks(random, ALTERNATING, 0.8, 0.1),
    "hubs": lambda random: get_edges(nx.barabasi_albert_graph(NODE_COUNT, 3, random)),
    "grid": lambda random: get_edges(nx.grid_2d_graph(20, 20)),
    "no_edges": lambda random: np.empty((2, 0), int),
}
FEATURES = {
    "numbers": lambda random: random.normal(size=(NODE_COUNT, 6)) + SORTED[:, None],
    "one_column": lambda random: random.normal(size=(NODE_COUNT, 1)),
    "words": lambda random: (random.random((NODE_COUNT, 200)) < 0.05).astype(float),
    "featureless": lambda random: np.empty((NODE_COUNT, 0)),
}
CASES = [(topology, features) for topology in TOPOLOGIES for features in FEATURES]
# Two such graphs are equal, so nothing can tell them apart.
DETERMINISTIC = [("grid", "featureless"), ("no_edges", "featureless")]


def generate_graph(topology, features, seed):
    random = np.random.default_rng(seed)
    return FEATURES[features](random), TOPOLOGIES[topology](random)


def find_unmatched_rows(fitted, later, has_ids=False):
    (x, edges), (later_x, later_edges) = fitted, later
    fingerprint = Fingerprint.from_graph(x, Adjacency.from_edges(edges, len(x)))
    rows = np.where(np.arange(len(x)) < len(later_x), np.arange(len(x)), -1)
    adjacency = Adjacency.from_edges(later_edges, len(later_x))
    return fingerprint.find_unmatched_rows(later_x, adjacency, rows, has_ids=has_ids).tolist()


def select_rows(graph, rows):
    x, edges = graph
    numbers = np.full(len(x), -1)
    numbers[rows] = np.arange(len(rows))
    return x[rows], numbers[edges][:, (numbers[edges] >= 0).all(0)]


@pytest.mark.parametrize(("topology", "features"), CASES)
def test_the_same_graph_is_matched(topology, features):
    graph = generate_graph(topology, features, 0)
    assert find_unmatched_rows(graph, graph) == []


@pytest.mark.parametrize(("topology", "features"), [c for c in CASES if c != DETERMINISTIC[1]])
def test_old_rows_are_matched_in_a_grown_graph(topology, features):
    for seed in SEEDS:
        x, edges = graph = generate_graph(topology, features, seed)
        random = np.random.default_rng([seed, 1])
        later_x = np.vstack([x, x[:80]])
        later_x[random.random(later_x.shape) < 0.3] = np.nan
        kept = edges[:, random.random(edges.shape[1]) > 0.15]
        added = random.integers(len(later_x), size=(2, edges.shape[1] // 5))
        assert find_unmatched_rows(graph, (later_x, np.hstack([kept, added]))) == []


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(("topology", "features"), [c for c in CASES if c not in DETERMINISTIC])
def test_no_row_of_a_separate_graph_is_matched(topology, features, named):
    for seed in SEEDS:
        graphs = (generate_graph(topology, features, 2 * seed + offset) for offset in (0, 1))
        assert len(find_unmatched_rows(*graphs, named)) == NODE_COUNT


@pytest.mark.parametrize(("topology", "features"), [c for c in CASES if c != DETERMINISTIC[1]])
def test_shuffled_rows_are_not_matched(topology, features):
    graph = generate_graph(topology, features, 0)
    later = select_rows(graph, np.random.default_rng(1).permutation(NODE_COUNT))
    assert len(find_unmatched_rows(graph, later)) == NODE_COUNT


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("deleted", [10, 200, 360])
def test_rows_after_a_deleted_row_are_not_matched(features, deleted):
    graph = generate_graph("sparse", features, 0)
    later = select_rows(graph, np.delete(np.arange(NODE_COUNT), deleted))
    unmatched = find_unmatched_rows(graph, later)
    assert np.isin(np.arange(deleted, NODE_COUNT - 1), unmatched).mean() > 0.8


def test_only_two_swapped_rows_are_not_matched():
    graph, rows = generate_graph("sparse", "numbers", 0), np.arange(NODE_COUNT)
    rows[[5, 300]] = 300, 5
    assert find_unmatched_rows(graph, select_rows(graph, rows)) == [5, 300]


def test_updated_values_on_the_same_edges_are_matched():
    x, edges = generate_graph("sparse", "numbers", 0)
    later_x = x + np.random.default_rng(1).normal(0.2, 0.2, x.shape)
    later_x[:, :4] = np.random.default_rng(2).normal(size=(NODE_COUNT, 4))
    assert find_unmatched_rows((x, edges), (later_x, edges)) == []


def test_the_same_rows_with_other_edges_are_matched():
    x, edges = generate_graph("sparse", "numbers", 0)
    assert find_unmatched_rows((x, edges), (x, generate_graph("sparse", "numbers", 1)[1])) == []


def test_one_hot_row_numbers_do_not_match_a_separate_graph():
    graphs = ((np.eye(NODE_COUNT), generate_graph("sparse", "numbers", s)[1]) for s in (0, 1))
    assert len(find_unmatched_rows(*graphs)) == NODE_COUNT


def test_a_featureless_graph_is_matched_with_most_edges_removed():
    x, edges = generate_graph("sparse", "featureless", 0)
    kept = np.random.default_rng(1).random(edges.shape[1]) < 0.3
    assert find_unmatched_rows((x, edges), (x, edges[:, kept])) == []


def test_an_id_column_is_trusted_on_the_same_edges_with_new_values():
    (x, edges), (later_x, _) = (generate_graph("hubs", "one_column", seed) for seed in (0, 1))
    assert find_unmatched_rows((x, edges), (later_x, edges), has_ids=True) == []
    assert len(find_unmatched_rows((x, edges), (later_x, edges))) == NODE_COUNT
