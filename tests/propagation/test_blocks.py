import os
import signal
from functools import partial
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from oracles import make_dense_adjacency, make_observed, make_random_case, normalise_adjacency

from mfp_exp.errors import InputError
from mfp_exp.methods.mfp import MFP
from mfp_exp.methods.mfp_plus import MFPPlus, NoiseView
from mfp_exp.propagation import blocks
from mfp_exp.propagation.blocks import Part
from mfp_exp.propagation.out_of_core import assembly, streaming
from mfp_exp.propagation.out_of_core.assembly import concatenate_parts
from mfp_exp.propagation.out_of_core.sharding import connect
from mfp_exp.propagation.out_of_core.streaming import stream_parts
from mfp_exp.propagation.out_of_core.workspace import Workspace
from mfp_exp.utils.memory import get_allocated_bytes

X, PAIRS = make_random_case(300, 20, 900)


@pytest.fixture
def case(monkeypatch):
    for module in (assembly, streaming):
        monkeypatch.setattr(module, "compute_shard_width", lambda _: 32)
    inputs = make_observed(X, PAIRS)
    parts = [*MFP(eta=5).parts(inputs), *MFPPlus(width=48, depth=2).parts(inputs)]
    parts += NoiseView(width=40, steps=2, rounds=3).parts(inputs)
    return parts, inputs.adjacency, concatenate_parts(parts, inputs.adjacency, Workspace()).numpy()


def test_streaming_equals_memory_exactly(case, tmp_path):
    parts, graph, expected = case
    stream_parts(parts, graph, Workspace(), tmp_path / "x.npy", "a", hops=(0, 2))
    unsmoothed, smoothed = np.split(np.load(tmp_path / "x.npy"), 2, axis=1)
    np.testing.assert_array_equal(unsmoothed, expected)
    a_hat = normalise_adjacency(make_dense_adjacency(PAIRS, 300))
    np.testing.assert_allclose(smoothed, a_hat @ a_hat @ expected, atol=1e-5)


@pytest.mark.parametrize("identity", ["same", "other"])
def test_an_interrupted_stream_resumes_only_for_its_identity(case, tmp_path, monkeypatch, identity):
    parts, graph, expected = case
    calls, compute, path = [], Part.compute, tmp_path / "x.npy"

    def count_and_interrupt(*arguments, **options):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return compute(*arguments, **options)

    monkeypatch.setattr(Part, "compute", count_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        stream_parts(parts, graph, Workspace(), path, "same")
    assert not path.exists()
    np.testing.assert_array_equal(stream_parts(parts, graph, Workspace(), path, identity), expected)
    assert len(calls) - 4 == len(blocks.split_into_blocks(parts, 32)) - 3 * (identity == "same")


def test_insufficient_memory_is_rejected_before_writing(case, tmp_path):
    parts, graph, _ = case
    with pytest.raises(InputError, match=r"needs [\d.]+ GB of memory, but 0.001 GB"):
        stream_parts(parts, graph, Workspace(budget=1e6), tmp_path / "x.npy", "a")
    assert not list(tmp_path.iterdir())


def test_insufficient_disk_space_is_rejected_before_writing(case, tmp_path, monkeypatch):
    parts, graph, _ = case
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(InputError, match=r"needs [\d.]+ GB of disk"):
        stream_parts(parts, graph, Workspace(), tmp_path / "x.npy", "a")
    assert not list(tmp_path.iterdir())


def test_a_matrix_above_the_budget_leaves_no_file(tmp_path):
    matrix = (
        Workspace(budget=1, directory=tmp_path)
        .allocate_matrix(100, 10, torch.device("cpu"))
        .fill_(2)
    )
    assert matrix.sum() == 2000
    assert not list(tmp_path.iterdir())


def test_ray_equals_one_process_even_if_a_worker_is_killed(case, tmp_path):
    pytest.importorskip("ray")
    parts, graph, expected = case

    def kill_worker_once(marker, _block, _columns):
        if not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)

    ray = connect(None, 2)
    try:
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        command_lines = [" ".join(child.cmdline()[:3]) for child in psutil.Process().children(True)]
        assert not any("dashboard.py" in line for line in command_lines)
        workspace = Workspace(ray={"address": None, "workers": 2})
        np.testing.assert_array_equal(concatenate_parts(parts, graph, workspace), expected)
        parts[0] = parts[0]._replace(postprocess=partial(kill_worker_once, tmp_path / "killed"))
        streamed = stream_parts(parts, graph, workspace, tmp_path / "x.npy", "a")
    finally:
        ray.shutdown()
    np.testing.assert_array_equal(streamed, expected)
    assert int((tmp_path / "killed").read_text()) != os.getpid()


def test_only_a_matrix_above_the_budget_is_memory_mapped(tmp_path):
    workspace, cpu = Workspace(get_allocated_bytes() + 200e6, tmp_path), torch.device("cpu")
    small, large = (
        workspace.allocate_matrix(10, 10, cpu),
        workspace.allocate_matrix(50_000, 1000, cpu),
    )
    mapped = [
        mapping.path for mapping in psutil.Process().memory_maps() if str(tmp_path) in mapping.path
    ]
    assert (len(mapped), small.shape, large.shape) == (1, (10, 10), (50_000, 1000))
