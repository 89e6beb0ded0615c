import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from oracles import TINY, make_job, write_people_table
from sklearn.metrics import f1_score, recall_score

from mfp_exp import load
from mfp_exp.data.metrics import compute_classification_metrics
from mfp_exp.data.target import ClassificationTarget
from mfp_exp.experiments.report.predictions import draw_predictions
from mfp_exp.experiments.tasks.score_table import compute_intervals
from mfp_exp.methods import MFP


def test_scores_equal_scikit_learns():
    truth, predicted = np.random.default_rng(0).choice([0, 1, 1, 3, 4], (2, 50))
    predicted[0] = 6
    assert compute_classification_metrics(truth, predicted) == pytest.approx(
        {
            "accuracy": (truth == predicted).mean(),
            "f1": f1_score(truth, predicted, average="weighted"),
            "macro_f1": f1_score(truth, predicted, average="macro"),
            "balanced_accuracy": recall_score(
                truth, predicted, labels=np.unique(truth), average="macro"
            ),
        }
    )


@pytest.mark.parametrize("method", ["mfp", "mfp_plus"])
def test_predictions_cover_every_node_in_the_users_terms(run, tmp_path, capsys, method):
    frame, table = write_people_table(tmp_path)
    (record,) = run(*table, "dataset.label=TEAM", f"method={method}", "progress=true")
    actual = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert list(actual) == [
        "person",
        "prediction",
        "confidence",
        "probability_=red",
        "probability_blue",
        "labelled",
    ]
    assert actual["person"].tolist() == frame["person"].tolist()
    unlabelled = frame["team"].isna()
    truth = np.array(["blue", "'=red"])[frame.index[unlabelled] % 2]
    assert (actual["prediction"][unlabelled] == truth).mean() > 0.75
    assert actual["confidence"].between(0.5, 1).all()
    metrics = record["metrics"]
    assert metrics["accuracy"] >= metrics["control_accuracy"] > metrics["majority_accuracy"]
    assert record["config"]["sparsity"]["value"] == 0
    assert "No features" in capsys.readouterr().out


def test_streamed_features_give_the_in_memory_result(run, tmp_path, monkeypatch):
    (in_memory,) = run(*TINY, "classifier=sign", "sparsity=0.5", out=tmp_path / "a")
    monkeypatch.setattr(
        "mfp_exp.propagation.out_of_core.workspace.Workspace.fits_in_memory", lambda *_: False
    )
    (streamed,) = run(*TINY, "memory_gb=100", "sparsity=0.5", out=tmp_path / "b")
    assert streamed["config"]["classifier"]["name"] == "sign"
    for metric in ("accuracy", "f1", "epochs"):
        assert streamed["metrics"][metric] == in_memory["metrics"][metric]
    assert [path.name for path in (tmp_path / "b").iterdir()] == ["records"]


def test_fp_on_cora_is_near_the_published_accuracy(run, data_dir):
    records = run("-m", "dataset=cora", "method=fp", "seed=0,1,2")
    assert np.mean([record["metrics"]["accuracy"] for record in records]) == pytest.approx(
        0.782, abs=0.02
    )


@pytest.fixture
def finished_job(run, tmp_path):
    """The table, the job's predictions, its model directory and the task=predict arguments."""
    frame, table = write_people_table(tmp_path)
    run(*table, "dataset.label=team", "method=fp", "trainer.max_epochs=20")
    expected, model = pd.read_csv(tmp_path / "out" / "predictions.csv"), tmp_path / "out" / "model"
    return frame, expected, model, ("task=predict", f"model={model}", *table[:3])


def test_a_jobs_model_repeats_its_predictions(finished_job, run, tmp_path):
    frame, expected, model, predict = finished_job
    assert expected["labelled"].tolist() == frame["team"].notna().tolist()
    run(*predict, out=tmp_path / "same")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "same" / "predictions.csv"), expected)
    in_python = load(model).predict_proba(frame, pd.read_csv(tmp_path / "edges.csv"))
    np.testing.assert_allclose(in_python["blue"], expected["probability_blue"], atol=1e-4)


def test_a_jobs_model_predicts_new_rows(finished_job, run, run_failing, tmp_path):
    frame, expected, _, predict = finished_job
    nodes = predict[3].partition("=")[2]
    new_row = pd.DataFrame({"person": ["new"], "score": [1300], "city": ["Oslo"]})
    pd.concat([new_row, frame]).drop(columns="team").to_csv(nodes, index=False)
    (record,) = run(*predict, out=tmp_path / "later")
    later = pd.read_csv(tmp_path / "later" / "predictions.csv")
    assert (record["metrics"]["new_nodes"], later["prediction"][0]) == (1, "'=red")
    assert later["prediction"][1:].tolist() == expected["prediction"].tolist()
    frame.drop(columns="luck").to_csv(nodes, index=False)
    assert "luck" in run_failing(*predict)


def test_predict_requires_a_saved_model(run_failing, tmp_path):
    _, table = write_people_table(tmp_path)
    assert "needs model=" in run_failing("task=predict", *table)
    assert "not a saved model" in run_failing("task=predict", f"model={tmp_path}", *table)


def test_a_job_does_not_depend_on_the_order_of_its_rows(run, tmp_path):
    frame, table = write_people_table(tmp_path)
    settings, actual = (*table, "dataset.label=team", "sparsity=0.3", "trainer.max_epochs=5"), []
    for rows in (frame, frame[::-1]):
        rows.to_csv(table[1].partition("=")[2], index=False)
        (record,) = run(*settings, "method=mfp")
        predictions = pd.read_csv(tmp_path / "out" / "predictions.csv", index_col="person")
        actual.append((record["metrics"]["log_loss"], predictions.sort_index().to_dict()))
    assert actual[0] == actual[1]


def test_a_transfer_metric_names_its_training_and_test_features(run):
    # With nothing retained the output is all zeros, on which any net predicts one class.
    (record,) = run(
        *TINY,
        "task=transfer",
        "method=zero",
        "sparsity=1",
        "classifier=mlp",
        "protocol=holdout",
        "dataset.signal=2",
    )
    f1 = record["metrics"]
    assert f1["f1_original_to_original"] > 0.9
    assert max(f1["f1_original_to_output"], f1["f1_output_to_output"]) < 0.15
    assembled = make_job(
        *TINY, "method=zero", "sparsity=1", "classifier=mlp", "protocol=holdout", "dataset.signal=2"
    )
    test = assembled.preprocessor.graph.y[assembled.split.test]
    constants = [
        compute_classification_metrics(test, np.full(len(test), label))["f1"] for label in range(5)
    ]
    assert f1["f1_original_to_output"] in constants
    assert f1["f1_output_to_original"] not in constants


def test_a_numeric_label_is_regressed(run, tmp_path, capsys):
    frame, table = write_people_table(tmp_path)
    frame = frame.assign(part=np.resize(["train", "Train", "train", "TEST", None], 240))
    frame.to_csv(table[1].partition("=")[2], index=False)
    (record,) = run(*table, "dataset.label=score", "dataset.split=part", "trainer.max_epochs=3")
    actual, metrics = pd.read_csv(tmp_path / "out" / "predictions.csv"), record["metrics"]
    assert list(actual) == ["person", "prediction", "low", "high", "labelled"]
    assert (
        0.8
        < frame["score"].between(actual["low"], actual["high"]).sum() / frame["score"].count()
        < 0.97
    )
    assert (
        min(metrics["r2"], metrics["no_graph_r2"])
        > 0.6
        > metrics["control_r2"]
        > metrics["mean_r2"]
    )
    tested = (frame["score"].notna() & (frame["part"] == "TEST")).sum()
    assert f"{tested} test nodes" in capsys.readouterr().out
    assert len(load(tmp_path / "out" / "model").model_.labels) == frame["score"].count()


def test_a_label_with_many_integer_values_requires_a_task(run_failing, tmp_path):
    frame, table = write_people_table(tmp_path)
    frame.assign(age=np.arange(240) % 30).to_csv(table[1].partition("=")[2], index=False)
    assert "task=regress" in run_failing(*table, "dataset.label=age")


def test_regress_rejects_class_labels(run_failing):
    assert "classes" in run_failing(*TINY, "task=regress")


def test_an_mfp_setting_selects_mfp_for_a_table(tmp_path):
    _, table = write_people_table(tmp_path)
    assert make_job(*table, "dataset.label=team", "eta=5").candidates[0].method == MFP(eta=5)


def test_the_ensemble_rejects_a_nets_setting(run_failing, tmp_path):
    _, table = write_people_table(tmp_path)
    assert "classifier.epochs" in run_failing(*table, "dataset.label=team", "+classifier.epochs=5")


def test_the_plot_shows_the_confusion_matrix_and_each_sides_importance(tmp_path, monkeypatch):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *a, **k: figures.append(a[0]) or save(*a, **k))
    importance = {("$a^", "own"): 0.5, ("$a^", "neighbours"): 0.1, ("b", "neighbours"): 0.2}
    truth, predicted = np.array([0, 0, 0, 1]), np.array([0, 1, 1, 1])
    draw_predictions(truth, predicted, ["no", "$\\yes$"], importance, tmp_path / "p.png")
    confusion, bars = figures[0].axes
    assert {text.get_position(): text.get_text() for text in confusion.texts} == {
        (0, 0): "1",
        (1, 0): "2",
        (0, 1): "0",
        (1, 1): "1",
    }
    assert [label.get_text() for label in bars.get_yticklabels()] == ["b", "$a^"]
    node_widths, neighbour_widths = ([bar.get_width() for bar in side] for side in bars.containers)
    assert (node_widths, neighbour_widths, bars.containers[0].get_label()) == (
        [0, 50],
        [20, 10],
        "The node's own",
    )


def test_intervals_are_as_wide_as_a_proportions_standard_error():
    y = np.arange(40_000) % 2
    predictions = np.eye(2)[np.where(np.arange(40_000) % 5, y, 1 - y)]
    value, low, high = compute_intervals(ClassificationTarget(2), predictions, y)["accuracy"]
    assert (value, high - low) == pytest.approx((0.8, 2 * 1.96 * (0.16 / 40_000) ** 0.5), rel=0.15)
