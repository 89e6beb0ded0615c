"""The baselines that are scored beside a model."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mfp_exp.data.target import ClassificationTarget, Labels, Target
from mfp_exp.estimators.model_spec import ModelSpec
from mfp_exp.experiments.tasks.job import Job
from mfp_exp.learners import LP, Ensemble, Linear, Training, Trees
from mfp_exp.learners.compose import Candidate
from mfp_exp.learners.pipeline import STRUCTURE_ONLY_METHOD
from mfp_exp.methods import Neighbourhoods
from mfp_exp.model_selection.splits import get_labels

log = logging.getLogger(__name__)

NO_GRAPH_LEARNER = Ensemble(
    members={"trees": Trees(), "linear": Linear()}, label_views=False, gnn=None
)


class Control(NamedTuple):
    key: str
    title: str


def iter_controls(job: Job, target: Target, test: Labels) -> Iterator[tuple[Control, np.ndarray]]:
    """Yield each control with its predictions, shape (test nodes, outputs)."""
    train, validation = (
        Labels.from_array(get_labels(job.preprocessor.graph), nodes) for nodes in job.split[:2]
    )
    training = Training(target, train, validation, {"max_epochs": job.trainer.get("max_epochs")})
    training = replace(training, requested_nodes=test.nodes)
    log.info("The control with no features")
    # The better of two methods on validation, so that the baseline is strong.
    job_method = job.candidates[0].method
    methods = (
        job_method if isinstance(job_method, Neighbourhoods) else STRUCTURE_ONLY_METHOD,
        LP(steps=10, flow="both"),
    )
    candidates = [Candidate(method, {}) for method in methods]
    spec = ModelSpec(candidates, job.classifier, job.has_default_ensemble)
    learner = spec.build_learner(job.preprocessor)
    graph = replace(job.preprocessor.graph, x=job.preprocessor.graph.x[:, :0], named_columns=())
    featureless = replace(job.preprocessor, graph=graph, declared=None).observe()
    predictions = learner.fit(featureless, training).predictions[test.nodes].numpy()
    yield Control("control", "No features"), predictions
    # A private method must not be compared with one that reads the true values.
    if job.preprocessor.graph.x.shape[1] and job.preprocessor.declared is None:
        log.info("The control with no graph")
        fit = NO_GRAPH_LEARNER.fit(job.preprocessor.observe(job_method), training)
        yield Control("no_graph", "No graph"), fit.predictions[test.nodes].numpy()
    constant = target.encode(train.y).mean(0).expand(len(test), -1).numpy()
    has_classes = isinstance(target, ClassificationTarget)
    yield (
        Control("majority", "Majority class") if has_classes else Control("mean", "Mean"),
        constant,
    )
