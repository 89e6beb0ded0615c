import importlib
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from oracles import TINY, write_people_table

from mfp_exp.cli.arguments import rewrite_arguments
from mfp_exp.cli.config import resolve_config
from mfp_exp.experiments.records.identity import compute_data_version, compute_job_key
from mfp_exp.experiments.records.sources import (
    PRESENTATION_PATHS,
    compute_directory_digest,
    compute_external_digests,
)
from mfp_exp.experiments.report.build import build_report
from mfp_exp.experiments.report.jobs import load_jobs
from mfp_exp.run import CONFIG_DIRECTORY

QUICK = (*TINY, "protocol.epochs=5")
METHOD = """
from mfp_exp.methods.simple_imputation import ZeroFill
from .scale import SCALE

class Mine(ZeroFill):
    def features(self, observed):
        return SCALE * observed.x.nan_to_num()
"""


def compute_key(arguments):
    GlobalHydra.instance().clear()
    with initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
        return compute_job_key(
            resolve_config(compose("config", rewrite_arguments(arguments.split(), sweep=False)))
        )


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Writes a user's module, as a new process would then find it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload_modules():
        for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
            del sys.modules[name]

    def invoke(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        unload_modules()
        importlib.invalidate_caches()

    yield invoke
    unload_modules()


@pytest.mark.parametrize(
    ("base", "unused", "used"),
    [
        ("method=fp", "eta=1 homophily=0.8 epsilon=2 dataset.bounds=[0,9]", "gamma=2"),
        ("method=mfp", "protocol.metric=f1 memory_gb=3", "eta=1"),
        ("method=private_mfp", "protocol.hidden=3 eta=1", "dataset.bounds=[0,9]"),
        ("method=full", "sparsity=0.5", "standardise=true"),
        ("method=fp", "classifier=gcn", "classifier=gat"),
        ("method=neighbourhoods", "eta=1", "classifier=ensemble"),
        ("task=impute", "method=fp classifier=gat protocol=holdout", "task.held_out=0.3"),
        ("task=exposure", "classifier=gat protocol.epochs=3", "protocol.largest_component=false"),
        ("task=audit", "classifier=gat protocol=holdout", "protocol=stratified"),
    ],
)
def test_a_job_is_identified_by_the_settings_that_it_reads(base, unused, used):
    assert compute_key(f"{base} {unused}") == compute_key(base) != compute_key(f"{base} {used}")


@pytest.mark.parametrize(
    ("base", "unused"),
    [
        ("method=full", "sparsity=0.5"),
        ("method=lp method.alpha=0.9", "sparsity=0.5 standardise=true"),
        ("task=impute", "method=fp classifier=gat protocol=stratified"),
        ("task=exposure method=fp", "classifier=gat protocol.split.per_class=3"),
    ],
)
def test_unused_settings_change_no_result(run, base, unused):
    results = [
        {name: value for name, value in record["metrics"].items() if "seconds" not in name}
        for extra in ("", unused)
        for record in run(*QUICK, *base.split(), *extra.split())
    ]
    assert len(results) == 2
    assert results[0] == results[1]


def test_one_computation_serves_every_equivalent_config(run, tmp_path, capsys):
    (record,) = run("-m", *QUICK, "method=fp", "eta=1,5,10", "tags=[a]")
    run("-m", *QUICK, "method=fp", "eta=10,20", "tags=[b]")
    assert "1 already recorded, 0 to run" in capsys.readouterr().out
    run(*QUICK, "method=fp", "eta=1")
    jobs = load_jobs(tmp_path / "out").set_index("eta")
    assert jobs["tags"].to_dict() == {1: "a", 5: "a", 10: "a b", 20: "b"}
    assert set(jobs["accuracy"]) == {record["metrics"]["accuracy"]}


def test_a_report_follows_edits_to_a_users_code(run, write_module, tmp_path):
    def get_reported_accuracies(scale, seeds):
        write_module("lab/scale.py", f"SCALE = {scale}")
        overrides = ("method=zero", "method._target_=lab.method.Mine", "sparsity=0")
        run("-m", *TINY, "protocol.epochs=20", *overrides, f"seed={seeds}")
        return load_jobs(tmp_path / "out")["accuracy"].tolist()

    write_module("lab/method.py", METHOD)
    good, (bad,) = get_reported_accuracies(1, "0,1"), get_reported_accuracies(0, "0")
    assert bad < min(good) - 0.2
    assert get_reported_accuracies(1, "0,1") == good
    assert len(list(tmp_path.glob("out/records/*"))) == 3


def test_user_code_is_what_the_target_imports(write_module):
    write_module("lab/__init__.py", "")
    write_module("lab/deep/net.py", "import json, absent\ndef f():\n    from ..base import Base")
    write_module("lab/base.py", "import lab.deep.net, tqdm")
    write_module("lab/unrelated.py", "")
    digests = compute_external_digests(["lab.deep.net.Net", "mfp_exp.methods.fp.FP"])
    assert set(digests) == {"lab", "lab.deep.net", "lab.base", "tqdm"}
    assert "lab" not in sys.modules


def test_an_imported_module_counts_as_it_was_imported(write_module, tmp_path):
    write_module("lab/scale.py", "SCALE = 1")
    before = compute_external_digests(["lab.scale"])
    importlib.import_module("lab.scale")
    (tmp_path / "lab/scale.py").write_text("SCALE = 2")
    assert compute_external_digests(["lab.scale"]) == before


def test_a_file_that_a_users_dataset_names_is_an_input(tmp_path):
    dataset, versions = {"_target_": "lab.load", "file": str(tmp_path / "a")}, set()
    for text in ("one", "three"):
        (tmp_path / "a").write_text(text)
        versions.add(compute_data_version(dataset))
    assert len(versions) == 2


@pytest.mark.parametrize(
    ("path", "changes_version"), [("experiments/report/new.py", False), ("learners/new.py", True)]
)
def test_a_new_module_changes_the_code_version_unless_it_is_a_report(
    write_module, tmp_path, path, changes_version
):
    def compute_version(name):
        write_module(name, name)
        return compute_directory_digest.__wrapped__(tmp_path, PRESENTATION_PATHS)

    assert (compute_version("run.py") != compute_version(path)) == changes_version


def test_an_input_edited_during_a_job_is_not_recorded_as_read(run, tmp_path, monkeypatch, capsys):
    from mfp_exp.experiments.tasks import impute

    sweep, task = ("-m", *write_people_table(tmp_path)[1], "task=impute"), impute.impute
    with monkeypatch.context() as patch:
        patch.setattr(
            impute, "impute", lambda *a, **k: write_people_table(tmp_path, seed=1) and task(*a, **k)
        )
        (during,) = run(*sweep)
    assert "changed during the job" in capsys.readouterr().err
    (after,) = run(*sweep)
    assert during["data_version"] != after["data_version"]
    assert during["metrics"]["columns"] != after["metrics"]["columns"]


def test_records_of_the_first_release_give_the_same_report(tmp_path):
    released = Path(__file__).parents[2] / "released"
    shutil.copytree(released / "records", tmp_path / "records")
    build_report(tmp_path, tmp_path)
    for name in ("jobs.csv", "summary.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), pd.read_csv(released / name))
