"""The default task: predict a class or a number for each node."""

import logging
from dataclasses import asdict
from typing import Any

from mfp_exp.data.target import Labels, RegressionMetric, RegressionTarget
from mfp_exp.errors import InputError
from mfp_exp.estimators.classifier import NodeClassifier
from mfp_exp.estimators.estimator import NodeEstimator
from mfp_exp.estimators.regressor import NodeRegressor
from mfp_exp.experiments.tasks.controls import iter_controls
from mfp_exp.experiments.tasks.job import Job, TaskResult
from mfp_exp.experiments.tasks.predictions import PREDICTIONS_FILE, build_predictions_table
from mfp_exp.experiments.tasks.saving import save_model
from mfp_exp.experiments.tasks.score_table import format_score_table
from mfp_exp.io.data_tables import reserve_table, write_table
from mfp_exp.model_selection.splits import get_labels

log = logging.getLogger(__name__)

PLOT_FILE = "predictions.png"


def build_node_estimator(job: Job, metric: str | None = None) -> NodeEstimator:
    """Return the job's unfitted classifier, or its regressor if the labels are numbers."""
    estimator_class = (
        NodeRegressor if get_labels(job.preprocessor.graph).dtype.kind == "f" else NodeClassifier
    )
    return job.build_estimator(estimator_class, metric=metric)


def regress(
    job: Job, metric: RegressionMetric | None = None, scores_only: bool = False
) -> TaskResult:
    """Run `classify` on numeric labels."""
    if job.preprocessor.graph.num_classes:
        raise InputError("task=regress needs a label of numbers, and this dataset's are classes")
    return classify(job, metric, scores_only)


def classify(job: Job, metric: str | None = None, scores_only: bool = False) -> TaskResult:
    """Score a model on the test nodes, then refit it on all labels and write its outputs.

    Args:
        job: The graph, the split and the model's components.
        metric: The metric for model selection. None means accuracy, or R² for numbers.
        scores_only: Whether to stop after scoring, as a benchmark without node ids always does.
    """
    graph, estimator = job.preprocessor.graph, build_node_estimator(job, metric)
    writes_outputs = graph.ids is not None and not scores_only
    paths = (
        {
            PREDICTIONS_FILE: reserve_table(job.reserve_output, PREDICTIONS_FILE),
            PLOT_FILE: job.reserve_output(PLOT_FILE),
        }
        if writes_outputs
        else {}
    )
    fit = estimator.fit_split(job.preprocessor, job.split, explain=writes_outputs)
    target, predictions = estimator.model_.target, fit.predictions.numpy()
    validation, test = (Labels.from_array(get_labels(graph), nodes) for nodes in job.split[1:])
    held_out = {"This model": predictions[test.nodes]}
    default_metric = "r2" if isinstance(target, RegressionTarget) else "accuracy"
    validation_metrics = (
        target.compute_metrics(predictions[validation.nodes], validation.y) if validation else {}
    )
    metrics: dict[str, Any] = {
        **target.compute_metrics(held_out["This model"], test.y),
        **target.compute_calibration_metrics(held_out["This model"], test.y),
        **{
            f"validation_{name}": validation_metrics.get(name)
            for name in (default_metric, target.metric)
        },
        **asdict(fit.timings),
        **{f"chosen_{name}": value for name, value in fit.choice.items()},
    }
    footer = [
        f"Features {fit.timings.propagate_seconds:.2f} s, training "
        f"{fit.timings.train_seconds:.2f} s"
        + f" for {fit.timings.epochs} epochs"
        * bool(fit.timings.epochs),
        *(f"Chosen on validation: {name} = {value}" for name, value in fit.choice.items()),
    ]
    if writes_outputs:
        from mfp_exp.experiments.report.predictions import draw_predictions

        # On a large graph, the next steps need the predictions' memory.
        settled, classes = fit.settled, estimator.model_.classes
        predicted = target.decode(held_out["This model"])
        draw_predictions(test.y, predicted, classes, fit.importance, paths[PLOT_FILE])
        del fit, predictions
        for control, outputs in iter_controls(job, target, test):
            held_out[control.title] = outputs
            metrics |= {
                f"{control.key}_{n}": v for n, v in target.compute_metrics(outputs, test.y).items()
            }
        log.info("Learning from every label")
        predictions = estimator.refit(job.preprocessor, settled).predictions.numpy()
        table = build_predictions_table(graph, estimator.model_, predictions)
        write_table(paths[PREDICTIONS_FILE], table.iloc[job.preprocessor.input_order])
        footer += [f"Predictions: {paths[PREDICTIONS_FILE]}", f"Picture: {paths[PLOT_FILE]}"]
        footer.append(save_model(estimator, job))
    summary = format_score_table(target, held_out, test.y, estimator.model_.classes)
    # An error in the label's own units reveals its values.
    tracked = {name: value for name, value in metrics.items() if not name.endswith(("mae", "rmse"))}
    return TaskResult(metrics, [*summary, *footer], tracked)
