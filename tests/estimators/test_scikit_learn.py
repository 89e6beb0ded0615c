"""scikit-learn's conventions, tested with its own functions."""

from dataclasses import replace
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from oracles import make_planted_data, make_planted_frames
from sklearn.base import TransformerMixin, clone, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)

from mfp_exp import (
    InputError,
    LinkPredictor,
    NodeClassifier,
    NodeImputer,
    NodeRegressor,
    TransductiveEstimator,
    load,
)
from mfp_exp.learners import LP, Ensemble, Trees
from mfp_exp.methods import FP, MFP, Neighbourhoods
from mfp_exp.nn.sage import SAGE

NODES, EDGES, TRUTH = make_planted_frames()
HELD_OUT = TRUTH[NODES["team"].isna().to_numpy()]
VALUES = {"blue": 1.5, "green": 2.5, "red": 4.5}
ESTIMATOR_CLASSES = [NodeClassifier, NodeRegressor, NodeImputer, LinkPredictor]
PREDICTOR_CLASSES = [NodeClassifier, NodeRegressor, LinkPredictor]
# Label propagation returns a node's own label if it can read it, so a leak gives a perfect score.
LEAKY = LP(alpha=0.1)


def make_classifier(**params):
    return NodeClassifier("team", "name", **{"method": LEAKY} | params)


def make_noise_nodes():
    return NODES.assign(team=np.random.default_rng(0).choice(["no", "yes"], len(NODES)))


def make_inputs(kind):
    """Return the arguments of `fit` for one graph, with its labels inside if possible."""
    data = make_planted_data()
    data.train_mask = None
    x, edge_index = data.x.numpy(), data.edge_index.numpy()
    matrix = sp.csr_array((np.ones(edge_index.shape[1]), tuple(edge_index)))
    table = pd.DataFrame(x).add_prefix("f").assign(team=data.y.numpy())
    graph = nx.Graph()
    graph.add_nodes_from((node, {"team": int(label)}) for node, label in enumerate(data.y))
    graph.add_edges_from(edge_index.T.tolist())
    return {
        "frames": (table, pd.DataFrame(edge_index.T, columns=["source", "target"])),
        "frame_and_matrix": (table, matrix),
        "networkx": (graph,),
        "pyg": (data,),
        "arrays": (x, matrix),
    }[kind]


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_tags_match_the_task(estimator_class):
    estimator = estimator_class()
    assert is_classifier(estimator) == (estimator_class is NodeClassifier)
    assert is_regressor(estimator) == (estimator_class is NodeRegressor)


def test_the_imputer_is_a_transformer():
    assert isinstance(NodeImputer(), TransformerMixin)


def test_score_is_the_accuracy_on_held_out_labels():
    model = make_classifier().fit(NODES, EDGES)
    expected = accuracy_score(HELD_OUT, model.predict(NODES, EDGES)[HELD_OUT.index])
    assert model.score(NODES, EDGES, HELD_OUT) == pytest.approx(expected)


def test_a_regressors_score_is_r2():
    nodes, y = NODES.assign(team=NODES["team"].map(VALUES)), HELD_OUT.map(VALUES)
    model = NodeRegressor("team", "name", method=LP()).fit(nodes, EDGES)
    expected = r2_score(y, model.predict(nodes, EDGES)[y.index])
    assert model.score(nodes, EDGES, y) == pytest.approx(expected)


@pytest.mark.parametrize("method", [LEAKY, "mean"], ids=["reads_labels", "stores_no_labels"])
def test_score_excludes_training_nodes_after_loading(method, tmp_path):
    make_classifier(method=method, trainer={"max_epochs": 3}).fit(NODES, EDGES).save(tmp_path)
    model = load(tmp_path)
    with pytest.warns(UserWarning, match=f"covers {len(HELD_OUT)} held-out nodes"):
        actual = model.score(NODES.assign(team=TRUTH.array), EDGES)
    assert actual == model.score(NODES, EDGES, HELD_OUT)


def test_score_warns_if_a_format_1_model_cannot_identify_its_training_nodes():
    model = make_classifier(method="mean", trainer={"max_epochs": 1}).fit(NODES, EDGES)
    expected = model.score(NODES, EDGES, HELD_OUT)
    model.model_ = replace(model.model_, training_nodes=None)
    with pytest.warns(UserWarning, match="without a list of its training nodes"):
        assert model.score(NODES, EDGES, HELD_OUT) == expected


def test_a_training_score_hides_the_scored_labels():
    nodes = make_noise_nodes()
    model = make_classifier().fit(nodes, EDGES)
    assert accuracy_score(nodes["team"], model.predict(nodes, EDGES)) > 0.95
    with pytest.warns(UserWarning, match="training score"):
        assert model.score(nodes, EDGES) < 0.62


@pytest.mark.filterwarnings("ignore:the score covers")
def test_score_uses_the_test_mask():
    data = make_planted_data()
    model, mask = NodeClassifier(method=LEAKY).fit(data), data.test_mask.numpy()
    expected = accuracy_score(data.y[mask], model.predict(data)[mask])
    assert model.score(data) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:the score covers")
def test_score_uses_the_test_rows_of_a_split_column():
    nodes = make_noise_nodes().assign(part=np.resize(["train", "validation", "test"], len(NODES)))
    model, test = make_classifier(split="part").fit(nodes, EDGES), nodes["part"] == "test"
    expected = accuracy_score(nodes["team"][test], model.predict(nodes, EDGES)[test.to_numpy()])
    assert model.score(nodes, EDGES) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("y", "message"), [(None, "requires labels"), (HELD_OUT.str.upper(), "fitted classes")]
)
def test_score_rejects_unusable_labels(y, message):
    model = make_classifier().fit(NODES, EDGES)
    with pytest.raises(InputError, match=message):
        model.score(NODES.drop(columns="team"), EDGES, y)


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_parameters_round_trip(estimator_class):
    estimator = estimator_class()
    expected = estimator.get_params()
    assert clone(estimator).set_params(**expected).get_params() == expected


@pytest.mark.parametrize("estimator_class", PREDICTOR_CLASSES)
@pytest.mark.parametrize("method", ["mfp", MFP()], ids=["name", "object"])
def test_a_nested_method_parameter_is_set_on_a_copy(estimator_class, method):
    original = estimator_class(method=method)
    changed = clone(clone(original).set_params(method__eta=3))
    assert (changed.method, changed.get_params()["method__eta"]) == (MFP(eta=3), 3)
    assert original.get_params()["method__eta"] == 10


@pytest.mark.parametrize("estimator_class", PREDICTOR_CLASSES)
@pytest.mark.parametrize("classifier", ["gcn", "plus", SAGE, partial(SAGE, hidden=8)], ids=str)
def test_training_and_net_settings_are_nested_parameters(estimator_class, classifier):
    original = estimator_class(method="fp", classifier=classifier)
    before, changes = (
        original.get_params(),
        {"classifier__learning_rate": 0.5, "classifier__layers": 3},
    )
    changed = estimator_class(method="fp", classifier=classifier).set_params(**changes)
    assert changes.items() <= clone(changed).get_params().items()
    assert original.get_params() == before


def test_the_default_method_has_nested_parameters():
    estimator = NodeClassifier().set_params(method__columns=4)
    assert estimator.method == Neighbourhoods(columns=4)


def test_a_nested_method_parameter_keeps_the_default_classifier():
    assert NodeClassifier().set_params(method__columns=4).classifier is None


def test_the_default_classifier_has_nested_parameters():
    estimator = NodeClassifier().set_params(classifier__members__trees__learning_rate=0.3)
    members = {**Ensemble().members, "trees": Trees(learning_rate=0.3)}
    assert estimator.classifier == Ensemble(members=members)


def test_a_nested_parameter_applies_to_the_method_of_the_same_call():
    estimator = NodeClassifier().set_params(classifier__epochs=2, method__gamma=3, method="fp")
    assert (estimator.method, estimator.classifier.epochs) == (FP(gamma=3), 2)


def test_a_nested_parameter_replaces_a_presets_candidates():
    estimator = NodeClassifier(method="lp")
    assert len(estimator.get_params()["method__alpha"]) == 11
    assert estimator.set_params(method__alpha=0.5).method == LP(alpha=0.5)


def test_a_nested_parameter_reaches_every_candidate_that_has_it():
    estimator = NodeClassifier(method=["fp", MFP(), LP()]).set_params(method__gamma=2)
    assert [candidate.method for candidate in estimator.method] == [FP(gamma=2), MFP(gamma=2), LP()]


@pytest.mark.parametrize(
    ("params", "message"),
    [({"method__etta": 1}, "'method__etta'.*method__eta"), ({"method__eta": 0}, "eta must be")],
)
def test_an_invalid_nested_parameter_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        NodeClassifier(method="mfp").set_params(**params)


@pytest.mark.parametrize("kind", ["frames", "frame_and_matrix", "networkx", "pyg", "arrays"])
def test_cross_val_predict_equals_fits_without_the_held_out_labels(kind):
    y, folds = make_planted_data().y.numpy(), StratifiedKFold(2, shuffle=True, random_state=0)
    wrapper = TransductiveEstimator(NodeClassifier("team", method=LEAKY), *make_inputs(kind))
    actual = cross_val_predict(wrapper, np.arange(len(y)), y, cv=folds, method="predict_proba")
    x, matrix = make_inputs("arrays")
    for _, test in folds.split(y, y):
        train_y = np.where(np.isin(np.arange(len(y)), test), -1, y)
        expected = NodeClassifier(method=LEAKY).fit(x, matrix, train_y).predict_proba(x, matrix)
        np.testing.assert_allclose(actual[test], expected.iloc[test], atol=1e-6)


@pytest.mark.parametrize("method", [LEAKY, None], ids=["lp", "default"])
def test_noise_labels_score_at_chance(method):
    estimator = make_classifier(method=method, classifier="linear")
    wrapper = TransductiveEstimator(estimator, make_noise_nodes(), EDGES)
    scores = cross_val_score(wrapper, *wrapper.get_labelled_nodes(), cv=3, scoring="roc_auc")
    assert scores.mean() == pytest.approx(0.5, abs=0.13)


def test_roc_auc_scores_the_positive_class():
    nodes = NODES.assign(team=np.where(TRUTH == "red", "yes", "no"))
    wrapper = TransductiveEstimator(make_classifier(), nodes, EDGES)
    ids, y = wrapper.get_labelled_nodes()
    probabilities = cross_val_predict(wrapper, ids, y, cv=2, method="predict_proba")[:, 1]
    folds = StratifiedKFold(2).split(ids, y)
    expected = [roc_auc_score(y[test] == "yes", probabilities[test]) for _, test in folds]
    assert cross_val_score(wrapper, ids, y, cv=2, scoring="roc_auc") == pytest.approx(expected)
    assert min(expected) > 0.8


def test_a_regressor_is_cross_validated_by_r2():
    nodes = NODES.assign(team=NODES["team"].map(VALUES))
    wrapper = TransductiveEstimator(NodeRegressor("team", "name", method=LP()), nodes, EDGES)
    samples = wrapper.get_labelled_nodes()
    assert is_regressor(wrapper) and not hasattr(wrapper, "predict_proba")
    expected = cross_val_score(wrapper, *samples, cv=2, scoring="r2")
    assert cross_val_score(wrapper, *samples, cv=2) == pytest.approx(expected)


def test_grid_search_refits_the_best_estimator_on_all_labels(tmp_path):
    wrapper = TransductiveEstimator(make_classifier(), NODES, EDGES)
    search = GridSearchCV(wrapper, {"estimator__method__steps": [0, 20]}, cv=2)
    search.fit(*wrapper.get_labelled_nodes())
    assert search.best_params_ == {"estimator__method__steps": 20}
    search.best_estimator_.estimator_.save(tmp_path)
    expected = make_classifier(method=LP(alpha=0.1, steps=20)).fit(NODES, EDGES)
    actual = load(tmp_path).predict_proba(NODES, EDGES)
    np.testing.assert_allclose(actual, expected.predict_proba(NODES, EDGES))


def test_a_clone_shares_the_graph_but_not_the_estimator():
    wrapper = TransductiveEstimator(make_classifier(), NODES, EDGES)
    cloned = clone(wrapper)
    assert cloned.nodes is NODES
    assert cloned.estimator is not wrapper.estimator


def test_labelled_nodes_exclude_the_test_mask():
    data = make_planted_data()
    ids, y = TransductiveEstimator(NodeClassifier(), data).get_labelled_nodes()
    assert ids.tolist() == np.flatnonzero(~data.test_mask).tolist()
    assert y.tolist() == data.y[~data.test_mask].tolist()


@pytest.mark.parametrize(
    ("ids", "y", "message"),
    [
        (["node 0", "nobody"], ["a", "b"], "'nobody', which is not a node id"),
        (["node 0", "node 1"], ["a"], "one label per id"),
        (NODES["name"], NODES["team"], "38 missing label"),
        (NODES, NODES["team"], "must contain node ids"),
    ],
)
def test_invalid_samples_are_named(ids, y, message):
    with pytest.raises(InputError, match=message):
        TransductiveEstimator(make_classifier(), NODES, EDGES).fit(ids, y)


def test_an_unwrapped_estimator_points_to_the_wrapper():
    with pytest.raises(InputError, match="TransductiveEstimator"):
        make_classifier().fit(NODES, NODES["team"])
