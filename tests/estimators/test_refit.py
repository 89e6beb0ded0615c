"""The estimator that a job saves has the job's settings."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from oracles import write_people_table

from mfp_exp import NodeClassifier, NodeRegressor, load
from mfp_exp.model_selection.splits import stratified_split

JOBS = {
    "classify": ("dataset.label=team", "method=lp"),
    "regress": ("dataset.label=score", "method=lp"),
    "impute": (),
    "link": ("dataset.label=team", "classifier=resource_allocation"),
}


@pytest.mark.parametrize("task", JOBS)
def test_a_refit_reads_the_table_as_the_job_did(task, run, tmp_path):
    frame, table = write_people_table(tmp_path, 80)
    frame = frame.assign(
        leak=frame["score"],
        code=np.resize([1, 2, 3, -9], 80),
        part=np.resize(["train", "train", "train", "test", "train"], 80),
    )
    frame.to_csv(table[1].partition("=")[2], index=False)
    reading = "ignore=[leak]", "categorical=[code]", "missing={code:[-9],leak:[0]}", "split=part"
    settings = *(f"dataset.{setting}" for setting in reading), "memory_gb=3", "seed=5"
    run(f"task={task}", *table, *settings, *JOBS[task])
    model, edges = load(tmp_path / "out" / "model"), pd.read_csv(tmp_path / "edges.csv")
    assert (model.id, model.memory_gb, model.seed) == ("person", 3, 5)

    later = frame.drop(columns=["leak", "part"])
    if task == "link":
        assert model.suggest(1, later, edges)["score"].notna().all()
    else:
        apply = model.transform if task == "impute" else model.predict
        assert apply(later, edges).notna().all(axis=None)

    def get_columns():
        features = model.model_.schema["features"]
        return {field["name"]: (field["kind"], field["categories"]) for field in features}

    expected = get_columns()
    model.fit(frame, edges)
    assert get_columns() == expected
    assert not {"leak", "part"} & set(expected)


@pytest.mark.parametrize(
    ("estimator_class", "label", "method"),
    [
        (NodeClassifier, "team", "fp"),
        (NodeClassifier, "team", "lp"),
        (NodeRegressor, "score", "fp"),
    ],
)
def test_a_jobs_model_equals_fit_given_the_same_split(
    estimator_class, label, method, run, tmp_path, monkeypatch
):
    frame, table = write_people_table(tmp_path, 80)
    run(*table, f"dataset.label={label}", f"method={method}", "trainer.max_epochs=8", "seed=3")
    monkeypatch.setattr(
        "mfp_exp.estimators.estimator.make_validation_split",
        partial(stratified_split, train=0.6, validation=0.2),
    )
    inputs = frame, pd.read_csv(tmp_path / "edges.csv")
    fitted = estimator_class(label, "person", method=method, trainer={"max_epochs": 8}, seed=3)
    models = fitted.fit(*inputs), load(tmp_path / "out" / "model")
    name = "predict_proba" if estimator_class is NodeClassifier else "predict_interval"
    pd.testing.assert_frame_equal(*(getattr(model, name)(*inputs) for model in models))
