"""A feature method followed by a learner."""

import logging
import time
from dataclasses import dataclass, replace

import torch

from mfp_exp.data.target import Labels
from mfp_exp.learners.learner import Fit, FitTimings, Learner, Model, Training
from mfp_exp.methods.method import FeatureMethod, Observed
from mfp_exp.methods.mfp_plus import StructureOnly
from mfp_exp.preprocessing.observed import FittedStatistics

log = logging.getLogger(__name__)

# Replaces a method that would produce no features.
STRUCTURE_ONLY_METHOD = StructureOnly(width=32, depth=2)


@dataclass(frozen=True)
class PipelineModel(Model):
    """A method, the statistics that it computed during the fit, and the model of its features."""

    method: FeatureMethod
    statistics: dict[str, object]
    model: Model

    def predict(self, observed: Observed, train_labels: Labels) -> torch.Tensor:
        features = _compute_features(self.method, observed, FittedStatistics(self.statistics))
        return self.model.predict(features, train_labels)

    @property
    def reads_labels(self) -> bool:
        return self.model.reads_labels


@dataclass(frozen=True)
class Pipeline(Learner):
    """Computes the features of `method`, and fits `learner` to them."""

    method: FeatureMethod
    learner: Learner

    @property
    def needs_validation(self) -> bool:
        return self.learner.needs_validation

    def fit(self, observed: Observed, training: Training) -> Fit:
        has_features = self.method.width_for(observed.shape[1]) > 0
        method = self.learner.adapt_method(
            self.method if has_features else STRUCTURE_ONLY_METHOD, observed
        )
        log.info("Making features" if has_features else "No usable column: using the graph alone")
        statistics = FittedStatistics()
        start_time = time.perf_counter()
        features = _compute_features(method, observed, statistics)
        timings = FitTimings(propagate_seconds=time.perf_counter() - start_time)
        fit = self.learner.fit(features, training)
        return replace(
            fit,
            model=PipelineModel(method, statistics.values, fit.model),
            settled=replace(self, learner=fit.settled),
            timings=fit.timings.add_seconds([timings]),
        )


def _compute_features(
    method: FeatureMethod, observed: Observed, statistics: FittedStatistics
) -> Observed:
    method.warn_if_symmetrised(observed.adjacency)
    bound = statistics.bind(observed)
    x = method.compute_compact_features(bound)
    if isinstance(x, torch.Tensor) and x.is_cuda:
        torch.cuda.synchronize(x.device)
    return replace(observed, x=x, roles=method.get_roles(bound))
