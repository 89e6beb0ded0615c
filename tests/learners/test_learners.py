"""The learner interface: nets, label propagation, selection, blending and refinement."""

import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
import torch
from oracles import (
    TINY,
    fit_job,
    make_dense_adjacency,
    make_job,
    make_observed,
    make_random_case,
    normalise_adjacency,
)
from torch_geometric.nn import GCNConv, LabelPropagation

from mfp_exp import InputError
from mfp_exp.data.target import ClassificationTarget, Labels, RegressionTarget
from mfp_exp.learners import (
    LP,
    Blend,
    Fit,
    Learner,
    Model,
    NetLearner,
    Pipeline,
    Refine,
    Select,
    Training,
    mfp_plus,
    refinements,
    views,
)
from mfp_exp.methods import FP, MFP
from mfp_exp.model_selection.blending import select_greedy_blend
from mfp_exp.nn.appnp import APPNP
from mfp_exp.nn.gcn import GCN

X, EDGES = make_random_case(60, 10, 120, 0)
OBSERVED, Y = make_observed(X, EDGES), (X[:, 0] > 0).astype(int)
TRAINING = Training(
    ClassificationTarget(2),
    Labels.from_array(Y, np.arange(30)),
    Labels.from_array(Y, np.arange(30, 50)),
)


@dataclass(frozen=True)
class StubLearner(Learner, Model):
    """Is correct on the first `correct_count` validation nodes, and records training sizes."""

    correct_count: int
    train_sizes: list

    def fit(self, observed, training):
        self.train_sizes.append(len(training.train))
        return Fit(self, self.predict(observed, training.train), self)

    def predict(self, observed, train_labels):
        return torch.eye(2)[np.where(np.arange(60) < 30 + self.correct_count, Y, 1 - Y)]


def make_training(experiment):
    y = experiment.preprocessor.graph.y
    return Training(
        ClassificationTarget(5), *(Labels.from_array(y, nodes) for nodes in experiment.split[:2])
    )


def test_training_equals_a_plain_loop_with_early_stopping():
    experiment = make_job(
        *TINY,
        "method=fp",
        "sparsity=0.5",
        "classifier.dropout=0",
        "protocol.patience=7",
        "device=cpu",
    )
    fit, x = fit_job(experiment), FP().features(experiment.preprocessor.observe())
    torch.manual_seed(0)
    net = GCN(8, 5)
    layers = torch.nn.ModuleList(GCNConv(*weight.shape) for weight in net.weights)
    for layer, weight in zip(layers, net.weights, strict=True):
        layer.lin.weight.data = weight.data.T.clone()
    edges = torch.tensor(
        np.array(experiment.preprocessor.graph.adjacency.to_scipy().nonzero())
    ).long()
    y, (train, validation, _) = torch.tensor(experiment.preprocessor.graph.y), experiment.split
    optimiser, accuracies = torch.optim.Adam(layers.parameters(), 0.005), []

    def compute_logits():
        return layers[1](layers[0](x, edges).relu(), edges)

    while not accuracies or len(accuracies) - 1 - np.argmax(accuracies) < 7:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(compute_logits()[train], y[train]).backward()
        optimiser.step()
        accuracies.append((compute_logits().argmax(1) == y)[validation].float().mean().item())
        if np.argmax(accuracies) == len(accuracies) - 1:
            best = copy.copy(compute_logits().detach())
    assert (fit.timings.epochs, fit.settled.learner.epochs) == (
        len(accuracies),
        len(accuracies) - 7,
    )
    torch.testing.assert_close(fit.predictions, best.softmax(1), atol=1e-4, rtol=0)


def test_mini_batch_early_stopping_restores_the_best_epoch():
    experiment = make_job(
        *TINY,
        "method=fp",
        "sparsity=0.5",
        "classifier=sign",
        "classifier.batch_size=16",
        "device=cpu",
    )
    fit = fit_job(experiment)
    assert fit.timings.epochs == fit.settled.learner.epochs + 5 < 100
    refit = fit.settled.fit(experiment.preprocessor.observe(), make_training(experiment))
    torch.testing.assert_close(refit.predictions, fit.predictions)


def test_prior_is_weight_decay_divided_by_the_training_size():
    def predict(**decay):
        return (
            NetLearner(APPNP, epochs=10, patience=None, **decay).fit(OBSERVED, TRAINING).predictions
        )

    torch.testing.assert_close(predict(prior=6, weight_decay=0.1), predict(weight_decay=0.3))
    assert not torch.allclose(predict(prior=6), predict(), atol=1e-3)


def test_select_returns_the_first_candidate_with_the_best_validation_score():
    candidates = [StubLearner(count, []) for count in (5, 18, 18, 2)]
    fit = Select(candidates, [{"index": index} for index in range(4)]).fit(OBSERVED, TRAINING)
    assert (fit.choice, fit.model) == ({"index": 1}, candidates[1])


def test_without_validation_nodes_select_refits_after_a_holdout():
    candidates = [StubLearner(-30, []), StubLearner(0, [])]
    Select(candidates).fit(OBSERVED, replace(TRAINING, validation=TRAINING.validation[:0]))
    assert [candidate.train_sizes for candidate in candidates] == [[24], [24, 30]]


def test_greedy_selection_combines_complementary_predictions():
    first = torch.tensor([[0.9, 0.1], [0.4, 0.6], [0.9, 0.1]])
    candidates = [torch.tensor([[0.0, 1.0]] * 3), first, first[[1, 0, 2]]]
    select = partial(
        select_greedy_blend, candidates, partial(ClassificationTarget(2).score, y=np.zeros(3, int))
    )
    assert (select(1), select(2)) == ([1], [1, 2])


LEARNERS = [
    LP(),
    Pipeline(MFP(eta=2), NetLearner(GCN, epochs=9)),
    Refine(NetLearner(APPNP, epochs=9)),
    Blend({"a": LP(alpha=0.5), "b": NetLearner(GCN, epochs=9)}, refine=True, correct_priors=True),
    Select([LP(), NetLearner(APPNP, epochs=9)]),
]


@pytest.fixture(scope="module", params=["classification", "regression"])
def training(request):
    if request.param == "classification":
        return TRAINING
    labels = Labels.from_array(X[:, 0].astype(float))
    return Training(RegressionTarget(), labels[:30], labels[30:50])


@pytest.fixture(scope="module", params=LEARNERS, ids=lambda learner: type(learner).__name__)
def fit(request, training):
    return request.param.fit(OBSERVED, training)


def test_predictions_have_one_row_per_node(fit, training):
    assert fit.predictions.shape == (60, training.target.width)


def test_the_model_reproduces_the_predictions_of_its_fit(fit, training):
    torch.testing.assert_close(fit.model.predict(OBSERVED, training.train), fit.predictions)


def test_the_settled_learner_reproduces_the_fit_without_validation_nodes(fit, training):
    refit = fit.settled.fit(OBSERVED, replace(training, validation=training.validation[:0]))
    torch.testing.assert_close(refit.predictions, fit.predictions)


def test_reads_labels_reports_whether_predictions_depend_on_labels(fit, training):
    changed = not torch.equal(fit.model.predict(OBSERVED, training.train[:5]), fit.predictions)
    assert changed == fit.model.reads_labels


def test_label_propagation_matches_pyg():
    edges = torch.tensor(np.array(make_dense_adjacency(EDGES, 60).nonzero()))
    labels = torch.eye(2)[Y] * (torch.arange(60) < 30)[:, None]
    expected = LabelPropagation(50, 0.8)(labels, edges) + 1e-30
    actual = LP(alpha=0.8).fit(OBSERVED, TRAINING).predictions
    torch.testing.assert_close(actual, expected / expected.sum(1, keepdim=True), atol=1e-4, rtol=0)


def test_propagated_values_are_a_weighted_mean_of_the_labels():
    train = Labels.from_array(X[:, 0].astype(float), np.arange(30))
    actual = LP(alpha=0.5).fit(OBSERVED, Training(RegressionTarget(), train, train[:0])).predictions
    weights = np.linalg.inv(
        np.eye(60) - 0.5 * normalise_adjacency(make_dense_adjacency(EDGES, 60))
    )[:, :30]
    np.testing.assert_allclose(
        actual[:, 0], weights @ train.y / (weights.sum(1) + 1e-30), atol=1e-4
    )


def test_prior_correction_assigns_an_uncertain_node_to_the_larger_class():
    train = Labels(np.array([0, 59]), np.arange(2))
    context = refinements.LabelContext.from_labels(train, ClassificationTarget(2), OBSERVED)
    probabilities = torch.tensor([[0.9, 0.1]] * 50 + [[0.45, 0.55]] + [[0.02, 0.98]] * 9)
    correction = refinements.PriorCorrection(1, 1, refinements.Refinement()).fit(
        probabilities, context
    )
    actual = correction(probabilities, context)
    assert actual.argmax(1).tolist() == [0] * 51 + [1] * 9
    torch.testing.assert_close(actual.sum(1), torch.ones(60))


def test_voting_learns_heterophily_where_smoothing_fails():
    y, uniform = np.arange(200) % 2, torch.full((200, 2), 0.5)
    ends = np.random.default_rng(0).integers(200, size=(2, 900))
    graph = make_observed(np.zeros((200, 1)), np.stack([ends[0] // 2 * 2, ends[1] // 2 * 2 + 1]))
    context = refinements.LabelContext.from_labels(
        Labels.from_array(y, np.arange(120)), ClassificationTarget(2), graph
    )
    candidates = refinements.make_candidate_refinements(
        ClassificationTarget(2), context, correct_priors=False
    )

    def compute_accuracy(name):
        predictions = candidates[name].fit(uniform, context)(uniform, context)
        return (predictions.argmax(1).numpy() == y)[120:].mean()

    assert compute_accuracy("voting 1/1") > 0.98
    assert compute_accuracy("smoothing 0.5") < 0.2


def test_residual_correction_removes_a_constant_bias():
    y = np.full(60, 2.0)
    context = refinements.LabelContext.from_labels(
        Labels.from_array(y, np.arange(30)), RegressionTarget(), OBSERVED
    )
    corrected = refinements.ResidualCorrection(0.9, 1)(torch.zeros(60, 1), context)
    assert corrected.median() == pytest.approx(2, abs=0.01)


def test_other_views_are_fitted_only_with_few_labels(monkeypatch):
    calls, fit = [], NetLearner.fit
    monkeypatch.setattr(NetLearner, "fit", lambda *arguments: calls.append(1) or fit(*arguments))
    training = replace(TRAINING, trainer={"max_epochs": 3})
    mfp_plus(width=16).fit(OBSERVED, training)
    assert len(calls) == 6
    monkeypatch.setattr(views, "FEW_LABEL_THRESHOLD", 30)
    assert "%" not in mfp_plus(width=16).fit(OBSERVED, training).choice["refinement"]
    assert len(calls) == 7


def test_the_mfp_plus_function_equals_the_config():
    experiment = make_job(
        *TINY, "method=mfp_plus", "method.width=16", "trainer.max_epochs=4", "device=cpu"
    )
    fit = mfp_plus(width=16).fit(
        experiment.preprocessor.observe(),
        replace(make_training(experiment), trainer={"max_epochs": 4}),
    )
    assert torch.equal(fit.predictions, fit_job(experiment).predictions)
    expected, configured = mfp_plus().learner, experiment.classifier.learner
    assert replace(expected, net=None) == replace(configured, net=None)


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: MFP(p=7), "p must be a number from 0 to 1"),
        (lambda: MFP(aggregation="sum"), "aggregation must be one of concat, mean"),
        (lambda: LP(alpha=1), "alpha must be"),
        (lambda: NetLearner(GCN, patience=0), "patience must be .*, or null"),
        (lambda: GCN(3, 2, layers=0), "layers must be"),
        (lambda: ClassificationTarget(2, "r2"), "metric must be"),
    ],
)
def test_invalid_settings_are_rejected_at_construction(construct, message):
    with pytest.raises(InputError, match=message):
        construct()
