import doctest
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import make_dense_adjacency, make_random_case, normalise_adjacency, propagate_dense
from torch_geometric.data import Data
from torch_geometric.transforms import FeaturePropagation
from torch_geometric.utils import add_remaining_self_loops, to_undirected

from mfp_exp import Adjacency, InputError, functions, multi_view, propagate, transforms
from mfp_exp.propagation.chebyshev import make_chebyshev_steps


@given(
    nodes=st.integers(1, 40),
    features=st.sampled_from([1, 2, 7, 33, 70]),
    edges=st.integers(0, 120),
    gamma=st.integers(0, 41),
    missing=st.sampled_from([0, 0.5, 0.95, 1]),
    weighted=st.booleans(),
    self_loops=st.booleans(),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
def test_propagate_equals_the_dense_formula(
    device, nodes, features, edges, gamma, missing, weighted, self_loops, dtype
):
    x, pairs = make_random_case(nodes, features, edges, missing, seed=gamma)
    weights = np.random.default_rng(0).integers(0, 4, edges) / 2 if weighted else None
    x_tensor = torch.tensor(x, dtype=dtype, device=device)
    result = propagate(
        x_tensor, torch.tensor(pairs), gamma, edge_weight=weights, self_loops=self_loops
    )
    expected = propagate_dense(
        x, normalise_adjacency(make_dense_adjacency(pairs, nodes, weights, self_loops)), gamma
    )
    assert (result.dtype, result.device) == (dtype, device)
    np.testing.assert_allclose(result.cpu(), expected, atol=1e-5 if dtype.itemsize == 4 else 1e-12)
    np.testing.assert_array_equal(result.cpu().numpy()[~np.isnan(x)], x[~np.isnan(x)])
    np.testing.assert_array_equal(x_tensor.cpu(), x)


@pytest.mark.parametrize("self_loops", [False, True])
def test_propagate_equals_pyg(self_loops):
    x, pairs = map(torch.tensor, make_random_case(200, 40, 500))
    edges = to_undirected(pairs)
    edges = add_remaining_self_loops(edges, num_nodes=200)[0] if self_loops else edges
    expected = FeaturePropagation(x.isnan(), 40)(Data(x=x.nan_to_num(), edge_index=edges)).x
    torch.testing.assert_close(
        propagate(x, pairs, self_loops=self_loops), expected, atol=1e-4, rtol=0
    )


@given(
    st.integers(1, 12),
    st.integers(0, 40),
    st.booleans(),
    st.sampled_from(["symmetric", "directed", "symmetric minus one edge"]),
)
def test_a_sorted_edge_list_gives_the_same_graph(nodes, edges, self_loops, edge_kind):
    pairs = torch.tensor(make_random_case(nodes, 1, edges, seed=edges)[1])
    pairs = pairs.unique(dim=1) if edge_kind == "directed" and edges else to_undirected(pairs)
    pairs = pairs[:, 1:] if edge_kind == "symmetric minus one edge" else pairs
    graph = Adjacency.from_edges(pairs, nodes, self_loops=self_loops)
    expected = make_dense_adjacency(pairs.numpy(), nodes, self_loops=self_loops)
    assert graph.indices.tolist() == expected.nonzero()[1].tolist()
    assert graph.row_lengths.tolist() == expected.sum(1).tolist()


def test_a_prebuilt_adjacency_gives_the_same_result():
    x, pairs = make_random_case()
    settings = {"edge_weight": np.arange(60.0), "directed": True, "self_loops": False}
    graph = Adjacency.from_edges(pairs, len(x), **settings)
    for call in (propagate, partial(multi_view, seed=0)):
        np.testing.assert_array_equal(call(x, graph), call(x, pairs, **settings))


def test_an_adjacency_of_another_size_is_rejected():
    x, pairs = make_random_case()
    with pytest.raises(InputError, match="29 rows, but edge_index has 30"):
        propagate(x[1:], Adjacency.from_edges(pairs, len(x)))


def test_edge_weight_is_rejected_with_an_adjacency():
    x, pairs = make_random_case()
    with pytest.raises(InputError, match=r"edge_weight.* must be passed to Adjacency\.from_edges"):
        propagate(x, Adjacency.from_edges(pairs, len(x)), edge_weight=np.ones(60))


@pytest.mark.parametrize("gamma", [30, 40, 49, 80, 200])
@pytest.mark.parametrize("weighted", [False, True])
def test_chebyshev_views_are_within_the_documented_error(gamma, weighted):
    x, pairs = make_random_case(300, 32, 400, 0.98)
    # Without self-loops, the graph's many trees have the eigenvalue -1.
    weights = np.geomspace(1e-6, 1e6, 400) if weighted else None
    call = partial(multi_view, x, pairs, 1, p=1, seed=0, edge_weight=weights, self_loops=False)
    a_hat = normalise_adjacency(make_dense_adjacency(pairs, 300, weights, self_loops=False))
    error = call(gamma=gamma) - propagate_dense(x, a_hat, gamma, call(gamma=0))
    assert error.std() < 4e-6 and abs(error).max() < 1e-4


def test_chebyshev_recurrence_approximates_the_power():
    points = np.linspace(-1, 1, 2001)
    for power in range(30, 140):
        previous = current = np.ones_like(points)
        for weight in make_chebyshev_steps(power).astype(float):
            previous, current = current, weight * points * current + (1 - weight) * previous
        assert (
            abs(current - points**power).max() < 1e-5
            and len(make_chebyshev_steps(power)) < 0.85 * power
        )


def compute_views(gamma, device, **options):
    """Return `x`, its edges, and four views with p = 0.7 and N(2, 3) noise."""
    x, pairs = make_random_case(300, 20, 900)
    output = multi_view(x, pairs, 4, gamma, 0.7, 3, mu=2.0, sigma=3.0, device=device, **options)
    return x, pairs, np.split(output, output.shape[1] // x.shape[1], 1)


def test_each_view_retains_observed_values_with_probability_p(device):
    x, _, initial_views = compute_views(0, device)
    for view in initial_views:
        assert (view == x).sum() / (~np.isnan(x)).sum() == pytest.approx(0.7, abs=0.04)


def test_views_sample_independently(device):
    x, _, (first, second, *_) = compute_views(0, device)
    assert (first == second).sum() / (~np.isnan(x)).sum() == pytest.approx(0.49, abs=0.04)


def test_other_entries_start_as_gaussian_noise(device):
    x, _, initial_views = compute_views(0, device)
    for view in initial_views:
        noise = view[view != x]
        assert (noise.mean(), noise.std()) == pytest.approx((2, 3), abs=0.15)


def test_each_view_is_fp_from_its_initial_values(device):
    x, pairs, initial_views = compute_views(0, device)
    _, _, views = compute_views(9, device)
    a_hat = normalise_adjacency(make_dense_adjacency(pairs, 300))
    assert len(views) == 4
    for initial_view, view in zip(initial_views, views, strict=True):
        expected = propagate_dense(np.where(initial_view == x, x, np.nan), a_hat, 9, initial_view)
        np.testing.assert_allclose(view, expected, atol=1e-4)


def test_mean_aggregation_averages_the_views(device):
    _, _, views = compute_views(9, device)
    _, _, (averaged,) = compute_views(9, device, aggregation="mean")
    np.testing.assert_allclose(averaged, np.mean(views, axis=0), atol=1e-5)


def test_one_noiseless_view_equals_propagate():
    x, pairs = make_random_case()
    np.testing.assert_array_equal(multi_view(x, pairs, 1, p=1, sigma=0), propagate(x, pairs))


def test_equal_seeds_give_equal_views():
    x, pairs = make_random_case()
    np.testing.assert_array_equal(multi_view(x, pairs, seed=0), multi_view(x, pairs, seed=0))


def test_views_without_a_seed_differ():
    x, pairs = make_random_case()
    assert not np.array_equal(multi_view(x, pairs), multi_view(x, pairs))


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.ma.array(np.nan_to_num(x, nan=9), mask=np.isnan(x)),
        lambda x: torch.tensor(x, requires_grad=True),
    ],
)
def test_the_result_does_not_depend_on_the_array_type(convert):
    x, pairs = make_random_case()
    np.testing.assert_array_equal(propagate(convert(x), pairs), propagate(x, pairs))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"x": np.array([[np.inf], [0]])}, "infinity"),
        ({"x": np.zeros(2)}, "nodes x features"),
        ({"x": [[0.0], [1.0]]}, "tensor or NumPy array of real numbers, got list"),
        ({"edge_index": np.array([[0], [2]])}, "node 2"),
        ({"edge_index": np.array([[-1], [0]])}, "node -1"),
        ({"edge_index": np.array([[0.5], [1]])}, "integers"),
        ({"edge_index": np.zeros((3, 2), int)}, "2 x E"),
        ({"edge_weight": np.array([-1.0])}, "negative"),
        ({"edge_weight": np.array([np.inf])}, "infinity"),
        ({"edge_weight": np.ones(2)}, "1 values"),
        ({"eta": 2.5}, "eta"),
        ({"p": 1.5}, "p must"),
        ({"aggregation": "sum"}, "aggregation"),
        ({"eta": 10**13}, "GB of memory"),
    ],
)
def test_invalid_input_raises_an_error(overrides, message):
    with pytest.raises(InputError, match=message):
        multi_view(**{"x": np.zeros((2, 1)), "edge_index": np.array([[0], [1]]), **overrides})


@pytest.mark.parametrize("module", [functions, transforms])
def test_docstring_examples_give_the_shown_results(module):
    results = doctest.testmod(module)
    assert results.attempted > 0
    assert results.failed == 0


def test_the_functions_import_no_framework():
    code = (
        "import sys, mfp_exp; assert 'torch' not in sys.modules; mfp_exp.multi_view; "
        "assert not {'hydra', 'pytorch_lightning', 'wandb'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
