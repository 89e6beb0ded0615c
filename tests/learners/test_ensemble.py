"""The stacked ensemble and its out-of-fold label features."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import make_dense_adjacency, make_observed, make_random_case
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from mfp_exp import InputError, NodeClassifier, NodeRegressor, load
from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.target import ClassificationTarget, Labels, RegressionTarget
from mfp_exp.learners import Ensemble, Linear, Pipeline, Training, Trees, ensemble
from mfp_exp.learners.label_encoder import DEPTHS, OutOfFoldLabelEncoder
from mfp_exp.methods import Neighbourhoods, Observed
from mfp_exp.model_selection.folds import assign_node_folds
from mfp_exp.propagation.out_of_core.workspace import Workspace

X, EDGES = make_random_case(120, 20, 300, 0.3)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 300)
OBSERVED = Observed(torch.tensor(X), Adjacency.from_edges(EDGES, 120, WEIGHTS), 0)
A = make_dense_adjacency(EDGES, 120, WEIGHTS) * (1 - np.eye(120))
W = A / A.sum(1, keepdims=True).clip(1e-9)
Y = np.random.default_rng(1).normal(size=120)
FEW_EPOCHS = {"trainer": {"max_epochs": 5}}
LINEAR_PIPELINE = Pipeline(Neighbourhoods(), Ensemble(members={"linear": Linear()}, gnn=None))


def make_graph(node_count=800, column_count=4):
    """Return random features, random edges and the mask of the test nodes."""
    x, edges = make_random_case(node_count, column_count, 3 * node_count, 0)
    return x, edges, np.arange(node_count) % 4 == 0


def test_label_features_are_out_of_fold_for_labelled_nodes_and_averaged_for_others():
    inputs, train = replace(OBSERVED, x=OBSERVED.x[:, :0]), Labels.from_array(Y, np.arange(80))
    encoder = OutOfFoldLabelEncoder.fit(inputs, train, RegressionTarget())
    actual = encoder.transform(inputs, train).reshape(120, 4, 2)
    in_fold = assign_node_folds(inputs.adjacency, inputs.seed)[:, None] == np.arange(10)
    labelled = np.arange(120)[:, None] < 80
    visible, fold_weights = labelled & ~in_fold, np.where(labelled, in_fold, 0.1)
    centred = (Y[:, None] - Y @ visible / visible.sum(0)) * visible
    for level, depth in enumerate(DEPTHS):
        walk = np.linalg.matrix_power(W, depth)
        total, coverage = ((fold_weights * (walk @ values)).sum(1) for values in (centred, visible))
        expected = total / (coverage + 0.1 * 80 / 120)
        np.testing.assert_allclose(actual[:, level, 1], expected, atol=1e-5)


@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_a_label_does_not_leak_into_the_inputs_of_its_node(class_count, monkeypatch):
    inputs, fit = [], Linear.fit
    monkeypatch.setattr(
        Linear, "fit", lambda self, x, folds: inputs.append(x) or fit(self, x, folds)
    )
    y, target = Y, RegressionTarget()
    if class_count:
        y, target = np.arange(120) % class_count, ClassificationTarget(class_count)
    changed_y = y.copy()
    changed_y[7] = (y[7] + 1) % class_count if class_count else 50
    for labels in (y, changed_y):
        train = Labels.from_array(labels, np.arange(80))
        LINEAR_PIPELINE.fit(OBSERVED, Training(target, train, train[:0]))
    row_differs = (inputs[0] != inputs[1]).any(1)
    assert not row_differs[7]
    assert row_differs.mean() > 0.7


def test_random_labels_are_not_memorised():
    x, edges, _ = make_graph()
    y = np.random.default_rng(5).integers(2, size=800)
    probabilities = NodeClassifier(**FEW_EPOCHS).fit(x, edges, y).predict_proba(x, edges, y)[1]
    # These are all training nodes, so any label leakage would raise the AUC.
    assert abs(roc_auc_score(y, probabilities) - 0.5) < 0.07
    assert probabilities.between(0.3, 0.7).all()


def test_a_threshold_on_one_column_is_learnt():
    x, edges, test_mask = make_graph()
    y = (x[:, 2] > 0.3).astype(int)
    model = NodeClassifier(**FEW_EPOCHS).fit(x, edges, np.where(test_mask, -1, y))
    assert (model.predict(x, edges) == y)[test_mask].mean() >= 0.99


def test_a_linear_function_of_one_column_is_learnt():
    x, edges, test_mask = make_graph(300)
    y = 3 * x[:, 0].astype(float) + 10
    model = NodeRegressor(**FEW_EPOCHS).fit(x, edges, np.where(test_mask, np.nan, y))
    assert np.sqrt(((model.predict(x, edges) - y)[test_mask] ** 2).mean()) < 0.1


@pytest.fixture(scope="module")
def rare_class_recall():
    """The number of recalled test nodes of a rare class, by metric and for a baseline."""
    x, edges, _ = make_graph(2400, 2)
    y, test_mask = (np.arange(2400) % 49 == 0).astype(int), np.arange(2400) % 2 == 0
    x[:, 0] += 3.5 * y
    rare_mask = test_mask & (y == 1)
    baseline = LogisticRegression().fit(x[~test_mask], y[~test_mask])
    counts = {"baseline": baseline.predict(x[rare_mask]).sum()}
    for metric in (None, "balanced_accuracy"):
        model = NodeClassifier(metric=metric, classifier=Ensemble(gnn=None), **FEW_EPOCHS)
        model.fit(x, edges, np.where(test_mask, -1, y))
        counts[metric] = model.predict(x, edges)[rare_mask].sum()
    return counts


def test_recall_of_a_rare_class_matches_logistic_regression(rare_class_recall):
    # Of the 25 rare nodes, one may lie between the two decision boundaries.
    assert rare_class_recall[None] >= rare_class_recall["baseline"] - 1


def test_balanced_accuracy_raises_the_recall_of_a_rare_class(rare_class_recall):
    assert rare_class_recall["balanced_accuracy"] > rare_class_recall[None]


@pytest.fixture(scope="module")
def log_normal(tmp_path_factory):
    """A saved and reloaded regressor of a log-normal label, with its data."""
    x, edges, _ = make_graph(2400)
    test_mask, directory = np.arange(2400) % 2 == 0, tmp_path_factory.mktemp("model")
    y = np.exp(1.5 * x[:, 0].astype(float) + np.random.default_rng(3).normal(0, 0.3, 2400))
    model = NodeRegressor(classifier=Ensemble(gnn=None), **FEW_EPOCHS)
    model.fit(x, edges, np.where(test_mask, np.nan, y)).save(directory)
    return SimpleNamespace(model=load(directory), graph=(x, edges), y=y, test_mask=test_mask)


def test_a_heavy_tailed_label_is_learnt_through_its_normal_scores(log_normal):
    relative_errors = abs(log_normal.model.predict(*log_normal.graph) / log_normal.y - 1)
    assert log_normal.model.choice_["normal_scores"] >= 0.5
    assert np.median(relative_errors[log_normal.test_mask]) < 0.35


def test_intervals_cover_a_heavy_tailed_label(log_normal):
    y, test_mask = log_normal.y, log_normal.test_mask
    low, high = log_normal.model.predict_interval(*log_normal.graph).T.to_numpy()
    covered = (low <= y) & (y <= high)
    assert 0.86 < covered[test_mask].mean() < 0.94
    assert covered[test_mask & (y > np.median(y))].mean() > 0.8


@pytest.fixture(scope="module")
def minesweeper(tmp_path_factory):
    """A saved and reloaded ensemble with a GNN, on a grid where half of the cells count mines."""
    rng, cells = np.random.default_rng(0), np.arange(2500).reshape(50, 50)
    shifts = (cells[1:], cells[:-1]), (cells[:, 1:], cells[:, :-1])
    edges = np.hstack([[sources.ravel(), targets.ravel()] for sources, targets in shifts])
    y, test_mask = (rng.random(2500) < 0.3).astype(int), rng.random(2500) < 0.4
    x = (make_dense_adjacency(edges, 2500, self_loops=False) @ y)[:, None]
    x[rng.random(2500) < 0.5] = np.nan
    train_y, directory = np.where(test_mask, -1, y), tmp_path_factory.mktemp("model")
    model = NodeClassifier(classifier=Ensemble(members={"linear": Linear()}))
    model.fit(x, edges, train_y).save(directory)
    return SimpleNamespace(
        model=load(directory), graph=(x, edges), y=y, train_y=train_y, test_mask=test_mask
    )


def test_the_gnn_is_retained_where_it_outperforms_the_members(minesweeper):
    graph, test_mask = minesweeper.graph, minesweeper.test_mask
    baseline = NodeClassifier(classifier=Ensemble(members={"linear": Linear()}, gnn=None))
    auc, baseline_auc = (
        roc_auc_score(minesweeper.y[test_mask], model.predict_proba(*graph)[1][test_mask])
        for model in (minesweeper.model, baseline.fit(*graph, minesweeper.train_y))
    )
    assert auc > baseline_auc + 0.02


def test_a_label_does_not_leak_into_its_prediction_through_the_gnn(minesweeper):
    model, graph, node = minesweeper.model, minesweeper.graph, np.argmin(minesweeper.test_mask)
    flipped_y = np.where(np.arange(2500) == node, 1 - minesweeper.y, minesweeper.train_y)
    changes = model.predict_proba(*graph, flipped_y)[1] - model.predict_proba(*graph)[1]
    assert changes[node] == 0 < changes.abs().max()


def test_predictions_do_not_depend_on_the_thread_count():
    x, edges, _ = make_graph(300)
    train, fits, original_count = Labels.from_array(x[:, :3].argmax(1)), [], torch.get_num_threads()
    members = {"trees": Trees(rounds=10), "linear": Linear()}
    learner = Pipeline(Neighbourhoods(), Ensemble(members=members, gnn=None))
    training = Training(ClassificationTarget(3), train, train[:0])
    for thread_count in (1, 4):
        torch.set_num_threads(thread_count)
        fits.append(learner.fit(make_observed(x, edges), training))
        torch.set_num_threads(original_count)
    torch.testing.assert_close(fits[0].predictions, fits[1].predictions)


def test_importance_distinguishes_a_nodes_columns_from_its_neighbours():
    x, edges, _ = make_graph()
    a = make_dense_adjacency(edges, 800) * (1 - np.eye(800))
    train = Labels.from_array(x[:, 0] + 2 * a @ x[:, 1] / a.sum(1).clip(1))
    training = Training(
        RegressionTarget.from_labels(train.y), train, train[:0], column_names=list("abcd")
    )
    actual = pd.Series(
        LINEAR_PIPELINE.fit(make_observed(x, edges), training).importance
    ).sort_values()
    assert set(actual.index[-2:]) == {("a", "own"), ("b", "neighbours")}
    assert actual.iloc[-3] < actual.iloc[-2] / 10


def test_the_default_is_mfp_plus_with_more_columns_than_labels():
    x, edges, _ = make_graph(400, 40)
    y = np.where(np.arange(400) < 30, np.arange(400) % 2, -1)
    default, explicit = (
        NodeClassifier(method=method, trainer={"max_epochs": 2}).fit(x, edges, y).choice_
        for method in (None, "mfp_plus")
    )
    assert list(default) == list(explicit) == ["refinement"]


@pytest.fixture
def above_row_limits(monkeypatch):
    """The arguments of a fit with 800 labels, of which 400 rows and one fold may be used."""
    monkeypatch.setattr(ensemble, "MAX_TRAIN_ROWS", 400)
    monkeypatch.setattr(ensemble, "MAX_CROSS_FITTED_LABELS", 100)
    x, edges, _ = make_graph()
    train = Labels.from_array(x[:, 0].astype(float))
    return make_observed(x, edges), Training(RegressionTarget(), train, train[:0])


def test_with_many_labels_one_fold_of_a_sample_is_fitted(above_row_limits):
    assert 60 < len(LINEAR_PIPELINE.fit(*above_row_limits).held_out.y) < 100


def test_features_on_disk_give_the_same_predictions(above_row_limits, monkeypatch, tmp_path):
    inputs, training = above_row_limits
    expected = LINEAR_PIPELINE.fit(inputs, training)
    monkeypatch.setattr(Workspace, "fits_in_memory", lambda *_: False)
    monkeypatch.setattr("mfp_exp.propagation.out_of_core.workspace.allocate_matrix", None)
    actual = LINEAR_PIPELINE.fit(replace(inputs, workspace=Workspace(directory=tmp_path)), training)
    torch.testing.assert_close(actual.predictions, expected.predictions, atol=1e-4, rtol=0)


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2, 0, 1, 1], [0.5, 2.5], [1.5] * 5])
def test_two_to_six_labels_give_bounded_predictions(labels):
    x, edges = make_random_case(12, 2, 20)
    y = np.array([*labels, *[np.nan] * (12 - len(labels))])
    estimator_class = NodeRegressor if isinstance(labels[0], float) else NodeClassifier
    predictions = estimator_class(**FEW_EPOCHS).fit(x, edges, y).predict(x, edges)
    assert predictions.between(min(labels) - 3, max(labels) + 3).all()


def test_an_ensemble_without_enabled_members_is_rejected():
    with pytest.raises(InputError, match="members must enable at least one member, got"):
        Ensemble(members={"mlp": None})
