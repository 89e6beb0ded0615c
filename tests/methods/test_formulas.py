"""Compare each method with a dense implementation of its definition."""

import itertools

import numpy as np
import pytest
import torch
from oracles import make_dense_adjacency, make_observed, make_random_case, normalise_adjacency
from scipy.sparse.csgraph import shortest_path

from mfp_exp.methods import simple_imputation
from mfp_exp.methods.fisf import FISF, sample_synthetic_entries
from mfp_exp.methods.mfp import MFP
from mfp_exp.methods.mfp_plus import MFPPlus, NoiseView
from mfp_exp.methods.noise import Noise
from mfp_exp.methods.pcfi import PCFI
from mfp_exp.methods.pe import PE
from mfp_exp.methods.placebo import Placebo
from mfp_exp.methods.rfp import RFP

X, EDGES = make_random_case(60, 10, 90, 0.85)
EDGES = np.hstack([EDGES, [np.arange(59), np.arange(1, 60)]])
A = make_dense_adjacency(EDGES, 60)
A_HAT, OBSERVED_MASK, INPUT = normalise_adjacency(A), ~np.isnan(X), make_observed(X, EDGES)
DISTANCES = shortest_path(A, unweighted=True)
CENTRED = np.nan_to_num(X - np.nanmean(X, 0)) / np.sqrt(np.nanvar(X, 0).sum())


def assert_close(actual, expected, atol=1e-4):
    np.testing.assert_allclose(actual, expected, atol=atol)


def test_zero_imputation():
    assert_close(simple_imputation.ZeroFill().features(INPUT), np.nan_to_num(X))


def test_mean_imputation():
    assert_close(
        simple_imputation.MeanFill().features(INPUT), np.where(OBSERVED_MASK, X, np.nanmean(X, 0))
    )


def test_neighbour_mean_imputation():
    neighbour_means = A @ np.nan_to_num(X) / np.maximum(A @ OBSERVED_MASK, 1)
    assert_close(
        simple_imputation.NeighbourFill().features(INPUT),
        np.where(OBSERVED_MASK, X, neighbour_means),
    )


def test_random_imputation_keeps_observed_values():
    assert_close(
        simple_imputation.RandomFill().features(INPUT).numpy()[OBSERVED_MASK], X[OBSERVED_MASK]
    )


def test_random_imputation_is_standard_normal():
    imputed = simple_imputation.RandomFill().features(INPUT).numpy()[~OBSERVED_MASK]
    assert_close([imputed.mean(), imputed.std()], [0, 1], 0.12)


def test_placebo_is_mfp_on_zeros():
    assert_close(
        Placebo().features(INPUT),
        MFP().features(make_observed(np.where(OBSERVED_MASK, 0, X), EDGES)),
        0,
    )


def test_noise_is_propagated():
    start = Noise(width=9, gamma=0).features(INPUT).numpy()
    assert_close(Noise(width=9, gamma=5).features(INPUT), np.linalg.matrix_power(A_HAT, 5) @ start)


def test_noise_starts_with_unit_variance():
    assert_close(Noise(width=9, gamma=0).features(INPUT).numpy().std(), 1, 0.1)


@pytest.mark.parametrize("components", [1, 2])
def test_positional_encoding(components):
    edges = np.hstack([EDGES, [[60, 61], [61, 62]]]) if components == 2 else EDGES
    nodes = edges.max() + 1
    vectors = np.linalg.eigh(
        np.eye(nodes) - normalise_adjacency(make_dense_adjacency(edges, nodes))
    )[1]
    actual = PE(count=6).features(make_observed(np.zeros((nodes, 1)), edges)).numpy()
    assert_close(np.abs(actual.T @ vectors[:, components : components + 6]), np.eye(6))


@pytest.mark.parametrize("normaliser", ["l2", "qr"])
def test_random_feature_propagation(normaliser):
    method = RFP(width=3, trajectories=2, gamma=5, normaliser=normaliser, skip=0)
    actual = method.features(INPUT).numpy()
    steps = np.split(actual, 6, axis=1)
    for before, after in itertools.pairwise(steps):
        for block, result in zip(
            np.split(A_HAT @ before, 2, 1), np.split(after, 2, 1), strict=True
        ):
            q, r = np.linalg.qr(block)
            by_qr, by_length = q * np.sign(r.diagonal()), block / np.linalg.norm(block, axis=0)
            assert_close(result, by_qr if normaliser == "qr" else by_length)
    assert_close(RFP(**{**vars(method), "skip": 4}).features(INPUT), actual[:, -12:])


def compute_hops(source_mask):
    return np.where(source_mask, DISTANCES[:, :, None], np.inf).min(axis=1)


def diffuse_densely(x, c, steps):
    h = np.nan_to_num(x).astype(float)
    for _ in range(steps):
        h = np.where(np.isnan(x), A @ (c * h) / (A @ c), x)
    return h


@pytest.mark.parametrize("alpha", [0.1, 0.9])
def test_pcfi(alpha):
    c = alpha ** compute_hops(OBSERVED_MASK)
    h = diffuse_densely(X, c, 100)
    correlations = np.corrcoef(h.T) - np.eye(10)
    expected = h + 0.7 * (1 - c) * ((c * (h - h.mean(0))) @ correlations)
    assert_close(PCFI(alpha=alpha, beta=0.7).features(INPUT), expected)


def test_fisf():
    expected = diffuse_densely(X, 0.7 ** compute_hops(OBSERVED_MASK), 100)
    columns = np.argsort(expected.var(0))[:7]
    nodes, values = (
        tensor.numpy() for tensor in sample_synthetic_entries(INPUT.x, torch.tensor(columns), 0)
    )
    assert not OBSERVED_MASK[nodes, columns].any()
    assert ((values >= 0) & (values < 1)).all()
    x = X[:, columns]
    x[nodes, np.arange(7)] = values
    expected[:, columns] = diffuse_densely(
        x, 0.7 ** compute_hops(~np.isnan(x)) * 0.5 ** DISTANCES[:, nodes], 100
    )
    assert_close(FISF(alpha=0.7, beta=0.5).features(INPUT), expected)


def compute_mfp_plus(x):
    return MFPPlus(width=16, depth=4).features(make_observed(x, EDGES)).numpy()


def test_mfp_plus_starts_with_the_centred_values():
    assert_close(compute_mfp_plus(X)[:, :10], 3 * CENTRED)


def test_mfp_plus_propagates_the_centred_values():
    actual = compute_mfp_plus(X)
    propagated = np.linalg.matrix_power(A / A.sum(1, keepdims=True), 2) @ CENTRED
    propagated -= propagated.mean(0)
    cosines = (actual[:, 20:30] * propagated).sum(1) / np.linalg.norm(actual[:, 20:30], axis=1)
    assert_close(cosines, np.linalg.norm(propagated, axis=1))


def test_mfp_plus_is_invariant_to_units():
    assert_close(compute_mfp_plus(500 * X + 9), compute_mfp_plus(X))


def test_mfp_plus_structure_is_independent_of_the_values():
    assert_close(compute_mfp_plus(X**2)[:, -48:], compute_mfp_plus(X)[:, -48:], 0)


def test_noise_view_matches_dense_rounds():
    (part,) = NoiseView(width=16, steps=3, rounds=4).parts(INPUT)
    expected = part._replace(rounds=1).compute(INPUT.adjacency, range(16)).double().numpy()
    for _ in range(3):
        propagated = np.linalg.matrix_power(A / A.sum(1, keepdims=True), 3) @ expected
        propagated -= propagated.mean(0)
        squares = (propagated**2).sum(1, keepdims=True)
        expected = 2.3 * 3**0.5 * propagated / np.sqrt(squares + np.sort(squares, 0)[29] / 4)
    assert_close(part.compute(INPUT.adjacency, range(16)), expected)
