"""Resolve an estimator's `method` and `classifier`, in any of their forms, to objects."""

from dataclasses import dataclass
from typing import Any

from mfp_exp.errors import InputError
from mfp_exp.estimators import auto, presets
from mfp_exp.estimators.presets import Classifier
from mfp_exp.learners import Learner, NetLearner
from mfp_exp.learners.compose import Candidate, compose
from mfp_exp.methods.method import FeatureMethod
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor


@dataclass(frozen=True)
class ModelSpec:
    candidates: list[Candidate]
    classifier: Classifier
    is_default: bool = False
    """Whether the classifier is the method's default, to which `auto` applies."""

    @classmethod
    def from_params(cls, method: Any, classifier: Any) -> "ModelSpec":
        """Resolve names and objects.

        Args:
            method: A name, an object, or a list of them.
            classifier: A name, a learner, a net's class or `partial`, or None for the default of
                the first method.
        """
        methods = list(method) if isinstance(method, list | tuple) else [method]
        if not methods:
            raise InputError("method must contain at least one candidate, got an empty list")
        candidates = [c for entry in methods for c in _build_candidates(entry, len(methods) > 1)]
        if len({getattr(candidate.method, "private", False) for candidate in candidates}) > 1:
            raise InputError("method cannot list a private method beside a non-private one")
        is_default, first_method = classifier is None, candidates[0].method
        if is_default:
            is_name = isinstance(methods[0], str)
            classifier = presets.get_default_classifier_name(
                methods[0] if is_name else first_method
            )
        if isinstance(classifier, str):
            classifier = presets.build_classifier_preset(classifier, first_method)
        elif not isinstance(classifier, Classifier):
            if not callable(classifier):
                raise InputError(
                    f"classifier must be a name, a Learner or a net's class, got {classifier!r}"
                )
            classifier = NetLearner(classifier)
        return cls(candidates, classifier, is_default)

    @property
    def private(self) -> bool:
        return getattr(self.candidates[0].method, "private", False)

    def build_learner(self, preprocessor: GraphPreprocessor) -> Learner:
        """Return the learner that selects among the candidates on the graph of `preprocessor`."""
        classifier = self.classifier
        if not self.is_default:
            return compose(self.candidates, presets.require_node_learner(classifier))
        if name := auto.select_replacement_classifier(self.candidates, classifier, preprocessor):
            classifier = presets.build_classifier_preset(name)
        learner = presets.require_node_learner(classifier)
        return compose(self.candidates, learner, auto.make_default_pipeline)


def _build_candidates(method: Any, is_one_of_several: bool) -> list[Candidate]:
    if isinstance(method, Candidate):
        return [method]
    label = method if isinstance(method, str) else repr(method)
    choice = {"method": label} if is_one_of_several else {}
    if isinstance(method, str):
        return [Candidate(c.method, choice | c.choice) for c in presets.build_method_preset(method)]
    if not isinstance(method, FeatureMethod | Learner):
        raise InputError(f"method must be a name or an object such as MFP(), got {method!r}")
    return [Candidate(method, choice)]
