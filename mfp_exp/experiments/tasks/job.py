"""The input and the result of every task."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from mfp_exp.data.graph import Graph, Split
from mfp_exp.errors import InputError
from mfp_exp.estimators.base import GraphEstimator
from mfp_exp.estimators.imputer import NodeImputer
from mfp_exp.estimators.model_spec import ModelSpec
from mfp_exp.estimators.presets import Classifier
from mfp_exp.io.options import to_list
from mfp_exp.learners.compose import Candidate
from mfp_exp.learners.ensemble import Ensemble
from mfp_exp.methods.method import FeatureMethod
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor
from mfp_exp.privacy.declarations import DomainSpec

Estimator = TypeVar("Estimator", bound=GraphEstimator)


@dataclass(frozen=True, kw_only=True)
class Job:
    preprocessor: GraphPreprocessor
    candidates: list[Candidate]
    """One method under one or more settings, to select from on validation nodes."""
    classifier: Classifier
    explicit_classifier: bool = False
    """Whether the user named the classifier, so that no size-based default applies."""
    make_split: Callable[[Graph, int], Split]
    output_directory: Path
    trainer: Mapping[str, Any] = field(default_factory=dict)
    """Arguments for Lightning's Trainer."""
    declarations: DomainSpec = field(default_factory=DomainSpec)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """`device`, `memory_gb`, and the `dataset.*` settings that a table was read with."""
    model: Any = None
    """The saved estimator that the job applies."""
    inputs: tuple[Path, ...] = ()
    claim: Callable[[Path], None] | None = None
    """Reserves an output, if other jobs may write to `output_directory`."""

    @property
    def has_default_ensemble(self) -> bool:
        """Whether the classifier is the estimators' default ensemble, with its fallback."""
        if self.explicit_classifier or not isinstance(self.classifier, Ensemble):
            return False
        return self.classifier == ModelSpec.from_params(self.candidates, None).classifier

    @cached_property
    def split(self) -> Split:
        return self.make_split(self.preprocessor.graph, self.preprocessor.seed)

    @property
    def feature_method(self) -> FeatureMethod:
        """The single method, for a task that has no validation score to select by."""
        first = self.candidates[0]
        if not isinstance(first.method, FeatureMethod) or first.method.leaves_missing:
            raise InputError("this task needs a method that yields features, such as fp or mfp")
        if len(self.candidates) > 1:
            raise InputError(f"this task needs one value for method.{next(iter(first.choice))}")
        return first.method

    def build_estimator(self, estimator_class: type[Estimator], **arguments: Any) -> Estimator:
        """Return an unfitted estimator with `arguments` and the job's settings that it accepts.

        Refitting the saved estimator then reads a table as the job did.
        """
        masked, accepted = (
            self.preprocessor,
            {parameter.name for parameter in fields(estimator_class)},
        )
        settings = {
            **self.settings,
            **asdict(self.declarations),
            "method": self.candidates,
            # A net stays an object, because its default schedule is the protocol's.
            "classifier": None if self.has_default_ensemble else self.classifier,
            "trainer": self.trainer,
            "seed": masked.seed,
            "standardise": masked.standardise,
            "directed": masked.graph.adjacency.directed,
        }
        # Without these arguments the columns would become features. An imputer imputes the label.
        roles = ("split",) if issubclass(estimator_class, NodeImputer) else ("label", "split")
        excluded = [name for r in roles if r not in accepted for name in to_list(settings.get(r))]
        if excluded:
            settings["ignore"] = [*to_list(settings.get("ignore")), *excluded]
        return estimator_class(
            **{n: value for n, value in settings.items() if n in accepted} | arguments
        )

    def reserve_output(self, name: str) -> Path:
        """Reserve the file `name` in the output directory, and return its path."""
        path = self.output_directory / name
        self.output_directory.mkdir(parents=True, exist_ok=True)
        if path.exists() and any(path.samefile(input_path) for input_path in self.inputs):
            raise InputError(f"{path} is an input of this job and would be overwritten: change out")
        if self.claim is not None:
            self.claim(path)
        return path


@dataclass(frozen=True)
class TaskResult:
    metrics: dict[str, Any]
    """For the local record."""
    summary: list[str]
    tracked: dict[str, Any] = field(default_factory=dict)
    """The metrics that reveal no feature value, and so may be sent to a tracker."""
