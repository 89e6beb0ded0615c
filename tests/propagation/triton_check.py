"""Run in a separate process, because Triton reads TRITON_INTERPRET when it is imported."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch
from oracles import make_dense_adjacency, make_random_case, normalise_adjacency, propagate_dense

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.propagation import torch_engine, triton_engine
from mfp_exp.propagation.engine import diffuse
from mfp_exp.propagation.plan import Diffusion

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def diffuse_with_triton(x, graph, plan, multipliers=None):
    out = torch.full((len(x), plan.compute_width(x.shape[1])), torch.nan)
    with patch.object(torch_engine, "uses_triton", return_value=True):
        torch_engine.diffuse_with_torch(
            x, graph, plan, range(out.shape[1]), out, multipliers, device
        )
    return out


def assert_matches_cpu(x, graph, plan):
    torch.testing.assert_close(
        diffuse_with_triton(x, graph, plan), diffuse(x, graph, plan), atol=2e-5, rtol=0
    )


# Two tiles, a hub, and nodes with no edge at all.
values, pairs = make_random_case(90, 41, 60)
x, pairs = torch.tensor(values), np.hstack([pairs, [np.full(75, 3), np.arange(75)]])
for weights, multiplier in ((np.random.default_rng(0).random(135), 0.5), (None, 1)):
    graph = Adjacency.from_edges(pairs, 90, weights, self_loops=False)
    assert graph.row_lengths.max() > triton_engine.HUB_EDGES and graph.row_lengths.min() == 0
    a_hat = normalise_adjacency(make_dense_adjacency(pairs, 90, weights, self_loops=False))
    multipliers = None if multiplier == 1 else torch.full(x.shape, multiplier)
    actual = diffuse_with_triton(x, graph, Diffusion(steps=3), multipliers)
    np.testing.assert_allclose(actual, propagate_dense(values, multiplier * a_hat, 3), atol=1e-5)
    assert torch.equal(actual[~x.isnan()], x[~x.isnan()])

views = Diffusion(steps=1, views=2, keep_probability=0.6, mu=0.3, sigma=2, seed=4)
keys, added = np.arange(90, dtype="u8") * 2**29, np.arange(90) % 4 == 0
assert_matches_cpu(x[:, ::2], replace(graph, keys=keys, added_mask=added), views)
assert_matches_cpu(x[:, :3], graph, replace(views, pool=True, clamp=False, symmetric=False))
values, pairs = make_random_case(15, 2, 20, 0.8)
assert_matches_cpu(torch.tensor(values), Adjacency.from_edges(pairs, 15), replace(views, steps=40))
