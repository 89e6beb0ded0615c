import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest
from oracles import TINY, write_people_table

from mfp_exp.cli import assemble
from mfp_exp.datasets import synthetic
from mfp_exp.experiments.records import store
from mfp_exp.experiments.records.outputs import claim_outputs
from mfp_exp.experiments.tasks import exposure
from mfp_exp.experiments.tasks.job import TaskResult
from mfp_exp.utils.atomic import replace_atomically

QUICK = (*TINY, "task=exposure", "method=fp")
KILLED_WRITER = """
import os, pathlib, sys
from mfp_exp.utils.atomic import replace_atomically
with replace_atomically(pathlib.Path(sys.argv[1])) as temporary_path:
    temporary_path.write_text("half")
    os._exit(1)
"""


def test_a_job_is_recorded_with_no_git_program(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(store, "_get_git_commit", store._get_git_commit.__wrapped__)
    (record,) = run(*QUICK)
    assert record["commit"] is None


def test_a_job_is_recorded_if_its_scratch_directory_cannot_be_deleted(run, monkeypatch, capsys):
    def raise_permission_error(*_, **__):
        raise PermissionError("in use")

    monkeypatch.setattr(os, "rmdir", raise_permission_error)
    assert len(run(*QUICK)) == 1
    assert "could not delete" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not list maps")
def test_no_scratch_file_is_mapped_when_it_is_deleted(run, tmp_path, monkeypatch):
    remove = shutil.rmtree

    def remove_unless_mapped(directory, **options):
        if not any(str(directory) in entry.path for entry in psutil.Process().memory_maps()):
            remove(directory, **options)

    monkeypatch.setattr(shutil, "rmtree", remove_unless_mapped)
    monkeypatch.setattr("mfp_exp.propagation.out_of_core.workspace.HEADROOM", 1e15)
    assert len(run(*TINY, "method=fp", "classifier=sign", "classifier.epochs=1")) == 1
    assert not list(tmp_path.glob("out/scratch-*"))


def test_any_number_can_be_recorded(run, monkeypatch):
    metrics = {"lost": float("nan"), "narrow": np.float32(0.5), "many": np.arange(2)}
    monkeypatch.setattr(exposure, "exposure", lambda job: TaskResult(metrics, []))
    (record,) = run(*QUICK)
    assert [record["metrics"][name] for name in metrics] == [None, 0.5, [0, 1]]


def test_a_rerun_removes_only_the_temporary_files_of_dead_processes(run, tmp_path):
    out = tmp_path / "out"
    subprocess.run([sys.executable, "-c", KILLED_WRITER, out / "records" / "a.json"])
    assert len(list(out.glob("records/.*.part"))) == 1
    (out / f".{'0' * 32}-imputed.csv.part").touch()
    (out / ".mine.part").touch()
    with replace_atomically(out / "predictions.csv") as live_path:
        live_path.touch()
        run(*QUICK)
        assert set(out.glob("**/.*.part")) == {live_path, out / ".mine.part"}


def test_another_jobs_file_is_moved_aside(run, tmp_path, capsys):
    command, path = (
        (*write_people_table(tmp_path)[1], "task=impute"),
        tmp_path / "out" / "imputed.csv",
    )
    path.parent.mkdir()
    path.write_text("of unknown origin")
    run(*command)
    first = path.read_text()
    assert "Moved a different job's imputed.csv" in capsys.readouterr().err
    run(*command)
    assert "Moved" not in capsys.readouterr().err
    (record,) = tmp_path.glob("out/records/*")
    write_people_table(tmp_path, seed=1)
    run(*command)
    moved = {
        entry.parent.name: entry.read_text() for entry in tmp_path.glob("out/jobs/*/imputed.csv")
    }
    assert moved == {"earlier": "of unknown origin", record.stem: first}
    assert path.read_text() != first


def test_concurrent_runs_keep_both_files(tmp_path, capsys):
    path = tmp_path / "predictions.csv"

    def write_second():
        with claim_outputs(tmp_path, "second") as claim:
            claim(path)
            path.write_text("second")

    with ThreadPoolExecutor(1) as pool, claim_outputs(tmp_path, "first") as claim:
        claim(path)
        second = pool.submit(write_second)
        while not second.done() and "Waiting" not in capsys.readouterr().err:
            time.sleep(0.01)
        path.write_text("first")
    second.result()
    assert path.read_text() == "second"
    assert (tmp_path / "jobs" / "first" / path.name).read_text() == "first"


@pytest.mark.parametrize("arguments", [("progress=false",), ("-m", "seed=0,1")])
def test_a_warning_is_printed_once_regardless_of_progress(run, monkeypatch, capsys, arguments):
    generate, warning = synthetic.synthetic, f"3 rows skipped {arguments}"
    monkeypatch.setattr(
        synthetic, "synthetic", lambda **k: replace(generate(**k), warnings=[warning])
    )
    assemble._load_cached.cache_clear()
    run(*QUICK, *arguments)
    assemble._load_cached.cache_clear()
    assert capsys.readouterr().err.splitlines() == [f"warning: {warning}"]
