"""A saved model or a checkpoint imports nothing that the caller did not name."""

import importlib
import shutil
import sys
from functools import partial

import pytest
import torch
from oracles import ROOT, make_planted_data, make_planted_frames
from pytorch_lightning import Trainer
from torch_geometric.nn import GraphSAGE

from mfp_exp import InputError, NodeClassifier, load
from mfp_exp.lightning import GraphDataModule, NodeModule

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")
NODES, EDGES, _ = make_planted_frames(60)
SOURCE = """
import os
import torch
from torch_geometric.nn import Sequential
from mfp_exp.methods import FeatureMethod

class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        self.layer = torch.nn.Linear(in_channels, out_channels)

    def forward(self, x):
        return self.layer(x)

class Fill(FeatureMethod):
    def features(self, observed):
        return observed.x.nan_to_num()

class Other:
    pass
"""


def unload_package():
    for name in ("sent", "sent.helper"):
        sys.modules.pop(name, None)


def fit_model(**settings):
    defaults = {"method": "fp", "trainer": {"max_epochs": 2}, "device": "cpu"}
    return NodeClassifier("team", "name", **defaults | settings).fit(NODES, EDGES)


@pytest.fixture
def helper(tmp_path, monkeypatch):
    (tmp_path / "sent").mkdir()
    (tmp_path / "sent" / "helper.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("sent.helper")
    unload_package()


@pytest.fixture
def model(helper, tmp_path):
    fitted = fit_model(method=helper.Fill(), classifier=helper.Net)
    fitted.save(tmp_path / "model")
    unload_package()
    return fitted


@pytest.fixture
def checkpoint(helper, tmp_path):
    trainer = Trainer(max_epochs=1, logger=False, enable_checkpointing=False, accelerator="cpu")
    trainer.fit(NodeModule(helper.Net(8, 3)), GraphDataModule(make_planted_data()))
    trainer.save_checkpoint(tmp_path / "net.ckpt")
    unload_package()
    return tmp_path / "net.ckpt"


@pytest.mark.parametrize("trusted", [[], ["sen"], ["sent.helpers"], ["other"], "s", [""]])
def test_an_untrusted_module_is_not_imported(model, tmp_path, trusted):
    with pytest.raises(InputError, match=r"trusted_modules=\['sent\.helper'\]"):
        load(tmp_path / "model", trusted_modules=trusted)
    assert "sent" not in sys.modules


@pytest.mark.parametrize("trusted", [["sent"], ["other", "sent.helper"], "sent"])
def test_a_trusted_module_restores_the_model(model, tmp_path, trusted):
    actual = load(tmp_path / "model", trusted_modules=trusted).predict_proba(NODES, EDGES)
    assert actual.equals(model.predict_proba(NODES, EDGES))


def test_a_model_of_format_1_imports_no_untrusted_module(helper, tmp_path):
    unload_package()
    manifest = shutil.copytree(ROOT / "tests/released/models/links", tmp_path / "model")
    text = (manifest / "model.json").read_text()
    edited = text.replace("mfp_exp.methods.unfilled:Unfilled", "sent.helper:Fill")
    (manifest / "model.json").write_text(edited)
    with pytest.raises(InputError, match="trusted_modules"):
        load(tmp_path / "model")
    assert "sent" not in sys.modules


@pytest.mark.parametrize(
    ("type_id", "message"),
    [
        ("sent.helper:os.system", "not a class"),
        ("sent.helper:torch.nn.Linear", "not a class"),
        ("mfp_exp:load", "not a class"),
        ("sent.helper:Other", "not a subclass of Module"),
        ("sent.helper:Sequential", "torch_geometric"),
        ("builtins:print", "trusted_modules"),
    ],
)
def test_a_trusted_module_gives_access_to_its_own_nets_only(model, tmp_path, type_id, message):
    manifest = tmp_path / "model" / "model.json"
    manifest.write_text(manifest.read_text().replace("sent.helper:Net", type_id))
    with pytest.raises(InputError, match=message):
        load(tmp_path / "model", trusted_modules=["sent"])


def test_pygs_plain_models_need_no_trust(tmp_path):
    model = fit_model(classifier=partial(GraphSAGE, hidden_channels=4, num_layers=2))
    model.save(tmp_path)
    assert load(tmp_path).predict_proba(NODES, EDGES).equals(model.predict_proba(NODES, EDGES))


@pytest.fixture
def predict_arguments(model, tmp_path):
    NODES.to_csv(tmp_path / "nodes.csv", index=False)
    EDGES.to_csv(tmp_path / "edges.csv", index=False)
    files = (f"dataset.{name}={tmp_path / name}.csv" for name in ("nodes", "edges"))
    return "task=predict", f"model={tmp_path / 'model'}", "dataset=table", *files


def test_task_predict_imports_no_untrusted_module(predict_arguments, run_failing):
    assert "trusted_modules=['sent.helper']" in run_failing(*predict_arguments)
    assert "sent" not in sys.modules


def test_task_predict_takes_trusted_modules(predict_arguments, run):
    (record,) = run(*predict_arguments, "trusted_modules=[sent.helper]")
    assert record["metrics"]["predicted_nodes"] == len(NODES)


def test_a_checkpoint_imports_no_untrusted_module(checkpoint):
    with pytest.raises(InputError, match="trusted_modules"):
        NodeModule.load_from_checkpoint(checkpoint)
    assert "sent" not in sys.modules


def test_a_checkpoint_cannot_trust_itself(checkpoint):
    content = torch.load(checkpoint)
    content["hyper_parameters"]["trusted_modules"] = ["sent"]
    torch.save(content, checkpoint)
    with pytest.raises(TypeError, match="trusted_modules"):
        NodeModule.load_from_checkpoint(checkpoint)
    assert "sent" not in sys.modules


def test_a_checkpoint_restores_a_trusted_net(checkpoint):
    module = NodeModule.load_from_checkpoint(checkpoint, trusted_modules=["sent"])
    torch.testing.assert_close(module.state_dict(), torch.load(checkpoint)["state_dict"])
