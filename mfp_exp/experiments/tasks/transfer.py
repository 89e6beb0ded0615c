"""Figure 4: does a classifier trained on X work on a method's output, and the reverse?"""

from dataclasses import replace

from mfp_exp.data.target import ClassificationTarget, Labels
from mfp_exp.errors import InputError
from mfp_exp.estimators.presets import require_node_learner
from mfp_exp.experiments.tasks.job import Job, TaskResult
from mfp_exp.learners import Refine, Training
from mfp_exp.methods.simple_imputation import Full
from mfp_exp.model_selection.splits import get_labels


def transfer(job: Job) -> TaskResult:
    """Return the F1 of each combination of training and test features."""
    graph, inputs = job.preprocessor.graph, {}
    classifier = require_node_learner(job.classifier)
    # Refining reads labels, which would confound the transfer of the features.
    classifier = classifier.learner if isinstance(classifier, Refine) else classifier
    for name, method in {"original": Full(), "output": job.feature_method}.items():
        observed = job.preprocessor.observe(method)
        inputs[name] = replace(
            observed, x=classifier.adapt_method(method, observed).features(observed)
        )
    if inputs["original"].x.shape != inputs["output"].x.shape:
        raise InputError("task=transfer needs a method that keeps the features' width, such as fp")
    if not graph.num_classes:
        raise InputError("task=transfer needs a label of classes")
    train, validation, test = (Labels.from_array(get_labels(graph), nodes) for nodes in job.split)
    target, metrics = ClassificationTarget(graph.num_classes), {}
    for trained_on, features in inputs.items():
        model = classifier.fit(features, Training(target, train, validation, job.trainer)).model
        for tested_on, test_features in inputs.items():
            predictions = model.predict(test_features, train)[test.nodes].numpy()
            metrics[f"f1_{trained_on}_to_{tested_on}"] = target.compute_metrics(
                predictions, test.y
            )["f1"]
    summary = [f"F1, {name[3:].replace('_', ' ')}: {f1:.3f}" for name, f1 in metrics.items()]
    return TaskResult(metrics, summary, metrics)
