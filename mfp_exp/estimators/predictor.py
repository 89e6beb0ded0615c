"""The base of the estimators that take a `method` and a `classifier`."""

from contextlib import suppress
from difflib import get_close_matches
from typing import Any, ClassVar, Self

import numpy as np

from mfp_exp.errors import InputError
from mfp_exp.estimators.base import GraphEstimator
from mfp_exp.estimators.model_spec import ModelSpec
from mfp_exp.estimators.nested_params import (
    get_candidate_params,
    get_nested_params,
    replace_candidate_param,
    replace_param,
)

_NESTED_PREFIXES = ("method__", "classifier__")


class GraphPredictor(GraphEstimator):
    """Has nested parameters, such as `method__eta`, for objects, names and defaults alike."""

    method: Any
    classifier: Any

    default_method: ClassVar[str]
    default_classifier: ClassVar[str | None] = None
    """None means the method's own default."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. With `deep`, also the method's and the classifier's settings."""
        params = super().get_params(deep)
        if deep:
            # As scikit-learn requires, an invalid parameter raises in `fit` only.
            with suppress(InputError):
                params |= _collect_params(self._build_model_spec())
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A changed nested one replaces `method` or `classifier` by a new object.

        A default classifier with a changed setting is an explicit one from then on.
        """
        nested = {key: params.pop(key) for key in list(params) if key.startswith(_NESTED_PREFIXES)}
        super().set_params(**params)
        # The method determines the default classifier, and a part must precede its settings.
        for key in sorted(nested, key=lambda key: (not key.startswith("method"), key)):
            self._set_nested_param(key, nested[key])
        return self

    def _set_nested_param(self, key: str, value: Any) -> None:
        spec = self._build_model_spec()
        current = _collect_params(spec)
        component, _, path = key.partition("__")
        if key not in current:
            valid = [name for name in current if name.startswith(component)]
            suggestions = get_close_matches(key, valid, 3, 0.7) or valid or ["none"]
            raise InputError(
                f"invalid parameter {key!r} for {type(self).__name__}. "
                f"Valid parameters of this {component} include: {', '.join(suggestions)}"
            )
        if np.array_equal(current[key], value):
            return
        if component == "method":
            self.method = replace_candidate_param(spec.candidates, path, value)
        else:
            self.classifier = replace_param(spec.classifier, path, value)

    def _build_model_spec(self) -> ModelSpec:
        return ModelSpec.from_params(
            self.default_method if self.method is None else self.method,
            self.default_classifier if self.classifier is None else self.classifier,
        )


def _collect_params(spec: ModelSpec) -> dict[str, Any]:
    method, classifier = get_candidate_params(spec.candidates), get_nested_params(spec.classifier)
    return {
        **{f"method__{path}": value for path, value in method.items()},
        **{f"classifier__{path}": value for path, value in classifier.items()},
    }
