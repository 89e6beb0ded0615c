from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from oracles import LINK_ONLY_OPTIONS, list_options, make_planted_data, make_planted_frames
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from torch_geometric.nn import GraphSAGE

from mfp_exp import InputError, NodeClassifier, NodeRegressor, load
from mfp_exp.data.identity import compute_node_keys
from mfp_exp.learners import LP
from mfp_exp.methods import MFP, MFPPlus, hops
from mfp_exp.propagation.out_of_core.workspace import Workspace

NODES, EDGES, TRUTH = make_planted_frames()
TEAM_VALUES = {"blue": 100.0, "green": 200.0, "red": 300.0}
REGRESSION_NODES = NODES.assign(team=NODES["team"].map(TEAM_VALUES))
BRIEF = {"trainer": {"max_epochs": 4}, "device": "cpu"}
QUICK = partial(
    NodeClassifier, "team", "name", method=MFP(eta=2), trainer={"max_epochs": 30}, device="cpu"
)


def shuffle_rows(frame):
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


@pytest.fixture(scope="module")
def model():
    return QUICK().fit(NODES, EDGES)


@pytest.fixture(scope="module")
def predictions(model):
    return model.predict(NODES, EDGES)


@pytest.fixture(scope="module")
def probabilities(model):
    return model.predict_proba(NODES, EDGES)


def test_predictions_are_indexed_by_id(predictions, probabilities):
    assert predictions.index.tolist() == probabilities.index.tolist() == NODES["name"].tolist()


def test_probability_columns_are_named_by_class(model, probabilities):
    assert list(probabilities) == model.classes_.tolist() == ["blue", "green", "red"]


def test_a_prediction_is_the_most_probable_class(predictions, probabilities):
    assert predictions.tolist() == probabilities.idxmax(axis=1).tolist()


def test_unlabelled_nodes_are_predicted_accurately(predictions):
    assert (predictions == TRUTH)[NODES["team"].isna().to_numpy()].mean() > 0.8


def fit_method(method, nodes, edges):
    declared = {"bounds": {"f0": [-3, 3]}, "public": ["f1"]} if "private" in method else {}
    return NodeClassifier("team", "name", method=method, **BRIEF, **declared).fit(nodes, edges)


@pytest.fixture(scope="module", params=list_options("method"))
def fitted_method(request):
    """The name of a method, a model fitted with it, and the model's probabilities."""
    model = fit_method(request.param, NODES, EDGES)
    return request.param, model, model.predict_proba(NODES, EDGES)


def test_a_saved_model_is_invariant_to_row_order(fitted_method, tmp_path):
    method, _, expected = fitted_method
    reversed_edges = shuffle_rows(EDGES).set_axis(["target", "source"], axis=1)
    fit_method(method, shuffle_rows(NODES), reversed_edges).save(tmp_path)
    actual = load(tmp_path).predict_proba(NODES[::-1], reversed_edges)
    pd.testing.assert_frame_equal(actual.loc[expected.index], expected, check_exact=True)


def test_predictions_are_invariant_to_a_disconnected_component(fitted_method):
    method, model, expected = fitted_method
    # The extreme values would change any statistic that is recomputed at prediction time.
    new_nodes = NODES[:40].assign(name=lambda n: "new " + n["name"], f0=1e4, f1=np.nan, team=None)
    new_edges = pd.DataFrame(
        {"source": new_nodes["name"][1:].array, "target": new_nodes["name"][:-1].array}
    )
    actual = model.predict_proba(pd.concat([new_nodes, NODES]), pd.concat([EDGES, new_edges]))
    assert np.isfinite(actual).all(axis=None)
    if "private" not in method:
        pd.testing.assert_frame_equal(actual.loc[expected.index], expected, atol=2e-3)


@pytest.fixture(
    scope="module",
    params=[
        *sorted({*list_options("classifier")} - LINK_ONLY_OPTIONS),
        partial(GraphSAGE, hidden=8, layers=2),
    ],
    ids=str,
)
def regressor(request):
    return NodeRegressor(
        "team",
        "name",
        method="fp",
        classifier=request.param,
        trainer={"max_epochs": 40},
        device="cpu",
    ).fit(REGRESSION_NODES, EDGES)


def test_a_saved_regressor_gives_the_same_predictions(regressor, tmp_path):
    regressor.save(tmp_path)
    actual = load(tmp_path).predict(REGRESSION_NODES, EDGES)
    pd.testing.assert_series_equal(actual, regressor.predict(REGRESSION_NODES, EDGES))


def test_a_regressor_outperforms_a_constant_prediction(regressor):
    predicted, truth = regressor.predict(REGRESSION_NODES, EDGES), TRUTH.map(TEAM_VALUES)
    assert (predicted - truth).abs().mean() < 0.8 * (200 - truth).abs().mean()


def test_every_kind_of_input_gives_one_model():
    data = make_planted_data()
    data.y[::4], data.train_mask = -1, None
    x, y, (sources, targets) = data.x.numpy(), data.y.numpy(), data.edge_index.numpy()
    matrix = sp.csr_array((np.ones(len(sources)), (sources, targets)))
    table = pd.DataFrame(x).add_prefix("f").assign(y=pd.Series(y, dtype="Int64").mask(y < 0))
    network = nx.Graph()
    network.add_nodes_from(
        (node, row.dropna().to_dict()) for node, row in table.astype(object).iterrows()
    )
    network.add_edges_from(zip(sources, targets, strict=True))
    edges = pd.DataFrame({"source": sources, "target": targets})
    inputs = [
        (data,),
        (x, matrix, y),
        (data.x, data.edge_index, data.y),
        (table, edges),
        (table, matrix),
        (network,),
    ]
    first, *others = (
        NodeClassifier("y", method=MFP(eta=2), **BRIEF).fit(*arguments).predict_proba(*arguments)
        for arguments in inputs
    )
    assert list(first) == [0, 1, 2]
    for other in others:
        pd.testing.assert_frame_equal(other, first, atol=1e-5, check_index_type=False)


@pytest.mark.parametrize("method", ["lp", MFPPlus(width=8)], ids=["lp", "mfp_plus"])
def test_a_test_label_is_never_read(method):
    data, other = make_planted_data(), make_planted_data()
    other.y[other.test_mask] = (other.y[other.test_mask] + 1) % 3
    actual = [
        NodeClassifier(method=method, **BRIEF).fit(graph).predict_proba(graph)
        for graph in (data, other)
    ]
    pd.testing.assert_frame_equal(*actual, check_exact=True)


def test_input_labels_override_the_fitted_ones():
    model = QUICK(method=LP()).fit(NODES, EDGES)
    expected = model.predict(NODES, EDGES)
    assert (expected == NODES.set_index("name")["team"]).sum() > 0.9 * NODES["team"].count()
    pd.testing.assert_series_equal(model.predict(NODES.drop(columns="team"), EDGES), expected)
    all_red = NODES.assign(team="red")
    assert (model.predict(all_red, EDGES) == "red").mean() > 0.95


def test_separate_labels_align_by_row_or_by_id():
    table, edges = NODES.drop(columns="team"), pd.concat([EDGES, EDGES[:1].assign(target="no row")])
    with pytest.warns(UserWarning, match="not in the table"):
        expected = QUICK(method=LP()).fit(NODES, edges).predict_proba(NODES, edges)
        for y in (
            NODES["team"],
            list(NODES["team"]),
            NODES.set_index("name")["team"].dropna()[::-1],
        ):
            model = NodeClassifier(id="name", method=LP()).fit(table, edges, y)
            pd.testing.assert_frame_equal(model.predict_proba(table, edges), expected)


def test_negative_integers_in_a_data_are_values_to_a_regressor():
    data = make_planted_data()
    data.y = data.y - 50
    assert NodeRegressor(method=LP()).fit(data).predict(data).between(-50.01, -47.99).all()


def test_the_final_model_learns_from_every_label():
    model = QUICK(method=LP()).fit(NODES, EDGES)
    assert len(model.model_.labels) == NODES["team"].count()


def test_an_unseen_category_warns(model):
    with pytest.warns(UserWarning, match="Oslo"):
        assert (
            len(model.predict(NODES.assign(city=NODES["city"].replace("Nice", "Oslo")), EDGES))
            == 150
        )


def test_a_missing_column_is_named(model):
    with pytest.raises(InputError, match="f3"):
        model.predict(NODES.drop(columns="f3"), EDGES)


def test_columns_are_matched_by_name(model):
    reordered = NODES[NODES.columns[::-1]].assign(extra=1)
    pd.testing.assert_series_equal(model.predict(reordered, EDGES), model.predict(NODES, EDGES))


def test_a_table_with_no_column_is_learnt_from_its_graph():
    table = NODES[["name", "team"]]
    predicted = QUICK().fit(table, EDGES).predict(table, EDGES)
    assert (predicted == TRUTH)[table["team"].isna().to_numpy()].mean() > 0.7


def test_a_clone_has_equal_parameters(model):
    assert clone(model).get_params() == model.get_params()


def test_a_clone_is_unfitted(model):
    with pytest.raises(NotFittedError):
        clone(model).predict(NODES, EDGES)


def test_validation_selects_among_a_list_of_methods():
    assert QUICK().set_params(method=["zero", LP(steps=0)]).fit(NODES, EDGES).choice_ == {
        "method": "zero"
    }


def test_streamed_features_give_the_in_memory_model(monkeypatch):
    expected = QUICK(classifier="sign").fit(NODES, EDGES).predict_proba(NODES, EDGES)
    monkeypatch.setattr(Workspace, "fits_in_memory", lambda *_: False)
    streamed, stream = [], hops.stream_parts
    monkeypatch.setattr(
        hops, "stream_parts", lambda *arguments: streamed.append(1) or stream(*arguments)
    )
    actual = QUICK(memory_gb=100).fit(NODES, EDGES).predict_proba(NODES, EDGES)
    assert streamed
    pd.testing.assert_frame_equal(actual, expected, atol=1e-5)


def test_keys_never_change_as_saved_models_depend_on_them():
    keys = compute_node_keys(np.array([7, "7", "007", "Åre"], object)).tolist()
    assert keys[:2] == compute_node_keys(np.array([7, 7])).tolist() == [7, 7]
    assert keys[2:] == [13655456112802015817, 10760851881243897055]


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"method": "mpf"}, (NODES, EDGES), "method=mpf is unknown"),
        ({"seed": -1}, (NODES, EDGES), "seed must be"),
        ({"metric": "auc"}, (NODES, EDGES), "needs two classes"),
        ({}, (NODES,), "needs its edges"),
        ({}, ([[1.0]], EDGES), "got list"),
        ({}, (np.ones((3, 2)), np.arange(3), sp.eye(3)), "second argument"),
        ({}, (np.ones((3, 2)), sp.eye(4), np.arange(3)), "3 x 3"),
        ({}, (torch.ones(3, 2), sp.eye(3), np.arange(3) / 2), "fractions"),
    ],
)
def test_invalid_input_names_the_cause(settings, arguments, message):
    with pytest.raises(InputError, match=message):
        QUICK(**settings).fit(*arguments)
