"""Real workers under real launchers, with a job that needs no torch to start."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from mfp_exp.cli import launching

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

APP = """
import os, pathlib, signal, sys
import hydra
from mfp_exp.experiments.records.identity import compute_job_key
from mfp_exp.experiments.records.store import get_record_path, write_record
from mfp_exp.cli.config import resolve_config
from mfp_exp.cli.failures import exit_on_error
from mfp_exp.utils.paths import CONFIG_DIRECTORY

def job(composed):
    config = resolve_config(composed)
    seed, starts = config["seed"], pathlib.Path(f"starts{config['seed']}")
    first = not starts.exists()
    with starts.open("a") as file:
        print(os.environ["MFP_WORKER"], file=file)
    if seed == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    if seed == 2 and first:
        os.kill(os.getpid(), signal.SIGTERM)
    if seed == 3:
        raise KeyError("third")
    path = get_record_path(config["out"], compute_job_key(config))
    write_record(path, {"format": 1, "config": config})

os.environ["HYDRA_FULL_ERROR"] = "1"
with exit_on_error():
    hydra.main(str(CONFIG_DIRECTORY), "config", "1.3")(job)()
"""


def run_sweep(directory, *arguments):
    (directory / "app.py").write_text(APP)
    settings = ("seed=0,1,2,3", "out=out", "device=cpu", "progress=false", *arguments)
    command = [sys.executable, "app.py", "-m", *settings]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=200)
    assert process.returncode == 1
    assert (
        "1 failed: KeyError: 'third'\n  out=out device=cpu progress=False seed=3" in process.stderr
    )
    starts = [(directory / f"starts{seed}").read_text().split() for seed in range(4)]
    recorded = sorted(path.name.split("-")[2] for path in directory.glob("out/records/*.json"))
    return process.stderr, starts, recorded


def test_a_killed_joblib_worker_fails_its_job_alone(tmp_path):
    errors, starts, recorded = run_sweep(
        tmp_path, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    )
    assert "2 failed: its worker was killed" in errors
    assert errors.endswith("error: 3 of 4 jobs failed\n")
    assert (list(map(len, starts)), starts[:2]) == ([1, 1, 1, 1], [["0/2"], ["1/2"]])
    assert recorded == ["seed1"]


@pytest.fixture(scope="module")
def submitit_sweep(tmp_path_factory):
    pytest.importorskip("submitit")
    return run_sweep(tmp_path_factory.mktemp("submitit"), "hydra/launcher=submitit_local")


def test_a_killed_submitit_worker_fails_its_job_alone(submitit_sweep):
    errors, _, recorded = submitit_sweep
    assert "1 failed: it did not finish" in errors
    assert errors.endswith("error: 2 of 4 jobs failed\n")
    assert recorded == ["seed1", "seed2"]


def test_submitit_requeues_only_a_terminated_job(submitit_sweep):
    _, starts, _ = submitit_sweep
    assert starts == [["0/4"], ["1/4"], ["2/4", "2/4"], ["3/4"]]


@pytest.mark.parametrize(("state", "requeued"), [("RUNNING", True), ("COMPLETING", False)])
def test_a_cancelled_slurm_job_is_not_requeued(tmp_path, monkeypatch, state, requeued):
    submitit, raised = pytest.importorskip("submitit"), []
    (tmp_path / "squeue").write_text(f"#!/bin/sh\necho {state}\n")
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    slurm = SimpleNamespace(cluster="slurm", job_id="7_1", USR_SIG="USR2")
    monkeypatch.setattr(submitit, "JobEnvironment", lambda: slurm)
    monkeypatch.setattr(signal, "raise_signal", raised.append)
    launching._requeue()
    assert raised == [signal.SIGUSR2] * requeued
