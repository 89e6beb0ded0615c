"""What a release leaves in `out`, what it prints for its owner, and what its recipient reads."""

import hashlib
import io
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from oracles import TINY, make_job, write_people_table

DECLARED = ("task=release", "dataset.bounds={score:[900,1300]}")


def write_frames(directory, nodes, edges):
    nodes.to_csv(directory / "nodes.csv", index=False)
    pd.DataFrame(edges, columns=["source", "target"]).to_csv(directory / "edges.csv", index=False)
    return "dataset=table", *(f"dataset.{n}={directory / n}.csv" for n in ("nodes", "edges"))


def open_release(directory, *arguments):
    return make_job("dataset=release", f"dataset.path={directory}", *arguments).preprocessor.graph


def list_edges(graph):
    return {frozenset(pair) for pair in graph.ids[graph.adjacency.list_edges()[0].T].tolist()}


def read_mapping(output):
    return pd.read_csv(re.search(r"random ids: (.*)", output)[1])


@pytest.fixture
def kill_release(run, tmp_path, monkeypatch):
    """Run a release that fails in the function `target`, and return the reports that it kept."""

    def run_until(target, *arguments):
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(target, lambda *_: (tmp_path / "no" / "disk").touch())
            run(*arguments)
        assert not (tmp_path / "out" / "release").exists()
        (path,) = tmp_path.glob("out/scratch-*/release/features.npy")
        return np.load(path)

    return run_until


@pytest.fixture
def numbered_table(tmp_path):
    """A table with no id column, whose public column `marker` is the row number."""
    rows = np.arange(60)
    nodes = pd.DataFrame({"score": 900 + 5 * rows, "marker": rows, "team": rows % 3})
    table = write_frames(tmp_path, nodes, [(row, row + 1) for row in rows])
    return *table, *DECLARED, "dataset.public=[marker]", "dataset.label=team", "method.aim=false"


def test_the_mapping_relates_rows_to_random_ids(run, tmp_path, capsys, numbered_table):
    run(*numbered_table)
    mapping = read_mapping(capsys.readouterr().out).set_index("row")["released_id"]
    graph = open_release(tmp_path / "out" / "release")
    nodes = pd.Index(graph.ids).get_indexer(mapping)
    assert graph.x[nodes, -1].tolist() == list(range(60))
    assert graph.class_names[graph.y[nodes]].tolist() == list("012" * 20)
    expected_edges = {frozenset(mapping[[row, row + 1]]) for row in range(59)}
    assert expected_edges < list_edges(graph) and len(list_edges(graph)) == 60


def test_the_mapping_is_not_in_out(run, tmp_path, capsys, numbered_table):
    run(*numbered_table)
    released_id = str(read_mapping(capsys.readouterr().out)["released_id"][0]).encode()
    files = [path for path in tmp_path.glob("out/**/*") if path.is_file()]
    assert {path.name for path in files if released_id in path.read_bytes()} == {
        "ids.csv",
        "ids.json",
    }


def test_ids_that_rank_a_private_column_get_a_warning(run, tmp_path, capsys):
    nodes = pd.DataFrame({"person": range(100), "score": np.linspace(900, 1300, 100)})
    arguments = *write_frames(tmp_path, nodes, [(0, 1)]), "dataset.id=person", *DECLARED
    run(*arguments)
    assert "the order of the ids correlates with 'score'" in capsys.readouterr().out
    run(*arguments, "task.random_ids=true", out=tmp_path / "random")
    mapping = read_mapping(capsys.readouterr().out)
    assert mapping["input_id"].tolist() == list(range(100))
    ids = json.loads((tmp_path / "random" / "release" / "ids.json").read_text())["person"]
    assert ids == sorted(mapping["released_id"]) != mapping["released_id"].tolist()


def test_the_recipient_uses_edges_to_a_node_with_no_row(run, tmp_path):
    frame, table = write_people_table(tmp_path)
    with (tmp_path / "edges.csv").open("a") as file:
        file.write("p007,someone@example.org\n")
    run(*table, *DECLARED, "dataset.label=team", "task.views=true", "method.width=4")
    directory = tmp_path / "out" / "release"
    assert len(np.load(directory / "features.npy")) == len(np.load(directory / "views.npy")) == 240
    assert not any(b"someone" in path.read_bytes() for path in directory.iterdir())
    edges = pd.read_csv(tmp_path / "edges.csv").to_numpy().tolist()
    assert list_edges(open_release(directory)) == {frozenset(e) for e in edges if e[0] != e[1]}
    assert open_release(directory, "dataset.use_graph=false").num_nodes == len(frame)
    run("dataset=release", f"dataset.path={directory}", "classifier=linear")
    assert len(pd.read_csv(tmp_path / "out" / "predictions.csv")) == len(frame) + 1


def test_an_edge_list_alone_is_rejected(run_failing, tmp_path):
    table = write_people_table(tmp_path)[1]
    assert "needs dataset.nodes" in run_failing(table[0], table[2], "task=release")


def test_public_columns_pass_through_exactly(run, tmp_path):
    rows = np.arange(1200)
    public = pd.DataFrame(
        {
            "town": [f"town {row % 400}" for row in rows],
            "day": 20240101 + rows % 3,
            "account": 2**60 + rows % 4,
            "title": np.resize(["Ms", "MS", "=Dr"], len(rows)),
            "depth": np.where(rows == 7, 9999, rows % 30 / 10),
            "note": [f"note, number {row}" for row in rows],
        }
    )
    nodes = public.assign(person=rows, score=1000)[::-1]
    table = *write_frames(tmp_path, nodes, [(0, 1)]), "dataset.id=person"
    run(*table, *DECLARED, f"dataset.public=[{','.join(public)}]")
    directory = tmp_path / "out" / "release"
    exact = pd.read_parquet(directory / "public.parquet")
    assert exact.to_numpy().tolist() == public.astype(str).to_numpy().tolist()
    manifest = json.loads((directory / "manifest.json").read_text())
    assert manifest["inexact_features"] == ["account", "note"]
    graph = open_release(directory)
    features = pd.DataFrame(graph.x, columns=graph.feature_names)
    assert features[["day", "depth"]].equals(public[["day", "depth"]].astype(float))
    for name in ("town", "title"):
        indicators = features.filter(like=f"{name}=")
        assert indicators.idxmax(axis=1).tolist() == (f"{name}=" + public[name]).tolist()
    for name in ("town", "day", "account"):
        graph = open_release(directory, f"dataset.label={name}")
        assert graph.class_names[graph.y].tolist() == public[name].astype(str).tolist()


def test_a_public_sentinel_date_passes_through(run, tmp_path):
    days = np.append(np.datetime64("2020-01-01") + np.arange(99), np.datetime64("9999-12-31"))
    nodes = pd.DataFrame({"person": range(100), "expiry": days.astype(str)})
    table = *write_frames(tmp_path, nodes, [(0, 1)]), "dataset.id=person"
    run(*table, "task=release", "dataset.public=[expiry]")
    features = np.load(tmp_path / "out" / "release" / "features.npy")
    np.testing.assert_array_equal(features[:, 0], days.astype(int))


def test_an_arrays_large_public_integers_pass_through_exactly(run, tmp_path):
    x = np.column_stack([2**60 + np.arange(30), 20240101 + np.arange(30)])
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "edges.npy", [[0], [1]])
    files = (f"dataset.{name}={tmp_path / name}.npy" for name in ("x", "edges"))
    run("dataset=arrays", *files, "task=release", "dataset.public=[0,1]")
    days = np.load(tmp_path / "out" / "release" / "features.npy")[:, 1].astype(int)
    accounts = pd.read_parquet(tmp_path / "out" / "release" / "public.parquet")["0"]
    assert sorted(zip(accounts, days, strict=True)) == list(map(tuple, x))


def test_the_console_ends_with_what_to_share(run, tmp_path, capsys):
    run(*write_people_table(tmp_path)[1], *DECLARED, "dataset.label=team")
    out, lines = tmp_path / "out", capsys.readouterr().out.splitlines()
    assert lines[-1] == f"Share: {out / 'release'} (features.npy, ids.csv, ids.json, manifest.json)"
    assert lines[-2] == f"  {out / 'unprotected' / 'labels.npz'}: the labels alone"
    assert lines[-5].startswith(f"Do not share {out} as a whole")
    assert any(line.startswith("Record: ") for line in lines[:-5])


@pytest.mark.parametrize("task", ["release", "exposure"])
def test_out_holds_no_digest_that_another_user_can_compute(run, tmp_path, monkeypatch, task):
    arguments = *write_people_table(tmp_path)[1], f"task={task}", DECLARED[1], "method=private_mfp"
    data_versions, names = set(), set()
    for user in "ab":
        monkeypatch.setenv("MFP_STATE_DIR", str(tmp_path / f"state-{user}"))
        (record,) = run(*arguments, out=tmp_path / user)
        data_versions.add(record["data_version"])
        names |= {path.name for path in tmp_path.glob(f"{user}/records/*")}
    assert len(data_versions) == len(names) == 2
    key = (tmp_path / "state-a" / "digest.key").read_bytes()
    digest = hashlib.sha256(Path(arguments[1].partition("=")[2]).read_bytes()).hexdigest()
    contents = b"".join(path.read_bytes() for path in tmp_path.glob("a/**/*") if path.is_file())
    assert not any(secret in contents for secret in (key, key.hex().encode(), digest[:10].encode()))


def test_a_job_runs_without_a_writable_home(run, tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "file")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("MFP_STATE_DIR", "")
    assert len(run(*write_people_table(tmp_path)[1], *DECLARED)) == 1
    assert capsys.readouterr().err.count("Set MFP_STATE_DIR") == 1


def test_the_total_epsilon_counts_a_release_that_was_moved_away(run, run_failing, tmp_path, capsys):
    out = tmp_path / "out"
    run(*TINY, "task=release", "epsilon=1.5")
    assert "total epsilon of 1.5, in 1 release." in capsys.readouterr().out
    assert "total epsilon of 1.5" in run_failing(*TINY, "task=release")
    (out / "release").rename(tmp_path / "first")
    run(*TINY, "task=release", "epsilon=1.5")
    assert f"WARNING: {out} has spent a total epsilon of 3, in 2" in capsys.readouterr().out


def test_the_total_epsilon_counts_a_release_made_before_the_ledger(run, tmp_path):
    run(*TINY, "task=release", "epsilon=2")
    (tmp_path / "out" / "ledger.json").unlink()
    shutil.rmtree(tmp_path / "out" / "release")
    assert run(*TINY, "task=release")[0]["metrics"]["total_epsilon"] == 3


def test_a_corrupt_ledger_is_named(run_failing, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "ledger.json").write_text("{")
    assert "ledger.json" in run_failing(*TINY, "task=release")


def test_each_release_keeps_its_own_edge_file(run, run_failing, tmp_path):
    run(*TINY, "task=release")
    first = (tmp_path / "out" / "release").rename(tmp_path / "first")
    expected = list_edges(
        open_release(first, f"dataset.graph={tmp_path}/out/unprotected/graph.npz")
    )
    run(*TINY, "task=release")
    opened = "dataset=release", f"dataset.path={first}"
    assert "other ids" in run_failing(
        *opened, f"dataset.graph={tmp_path}/out/unprotected/graph.npz"
    )
    shutil.copy(next(tmp_path.glob("out/jobs/*/unprotected/graph.npz")), first)
    assert list_edges(open_release(first)) == expected


@pytest.mark.parametrize("target", ["mfp_exp.io.release.write_ids", "pathlib.Path.rename"])
def test_a_killed_release_resumes_and_counts_once(
    run, kill_release, tmp_path, capsys, numbered_table, target
):
    reports = kill_release(target, *numbered_table)
    (record,) = run(*numbered_table)
    np.testing.assert_array_equal(np.load(tmp_path / "out/release/features.npy"), reports)
    assert record["metrics"]["total_epsilon"] == 1
    mapping = read_mapping(capsys.readouterr().out)
    assert mapping.sort_values("released_id")["row"].tolist() == reports[:, -1].tolist()


def test_a_killed_release_is_not_resumed_for_other_data(run, kill_release, tmp_path):
    arguments = *write_people_table(tmp_path)[1], *DECLARED
    reports = kill_release("mfp_exp.io.release.write_ids", *arguments)
    write_people_table(tmp_path, seed=1)
    run(*arguments)
    assert (np.load(tmp_path / "out/release/features.npy") != reports).any()
    assert not list(tmp_path.glob("out/scratch-*"))


def test_an_input_edited_while_it_is_read_is_not_released(run_failing, tmp_path, monkeypatch):
    from mfp_exp.cli import assemble

    load_graph = assemble.load_graph

    def load_then_edit(*arguments, **keywords):
        graph = load_graph(*arguments, **keywords)
        write_people_table(tmp_path, seed=1)
        return graph

    monkeypatch.setattr(assemble, "load_graph", load_then_edit)
    assert "changed while it was read" in run_failing(*write_people_table(tmp_path)[1], *DECLARED)


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not list maps")
def test_no_file_is_mapped_when_it_is_renamed(run, tmp_path, monkeypatch):
    def fail_if_mapped(rename):
        def rename_as_on_windows(source, target):
            paths = [Path(region.path) for region in psutil.Process().memory_maps()]
            assert not any(path.is_relative_to(source) for path in paths)
            return rename(source, target)

        return rename_as_on_windows

    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, fail_if_mapped(getattr(Path, name)))
    run(*TINY, "task=release", "task.views=true", "method.width=4")
    assert (tmp_path / "out" / "release" / "views.npy").exists()


@pytest.mark.parametrize("task", ["release", "impute"])
def test_a_cp1252_console_escapes_other_characters(run, tmp_path, monkeypatch, task):
    frame, table = write_people_table(tmp_path)
    frame.rename(columns={"luck": "運"}).to_csv(table[1].partition("=")[2], index=False)
    console = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    run(*table, f"task={task}")
    assert rb"\u904b" in console.buffer.getvalue()
