"""Everything that was fitted while a table was encoded, so that another can be encoded alike."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

# The kinds of a column that has no encoder. Every other kind is a key of `encoders.registry`.
UNUSABLE_KINDS = ("free text", "id-like", "list", "empty")


@dataclass(frozen=True)
class Field:
    """How one column of a table is read and encoded."""

    name: str
    kind: str
    categories: tuple[str, ...] | None = None
    """A categorical column's one-hot features, a label's classes, or a boolean's no and yes."""
    truncated: bool = False
    """The column had rarer categories too, which have no feature."""
    missing: tuple[str, ...] = ()
    """Markers of a missing value, beside the default ones."""
    not_missing: tuple[str, ...] = ()
    """Default markers that are values in this column."""
    decimal: str | None = None
    date_format: str | None = None
    origin: float = 0.0
    """A date's feature counts days from this one, itself in days from 1970, to fit float32."""
    mean: float = 0.0
    deviation: float = 1.0
    """With `mean`, the statistics of a numeric or date feature over its observed values."""
    duration_format: str | None = None
    """How a duration is written as text: "seconds", or a pattern such as "%H:%M:%S"."""
    missing_days: tuple[float, ...] | None = None
    """Days since 1970 that stand for no date. None in format 1, which had no date sentinels."""
    is_case_sensitive: bool = False
    """Whether a value must match a category's letter case, as it may be a truncated category."""

    @property
    def is_one_hot(self) -> bool:
        return self.kind == "categorical"

    @property
    def width(self) -> int:
        return len(self.categories or ()) if self.is_one_hot else 1


@dataclass(frozen=True)
class Schema:
    """None of it depends on the order of the table's rows."""

    features: tuple[Field, ...]
    id: str | None = None
    """None if nodes go by their row number, or by a DataFrame's unnamed index."""
    label: Field | None = None
    """Its kind is "numeric" if the label was read as numbers."""
    label_type: Literal["text", "bool", "int", "float"] = "text"
    """What the classes were in a typed source. A text file's are text."""
    source: str | int | None = None
    target: str | int | None = None
    weight: str | int | bool | None = None
    """With `source` and `target`, what the user said about the edge list's columns."""
    directed: bool = False
    source_name: str | None = None
    target_name: str | None = None
    weight_name: str | None = None
    """With the two above, the headers of the columns that were used, if the edges had any."""
    has_source_first: bool | None = None
    """Whether the source's column preceded the target's. None if that was not recorded."""

    def get_edge_column_name(self, role: str) -> str | None:
        """Return the fitted header of "source", "target" or "weight", if it is known."""
        setting = getattr(self, role)
        return getattr(self, f"{role}_name") or (setting if isinstance(setting, str) else None)

    @property
    def label_kind(self) -> Literal["classes", "numbers"] | None:
        if self.label is None:
            return None
        return "numbers" if self.label.kind == "numeric" else "classes"

    @property
    def typed_classes(self) -> np.ndarray | None:
        """The classes in the order of their numbers, with the type that they were given in."""
        if self.label is None or self.label.categories is None:
            return None
        names = self.label.categories
        if self.label_type == "bool":
            return np.array([name.casefold() == "true" for name in names])
        return np.array(names, {"text": object, "int": np.int64, "float": float}[self.label_type])

    def standardise(self, x: np.ndarray) -> np.ndarray:
        """Return a copy of a graph's `x` with numbers and dates standardised as at fitting."""
        widths = np.array([field.width for field in self.features], int)
        mean = np.repeat([field.mean for field in self.features], widths)
        deviation = np.repeat([field.deviation for field in self.features], widths)
        scaled = np.subtract(x, mean, out=np.empty(x.shape, np.float32), casting="same_kind")
        return np.divide(scaled, deviation, out=scaled, casting="same_kind")

    def to_dict(self) -> dict[str, Any]:
        """Return plain values that JSON can hold."""
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Schema":
        """Invert `to_dict`. A key that an older model lacks gets its default."""
        features = tuple(map(_load_field, saved["features"]))
        label = saved["label"] and _load_field(saved["label"])
        return cls(**{**saved, "features": features, "label": label})


def _load_field(saved: dict[str, Any]) -> Field:
    values: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in saved.items()
    }
    return Field(**values)
