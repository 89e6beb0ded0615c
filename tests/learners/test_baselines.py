"""The NFA and GNNmim baselines."""

import numpy as np
import pytest
import torch
from oracles import make_dense_adjacency, make_observed, make_random_case
from torch_geometric.nn import SAGEConv

from mfp_exp.data.target import ClassificationTarget, Labels, RegressionTarget
from mfp_exp.learners import Training
from mfp_exp.learners.nfa import NFA, NFAModel
from mfp_exp.methods.indicators import MissingIndicators
from mfp_exp.nn.residual_sage import ResidualSAGE


def make_neighbour_mask(edges, node_count):
    return (make_dense_adjacency(edges, node_count) > 0) & ~np.eye(node_count, dtype=bool)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nfa_aggregates_the_observed_values_of_the_neighbours():
    x, edges = make_random_case()
    mask, y = make_neighbour_mask(edges, 30), np.where(np.arange(30) % 3, np.arange(30.0), np.nan)
    values = np.where(mask[:, :, None], np.column_stack([x, y]), np.nan)
    mean, maximum, minimum = (
        reduce(values, axis=1) for reduce in (np.nanmean, np.nanmax, np.nanmin)
    )
    expected = [x, mean[:, :5], maximum[:, :5], minimum[:, :5], mask.sum(1), mean[:, 5]]
    model = NFAModel("", RegressionTarget(), np.arange(5), uses_labels=True)
    actual = model.compute_features(make_observed(x, edges), Labels.from_array(y))
    np.testing.assert_allclose(actual, np.column_stack(expected), atol=1e-5)


@pytest.fixture(scope="module", params=[0, 2, 3], ids=["regression", "binary", "multiclass"])
def neighbour_maximum(request):
    """NFA's fit to the maximum of the neighbours' first feature, with its inputs."""
    x, edges = make_random_case(nodes=600, features=2, edges=1500, missing=0)
    y = np.where(make_neighbour_mask(edges, 600), x[:, 0], -1).max(1).astype(float)
    target = RegressionTarget.from_labels(y)
    if class_count := request.param:
        y = np.digitize(y, np.quantile(y, np.arange(1, class_count) / class_count))
        target = ClassificationTarget(class_count)
    inputs, labels = make_observed(x, edges), Labels.from_array(y)
    fit = NFA(labels=True).fit(inputs, Training(target, labels[:400], labels[400:500]))
    return fit, inputs, target, labels


def test_nfa_learns_the_maximum_over_the_neighbours(neighbour_maximum):
    fit, _, target, labels = neighbour_maximum
    assert target.score(fit.predictions[500:], labels.y[500:]) > 0.85


def test_settled_nfa_reproduces_the_fit_without_validation_nodes(neighbour_maximum):
    fit, inputs, target, labels = neighbour_maximum
    refit = fit.settled.fit(inputs, Training(target, labels[:400], labels[:0]))
    torch.testing.assert_close(refit.predictions, fit.predictions)


def test_the_nfa_model_reproduces_the_predictions_of_its_fit(neighbour_maximum):
    fit, inputs, _, labels = neighbour_maximum
    torch.testing.assert_close(fit.model.predict(inputs, labels[:400]), fit.predictions)


def test_features_that_are_missing_together_share_an_indicator():
    x = np.array([[np.nan, np.nan, 3], [1, 2, np.nan]], np.float32)
    actual = MissingIndicators().features(make_observed(x, np.array([[0], [1]])))
    assert actual.tolist() == [[0, 0, 3, 1, 0], [1, 2, 0, 0, 1]]


def test_residual_sage_matches_pyg_in_outputs_and_gradients():
    x, edges = make_random_case(missing=0)
    inputs, net = make_observed(x, edges), ResidualSAGE(5, 3, hidden=8, layers=2).eval()
    edge_index = torch.from_numpy(np.argwhere(make_neighbour_mask(edges, 30)).T)
    h = inputs.x @ net.weights[0] + net.biases[0]
    for norm, convolution in zip(net.norms, net.convolutions, strict=True):
        reference = SAGEConv(8, 8)
        reference.load_state_dict(convolution.state_dict())
        h = h + reference(norm(h), edge_index).relu()
    outputs = net(inputs.x, inputs.adjacency), net.head(h)
    torch.testing.assert_close(*outputs)
    gradients = [torch.autograd.grad(output.square().mean(), net.weights[0]) for output in outputs]
    torch.testing.assert_close(*gradients)
