"""The label column as `y`, and the split column as a `Split`."""

from typing import Literal

import numpy as np
import pyarrow as pa

from mfp_exp.data.cells import format_values
from mfp_exp.data.graph import UNLABELLED, Split
from mfp_exp.encoders.columns import EncodedValues, RawColumn
from mfp_exp.encoders.registry import fit_column
from mfp_exp.errors import InputError, format_setting

MAX_CLASSES = 1000
# More distinct integers than this may as well be a quantity.
MAX_INTEGER_CLASSES = 20
PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2}


def read_label(column: RawColumn, label_kind: str) -> EncodedValues:
    """Encode the label `column` as `label_kind`: "classes", "numbers" or "auto"."""
    source = f"{format_setting('label')}: column {column.name!r}"
    if label_kind == "auto":
        label_kind = _infer_label_kind(column, source)
    values = fit_column(column, "numeric" if label_kind == "numbers" else "categorical")
    class_count, label_count = len(values.categories or ()), int((~np.isnan(values.data)).sum())
    if not label_count:
        raise InputError(f"{source} is empty")
    if class_count > _get_max_classes(label_count):
        raise InputError(
            f"{source} has {class_count:,} different values in {label_count:,} cells, which are "
            "not classes; task=regress and NodeRegressor predict numbers"
        )
    return values


def _infer_label_kind(column: RawColumn, source: str) -> str:
    values = fit_column(column, "feature")
    if values.categories is not None or not (
        values.field.kind == "numeric" or column.is_typed_number
    ):
        return "classes"
    return infer_numeric_label_kind(values.data[~np.isnan(values.data)], source)


def infer_numeric_label_kind(labels: np.ndarray, source: object) -> str:
    """Return "numbers" or "classes" for the observed `labels`, or raise `InputError` if unclear."""
    distinct_count = len(np.unique(labels))
    if (labels % 1).any() or distinct_count > _get_max_classes(len(labels)):
        return "numbers"
    if distinct_count > MAX_INTEGER_CLASSES:
        setting = format_setting("label_kind")
        raise InputError(
            f"{source} has {distinct_count:,} different integers: set task=regress (or "
            f"{setting}=numbers) if they are a quantity, or {setting}=classes if they are classes"
        )
    return "classes"


def _get_max_classes(label_count: int) -> float:
    return min(MAX_CLASSES, max(MAX_INTEGER_CLASSES, label_count / 2))


def get_label_type(column: RawColumn) -> Literal["text", "bool", "int", "float"]:
    """Return the type in which the classes of the label `column` are reported."""
    dtype = column.type or pa.string()
    dtype = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
    if pa.types.is_boolean(dtype):
        return "bool"
    if pa.types.is_integer(dtype):
        return "int"
    return "float" if pa.types.is_floating(dtype) else "text"


def convert_to_y(label: EncodedValues) -> np.ndarray:
    """Return a graph's `y`: numbers with NaN, or class indices with `UNLABELLED`."""
    if label.categories is None:
        return label.data.copy()
    return np.nan_to_num(label.data, nan=UNLABELLED).astype(np.int64)


def read_split(column: RawColumn, label: EncodedValues | None) -> Split:
    """Return the nodes that `column` assigns to each part. With a `label`, only labelled ones."""
    distinct = column.add_markers(missing=("none",)).get_distinct_values()
    parts = np.array([PARTS.get(word.casefold(), np.nan) for word in distinct.text.to_pylist()])
    if np.isnan(parts).any() or not len(parts):
        raise InputError(
            f"{format_setting('split')}: column {column.name!r} must say train, validation or "
            "test, or nothing, and it holds "
            + (format_values(distinct.select_values(np.isnan(parts))) or "none of them")
        )
    parts = distinct.map_to_cells(parts)
    if label is not None:
        parts[np.isnan(label.data)] = np.nan
    return Split(*(np.flatnonzero(parts == part) for part in range(3)))
