"""Size-based choices replace a default classifier, and never an explicit one."""

import numpy as np
import pandas as pd
import pytest
from oracles import TINY, make_job, make_planted_frames, write_people_table

from mfp_exp import InputError, NodeClassifier, load
from mfp_exp.estimators import auto
from mfp_exp.learners import LP, Ensemble, Linear, OwnLinear
from mfp_exp.propagation.out_of_core.workspace import Workspace

NODES, EDGES, _ = make_planted_frames()
BRIEF = {"trainer": {"max_epochs": 1}, "device": "cpu"}


@pytest.fixture
def fallback_calls(monkeypatch):
    """Records each use of the few-label fallback, and substitutes a quicker learner for MFP+."""
    calls = []
    monkeypatch.setattr(auto, "mfp_plus", lambda: calls.append("mfp_plus") or LP())
    return calls


@pytest.mark.parametrize(
    ("classifier", "expected"),
    [
        (None, True),
        ("ensemble", False),
        (Ensemble(members={"linear": Linear(), "own_linear": OwnLinear()}), False),
    ],
    ids=["default", "name", "object"],
)
def test_only_the_default_falls_back_with_few_labels(classifier, expected, fallback_calls):
    nodes = NODES.assign(team=NODES["team"].where(NODES.index < 18))
    NodeClassifier("team", "name", classifier=classifier, **BRIEF).fit(nodes, EDGES)
    assert bool(fallback_calls) == expected


@pytest.mark.parametrize(("overrides", "expected"), [((), True), (("classifier=ensemble",), False)])
def test_a_saved_model_falls_back_as_its_job_did(
    overrides, expected, fallback_calls, run, tmp_path
):
    frame, table = write_people_table(tmp_path)
    frame = frame.assign(team=frame["team"].where(frame.index < 20))
    frame.to_csv(table[1].partition("=")[2], index=False)
    run(*table, "dataset.label=team", "trainer.max_epochs=1", *overrides)
    assert bool(fallback_calls) == expected
    fallback_calls.clear()
    load(tmp_path / "out" / "model").fit(frame, pd.read_csv(tmp_path / "edges.csv"))
    assert bool(fallback_calls) == expected


def test_a_classifier_setting_makes_the_classifier_explicit():
    assert make_job(*TINY, "method=neighbourhoods").has_default_ensemble
    assert not make_job(
        *TINY, "method=neighbourhoods", "classifier.gnn.hidden=16"
    ).has_default_ensemble


def test_an_explicit_full_batch_classifier_is_not_replaced(monkeypatch):
    monkeypatch.setattr(Workspace, "fits_in_memory", lambda *_: False)
    estimator = NodeClassifier("team", "name", method="fp", memory_gb=100, **BRIEF)
    assert np.isfinite(estimator.fit(NODES, EDGES).predict_proba(NODES, EDGES)).all(axis=None)
    with pytest.raises(InputError, match="full-batch"):
        estimator.set_params(classifier="gcn").fit(NODES, EDGES)


def test_a_job_does_not_replace_an_explicit_full_batch_classifier(run_failing, monkeypatch):
    monkeypatch.setattr(Workspace, "fits_in_memory", lambda *_: False)
    assert "full-batch" in run_failing(*TINY, "memory_gb=100", "classifier=gcn")
