"""Format 1 models and checkpoints load, and return the outputs recorded when they were written."""

import io
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Trainer
from torch_geometric.data import Data

from mfp_exp import load
from mfp_exp.lightning import GraphDataModule, NodeModule
from mfp_exp.methods import FP

FIXTURE_DIRECTORY = Path(__file__).parent / "released" / "models_format_1"
MODEL_INDEX = pd.read_csv(FIXTURE_DIRECTORY / "index.csv", index_col="model")
# The outputs agree within 1e-5 between x86 instruction sets, with and without AVX.
TOLERANCE = {"rtol": 5e-5, "atol": 5e-5}
# The exception: the probability of an imputed category differs by up to 1.5e-3 between them.
CATEGORY_PROBABILITY_ATOL = 5e-3

parametrize_graph = pytest.mark.parametrize("graph_name", ["fitted", "later"])


def select_models(estimator_name, *, user_module=False):
    selected = MODEL_INDEX["estimator"].eq(estimator_name)
    return MODEL_INDEX.index[selected & MODEL_INDEX["user_module"].eq(user_module)].tolist()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The directory that holds the extracted archive."""
    directory = tmp_path_factory.mktemp("models_format_1")
    with tarfile.open(FIXTURE_DIRECTORY / "fixtures.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


def read_graph(root, input_name, graph_name):
    """Return `(nodes, edges)` DataFrames, or the arrays `(x, edge_index)` and `y` if stored."""
    directory = root / "inputs" / input_name
    if input_name == "arrays":
        with np.load(directory / f"{graph_name}.npz") as arrays:
            return tuple(arrays[name] for name in ("x", "edge_index", "y") if name in arrays)
    return tuple(pd.read_csv(directory / f"{graph_name}_{part}.csv") for part in ("nodes", "edges"))


def read_model_input(root, model_name, graph_name):
    return read_graph(root, MODEL_INDEX.loc[model_name, "input"], graph_name)


def read_expected(root, model_name, graph_name, output_name):
    return pd.read_csv(root / "expected" / model_name / f"{graph_name}_{output_name}.csv")


def split_numbers_and_text(frame):
    """Return two frames, because one column of `uncertainty` holds both numbers and categories."""
    numbers = frame.apply(pd.to_numeric, errors="coerce").astype(float)
    return numbers, frame.astype(object).mask(numbers.notna())


def assert_frames_match(actual, expected):
    """Numbers must agree within `TOLERANCE`, and text and column names exactly."""
    # The CSV round trip gives both frames the same dtype inference.
    actual = pd.read_csv(io.StringIO(actual.to_csv(index=False)))
    actual_numbers, actual_text = split_numbers_and_text(actual)
    expected_numbers, expected_text = split_numbers_and_text(expected)
    pd.testing.assert_frame_equal(actual_numbers, expected_numbers, **TOLERANCE)
    pd.testing.assert_frame_equal(actual_text, expected_text)


def assert_probabilities_match(model, root, model_name, graph_name):
    graph = read_model_input(root, model_name, graph_name)
    actual = model.predict_proba(*graph).assign(prediction=model.predict(*graph))
    expected = read_expected(root, model_name, graph_name, "probabilities")
    assert_frames_match(actual.reset_index(names=expected.columns[0]), expected)


def assert_checkpoint_matches(module, root, checkpoint_name):
    x, edge_index, y = map(torch.from_numpy, read_graph(root, "arrays", "fitted"))
    data = GraphDataModule(Data(x=x, edge_index=edge_index, y=y, train_mask=y >= 0), FP())
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    (actual,) = trainer.predict(module, data)
    expected = read_expected(root, f"checkpoint_{checkpoint_name}", "fitted", "probabilities")
    np.testing.assert_allclose(actual, expected, **TOLERANCE)


@parametrize_graph
@pytest.mark.parametrize("model_name", select_models("NodeClassifier"))
def test_classifier_probabilities_and_predictions_are_unchanged(root, model_name, graph_name):
    model = load(root / "models" / model_name)
    assert_probabilities_match(model, root, model_name, graph_name)


@parametrize_graph
@pytest.mark.parametrize("model_name", select_models("NodeRegressor"))
def test_regressor_predictions_and_intervals_are_unchanged(root, model_name, graph_name):
    model = load(root / "models" / model_name)
    graph = read_model_input(root, model_name, graph_name)
    actual = model.predict_interval(*graph).assign(prediction=model.predict(*graph))
    expected = read_expected(root, model_name, graph_name, "predictions")
    assert_frames_match(actual.reset_index(), expected)


@parametrize_graph
@pytest.mark.parametrize("model_name", select_models("NodeImputer"))
def test_imputed_values_are_unchanged(root, model_name, graph_name):
    nodes, edges, *_ = read_model_input(root, model_name, graph_name)
    actual = pd.DataFrame(load(root / "models" / model_name).transform(nodes, edges))
    assert_frames_match(actual, read_expected(root, model_name, graph_name, "imputed"))


@parametrize_graph
@pytest.mark.parametrize(
    # Baseline imputers return no intervals or probabilities.
    "model_name",
    [name for name in select_models("NodeImputer") if not name.startswith("imputer_peer_")],
)
def test_imputation_intervals_and_probabilities_are_unchanged(root, model_name, graph_name):
    nodes, edges, *_ = read_model_input(root, model_name, graph_name)
    actual = load(root / "models" / model_name).uncertainty(nodes, edges)
    expected = read_expected(root, model_name, graph_name, "uncertainty")
    np.testing.assert_allclose(
        actual.pop("probability"), expected.pop("probability"), atol=CATEGORY_PROBABILITY_ATOL
    )
    assert_frames_match(actual.reset_index(), expected)


@parametrize_graph
@pytest.mark.parametrize("model_name", select_models("LinkPredictor"))
def test_link_scores_are_unchanged(root, model_name, graph_name):
    expected = read_expected(root, model_name, graph_name, "scores")
    # Without a graph argument, `predict` uses the graph that is stored in the model.
    graph = read_model_input(root, model_name, graph_name)[:2] if graph_name == "later" else ()
    actual = load(root / "models" / model_name).predict(expected[["source", "target"]], *graph)
    np.testing.assert_allclose(actual, expected["score"], **TOLERANCE)


@pytest.mark.parametrize("checkpoint_name", ["cli_gcn", "pyg_graphsage"])
def test_checkpoint_probabilities_are_unchanged(root, checkpoint_name):
    module = NodeModule.load_from_checkpoint(root / "checkpoints" / f"{checkpoint_name}.ckpt")
    assert_checkpoint_matches(module, root, checkpoint_name)


@parametrize_graph
@pytest.mark.parametrize("model_name", select_models("NodeClassifier", user_module=True))
def test_user_module_model_probabilities_are_unchanged(root, monkeypatch, model_name, graph_name):
    monkeypatch.syspath_prepend(FIXTURE_DIRECTORY)
    model = load(root / "models" / model_name, trusted_modules=["user_components"])
    assert_probabilities_match(model, root, model_name, graph_name)


def test_user_module_checkpoint_probabilities_are_unchanged(root, monkeypatch):
    monkeypatch.syspath_prepend(FIXTURE_DIRECTORY)
    path = root / "checkpoints" / "user_net.ckpt"
    module = NodeModule.load_from_checkpoint(path, trusted_modules=["user_components"])
    assert_checkpoint_matches(module, root, "user_net")
