"""An estimator that lets scikit-learn's `IterativeImputer` treat some columns as categorical."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

# `IterativeImputer` passes no column indices, so category codes are marked by this offset.
CODE_OFFSET = 1e6


@dataclass(eq=False, repr=False)
class MixedTypeEstimator(BaseEstimator):
    """Fits `classifier` if the target holds category codes, and otherwise `regressor`."""

    regressor: Any
    classifier: Any
    one_hot: bool = False

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        self.model_ = clone(self.classifier if y.min() >= CODE_OFFSET else self.regressor)
        categorical_columns = np.flatnonzero(x.min(0) >= CODE_OFFSET)
        if self.one_hot and len(categorical_columns):
            encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
            encoding = make_column_transformer(
                (encoder, categorical_columns), remainder="passthrough"
            )
            self.model_ = make_pipeline(encoding, self.model_)
        self.model_.fit(x, y)
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.model_.predict(x)
