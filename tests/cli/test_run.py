import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from oracles import ROOT, TINY, make_job, write_people_table
from wandb.proto.wandb_internal_pb2 import Record

from mfp_exp.cli import assemble
from mfp_exp.cli.redaction import redact_config
from mfp_exp.errors import format_setting
from mfp_exp.experiments.records import identity

QUICK = (*TINY, "protocol.epochs=5")


def get_results(record):
    return {name: value for name, value in record["metrics"].items() if "seconds" not in name}


def test_a_job_reports_its_result(run, capsys):
    (record,) = run(*QUICK, "eta=7")
    assert (record["format"], record["config"]["method"]["eta"]) == (1, 7)
    assert record["versions"]["torch"] == torch.__version__
    assert f"{record['metrics']['accuracy']:.1%}" in capsys.readouterr().out


def test_the_seed_determines_the_results(run):
    (first,), (again,), (other,) = run(*QUICK), run(*QUICK), run(*QUICK, "seed=1")
    assert get_results(first) == get_results(again) != get_results(other)


def test_a_job_names_a_table_setting_with_its_prefix(run_failing, tmp_path):
    message = run_failing(
        *write_people_table(tmp_path)[1], "dataset.label=team", "dataset.decimal=x"
    )
    assert message.startswith("error: dataset.decimal must be")
    assert format_setting("decimal") == "decimal"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("eta=2.5", "eta must be an integer"),
        ("sparsity=1.5", "sparsity must be a number from 0 to 1"),
        ("gamma=-1", "gamma must be"),
        ("eta=lots", "eta=lots is unknown"),
        ("dataset=croa", "dataset=croa is unknown: choose from"),
        ("method.p=2", "method.p must be"),
        ("method.aggregation=sum", "concat, mean"),
        ("classifier=sign classifier.hops=[-1]", "classifier.hops must be"),
        ("sede=1", "sede"),
        ("+sede=1", "nothing reads sede: try seed"),
        ("+dataset.bound=[0,1]", "nothing reads dataset.bound: try bounds"),
        ("dataset=table dataset.nodes=n dataset.edges=e +dataset.bound=1", "reads dataset.bound"),
        ("method=fp +method.eta=3", "nothing reads method.eta"),
        ("+protocol.epoch=3", "nothing reads protocol.epoch: try epochs"),
        ("+protocol.split.trian=0.5", "nothing reads protocol.split.trian"),
        ("+classifier.hiden=3", "nothing reads classifier.hiden: try hidden"),
        ("method._target_=mien.FP", "cannot import mien.FP: No module named 'mien'"),
        ("-m +ray.worker=1,2", "nothing reads ray.worker"),
        ("seed=-1", "seed must be"),
        ("device=gpu", "device must be"),
        ("device=cuda:99", "device=cuda:99"),
        ("eta=100000000", "GB of memory"),
        ("dataset=mixhop homophily=0.55", "homophily must be one of"),
        ("dataset=table", "dataset.edges must be set"),
        ("dataset=table dataset.nodes=nö.csv dataset.edges=e", "no file at 'nö.csv'"),
        ("method=pagnn classifier=sage", "only its own classifier"),
        ("task=audit method=lp", "yields features"),
        ("-m eta=1,2.5", "eta must be an integer"),
    ],
)
def test_an_invalid_setting_prints_one_error_line(run_failing, arguments, message, tmp_path):
    assert message in run_failing(*arguments.split())
    assert not list(tmp_path.glob("out/records/*"))


@pytest.mark.parametrize("arguments", [["--help"], ["--cfg", "job", "eta=7"], ["eta=2.5"]])
def test_help_and_config_errors_import_no_heavy_library(arguments, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "mfp_exp.run", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    loaded = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "hydra" in loaded
    assert not loaded & {"torch", "numpy", "pandas", "wandb"}
    assert process.returncode == (arguments == ["eta=2.5"])


def test_a_job_that_trains_no_net_imports_neither_lightning_nor_pyg(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "mfp_exp.run", *TINY, "method=lp"]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in process.stderr.splitlines()}
    assert "wandb" in loaded
    assert not loaded & {"pytorch_lightning", "torch_geometric"}


def test_added_settings_that_are_read_pass():
    assembled = make_job(
        *TINY, "+views=3", "method.eta=${views}", "+classifier.epochs=7", "++seed=2"
    )
    assert (
        assembled.candidates[0].method.eta,
        assembled.classifier.epochs,
        assembled.preprocessor.seed,
    ) == (3, 7, 2)


@pytest.mark.parametrize("prefix", ["", "+", "++"])
def test_a_mapping_overrides_a_list_of_bounds(run, prefix):
    bounds = f"{prefix}dataset.bounds={{3:[0,1],5:[-1,2]}}"
    (record,) = run("-m", *QUICK, "method=zero", bounds)
    assert record["config"]["dataset"]["bounds"] == {"3": ["0", "1"], "5": ["-1", "2"]}
    domain = make_job(*TINY, "method=private_mfp", bounds).preprocessor.declared.domain
    assert (domain.low.tolist(), domain.high.tolist()) == ([0, -1], [1, 2])


def test_a_tables_settings_may_be_any_text(run, capsys):
    overrides = ("separator=,", "quote='", "sheet=Année (2)", "numeric=âge", "not_missing=[N/A?]")
    run("--cfg=job", "dataset=table", *(f"dataset.{text}" for text in overrides))
    dataset = yaml.safe_load(capsys.readouterr().out)["dataset"]
    actual = [dataset[text.partition("=")[0]] for text in overrides]
    assert actual == [",", "'", "Année (2)", ["âge"], ["N/A?"]]


def test_missing_value_markers_are_redacted():
    assert "not_missing" not in redact_config({"dataset": {"not_missing": ["NA"]}})["dataset"]


def test_help_lists_groups_and_settings(run, capsys):
    run("--help")
    text = capsys.readouterr().out
    assert all(part in text for part in ("eta: few, many, paper, single", "aggregation: concat"))


def test_a_sweep_runs_only_jobs_without_a_current_record(run, tmp_path, monkeypatch):
    assemble._load_cached.cache_clear()
    sweep = ("-m", *QUICK, "eta=2,paper,10", "sparsity=range(0.1,0.35,0.1)")
    records = run(*sweep)
    settings = {(r["config"]["method"]["eta"], r["config"]["sparsity"]["value"]) for r in records}
    assert settings == {(eta, rate) for eta in (2, 10) for rate in (0.1, 0.2, 0.3)}
    assert (len(records), len(assemble._load_cached.cache), run(*sweep)) == (6, 1, [])
    min((tmp_path / "out" / "records").iterdir()).unlink()
    assert [get_results(record) for record in run(*sweep)] == [get_results(records[0])]
    monkeypatch.setattr(identity, "compute_code_version", lambda: "changed")
    assert len(run("-m", *QUICK, "eta=2", "sparsity=0.1")) == 1


def test_changed_data_is_run_again(run, tmp_path):
    sweep = ("-m", *write_people_table(tmp_path)[1], "task=impute")
    assert (len(run(*sweep)), len(run(*sweep))) == (1, 0)
    write_people_table(tmp_path, seed=1)
    assert len(run(*sweep)) == 1
    assert len(list(tmp_path.glob("out/jobs/*/imputed.csv"))) == 2


def test_a_sweep_continues_after_a_failed_job(run, tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        run("-m", *QUICK, "classifier=gat", "classifier.heads=3,2,5")
    errors = capsys.readouterr().err
    assert all(
        text in errors for text in ("heads=3 must divide", "heads=5 must", "2 of 3 jobs failed")
    )
    assert len(list(tmp_path.glob("out/records/*"))) == 1


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_other_launchers_give_the_same_results(run, tmp_path, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.split('_')[0]}_launcher")
    sweep = ("-m", *QUICK, "seed=0,1")
    parallel = run(*sweep, f"hydra/launcher={launcher}", out=tmp_path / "parallel")
    assert list(map(get_results, parallel)) == list(map(get_results, run(*sweep)))


def test_the_slurm_launcher_composes(run, capsys):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    run("--cfg=hydra", "hydra/launcher=slurm")
    assert "SlurmLauncher" in capsys.readouterr().out


def test_the_slurm_launcher_fails_without_slurm(run_failing, monkeypatch, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "srun" in run_failing("-m", "hydra/launcher=slurm")


def read_wandb_records(path):
    """An offline run is a LevelDB log: 32 KiB blocks of fragments, each with a 7-byte header."""
    data, offset, pending = path.read_bytes(), 7, b""
    while offset + 7 <= len(data):
        if 32768 - offset % 32768 < 7:
            offset += 32768 - offset % 32768
            continue
        length, fragment_type = struct.unpack_from("<HB", data, offset + 4)
        pending, offset = pending + data[offset + 7 : offset + 7 + length], offset + 7 + length
        if fragment_type in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def test_each_job_is_one_offline_wandb_run(run, tmp_path):
    records = run("-m", *QUICK, "seed=0,1", "logger=offline")
    logs = sorted(tmp_path.glob("out/wandb/offline-run-*/*.wandb"))
    accuracies = []
    for log in logs:
        entries = list(read_wandb_records(log))
        items = [(i.key or i.nested_key[0], i.value_json) for e in entries for i in e.history.item]
        assert sum(key == "train/loss" for key, _ in items) == 5
        assert "method" in {item.key for entry in entries for item in entry.run.config.update}
        accuracies.append(float(dict(items)["accuracy"]))
    assert sorted(accuracies) == sorted(record["metrics"]["accuracy"] for record in records)


@pytest.mark.parametrize("task", ["classify", "impute", "audit", "release"])
def test_no_feature_value_reaches_wandb(run, tmp_path, task):
    settings = ("dataset.label=team", "dataset.categories={city:[Åre,Nice]}", "progress=true")
    run(
        *write_people_table(tmp_path)[1],
        *settings,
        f"task={task}",
        "logger=offline",
        "trainer.max_epochs=2",
    )
    logged = b"".join(
        path.read_bytes() for path in tmp_path.glob("out/wandb/**/*") if path.is_file()
    )
    assert task.encode() in logged
    assert not any(
        word in logged for word in (b"Nice", b"blue", b"rmse", b"recovered", b"graph_error")
    )


def test_wandb_gets_neither_the_host_nor_a_path(run, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "secret-host")
    monkeypatch.chdir(tmp_path)
    settings = ("dataset.label=team", "trainer.max_epochs=2", "ray.address=secret-host:1")
    run(
        "experiment=table2",
        *write_people_table(tmp_path)[1],
        *settings,
        "method=fp",
        "seed=0",
        "logger=offline",
    )
    logs = list(tmp_path.glob("out/wandb/offline-run-*/*.wandb"))
    logged = "".join(str(record) for log in logs for record in read_wandb_records(log))
    assert len(logs) == 2
    assert all(text in logged for text in ("accuracy", "table2_table"))
    private = ("secret-host", str(tmp_path), "edges.csv", str(ROOT), str(Path.home()))
    assert [line for line in logged.splitlines() if any(text in line for text in private)] == []


def test_a_path_under_any_name_is_redacted():
    config = {"method": {"weights": "~/w.pt", "more": [{"at": "C:\\w"}], "p": 1, "mode": "sum"}}
    assert redact_config(config) == {"method": {"p": 1, "mode": "sum"}}


def test_online_with_no_key_fails_rather_than_prompts(run_failing, monkeypatch, tmp_path):
    monkeypatch.setenv("NETRC", str(tmp_path / "none"))
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    assert "wandb login" in run_failing("logger=online")
