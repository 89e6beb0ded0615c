"""How a separate `y`, a sparse adjacency and a split find their rows and columns."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from oracles import make_planted_frames

from mfp_exp import InputError, NodeClassifier
from mfp_exp.learners import LP

NAMED_NODES, NAMED_EDGES, _ = make_planted_frames(60)
# The ids are a permutation of the default index.
IDS = pd.Series(np.random.default_rng(0).permutation(60), NAMED_NODES["name"])
NODES = NAMED_NODES[["f0"]].assign(ID=IDS.to_numpy())
EDGES, Y = NAMED_EDGES.map(IDS.get), NAMED_NODES["team"]
MATRIX = sp.coo_array((np.ones(len(EDGES)), tuple(np.argsort(IDS.to_numpy())[EDGES.to_numpy().T])))


def fit_predict(nodes, edges, y, id="ID", **settings):
    model = NodeClassifier(id=id, method=LP(), **settings).fit(nodes, edges, y)
    return model.predict_proba(nodes, edges)


def build_networkx(nodes):
    network = nx.Graph()
    network.add_nodes_from(nodes.set_index("ID").to_dict("index").items())
    network.add_edges_from(EDGES.to_numpy().tolist())
    return network


@pytest.fixture(scope="module")
def expected():
    return fit_predict(NODES, EDGES, list(Y))


@pytest.mark.parametrize("y", [Y.dropna(), Y[::-1]], ids=["dropped", "reordered"])
def test_an_index_that_could_mean_rows_or_ids_is_an_error(y):
    model = NodeClassifier(id="ID", method=LP())
    with pytest.raises(InputError, match="matches both the table's index and the ids in 'ID'"):
        model.fit(NODES, EDGES, y)
    with pytest.raises(InputError, match="matches both"):
        model.fit(NODES, EDGES, Y).predict(NODES, EDGES, y)


@pytest.mark.parametrize("select", [pd.Series.dropna, pd.Series.sort_index])
def test_an_index_named_as_the_id_column_holds_ids(select, expected):
    assert fit_predict(NODES, EDGES, select(Y.set_axis(NODES["ID"]))).equals(expected)


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(100, 160), pd.RangeIndex(60, name="row")], ids=["disjoint", "named"]
)
def test_part_of_the_tables_index_selects_rows(index, expected):
    y = Y.set_axis(index).dropna()[::-1]
    assert fit_predict(NODES.set_axis(index), EDGES, y).equals(expected)


def test_an_index_of_neither_rows_nor_ids_is_an_error():
    with pytest.raises(InputError, match="y's index must hold"):
        fit_predict(NODES, EDGES, Y.set_axis(range(1, 61)))


def test_a_series_labels_a_networkx_graph_by_node(expected):
    y = Y.set_axis(IDS.to_numpy()).dropna()[::-1]
    np.testing.assert_array_equal(fit_predict(build_networkx(NODES), None, y, None), expected)


@pytest.mark.parametrize(
    ("column", "settings"),
    [
        ("ID", {"id": "id"}),
        (" ID ", {"id": "ID"}),
        (7, {"id": "7"}),
        ("key:ID", {"id": None}),
        ("ID", {"source": "payer", "target": "payee"}),
    ],
)
def test_a_sparse_adjacency_follows_the_id_column_that_the_reader_finds(column, settings, expected):
    actual = fit_predict(NODES.rename(columns={"ID": column}), MATRIX, Y, **settings)
    np.testing.assert_array_equal(actual, expected)


def test_a_sparse_adjacency_follows_the_fitted_id_column(expected):
    model = NodeClassifier(id="ID", method=LP()).fit(NODES, EDGES, Y).set_params(id=None)
    np.testing.assert_array_equal(model.predict_proba(NODES, MATRIX), expected)


@pytest.mark.parametrize(
    "build", [lambda nodes: (nodes, EDGES), lambda nodes: (build_networkx(nodes),)]
)
def test_predict_reads_no_test_label_under_a_split_in_another_letter_case(build):
    nodes = NODES.assign(team=Y, Part=np.resize(["train", "train", "test"], 60))
    model = NodeClassifier("team", "ID", split="part", method=LP()).fit(*build(nodes))
    expected = model.predict_proba(*build(nodes.drop(columns=["team", "Part"])))
    assert model.predict_proba(*build(nodes)).equals(expected)


def test_a_model_of_named_edge_columns_predicts_on_a_sparse_adjacency(expected):
    model = NodeClassifier(id="ID", method=LP(), source="payer", target="payee")
    model.fit(NODES, EDGES.set_axis(["payer", "payee"], axis=1), Y)
    np.testing.assert_array_equal(model.predict_proba(NODES, MATRIX), expected)


def test_a_model_of_a_sparse_adjacency_predicts_on_an_edge_list(expected):
    model = NodeClassifier(id="ID", method=LP()).fit(NODES, MATRIX, Y)
    edges = EDGES.set_axis(["from", "to"], axis=1)
    np.testing.assert_array_equal(model.predict_proba(NODES, edges), expected)
