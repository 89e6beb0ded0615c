import tracemalloc
import unicodedata

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from pytorch_lightning import Callback
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from torch_geometric.data import Data

from mfp_exp import LinkPredictor, NodeClassifier, load
from mfp_exp.errors import InputError, TwoWayWarning


def make_pairs(sources, targets):
    return pd.DataFrame({"source": sources, "target": targets})


def reverse_pairs(pairs):
    return make_pairs(pairs["target"], pairs["source"])


def permute_targets(pairs):
    return make_pairs(pairs["source"], np.roll(pairs["target"], 1))


def compute_auc(model, edges, non_edges):
    scores = model.predict(pd.concat([edges, non_edges]))
    return roc_auc_score(np.arange(len(scores)) < len(edges), scores)


@pytest.fixture(scope="module")
def suggestions(model):
    return model.suggest(5)


def test_suggestions_are_ordered_by_input_row_then_rank(tables, suggestions):
    assert suggestions["source"].tolist() == tables.nodes["name"].repeat(5).tolist()
    assert suggestions["rank"].tolist() == [1, 2, 3, 4, 5] * 300


def test_suggestion_scores_equal_predictions(model, suggestions):
    assert model.predict(suggestions).equals(suggestions["score"])


def test_suggestions_exclude_existing_edges(tables, suggestions):
    assert suggestions.merge(tables.edges).empty


def test_suggestions_recover_held_out_edges(tables, suggestions):
    assert len(suggestions.merge(tables.held_out)) > 0.9 * len(tables.held_out)


def test_suggestions_match_an_exhaustive_search(tables, model):
    ids = tables.nodes["name"]
    all_pairs = make_pairs(ids[:20].repeat(300).tolist(), ids.tolist() * 20)
    non_edges = all_pairs.assign(score=model.predict(all_pairs)).query("score < 1")
    expected = non_edges.sort_values("score").groupby("source").tail(5)
    assert len(model.suggest(5, ids=ids[:20]).merge(expected)) >= 95


@pytest.fixture(scope="module")
def path_model():
    return LinkPredictor(classifier="resource_allocation").fit(nx.path_graph(12))


@pytest.mark.parametrize(
    "convert",
    [list, tuple, iter, np.array, torch.tensor, pd.Series, pd.Index, pl.Series, pa.array],
)
def test_ids_may_be_any_sequence(path_model, convert):
    assert path_model.suggest(1, ids=convert([10, 1]))["source"].tolist() == [10, 1]


@pytest.mark.parametrize("convert", [set, frozenset, lambda ids: dict.fromkeys(ids).keys()])
def test_a_set_of_ids_gives_the_input_order(path_model, convert):
    assert path_model.suggest(1, ids=convert([10, 1, 8]))["source"].tolist() == [1, 8, 10]


@pytest.mark.parametrize("ids", [5, np.int64(5), np.array(5), torch.tensor(5)])
def test_ids_may_be_a_scalar(path_model, ids):
    assert path_model.suggest(1, ids=ids)["source"].tolist() == [5]


def test_empty_ids_give_no_suggestions(path_model):
    assert path_model.suggest(1, ids=set()).empty


def test_undirected_scores_are_symmetric(model, suggestions):
    actual = model.predict(reverse_pairs(suggestions))
    np.testing.assert_allclose(actual, suggestions["score"], rtol=1e-6)


def test_scores_sum_to_the_number_of_missing_edges(tables):
    nodes, edges, held_out = tables
    model = LinkPredictor(id="name").fit(nodes, pd.concat([edges, held_out]))
    actual = model.suggest(10, nodes, edges)
    assert actual["score"].sum() == pytest.approx(2 * len(actual.merge(held_out)), rel=0.3)


def test_an_existing_edge_scores_1(tables, model):
    source, target = tables.edges.iloc[0, :2]
    assert model.predict([(target, source)]).tolist() == [1]


def test_a_self_loop_scores_0(tables, model):
    source = tables.edges.iloc[0, 0]
    assert model.predict([(source, source)]).tolist() == [0]


def test_predictions_keep_the_index_of_the_pairs(tables, model):
    assert model.predict(tables.held_out).index.equals(tables.held_out.index)


@pytest.fixture(scope="module")
def reversed_tables(tables):
    edges = tables.edges[::-1].rename(columns={"source": "target", "target": "source"})
    return tables.nodes[::-1], edges


def test_fit_is_independent_of_row_order(tables, model, reversed_tables):
    actual = LinkPredictor(id="name").fit(*reversed_tables).predict(tables.held_out)
    assert actual.equals(model.predict(tables.held_out))


def test_a_loaded_model_gives_the_same_results(tables, model, reversed_tables, tmp_path):
    model.save(tmp_path / "model")
    loaded, expected = load(tmp_path / "model"), model.predict(tables.held_out)
    assert loaded.predict(tables.held_out).equals(expected)
    assert loaded.predict(tables.held_out, *reversed_tables).equals(expected)
    assert loaded.suggest(2).equals(model.suggest(2))


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.LazyFrame, pa.table])
def test_polars_and_arrow_tables_give_the_scores_of_pandas(tables, model, convert):
    nodes, edges, pairs = (convert(table.to_dict("list")) for table in tables)
    expected = model.predict(tables.held_out).tolist()
    assert LinkPredictor(id="name").fit(nodes, edges).predict(pairs).tolist() == expected
    assert model.predict(pairs, nodes, edges).tolist() == expected


@pytest.mark.parametrize("convert", [pl.DataFrame, pa.table])
def test_a_polars_or_arrow_edge_list_needs_no_node_table(convert):
    edges = {"payer": [1, 2, 3], "payee": [2, 3, 4]}
    actual, expected = (
        LinkPredictor(classifier="resource_allocation").fit(table).suggest(1)
        for table in (convert(edges), pd.DataFrame(edges))
    )
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize(("fitted_form", "requested_form"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_ids_match_in_either_unicode_form(fitted_form, requested_form):
    fitted_id, requested_id = (
        unicodedata.normalize(form, "Zoë") for form in (fitted_form, requested_form)
    )
    model = LinkPredictor(classifier="resource_allocation")
    model.fit(nx.path_graph([fitted_id, "Ann", "Bob"]))
    assert model.predict([(requested_id, "Bob")]).tolist() == [0.5]
    assert model.suggest(ids=requested_id)["source"].tolist() == [fitted_id]


def test_a_new_isolated_node_gets_suggestions_by_its_features(tables, model):
    nodes, edges, _ = tables
    new_nodes = pd.concat([nodes, nodes[7:8].assign(name="new")])
    targets = model.suggest(5, new_nodes, edges, ids="new")["target"]
    offsets = nodes.set_index("name").loc[targets] - nodes.iloc[7, 1:]
    assert (np.hypot(*offsets.to_numpy(float).T) < 0.1).all()


@pytest.fixture(scope="module")
def layered_edges():
    """Training and held-out edges. Each runs from layer i to layer i + 1, modulo 6."""
    rng = np.random.default_rng(0)
    sources = rng.integers(240, size=1500)
    edges = make_pairs(sources, (sources + 1) % 6 + 6 * rng.integers(40, size=1500))
    return edges.drop_duplicates()[100:], edges.drop_duplicates()[:100]


@pytest.fixture(scope="module")
def directed_model(layered_edges):
    return LinkPredictor(directed=True).fit(layered_edges[0])


def test_a_directed_edge_outranks_its_reverse(layered_edges, directed_model):
    held_out = layered_edges[1]
    assert compute_auc(directed_model, held_out, reverse_pairs(held_out)) > 0.95


def test_directed_suggestions_follow_the_direction(directed_model):
    actual = directed_model.suggest(3)
    assert ((actual["target"] - actual["source"]) % 6 == 1).mean() > 0.9


def test_source_and_target_columns_may_come_in_any_order(layered_edges, directed_model):
    held_out = layered_edges[1]
    actual = directed_model.predict(held_out[["target", "source"]])
    assert actual.equals(directed_model.predict(held_out))


def test_resource_allocation_warns_that_it_ignores_direction(layered_edges):
    edges, held_out = layered_edges
    with pytest.warns(TwoWayWarning):
        model = LinkPredictor(directed=True, classifier="resource_allocation").fit(edges)
        assert compute_auc(model, held_out, reverse_pairs(held_out)) == pytest.approx(0.5)


def test_columns_are_matched_by_their_fitted_names():
    rng = np.random.default_rng(0)
    edges = pd.DataFrame(rng.integers(30, size=(150, 2)), columns=["payer", "payee"])
    model = LinkPredictor(directed=True).fit(edges)
    expected, swapped = model.predict(edges.to_numpy()), edges[["payee", "payer"]]
    assert not model.predict(swapped.to_numpy()).equals(expected)
    assert model.predict(swapped).equals(expected)
    assert model.predict(edges, swapped).equals(expected)


def test_bipartite_suggestions_join_the_two_parts():
    rng = np.random.default_rng(0)
    users = rng.integers(300, size=2400)
    edges = make_pairs(users, 300 + users % 2 + 2 * rng.integers(150, size=2400)).drop_duplicates()
    actual = LinkPredictor().fit(edges).suggest(10, ids=range(100))
    assert (actual["target"] >= 300).all()
    assert (actual["source"] % 2 == actual["target"] % 2).mean() > 0.95


@pytest.mark.usefixtures("suggestions")
@pytest.mark.usefixtures("suggestions")  # Compiles the kernels before tracing starts.
def test_a_hub_costs_linear_memory():
    """Listing the 2.5e9 pairs of leaves would allocate at least 2.5 GB."""
    tracemalloc.start()
    try:
        model = LinkPredictor().fit(make_pairs(0, np.arange(1, 50_001)))
        assert len(model.predict(make_pairs(np.arange(1, 50_000), np.arange(2, 50_001)))) == 49_999
        assert len(model.suggest(2, ids=range(1000))) == 2 * 999
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 250e6


def test_a_path_of_three_nodes_gets_its_only_non_edge():
    actual = LinkPredictor().fit(nx.path_graph("abc")).suggest()
    assert actual[["source", "target"]].to_numpy().tolist() == [["a", "c"], ["c", "a"]]


def test_a_complete_graph_gets_no_suggestions():
    assert LinkPredictor().fit(nx.to_scipy_sparse_array(nx.complete_graph(9))).suggest().empty


def test_a_tiny_pyg_graph_is_scored_by_short_paths():
    data = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), y=torch.ones(4, 3), num_nodes=4)
    two_hop, isolated = LinkPredictor().fit(data).predict(torch.tensor([[0, 0], [2, 3]]))
    assert 1 > two_hop > isolated > 0


def test_empty_pairs_give_no_scores(model):
    assert model.predict([]).empty


def test_resource_allocation_matches_networkx(tables, scorable_pairs):
    graph = nx.from_pandas_edgelist(tables.edges)
    expected = nx.resource_allocation_index(graph, scorable_pairs.to_numpy()[:, :2].tolist())
    actual = (
        LinkPredictor(classifier="resource_allocation").fit(tables.edges).predict(scorable_pairs)
    )
    np.testing.assert_allclose(actual, [score for *_, score in expected])


def test_the_autoencoder_learns(tables, scorable_pairs):
    model = LinkPredictor(classifier="gae", trainer={"max_epochs": 40}).fit(tables.edges)
    # The AUC after one epoch is about 0.86.
    assert compute_auc(model, scorable_pairs, permute_targets(scorable_pairs)) > 0.91


def test_score_with_labels_equals_roc_auc_score(tables, model):
    pairs = pd.concat([tables.held_out, permute_targets(tables.held_out)])
    y = [1] * 130 + [0] * 130
    assert model.score(pairs, y) == pytest.approx(roc_auc_score(y, model.predict(pairs)))


def test_score_without_labels_estimates_the_auc_against_all_non_edges(layered_edges):
    edges, held_out = layered_edges
    model = LinkPredictor(classifier="resource_allocation").fit(edges)
    full_graph = nx.from_pandas_edgelist(pd.concat(layered_edges))
    non_edges = make_pairs(*np.array(list(nx.non_edges(full_graph))).T)
    expected = compute_auc(model, held_out, non_edges)
    assert model.score(held_out) == pytest.approx(expected, abs=0.06)


def test_score_never_samples_a_held_out_edge_as_a_non_edge():
    """With the held-out edges, the only non-edge is (0, 5)."""
    graph = nx.path_graph(6)
    held_out = [(u, u + 2) for u in range(4)]
    graph.add_edges_from([(0, 3), (1, 4), (2, 5), (0, 4), (1, 5)])
    model = LinkPredictor(classifier="resource_allocation").fit(graph)
    expected = compute_auc(model, make_pairs(*np.transpose(held_out)), make_pairs([0], [5]))
    assert model.score([(v, u) for u, v in held_out]) == pytest.approx(expected)


def test_score_skips_the_edges_of_the_graph(tables, model):
    pairs = pd.concat([tables.held_out, reverse_pairs(tables.edges)])
    assert model.score(pairs[["source", "target"]]) == model.score(tables.held_out)


def test_score_counts_an_unknown_node_as_a_tie(tables, model):
    pairs = pd.concat([tables.held_out, tables.held_out.assign(target="unknown")])
    with pytest.warns(UserWarning, match="130 of 260 pairs name a node"):
        assert model.score(pairs) == pytest.approx((model.score(tables.held_out) + 0.5) / 2)


@pytest.mark.filterwarnings("ignore:.*pairs name a node")
def test_grid_search_over_edges_selects_the_better_classifier(layered_edges):
    grid = {"classifier": ["resource_allocation", "pairs"]}
    search = GridSearchCV(LinkPredictor(), grid, cv=KFold(2), refit=False, error_score="raise")
    assert search.fit(layered_edges[0]).best_params_ == {"classifier": "pairs"}


def test_a_nested_parameter_reaches_the_learner(tables):
    model = LinkPredictor().set_params(classifier__edges=100).fit(tables.edges)
    assert model.model_.model.edge_fraction == pytest.approx(
        100 / (len(tables.edges) / 10), rel=0.01
    )


def test_the_refit_validates_on_no_edges(tables):
    class ValidationRecorder(Callback):
        def on_fit_end(self, trainer, module):
            validation_flags.append(sum(trainer.num_val_batches) > 0)

    validation_flags = []
    trainer = {"max_epochs": 3, "callbacks": [ValidationRecorder()]}
    LinkPredictor(classifier="gae", trainer=trainer).fit(tables.edges)
    assert validation_flags == [True, False]


INVALID_CALLS = {
    "pairs names nodes that the graph does not have: 'nobody'": lambda model, _: model.predict(
        [("=é001", "nobody")]
    ),
    "does not have: ''": lambda model, _: model.predict(make_pairs(["=é001"], [None])),
    "headed source and target": lambda model, tables: model.predict(
        tables.held_out.set_axis(list("abc"), axis=1).assign(d=1)
    ),
    r"2 x P tensor, got ndarray of shape \(2, 5\)": lambda model, _: model.predict(np.ones((2, 5))),
    "count must be": lambda model, _: model.suggest(0),
    "ids must be one-dimensional": lambda model, tables: model.suggest(ids=tables.nodes),
    "has 2 features and undirected, unweighted": lambda model, tables: model.suggest(
        1, tables.nodes, tables.edges.iloc[:, :2]
    ),
    "must contain held-out edges": lambda model, tables: model.score(tables.edges),
    r"y must have shape \(130,\)": lambda model, tables: model.score(tables.held_out, [0, 1]),
    "y must contain both 0 and 1": lambda model, tables: model.score(tables.held_out, [1] * 130),
    "no edge between two": lambda *_: LinkPredictor().fit(make_pairs([1], [1])),
    "must not be private, got PrivateMFP": lambda _, tables: LinkPredictor(
        method="private_mfp"
    ).fit(tables.edges),
    "cannot learn links": lambda _, tables: LinkPredictor(classifier="plus").fit(tables.edges),
    "needs task=link": lambda _, tables: NodeClassifier(id="name", classifier="pairs").fit(
        tables.nodes, tables.edges, np.arange(300) % 2
    ),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_input_raises_an_error_that_names_the_cause(tables, model, message):
    with pytest.raises(InputError, match=message):
        INVALID_CALLS[message](model, tables)
