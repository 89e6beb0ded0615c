"""The default estimator on a table of high-cardinality categorical columns."""

import numpy as np
import pandas as pd
import pytest

import mfp_exp
from mfp_exp.data import coded_matrix
from mfp_exp.preprocessing.observed import Observed

ROW_COUNT, LABEL_COUNT = 1500, 1200
RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(100, size=(ROW_COUNT, 6))
Y = np.where(RANDOM.permutation(100)[CODES[:, 3]] < 50, "yes", "no").astype(object)
NODES = pd.DataFrame(np.char.add("value ", CODES.astype(str)), columns=list("abcdef")).assign(
    label=np.where(np.arange(ROW_COUNT) < LABEL_COUNT, Y, None)
)
EDGES = pd.DataFrame(RANDOM.integers(ROW_COUNT, size=(3000, 2)), columns=["source", "target"])


@pytest.fixture(scope="module")
def fitted():
    """A model and its probabilities, both computed while expanding the codes is an error."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(coded_matrix, "MIN_ADDED_ENTRIES", 0)
        monkeypatch.delattr(Observed, "_expanded_x")
        monkeypatch.delattr(coded_matrix.CodedMatrix, "__array__")
        model = mfp_exp.NodeClassifier(label="label", trainer={"max_epochs": 1}, device="cpu")
        return model.fit(NODES, EDGES), model.predict_proba(NODES, EDGES)


def test_label_is_learnt_from_the_codes(fitted):
    assert (fitted[1].idxmax(axis=1) == Y)[LABEL_COUNT:].mean() > 0.95


def test_saved_model_predicts_the_same_from_one_hot_features(fitted, tmp_path):
    model, expected = fitted
    model.save(tmp_path)
    actual = mfp_exp.load(tmp_path).predict_proba(NODES, EDGES)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
