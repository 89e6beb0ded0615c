"""Harmonic imputation against direct solves, and its invariance to the scale of the weights."""

import math
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import make_dense_adjacency, make_random_case, normalise_adjacency, propagate_dense
from scipy.sparse.linalg import splu, spsolve

from mfp_exp import InputError, impute, multi_view, propagate

SOLVER = "mfp_exp.propagation"
SCALES = [1e-300, 1e-50, 1e-9, 1e20, 1e50, 1e300]


def build_mesh(*sides):
    ids = np.arange(math.prod(sides)).reshape(sides)
    axis_views = (np.moveaxis(ids, axis, 0) for axis in range(len(sides)))
    return np.hstack([np.stack([line[:-1].ravel(), line[1:].ravel()]) for line in axis_views])


def build_tree(nodes, extra_edges=0, seed=0):
    random, children = np.random.default_rng(seed), np.arange(1, nodes)
    branches = np.stack([children, random.integers(children)])
    return np.hstack([branches, random.integers(nodes, size=(2, extra_edges))])


def sample_ages(edges, observed_count, columns=1, seed=0):
    """Return values from 18 to 80 at `observed_count` random nodes per column, else NaN."""
    random = np.random.default_rng(seed)
    x = np.full((edges.max() + 1, columns), np.nan)
    for column in x.T:
        column[random.choice(len(x), observed_count, replace=False)] = random.uniform(
            18, 80, observed_count
        )
    return x


def solve_with_scipy(x, edges):
    a = sp.csr_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(x),) * 2)
    a, out = (a + a.T).sign(), x.copy()
    for column in out.T:
        missing_mask = np.isnan(column)
        system = sp.diags_array(a[missing_mask].sum(axis=1)) - a[missing_mask][:, missing_mask]
        column[missing_mask] = spsolve(system.tocsc(), a[missing_mask] @ np.nan_to_num(column))
    return out


def solve_by_elimination(x, edges, weights):
    """Gaussian elimination that never subtracts, and so is exact under any weights."""
    out = x.copy()
    for column in out.T:
        a, means = make_dense_adjacency(edges, len(x), weights), []
        for node in np.flatnonzero(np.isnan(column)):
            a[:, node] = 0
            means.append((node, a[node] / a[node].sum()))
            a += np.outer(a[node], means[-1][1])
        for node, relative_weights in reversed(means):
            column[node] = relative_weights @ np.nan_to_num(column)
    return out


@pytest.fixture(params=["factor", "sweeps first"])
def each_preconditioner(request, monkeypatch):
    max_edges = math.inf if request.param == "factor" else 0
    monkeypatch.setattr(f"{SOLVER}.harmonic.SMALL_SYSTEM_EDGES", max_edges, raising=False)


@pytest.mark.parametrize("scale", [1e-300, 1e-20, 1e-9, 1, 1e20, 1e300])
def test_a_path_is_interpolated_linearly_at_any_weight_scale(scale):
    edges = build_mesh(60_001)
    x = sample_ages(edges, 600)
    observed_indices = np.flatnonzero(~np.isnan(x))
    imputed = impute(x, edges, edge_weight=np.full(60_000, scale))
    np.testing.assert_allclose(
        imputed[:, 0], np.interp(range(60_001), observed_indices, x[observed_indices, 0]), 1e-7
    )


def test_a_long_path_is_interpolated_between_its_ends():
    x = np.full((100_000, 1), np.nan)
    x[[0, -1], 0] = 18, 80
    np.testing.assert_allclose(
        impute(x, build_mesh(100_000))[:, 0], np.linspace(18, 80, 100_000), 1e-7
    )


@pytest.mark.parametrize("outlier", [80, 1e9, 1e30])
@pytest.mark.parametrize(
    ("edges", "observed_count"),
    [
        (build_mesh(60_001), 600),
        (build_mesh(60, 60), 4),
        (build_mesh(150, 150), 11_000),
        (build_mesh(11, 11, 11), 10),
        (build_tree(5000), 50),
        (build_tree(600, 6000), 6),
        (np.hstack([build_tree(300, 3000), 299 + build_mesh(3000)]), 3),
    ],
    ids=["path", "mesh", "half-observed mesh", "cube", "tree", "social", "social with a tail"],
)
def test_every_node_matches_scipy_despite_an_outlier(edges, observed_count, outlier):
    x = sample_ages(edges, observed_count)
    x[np.nanargmax(x)] = outlier
    np.testing.assert_allclose(impute(x, edges), solve_with_scipy(x, edges), 1e-6)


@given(
    edges=st.sampled_from(
        [build_mesh(60), build_mesh(8, 8), build_tree(60), build_tree(60, 60), build_tree(60, 500)]
    ),
    decades=st.sampled_from([[0], [-20, 20], [-20, 0, 20], range(-20, 21), range(-100, 1)]),
    observed_count=st.sampled_from([2, 6, 30]),
    outlier=st.sampled_from([80, 1e9, 1e15]),
    seed=st.integers(0, 1000),
)
def test_mixed_scales_agree_with_exact_elimination(
    each_preconditioner, edges, decades, observed_count, outlier, seed
):
    random, x = np.random.default_rng(seed), sample_ages(edges, observed_count, seed=seed)
    weights = random.uniform(1, 2, edges.shape[1]) * 10.0 ** random.choice(decades, edges.shape[1])
    x[np.nanargmax(x)] = outlier
    imputed = impute(x, edges, edge_weight=weights)
    np.testing.assert_allclose(imputed, solve_by_elimination(x, edges, weights), 1e-6)


def sample_shared_pattern(edges, observed_count, columns, seed=0):
    scales = np.random.default_rng(seed).uniform(1, 2, (edges.max() + 1, columns))
    return sample_ages(edges, observed_count, seed=seed) * scales


@pytest.fixture
def superlu_calls(monkeypatch):
    calls = []
    monkeypatch.setattr(f"{SOLVER}.exact_factor.MIN_WORK", 1)
    monkeypatch.setattr(
        f"{SOLVER}.exact_factor.splu", lambda *arguments: calls.append(1) or splu(*arguments)
    )
    return calls


@pytest.mark.parametrize("outlier", [80, 1e9, 1e30])
@pytest.mark.parametrize(
    ("edges", "observed_count", "factor_count"),
    [
        (build_mesh(40, 40), 4, 2),
        (build_mesh(70, 70), 1000, 2),
        (build_mesh(600, 4), 600, 2),
        (build_mesh(2000), 20, 0),
        (build_tree(1000, 500), 10, 0),
    ],
    ids=["mesh", "densely observed mesh", "strip", "path", "sparse social"],
)
def test_columns_with_one_pattern_share_a_factor(
    edges, observed_count, factor_count, outlier, superlu_calls
):
    column_groups = (
        sample_shared_pattern(edges, observed_count, 20),
        sample_shared_pattern(edges, observed_count, 16, seed=1),
    )
    x = np.hstack(
        [
            sample_ages(edges, observed_count, 2, seed=2),
            column_groups[0],
            sample_ages(edges, observed_count, seed=3),
            column_groups[1],
        ]
    )
    x[np.nanargmax(x[:, 2]), 2] = outlier
    np.testing.assert_allclose(impute(x, edges), solve_with_scipy(x, edges), 1e-6)
    assert len(superlu_calls) == factor_count


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
@pytest.mark.parametrize(("decades", "factor_count"), [(0, 1), (7.5, 1), (40, 0)])
def test_a_shared_factor_is_accurate_for_wide_weight_ranges(
    scale, decades, factor_count, superlu_calls
):
    edges = build_mesh(10, 10)
    weights = 10 ** (decades * np.random.default_rng(0).integers(2, size=edges.shape[1]) + 0.0)
    x = sample_shared_pattern(edges, 3, 16)
    imputed = impute(x, edges, edge_weight=weights * scale)
    np.testing.assert_allclose(imputed, solve_by_elimination(x, edges, weights), 1e-6)
    assert len(superlu_calls) == factor_count


def test_a_factor_that_rounds_away_small_weights_is_discarded(monkeypatch, superlu_calls):
    monkeypatch.setattr(f"{SOLVER}.exact_factor.MAX_WEIGHT_RATIO", math.inf)
    edges = build_mesh(10, 10)
    x = sample_shared_pattern(edges, 3, 16)
    weights = np.where(np.isnan(x[edges, 0]).all(0), 1, 1e-20)
    imputed = impute(x, edges, edge_weight=weights)
    np.testing.assert_allclose(imputed, solve_by_elimination(x, edges, weights), 1e-6)
    assert superlu_calls


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_subgraph_solve_uses_the_mean_of_the_entire_column(each_preconditioner, dtype):
    edges = build_tree(200, 200)
    x, weights = (
        sample_ages(edges, 190, 3),
        np.random.default_rng(0).uniform(0.1, 3, edges.shape[1]),
    )
    expected = np.vstack([solve_by_elimination(x, edges, weights), *[np.nanmean(x, 0)] * 2])
    x = np.asfortranarray(np.vstack([x, np.full((2, 3), np.nan)]), dtype)
    imputed = impute(x, np.hstack([edges, [[200], [201]]]), edge_weight=np.append(weights, 1))
    np.testing.assert_allclose(imputed, expected, 1e-5)


@pytest.mark.parametrize("columns", [0, 1, 20])
def test_a_matrix_without_missing_values_is_copied(columns):
    x = np.ones((5, columns))
    imputed = impute(x, build_mesh(5))
    np.testing.assert_array_equal(imputed, x)
    assert not np.shares_memory(imputed, x)


def test_a_weakly_attached_community_takes_the_value_across_its_bridge():
    edges = np.hstack([build_tree(500, 5000), 500 + build_tree(500, 5000), [[0], [500]]])
    weights = np.append(np.ones(edges.shape[1] - 1), 1e-12)
    x = np.vstack([sample_ages(build_tree(500), 250), np.full((500, 1), np.nan)])
    x[0] = 18
    np.testing.assert_allclose(impute(x, edges, edge_weight=weights)[500:], 18, 1e-6)


def test_large_values_of_opposite_sign_cancel(each_preconditioner):
    x = np.full((31 * 31, 1), np.nan)
    x[[0, 30, 15 + 31 * 30], 0] = 1e12, -1e12, 1
    # The middle column of nodes is equidistant from both large values.
    imputed = impute(x, build_mesh(31, 31))
    np.testing.assert_allclose(imputed, solve_with_scipy(x, build_mesh(31, 31)), 1e-6, atol=0.1)


def test_the_factor_converges_when_weights_between_distant_nodes_underflow(monkeypatch):
    monkeypatch.setattr(f"{SOLVER}.harmonic.SMALL_SYSTEM_EDGES", math.inf, raising=False)
    edges = build_mesh(400, 400)
    x = sample_ages(edges, 16_000)
    imputed = impute(x, edges).reshape(400, 400)
    means = (imputed[:-2, 1:-1] + imputed[2:, 1:-1] + imputed[1:-1, :-2] + imputed[1:-1, 2:]) / 4
    missing_mask = np.isnan(x).reshape(400, 400)[1:-1, 1:-1]
    np.testing.assert_allclose(imputed[1:-1, 1:-1][missing_mask], means[missing_mask], 1e-6)


def test_separate_patterns_on_a_disconnected_graph_match_least_squares(device, each_preconditioner):
    x, pairs = make_random_case(80, 32, 100, 0.8)
    x, weights = 2000 + x.astype(np.float64), np.random.default_rng(1).random(100) + 0.1
    x[:, 5], x[:, 6] = np.nan, 7
    a = make_dense_adjacency(pairs, 80, weights)
    laplacian = np.diag(a.sum(1)) - a
    result = impute(torch.tensor(x, device=device), pairs, edge_weight=weights)
    assert result.device == device
    for column, imputed in zip(x.T, result.cpu().numpy().T, strict=True):
        missing_mask = np.isnan(column)
        mean = 0 if missing_mask.all() else np.nanmean(column)
        right_side = a[missing_mask][:, ~missing_mask] @ (column[~missing_mask] - mean)
        # The least-norm solution leaves a component with no observed value at the mean.
        expected = (
            mean
            + np.linalg.lstsq(laplacian[missing_mask][:, missing_mask], right_side, rcond=1e-10)[0]
        )
        np.testing.assert_allclose(imputed[missing_mask], expected, atol=1e-6, rtol=0)
        np.testing.assert_array_equal(imputed[~missing_mask], column[~missing_mask])


def test_a_float32_block_of_mixed_conditioning_matches_scipy():
    edges = build_mesh(3000)
    sparse_column = sample_ages(edges, 3)
    x = np.hstack(
        [
            sparse_column * 1e-30,
            sample_ages(edges, 2500, 7) - 50,
            *(sparse_column * n for n in range(1, 9)),
        ]
    )
    x = x.astype(np.float32)
    imputed, scale = impute(x, edges), np.nanmax(abs(x), 0)
    assert imputed.dtype == np.float32
    expected = solve_with_scipy(x.astype(np.float64), edges)
    np.testing.assert_allclose(imputed / scale, expected / scale, atol=1e-6)


@pytest.mark.parametrize(
    "edges", [build_mesh(60, 60), build_tree(600, 6000)], ids=["mesh", "social"]
)
def test_an_unconverged_solve_raises(edges, monkeypatch):
    monkeypatch.setattr(f"{SOLVER}.gauss_seidel.SOLVE_STEP_MULTIPLE", 0)
    monkeypatch.setattr(f"{SOLVER}.conjugate_gradients.MAX_STEPS", 3)
    with pytest.raises(InputError, match="did not converge"):
        impute(sample_ages(edges, 6), edges)


def test_a_social_graph_needs_no_memory_for_a_factor(monkeypatch):
    monkeypatch.setattr(f"{SOLVER}.cholesky.BYTES_PER_EDGE", 10**15)
    social = build_tree(600, 6000)
    assert np.isfinite(impute(sample_ages(social, 6, 16), social)).all()


def test_a_factor_that_exceeds_the_available_memory_is_rejected(monkeypatch):
    monkeypatch.setattr(f"{SOLVER}.cholesky.BYTES_PER_EDGE", 10**15)
    path = build_mesh(6000)
    with pytest.raises(InputError, match="GB of memory"):
        impute(sample_ages(path, 6), path)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", SCALES)
def test_an_added_self_loop_has_weight_one_at_any_scale(dtype, scale):
    x, pairs = make_random_case(40, 3, 50)
    weights = np.random.default_rng(0).uniform(0.1, 3, 50) * scale
    expected = propagate_dense(x, normalise_adjacency(make_dense_adjacency(pairs, 40, weights)), 40)
    result = propagate(x.astype(dtype), pairs, edge_weight=weights)
    np.testing.assert_allclose(result, expected, atol=1e-5, equal_nan=False)


@pytest.mark.parametrize(
    "function",
    [
        partial(propagate, self_loops=False),
        partial(multi_view, eta=2, seed=0, self_loops=False),
        impute,
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", SCALES)
def test_without_added_loops_the_scale_of_the_weights_changes_nothing(function, dtype, scale):
    x, pairs = make_random_case(40, 3, 50)
    x, weights = x.astype(dtype), np.random.default_rng(0).uniform(0.1, 3, 50)
    expected = function(x, pairs, edge_weight=weights)
    np.testing.assert_allclose(function(x, pairs, edge_weight=weights * scale), expected, atol=1e-5)


@pytest.mark.parametrize("loops", [False, True])
def test_float32_propagation_is_accurate_for_wide_weight_ranges(loops):
    x, pairs = make_random_case(40, 3, 50)
    weights = 10 ** np.random.default_rng(0).uniform(-20, 20, 50)
    expected = propagate_dense(
        x, normalise_adjacency(make_dense_adjacency(pairs, 40, weights, loops)), 40
    )
    result = propagate(x, pairs, edge_weight=weights, self_loops=loops)
    np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize("loops", [False, True])
def test_propagation_is_finite_for_weights_beyond_the_float32_range(loops):
    x, pairs = make_random_case(40, 3, 50)
    weights = 10 ** np.random.default_rng(0).uniform(-20, 20, 50)
    # Gaussian kernels give weights like these, whose square roots underflow in float32.
    assert np.isfinite(
        propagate(x, pairs, edge_weight=(weights / 1e20) ** 7, self_loops=loops)
    ).all()


def test_weights_whose_sum_overflows_are_rejected():
    with pytest.raises(InputError, match="divide it"):
        propagate(np.zeros((3, 1)), build_mesh(3), edge_weight=np.full(2, 1e308))
