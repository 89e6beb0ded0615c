"""Saving never loses a file, and loading never accepts mismatched ones."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from oracles import ROOT, make_planted_frames

from mfp_exp import InputError, NodeClassifier, load

NODES, EDGES, _ = make_planted_frames(60)


def fit_model(nodes=NODES):
    return NodeClassifier("team", "name", method="lp", device="cpu").fit(nodes, EDGES)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def predicts_like(directory, model):
    return load(directory).predict_proba(NODES, EDGES).equals(model.predict_proba(NODES, EDGES))


@pytest.fixture(scope="module")
def model():
    return fit_model()


def test_a_model_holds_only_json_and_numeric_arrays(model, tmp_path):
    model.save(tmp_path)
    assert list_names(tmp_path) == ["arrays.npz", "model.json"]
    with np.load(tmp_path / "arrays.npz", allow_pickle=False) as arrays:
        assert {array.dtype.kind for array in arrays.values()} <= set("biuf")


def test_arrays_from_another_fit_are_rejected(model, tmp_path):
    model.save(tmp_path / "first")
    fit_model(NODES.assign(team=NODES["team"].replace({"red": "blue", "blue": "red"}))).save(
        tmp_path / "second"
    )
    shutil.copy(tmp_path / "second" / "arrays.npz", tmp_path / "first")
    with pytest.raises(InputError, match=r"arrays\.npz does not match model\.json"):
        load(tmp_path / "first")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:99], "damaged"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "format 3.*upgrade"),
        (lambda text: text.replace("model.label_propagation", "model.new"), "unknown.*upgrade"),
        (lambda text: text.replace('"estimator",', '"other",'), "no fitted estimator"),
        (lambda text: text.replace('"seed"', '"sed"'), "damaged"),
    ],
)
def test_an_unreadable_manifest_is_named(model, tmp_path, edit, message):
    model.save(tmp_path)
    (tmp_path / "model.json").write_text(edit((tmp_path / "model.json").read_text()))
    with pytest.raises(InputError, match=message):
        load(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("thesis.tex", "text", "files other than"),
        ("model.json", json.dumps({"format": "layers-model"}), "not written by mfp_exp"),
        ("model.json", json.dumps({"format": 1, "content": "x"}), "not written by mfp_exp"),
        ("model.json", "[1, 2", "would overwrite"),
        ("arrays.npz", "text", "would overwrite"),
    ],
)
def test_saving_never_overwrites_foreign_files(model, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        model.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def test_saving_replaces_a_model_of_format_1(model, tmp_path):
    shutil.copytree(ROOT / "tests/released/models/links", tmp_path / "model")
    model.save(tmp_path / "model")
    assert predicts_like(tmp_path / "model", model)


@pytest.mark.parametrize("target_exists", [True, False])
def test_saving_follows_a_symbolic_link(model, tmp_path, target_exists):
    if target_exists:
        model.save(tmp_path / "target")
    (tmp_path / "link").symlink_to(tmp_path / "target")
    model.save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and list_names(tmp_path) == ["link", "target"]
    assert predicts_like(tmp_path / "target", model)


def test_saving_to_the_working_directory_is_an_input_error(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="working directory"):
        model.save(".")


def test_saving_keeps_the_directorys_permissions(model, tmp_path):
    (tmp_path / "model").mkdir(0o700)
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o700


def test_a_failed_save_keeps_the_earlier_model(model, tmp_path, monkeypatch):
    model.save(tmp_path / "model")
    monkeypatch.setattr(np, "savez", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.save(tmp_path / "model")
    assert list_names(tmp_path) == ["model"] and predicts_like(tmp_path / "model", model)


@pytest.mark.parametrize("completed_renames", [0, 1, 2])
def test_the_next_save_removes_what_a_killed_one_left(model, tmp_path, completed_renames):
    model.save(tmp_path / "model")
    script = f"""
import os, pathlib
from mfp_exp.utils.atomic import replace_atomically

rename, calls = pathlib.Path.rename, []
def rename_then_exit(source, target):
    calls.append(rename(source, target))
    if len(calls) == {completed_renames}:
        os._exit(9)
pathlib.Path.rename = rename_then_exit
with replace_atomically(pathlib.Path({str(tmp_path / "model")!r})) as temporary_directory:
    import shutil
    shutil.copytree({str(tmp_path / "model")!r}, temporary_directory)
    if {completed_renames} == 0:
        os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 9
    assert list_names(tmp_path) != ["model"]
    model.save(tmp_path / "model")
    assert list_names(tmp_path) == ["model"]
