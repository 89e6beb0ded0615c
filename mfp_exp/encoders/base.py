"""The interface of a column encoder."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from mfp_exp.data.schema import Field
from mfp_exp.encoders.columns import EncodedValues, RawColumn
from mfp_exp.encoders.moments import compute_moments
from mfp_exp.errors import InputError

FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class ColumnEncoder(ABC):
    """Maps a column of one type to float64 data with NaN for a missing value, and back.

    All fitted state is in `field`, which saved models store.
    """

    field: Field
    kind: ClassVar[str]
    """The `Field.kind` that this class encodes."""

    @classmethod
    @abstractmethod
    def fit(cls, column: RawColumn, requested_kind: str | None) -> EncodedValues | None:
        """Return the fitted field with the encoded column, or None if it has another type.

        Args:
            column: The column to fit.
            requested_kind: The kind that the user declared, "feature" for any usable kind, or None
                to also leave out ids and free text.
        """

    @abstractmethod
    def transform(self, column: RawColumn) -> EncodedValues:
        """Encode a column of a later table. Raise `InputError` if it has another type."""

    @abstractmethod
    def transform_cells(self, column: RawColumn) -> np.ndarray:
        """Return the data of shape (rows,), with NaN for a cell that cannot be read.

        No cell affects another's result or raises an error, so this is safe for a private column.
        The field may be a declaration that was never fitted.
        """

    @abstractmethod
    def inverse_transform(self, data: np.ndarray, dtype: pa.DataType | None = None) -> pa.Array:
        """Decode `data`, which has no NaN.

        Args:
            data: Encoded values of shape (rows,).
            dtype: The type of the column that will hold the result. `TEXT` gives text in the
                fitted format, with a decimal point. Any other is a hint.
        """

    def get_step(self, data: np.ndarray) -> float | None:
        """Return the number of which an imputed value must be a multiple, given observed `data`."""
        return None if has_fractions(data) else 1

    def fit_features(self, values: EncodedValues) -> EncodedValues:
        """Return `values` as a model's input, with the mean and standard deviation in its field."""
        origin = self.field.origin
        with np.errstate(over="ignore"):
            features = (values.data - origin if origin else values.data).astype(np.float32)
        low, high = float(np.fmin.reduce(features)), float(np.fmax.reduce(features))
        if max(-low, high) >= FLOAT32_MAX:
            validate_range(values)
        mean, deviation = compute_moments(features, low, high)
        deviation = deviation if deviation > 1e-12 * abs(mean) else 1.0
        return EncodedValues(replace(self.field, mean=mean, deviation=deviation), values.data)


def build_field(column: RawColumn, kind: str, **fitted: Any) -> Field:
    """Return a field of `kind` with the name and the markers of `column`."""
    if pa.types.is_duration(column.values.type):
        fitted["duration_format"] = "seconds"
    return Field(
        column.name, kind, missing=column.missing, not_missing=column.not_missing, **fitted
    )


def has_fractions(data: np.ndarray) -> bool:
    """Return whether any value of `data` is neither an integer nor NaN."""
    return bool((np.floor(data) < data).any())


def validate_range(values: EncodedValues) -> EncodedValues:
    """Return `values`, or raise `InputError` if one does not fit float32."""
    if np.fmax.reduce(values.data) > FLOAT32_MAX or np.fmin.reduce(values.data) < -FLOAT32_MAX:
        raise InputError(f"column {values.name!r} holds numbers beyond 3.4e38")
    return values
