"""`GraphDataModule` and `NodeModule` with a default Trainer."""

import copy
import gc
import weakref

import numpy as np
import pytest
import torch
from oracles import make_planted_data
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from torch_geometric import nn as pyg
from torch_geometric.data import Data

from mfp_exp import InputError, propagate
from mfp_exp.lightning import GraphDataModule, KeepBestWeights, NodeModule
from mfp_exp.methods import MFP
from mfp_exp.nn.gat import GAT
from mfp_exp.nn.gcnmf import GCNMF
from mfp_exp.nn.sign import SIGN

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("make_net", "batch_size"),
    [
        (lambda inputs, outputs: pyg.GraphSAGE(inputs, 16, 2, outputs, dropout=0.1), None),
        (lambda inputs, outputs: pyg.GCN(inputs, 16, 2, outputs), None),
        (lambda inputs, outputs: GAT(inputs, outputs, hidden=16, heads=2), None),
        (lambda inputs, outputs: SIGN(inputs, outputs, hidden=16), 32),
    ],
)
def test_fit_validate_test_predict_and_reload_agree(make_net, batch_size):
    graph = make_planted_data()
    data = GraphDataModule(graph, MFP(eta=2), batch_size=batch_size)
    module = NodeModule(make_net(data.num_features, data.num_classes), learning_rate=0.03)
    best = ModelCheckpoint(monitor="val/accuracy", mode="max")
    trainer = Trainer(max_epochs=25, callbacks=[EarlyStopping("val/loss"), best], **QUIET)
    trainer.fit(module, data)
    (validation_metrics,) = trainer.validate(module, data, ckpt_path="best", verbose=False)
    (test_metrics,) = trainer.test(module, data, ckpt_path="best", verbose=False)
    probabilities = torch.cat(trainer.predict(module, data))
    correct = (probabilities.argmax(1) == graph.y).float()
    assert test_metrics["test/accuracy"] == pytest.approx(correct[graph.test_mask].mean())
    assert correct.mean() > 0.7
    assert validation_metrics["val/accuracy"] == pytest.approx(best.best_model_score)
    loaded = NodeModule.load_from_checkpoint(best.best_model_path)
    assert loaded.learning_rate == 0.03
    torch.testing.assert_close(torch.cat(Trainer(**QUIET).predict(loaded, data)), probabilities)


def test_weights_and_logged_losses_match_a_plain_training_loop():
    graph = make_planted_data()
    graph.edge_weight = 1 + (graph.edge_index.sum(0) % 3).float()
    net = pyg.GCN(8, 16, 2, 3)
    reference, module = copy.deepcopy(net), NodeModule(net)
    trainer = Trainer(max_epochs=3, logger=CSVLogger("."), **QUIET)
    trainer.fit(module, GraphDataModule(graph))
    x = propagate(graph.x, graph.edge_index, edge_weight=graph.edge_weight)
    optimiser, losses = torch.optim.Adam(reference.parameters(), 0.01), []
    for _ in range(3):
        optimiser.zero_grad()
        outputs = reference(x, graph.edge_index, graph.edge_weight)[graph.train_mask]
        losses.append(torch.nn.functional.cross_entropy(outputs, graph.y[graph.train_mask]))
        losses[-1].backward()
        optimiser.step()
    torch.testing.assert_close(net.state_dict(), reference.state_dict(), atol=1e-4, rtol=0)
    logged = np.genfromtxt("lightning_logs/version_0/metrics.csv", delimiter=",", names=True)
    curve = logged["trainloss"][~np.isnan(logged["trainloss"])]
    assert curve == pytest.approx([loss.item() for loss in losses], abs=1e-5)


def test_the_best_epochs_buffers_are_restored_with_its_weights():
    states, scores = [], []

    class RecordStates(Callback):
        def on_validation_end(self, trainer, module):
            states.append(copy.deepcopy(module.state_dict()))
            scores.append(trainer.callback_metrics["val/score"])

    module = NodeModule(pyg.GCN(8, 16, 2, 3, norm="batch_norm"), learning_rate=0.1)
    callbacks = [RecordStates(), KeepBestWeights()]
    Trainer(max_epochs=30, callbacks=callbacks, num_sanity_val_steps=0, **QUIET).fit(
        module, GraphDataModule(make_planted_data())
    )
    best, name = np.argmax(scores), "net.norms.0.module.running_mean"
    assert not torch.equal(states[best][name], states[-1][name])
    torch.testing.assert_close(module.state_dict(), states[best], atol=0, rtol=0)


def test_float_labels_are_regressed_in_their_own_units():
    graph = make_planted_data(missing=0)
    graph.y = 1000 + 50 * graph.x[:, 0]
    data, trainer = GraphDataModule(graph), Trainer(max_epochs=60, **QUIET)
    module = NodeModule(pyg.MLP([8, 16, data.num_classes], norm=None), learning_rate=0.03)
    trainer.fit(module, data)
    assert trainer.test(module, data, verbose=False)[0]["test/r2"] > 0.95
    assert (trainer.predict(module, data)[0] - graph.y).abs().mean() < 15


def test_loading_requires_the_net_argument_if_the_net_cannot_be_rebuilt():
    module, trainer = (
        NodeModule(pyg.GraphSAGE(8, 4, 2, 3, aggr="max")),
        Trainer(max_epochs=1, **QUIET),
    )
    trainer.fit(module, GraphDataModule(make_planted_data()))
    path = trainer.checkpoint_callback.best_model_path
    with pytest.raises(InputError, match="net=YourNet"):
        NodeModule.load_from_checkpoint(path)
    loaded = NodeModule.load_from_checkpoint(path, net=pyg.GraphSAGE(8, 4, 2, 3, aggr="max"))
    torch.testing.assert_close(loaded.state_dict(), module.state_dict())


def test_data_dependent_initialisation_runs_only_on_the_first_fit():
    data, module = GraphDataModule(make_planted_data()), NodeModule(GCNMF(8, 3, components=2), 1e-6)
    Trainer(max_epochs=1, **QUIET).fit(module, data)
    assert module.net.means.abs().max() > 0.1
    module.net.means.data.fill_(7)
    Trainer(max_epochs=1, **QUIET).fit(module, data)
    assert module.net.means.min() > 6.9


def test_released_features_are_freed_while_the_trainer_is_alive():
    data = GraphDataModule(make_planted_data())
    features, trainer = weakref.ref(data.batches.x), Trainer(max_epochs=2, **QUIET)
    gc.disable()
    try:
        trainer.fit(NodeModule(GAT(8, 3)), data)
        data.batches.release_memory()
        assert features() is None
    finally:
        gc.enable()


def test_data_without_a_train_mask_is_rejected():
    graph = make_planted_data()
    with pytest.raises(InputError, match="train_mask"):
        GraphDataModule(Data(graph.x, graph.edge_index, y=graph.y))
