"""The restricted forward passes against PyG's layers and dense formulas: logits and gradients."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import make_dense_adjacency, make_random_case, normalise_adjacency
from torch_geometric import nn as pyg

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.nn import panels
from mfp_exp.nn.appnp import APPNP
from mfp_exp.nn.dss import DSS
from mfp_exp.nn.gat import GAT
from mfp_exp.nn.gcn import GCN
from mfp_exp.nn.gcnmf import GCNMF
from mfp_exp.nn.matrices import LazyProduct, precompute_product
from mfp_exp.nn.narrow_sparse import NarrowSparse
from mfp_exp.nn.pagnn import PaGNN
from mfp_exp.nn.restricted import RestrictedForward
from mfp_exp.nn.sage import SAGE

NODE_COUNT, FEATURE_COUNT, CLASS_COUNT = 150, 110, 3
X_WITH_MISSING, PAIRS = make_random_case(NODE_COUNT, FEATURE_COUNT, 200, 0.5)
A = make_dense_adjacency(PAIRS, NODE_COUNT)
A_HAT = torch.tensor(normalise_adjacency(A)).float()
EDGES = torch.tensor(np.array((A - np.diag(A.diagonal())).nonzero()))
TRAIN, VALIDATION = np.arange(0, 12), np.arange(100, 130)


def call_layer(layer, parameters, h):
    return torch.func.functional_call(layer, parameters, (h, EDGES))


def apply_gcn_layer(net, layer, h):
    weight = net.weights[layer]
    return call_layer(
        pyg.GCNConv(*weight.shape), {"lin.weight": weight.T, "bias": net.biases[layer]}, h
    )


def apply_sage_layer(net, layer, h):
    self_weight, neighbour_weight = net.weights[layer].chunk(2, dim=1)
    parameters = {
        "lin_r.weight": self_weight.T,
        "lin_l.weight": neighbour_weight.T,
        "lin_l.bias": net.biases[layer],
    }
    return call_layer(pyg.SAGEConv(*self_weight.shape), parameters, h)


def apply_gat_layer(net, layer, h):
    heads, size = net.source_attention[layer].shape
    parameters = {
        "lin.weight": net.weights[layer].T,
        "att_src": net.source_attention[layer][None],
        "att_dst": net.target_attention[layer][None],
        "bias": net.biases[layer],
    }
    return call_layer(pyg.GATConv(h.shape[1], size, heads), parameters, h)


def apply_appnp_layer(net, layer, h):
    h = h @ net.weights[layer] + net.biases[layer]
    return pyg.APPNP(net.hops, net.teleport)(h, EDGES) if layer == len(net.weights) - 1 else h


def apply_pagnn_layer(net, layer, h):
    if layer:
        return apply_gcn_layer(net, layer, h)
    mean = (A_HAT @ h.nan_to_num() / (A_HAT @ (~h.isnan()).float())).nan_to_num()
    return (A_HAT.sum(1, keepdim=True) * mean) @ net.weights[0] + net.biases[0]


def apply_dss_layer(net, layer, x):
    if layer:
        return apply_gcn_layer(net, layer, x)
    trajectory_of_column = np.arange(FEATURE_COUNT) // net.width % net.trajectories
    by_trajectory = torch.stack(
        [A_HAT @ x[:, trajectory_of_column == trajectory] for trajectory in range(net.trajectories)]
    )
    return (
        (by_trajectory @ net.weights[0] + by_trajectory.mean(0) @ net.sharing + net.biases[0])
        .relu()
        .mean(0)
    )


def apply_gcnmf_layer(net, layer, x):
    if layer:
        return apply_gcn_layer(net, layer, x)
    weight, standard_normal, outputs, scores = (
        net.weights[0],
        torch.distributions.Normal(0, 1),
        [],
        [],
    )
    for log_weight, mean, variance in zip(
        net.log_shares, net.means.T, net.log_variances.exp().T, strict=True
    ):
        imputed = torch.where(x.isnan(), mean, x)
        centre = A_HAT @ imputed @ weight + net.biases[0]
        deviation = (A_HAT**2 @ (x.isnan() * variance) @ weight**2).sqrt()
        z = centre / deviation
        outputs.append(
            centre * standard_normal.cdf(z) + deviation * standard_normal.log_prob(z).exp()
        )
        density = torch.distributions.Normal(mean, variance.sqrt()).log_prob(imputed)
        scores.append(log_weight + (density * ~x.isnan()).sum(1))
    return (torch.stack(scores).softmax(0)[..., None] * torch.stack(outputs)).sum(0)


@pytest.mark.parametrize("density", [1, 0.01])
@pytest.mark.parametrize(
    ("net_class", "oracle", "options"),
    [
        *((GCN, apply_gcn_layer, {"layers": layers}) for layers in (1, 2, 3)),
        (SAGE, apply_sage_layer, {}),
        (GAT, apply_gat_layer, {"heads": 4}),
        (APPNP, apply_appnp_layer, {}),
        (APPNP, apply_appnp_layer, {"steps": 10}),
        (DSS, apply_dss_layer, {"trajectories": 5, "width": 2}),
        (PaGNN, apply_pagnn_layer, {}),
        (GCNMF, apply_gcnmf_layer, {"components": 3}),
    ],
)
def test_net_autograd_matches_the_reference_layers(net_class, oracle, options, density, device):
    torch.manual_seed(0)
    net = net_class(
        FEATURE_COUNT, CLASS_COUNT, **{"hidden": 20, "layers": 2, "dropout": 0, **options}
    )
    with torch.no_grad():
        for parameter in net.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    x = torch.tensor(X_WITH_MISSING).masked_fill(
        torch.rand(X_WITH_MISSING.shape) > density, torch.nan
    )
    expected = x = x if net.reads_missing else x.nan_to_num()
    for layer in range(len(net.weights)):
        expected = oracle(net, layer, expected.relu() if layer else expected)
    output_gradient = torch.randn(len(TRAIN), CLASS_COUNT)
    gradients = torch.autograd.grad(expected[TRAIN], list(net.parameters()), output_gradient)
    net, x, graph = net.to(device), x.to(device), Adjacency.from_edges(PAIRS, NODE_COUNT)
    restricted = RestrictedForward(net, x, graph, TRAIN, VALIDATION)
    train, validation = (
        restricted.compute_training_outputs(),
        restricted.compute_validation_outputs(),
    )
    actual = torch.autograd.grad(train, list(net.parameters()), output_gradient.to(device))
    torch.testing.assert_close(
        (train, validation, net(x, graph), actual),
        (expected[TRAIN], expected[VALIDATION], expected, gradients),
        atol=1e-4,
        rtol=1e-3,
        check_device=False,
    )


@pytest.fixture(scope="module")
def dropout_outputs():
    """Repeated training and validation outputs at the same nodes."""
    torch.manual_seed(0)
    net = GCN(FEATURE_COUNT, CLASS_COUNT, hidden=20, layers=2, dropout=0.5)
    graph = Adjacency.from_edges(PAIRS, NODE_COUNT)
    restricted = RestrictedForward(
        net, torch.tensor(X_WITH_MISSING).nan_to_num(), graph, TRAIN, TRAIN
    )
    train = torch.stack([restricted.compute_training_outputs() for _ in range(400)])
    validation = torch.stack([restricted.compute_validation_outputs() for _ in range(5)])
    return train.detach(), validation.detach()


def test_dropout_applies_only_in_training(dropout_outputs):
    train, validation = dropout_outputs
    assert validation.std(0).max() < 1e-6 < train.std(0).min()


def test_dropout_preserves_the_mean(dropout_outputs):
    train, validation = dropout_outputs
    torch.testing.assert_close(train.mean(0), validation[0], atol=0.1, rtol=0)


def test_cached_validation_product_is_reused_only_for_equal_weights():
    net = GCN(FEATURE_COUNT, CLASS_COUNT, hidden=20, dropout=0)
    x, graph = torch.tensor(X_WITH_MISSING).nan_to_num(), Adjacency.from_edges(PAIRS, NODE_COUNT)
    restricted = RestrictedForward(net, x, graph, TRAIN, VALIDATION)
    for change in (0, 0, 0.1):
        with torch.no_grad():
            restricted.compute_validation_outputs()
            net.weights[0] += change
        actual, expected = restricted.compute_training_outputs(), net(x, graph)[TRAIN]
        gradients = [
            torch.autograd.grad(outputs.square().sum(), net.weights[0])
            for outputs in (actual, expected)
        ]
        torch.testing.assert_close(
            (actual, gradients[0]), (expected, gradients[1]), atol=1e-4, rtol=1e-4
        )


@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 40))
def test_narrow_sparse_autograd_matches_the_dense_product(row_count, column_count, width):
    matrix = sp.random_array(
        (row_count, column_count), density=0.2, format="csr", dtype="f4", random_state=row_count
    )
    right, dense = (
        torch.rand(column_count, width, requires_grad=True),
        torch.tensor(matrix.toarray()),
    )
    actual, expected = NarrowSparse(matrix) @ right, dense @ right
    gradients = [
        torch.autograd.grad(product.square().sum(), right) for product in (actual, expected)
    ]
    torch.testing.assert_close((actual, gradients[0]), (expected, gradients[1]))


def test_sparse_product_stays_lazy_if_precomputing_would_densify_it():
    x = (torch.rand(NODE_COUNT, 3000, generator=torch.manual_seed(0)) < 0.01).float()
    weight, aggregation = torch.rand(3000, 4), A_HAT[:40] + (torch.arange(NODE_COUNT) < 5)
    actual = precompute_product(sp.csr_array(aggregation.numpy()), x)
    assert isinstance(actual, LazyProduct)
    torch.testing.assert_close(actual @ weight, aggregation @ x @ weight, atol=1e-4, rtol=1e-5)


@given(st.integers(1, 120), st.integers(1, 300), st.integers(1, 40))
def test_panel_products_match_numpy(row_count, column_count, outputs):
    rng = np.random.default_rng(row_count)
    z, w, g = (
        rng.random(s, "f4")
        for s in [(row_count, column_count), (column_count, outputs), (row_count, outputs)]
    )
    aggregation = sp.random_array(
        (row_count, row_count), density=0.1, format="csr", dtype="f4", random_state=row_count
    )
    packed, z = panels.pack_product(aggregation, z), aggregation.toarray() @ z
    np.testing.assert_allclose(panels.multiply(packed, row_count, w), z @ w, rtol=1e-4)
    np.testing.assert_allclose(
        panels.multiply_transposed(packed, column_count, g), z.T @ g, rtol=1e-4
    )
