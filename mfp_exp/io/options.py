"""The settings by which a node table and an edge list are read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from mfp_exp.data.cells import Header
from mfp_exp.errors import InputError, format_setting

SINGLE_ROLES = ("id", "label", "split")
ROLES = (*SINGLE_ROLES, "categorical", "numeric", "features", "ignore")
Roles = dict[str, set[str]]
"""The names of the columns that have each of `ROLES`."""
CHOICES = {
    "label_kind": ("classes", "numbers", "auto"),
    "decimal": (None, "point", "comma"),
    "dates": (None, "day_first", "month_first"),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The `dataset.*` settings of `configs/dataset/table.yaml`."""

    label: Any = None
    label_kind: str = "classes"
    """With "numbers", `y` is float64 with NaN if unlabelled. With "auto", fractions are numbers;
    text, booleans and at most 20 integers are classes; and anything else is an error."""
    id: Any = None
    split: Any = None
    """A column of train, val or validation, test, or nothing. It is no feature, and gives
    `graph.split`, which holds only labelled nodes if there is a label."""
    missing: Any = None
    not_missing: Any = None
    categorical: Any = None
    numeric: Any = None
    features: Any = None
    ignore: Any = None
    decimal: str | None = None
    dates: str | None = None
    source: str | int | None = None
    target: str | int | None = None
    weight: str | int | bool | None = None
    directed: bool = False
    """Whether to keep each edge's direction, from its source to its target."""
    private: bool = False
    """Infer nothing from the cells, and encode no column: `apply_declarations` will read them. No
    private cell then affects another cell, the set of columns, or whether reading succeeds."""

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                expected = " or ".join(map(repr, filter(None, choices)))
                raise InputError(f"{format_setting(name)} must be {expected}, got {value!r}")
        if not isinstance(self.directed, bool):
            raise InputError(
                f"{format_setting('directed')} must be true or false, got {self.directed!r}"
            )

    def list_column_names(self) -> list[str]:
        """Return the node table's columns that these settings name."""
        settings = [getattr(self, role) for role in ROLES]
        settings += [
            markers for markers in (self.missing, self.not_missing) if isinstance(markers, Mapping)
        ]
        return [str(name).strip() for setting in settings for name in to_list(setting)]

    def is_private(self, column_name: str) -> bool:
        """Return whether `private` is set, and the column is not the id, the label or the split."""
        public_names = (str(name) for role in SINGLE_ROLES for name in to_list(getattr(self, role)))
        return self.private and Header([column_name], "").get_any(public_names) is None


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How one file is written."""

    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
    sheet: str | None = None


def to_list(value: object) -> list[object]:
    """Return a setting that is None, one value or several as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def parse_edge_column(value: Any) -> Any:
    """Convert a column's number, or true or false, from the command line's text."""
    if not isinstance(value, str):
        return value
    return (
        int(value)
        if value.isdecimal()
        else {"true": True, "false": False}.get(value.lower(), value)
    )


def get_file_options(settings: dict[str, Any], role: str) -> FileOptions:
    """Return the settings of the file `role`. Each is one value, or a mapping by role."""
    for name, value in settings.items():
        if isinstance(value, Mapping) and not set(value) <= {"nodes", "edges"}:
            raise InputError(
                f"dataset.{name} must be one value, or {{nodes:…,edges:…}}, got {value}"
            )
    return FileOptions(
        **{
            name: value.get(role) if isinstance(value, Mapping) else value
            for name, value in settings.items()
        }
    )
