"""Combine candidate methods and a classifier into one learner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mfp_exp.learners.blend import Refine
from mfp_exp.learners.ensemble import Ensemble
from mfp_exp.learners.learner import Learner
from mfp_exp.learners.pipeline import Pipeline
from mfp_exp.learners.recipient import Recipient
from mfp_exp.learners.select import Select
from mfp_exp.learners.views import RefinedViews
from mfp_exp.methods.method import FeatureMethod
from mfp_exp.methods.neighbourhoods import Neighbourhoods
from mfp_exp.methods.private_mfp import PrivateMFP
from mfp_exp.methods.simple_imputation import ZeroFill

Method = FeatureMethod | Learner
"""A method that is a learner, such as label propagation, needs no classifier."""

PipelineFactory = Callable[[FeatureMethod, Learner], Learner]


@dataclass(frozen=True)
class Candidate:
    method: Method
    choice: dict[str, Any]
    """The settings that distinguish it from the other candidates."""


def compose(
    candidates: Sequence[Candidate], classifier: Learner, make_pipeline: PipelineFactory = Pipeline
) -> Learner:
    """Return a learner that fits `classifier` on each candidate, and keeps the best.

    Args:
        candidates: At least one method.
        classifier: The learner that reads a method's features.
        make_pipeline: Joins a feature method to a classifier that is not refined.
    """
    learners = [_join(candidate.method, classifier, make_pipeline) for candidate in candidates]
    if len(learners) == 1:
        return learners[0]
    return Select(learners, [candidate.choice for candidate in candidates])


def _join(method: Method, classifier: Learner, make_pipeline: PipelineFactory) -> Learner:
    if isinstance(method, Learner):
        return Refine(method) if isinstance(classifier, Refine) else method
    if isinstance(method, PrivateMFP):
        needs_views = not isinstance(classifier, Ensemble)
        recipient_method = ZeroFill() if needs_views else Neighbourhoods()
        return Recipient(method, _join(recipient_method, classifier, make_pipeline), needs_views)
    if isinstance(classifier, Refine):
        return RefinedViews(method, classifier.learner)
    return make_pipeline(method, classifier)
