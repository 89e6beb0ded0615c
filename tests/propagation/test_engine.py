import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from oracles import ROOT, make_dense_adjacency, make_random_case
from scipy import stats
from scipy.sparse.csgraph import shortest_path

from mfp_exp.data import adjacency as adjacency_module
from mfp_exp.data.adjacency import Adjacency
from mfp_exp.preprocessing.masks import Mask
from mfp_exp.propagation import cpu, keyed_random, torch_engine
from mfp_exp.propagation.engine import diffuse
from mfp_exp.propagation.hops import compute_hop_distances
from mfp_exp.propagation.plan import Diffusion

PLAN = Diffusion(steps=7, views=3, keep_probability=0.8, sigma=1, seed=5)
CPU = torch.device("cpu")
RANDOM_NODES = range(7, 2007)


@pytest.fixture
def set_thread_count():
    original_count = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(original_count)


@pytest.mark.parametrize(("features", "missing"), [(1, 0.6), (25, 0.6), (25, 0.98)])
def test_the_result_is_independent_of_the_partitioning(
    features, missing, set_thread_count, monkeypatch
):
    x, pairs = make_random_case(700, features, 3000, missing)
    plan, results = replace(PLAN, steps=27), []
    monkeypatch.setattr(cpu, "MIN_THREADING_WORK", 0)
    for count, shared_from, clustering_from in [(1, 1e9, 1e9), (3, 1e9, 0), (4, 0, 0)]:
        set_thread_count(count)
        monkeypatch.setattr(cpu, "SHARED_TILE_EDGES", shared_from)
        monkeypatch.setattr(cpu, "CACHED_TILE_BYTES", shared_from)
        monkeypatch.setattr(cpu, "MIN_CLUSTERING_WORK", clustering_from)
        monkeypatch.setattr(
            cpu, "get_last_level_cache_bytes", partial(int, 100_000 if count == 4 else 1e9)
        )
        graph = Adjacency.from_edges(pairs[::-1, ::-1] if count == 3 else pairs, 700)
        results.append(diffuse(torch.tensor(x), graph, plan))
    assert all(torch.equal(results[0], other) for other in results[1:])
    assert torch.equal(
        diffuse(torch.tensor(x), graph, plan, outputs=range(1, 3)), results[0][:, 1:3]
    )


@pytest.mark.parametrize("pool", [False, True])
def test_the_torch_engine_in_blocks_agrees_with_the_kernel(device, pool, monkeypatch):
    monkeypatch.setattr(torch_engine, "_compute_block_width", lambda *_: 4)
    x, pairs = make_random_case(100, 9, 300)
    graph, plan = Adjacency.from_edges(pairs, 100), Diffusion(**{**vars(PLAN), "pool": pool})
    multipliers = torch.rand(100, 9)
    expected = diffuse(torch.tensor(x), graph, plan, multipliers=multipliers)
    out = torch.empty_like(expected)
    outputs = range(out.shape[1])
    torch_engine.diffuse_with_torch(torch.tensor(x), graph, plan, outputs, out, multipliers, device)
    torch.testing.assert_close(out, expected, atol=1e-5, rtol=0)


def test_the_triton_kernel_matches_dense_matrices():
    pytest.importorskip("triton")
    interpret = {} if torch.cuda.is_available() else {"TRITON_INTERPRET": "1"}
    environment = {**os.environ, **interpret, "PYTHONPATH": str(ROOT / "tests")}
    script = ROOT / "tests" / "propagation" / "triton_check.py"
    subprocess.run([sys.executable, script], env=environment, check=True)


def test_wide_indices_give_the_same_result(monkeypatch):
    x, pairs = make_random_case()
    narrow = Adjacency.from_edges(pairs, 30)
    assert (narrow.indptr.dtype, adjacency_module.select_index_dtype(2**31)) == (np.int32, np.int64)
    monkeypatch.setattr(adjacency_module, "select_index_dtype", lambda _: np.int64)
    wide = Adjacency.from_edges(pairs, 30)
    for values in (torch.tensor(x), torch.tensor(x).double()):
        torch.testing.assert_close(diffuse(values, wide, PLAN), diffuse(values, narrow, PLAN))


def derive_noise_keys(seed):
    return keyed_random.derive_keys(seed, keyed_random.Stream.NOISE, np.arange(200))


def test_random_values_are_identical_on_every_backend(device):
    arguments = derive_noise_keys(1), RANDOM_NODES
    normal, uniform = (
        keyed_random.sample_normal(*arguments, CPU),
        keyed_random.sample_uniform(*arguments, CPU),
    )
    assert torch.equal(normal, keyed_random.sample_normal_with_torch(*arguments, device).cpu())
    assert torch.equal(uniform, keyed_random.sample_uniform_with_torch(*arguments, device).cpu())


@pytest.mark.parametrize(
    ("sample", "name"),
    [(keyed_random.sample_normal, "norm"), (keyed_random.sample_uniform, "uniform")],
)
def test_random_values_follow_their_distribution(sample, name):
    values = sample(derive_noise_keys(1), RANDOM_NODES, CPU)
    assert stats.kstest(values.flatten(), name).pvalue > 0.001


def test_random_values_are_uncorrelated():
    normal, other = (
        keyed_random.sample_normal(derive_noise_keys(seed), RANDOM_NODES, CPU) for seed in (1, 2)
    )
    for matrix in (torch.cat([normal, other], 1).T, normal):
        scaled = np.corrcoef(matrix)[np.triu_indices(len(matrix), 1)] * matrix.shape[1] ** 0.5
        assert scaled.std() == pytest.approx(1, abs=0.03)
        assert np.abs(scaled).max() < 6


def test_hops_equal_shortest_paths():
    x, pairs = make_random_case(60, 70, 55, 0.95)
    distances = shortest_path(make_dense_adjacency(pairs, 60), unweighted=True)
    expected = np.where(~np.isnan(x), distances[:, :, None], np.inf).min(axis=1)
    actual = compute_hop_distances(torch.tensor(~np.isnan(x)), Adjacency.from_edges(pairs, 60))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("pattern", ["uniform", "structural", "by_value", "by_class"])
def test_a_mask_removes_the_stated_fraction_in_its_pattern(device, pattern):
    x, y = make_random_case(4000, 40, 0, 0)[0], np.arange(4000) % 3
    masked = Mask(0.7, pattern).apply(x, 0, torch.empty(x.shape, device=device), y=y).cpu().numpy()
    missing_mask = np.isnan(masked)
    np.testing.assert_array_equal(masked[~missing_mask], x[~missing_mask])
    assert missing_mask.mean() == pytest.approx(0.7, abs=0.02)
    assert (missing_mask.all(1) | ~missing_mask.any(1)).all() == (pattern == "structural")

    def compute_odds_ratio(group):
        inside, outside = missing_mask[group].mean(), missing_mask[~group].mean()
        return inside / (1 - inside) / (outside / (1 - outside))

    assert compute_odds_ratio(x > 0) == pytest.approx(4 if pattern == "by_value" else 1, rel=0.2)
    assert compute_odds_ratio(y == 1) == pytest.approx(4 if pattern == "by_class" else 1, rel=0.2)


def test_the_features_of_one_column_are_masked_together():
    feature_to_column = np.array([0, 1, 1, 1])
    missing_mask = (
        Mask(0.5)
        .apply(np.ones((200, 4)), 0, torch.empty(200, 4), feature_to_column=feature_to_column)
        .isnan()
    )
    assert torch.equal(missing_mask[:, 1], missing_mask[:, 3])
    assert not torch.equal(missing_mask[:, 0], missing_mask[:, 1])
