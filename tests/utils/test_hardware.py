import os
import shutil
import subprocess
import sys

import pytest
import torch
from oracles import ROOT, make_random_case

from mfp_exp import InputError, impute, multi_view, private_multi_view, propagate
from mfp_exp.cli.launching import _get_worker_count
from mfp_exp.utils import cgroup, device
from mfp_exp.utils.memory import get_available_bytes

MB = 10**6
V2 = {
    "proc/self/cgroup": "0::/slurm/job/step",
    "sys/fs/cgroup/slurm/job/step/memory.max": "max",
    "sys/fs/cgroup/slurm/job/memory.max": 9 * MB,
    "sys/fs/cgroup/slurm/job/memory.current": 7 * MB,
    "sys/fs/cgroup/slurm/job/memory.stat": f"anon 5\nactive_file {MB}\ninactive_file {2 * MB}",
}
V1_IN_DOCKER = {
    "proc/self/cgroup": "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n0::/",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": 9 * MB,
    "sys/fs/cgroup/memory/memory.usage_in_bytes": 7 * MB,
    "sys/fs/cgroup/memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {3 * MB}",
}


@pytest.fixture(params=[V2, V1_IN_DOCKER], ids=["v2", "v1 in Docker"])
def cgroup_with_5_mb_available(request, tmp_path, monkeypatch):
    for name, text in request.param.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cgroup, "ROOT", tmp_path)


def test_available_memory_respects_the_cgroup_limit(cgroup_with_5_mb_available):
    assert get_available_bytes() == 5 * MB


def test_a_result_above_the_cgroup_limit_is_rejected(cgroup_with_5_mb_available):
    with pytest.raises(InputError, match=r"0\.005 GB is available"):
        multi_view(*make_random_case(), eta=20_000)


def test_memory_is_not_capped_without_a_cgroup(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroup, "ROOT", tmp_path)
    assert get_available_bytes() > 100 * MB


def test_a_read_only_install_with_no_home_imports(tmp_path):
    """Root ignores permissions, so a regular file blocks each cache directory."""
    package = tmp_path / "mfp_exp"
    shutil.copytree(ROOT / "mfp_exp", package, ignore=shutil.ignore_patterns("__pycache__"))
    for directory in list(package.glob("**/")):
        (directory / "__pycache__").touch()
    modules = [
        ".".join(path.relative_to(tmp_path).with_suffix("").parts)
        for path in sorted(package.rglob("*.py"))
        if "cache=True" in path.read_text(encoding="utf-8")
    ]
    # Each module is imported first once, as a user might do.
    code = f"""
import importlib, numba, sys
for name in {modules}:
    numba.config.CACHE_DIR = ""
    for loaded in [module for module in sys.modules if module.startswith("mfp_exp")]:
        del sys.modules[loaded]
    print(importlib.import_module(name).__file__)
"""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("NUMBA")
    }
    unwritable_home = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(package / "__pycache__"))
    command = [sys.executable, "-c", code]
    process = subprocess.run(
        command, cwd=tmp_path, env=environment | unwritable_home, capture_output=True, text=True
    )
    assert process.stdout.count(str(package)) == len(modules) > 3, process.stderr


@pytest.fixture
def two_gpus(monkeypatch):
    """Mock two GPUs of 1,200 bytes with 100 in use. Return the memory fractions set on them."""
    limits = {}
    for name, function in {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "mem_get_info": lambda _: (1100, 1200),
        "memory_allocated": lambda _: 100,
        "memory_reserved": lambda _: 100,
        "set_per_process_memory_fraction": lambda fraction, gpu: limits.update(
            {gpu.index: fraction}
        ),
    }.items():
        monkeypatch.setattr(torch.cuda, name, function)
    monkeypatch.setattr(device, "_memory_fractions", {})
    return limits


@pytest.mark.parametrize(
    ("worker", "setting", "gpu", "free_bytes", "limits"),
    [
        ("0/1", "auto", 0, 1100, {}),
        ("1/2", "auto", 1, 1100, {}),
        ("3/5", "auto", 1, 500, {1: 1 / 2}),
        ("4/5", "cuda", 0, 300, {0: 1 / 3}),
        ("0/4", "cuda:1", 1, 200, {1: 1 / 4}),
    ],
)
def test_workers_split_gpu_memory_equally(
    two_gpus, monkeypatch, worker, setting, gpu, free_bytes, limits
):
    monkeypatch.setenv("MFP_WORKER", worker)
    resolved = device.resolve_device(setting)
    assert (resolved.index, device.get_free_cuda_bytes(resolved), two_gpus) == (
        gpu,
        free_bytes,
        limits,
    )


def test_the_gpu_count_limits_the_worker_count(two_gpus, monkeypatch):
    monkeypatch.setattr(
        "joblib.effective_n_jobs", lambda requested: 64 if requested < 0 else requested
    )
    counts = [_get_worker_count(-1, {name}) for name in ("auto", "cuda:1", "cpu")]
    assert (counts, _get_worker_count(20, {"auto"})) == ([8, 4, 64], 20)


class FakeMpsTensor(torch.Tensor):
    """A mock MPS tensor that can be inspected and moved, and rejects any computation."""

    device = torch.device("mps")

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        assert function.__name__ in (
            "__get__",
            "__len__",
            "detach",
            "is_complex",
            "is_floating_point",
        )
        return super().__torch_function__(function, types, args, kwargs)


@pytest.mark.parametrize(
    "function",
    [
        propagate,
        impute,
        lambda *case: multi_view(*case, seed=0, device="mps"),
        lambda *case: private_multi_view(*case, bounds=(0, 1))[:, :0],
    ],
)
def test_an_mps_tensor_round_trips_through_the_cpu(function, monkeypatch):
    x, edges = map(torch.from_numpy, make_random_case())
    expected, original_to, moved = function(x, edges), torch.Tensor.to, []

    def to(tensor, *args, **kwargs):
        if args == (FakeMpsTensor.device,):
            moved.append(tensor)
            return tensor
        return original_to(tensor.as_subclass(torch.Tensor), *args, **kwargs)

    monkeypatch.setattr(torch.Tensor, "to", to)
    assert torch.equal(function(x.as_subclass(FakeMpsTensor), edges), expected)
    assert len(moved) == 1
