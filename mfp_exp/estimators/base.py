"""The base of all estimators: reading a graph, the workspace, saving and loading."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mfp_exp.data.graph import Graph
from mfp_exp.data.schema import Schema
from mfp_exp.errors import InputError
from mfp_exp.estimators.inputs import convert_to_graph
from mfp_exp.io.options import Options
from mfp_exp.io.pyg import get_single_graph
from mfp_exp.propagation.device_selection import select_device
from mfp_exp.propagation.out_of_core.workspace import Workspace
from mfp_exp.serialization.model_directory import read_model, write_model
from mfp_exp.serialization.type_ids import TrustedModules
from mfp_exp.settings import Positive, Storable, Whole
from mfp_exp.utils.locks import run_exclusively
from mfp_exp.utils.memory import GB

# The settings that are passed to a table's reader unchanged.
_TABLE_SETTINGS = [
    option.name for option in fields(Options) if option.name not in ("label_kind", "private")
]


@dataclass(eq=False, repr=False, kw_only=True)
class GraphEstimator(BaseEstimator, Storable):
    """The parameters that every estimator takes. Fitting sets `model_`.

    Args:
        seed: Determines every random choice.
        device: "auto", "cpu", "cuda" or "cuda:N".
        memory_gb: The memory budget. None means the available memory.
        missing: More missing-value markers, as a list or by column.
        not_missing: Default markers that are values, as a list or by column.
        categorical: Columns to read as categories.
        numeric: Columns to read as numbers.
        features: The only columns to use.
        ignore: Columns not to use.
        decimal: "point" or "comma", for ambiguous numbers in text.
        dates: "day_first" or "month_first", for ambiguous dates in text.
        source: The edge list's source column.
        target: The edge list's target column.
        weight: The edge list's weight column, or whether its third column holds weights.
        directed: Whether to keep edge directions.
    """

    seed: Whole = 0
    device: str = "auto"
    memory_gb: Positive | None = None
    missing: Any = None
    not_missing: Any = None
    categorical: Any = None
    numeric: Any = None
    features: Any = None
    ignore: Any = None
    decimal: str | None = None
    dates: str | None = None
    source: Any = None
    target: Any = None
    weight: Any = None
    directed: bool = False

    label_kind: ClassVar[str] = "classes"
    reads_labels: ClassVar[bool] = True
    fitted_attributes: ClassVar[tuple[str, ...]] = ("model",)
    """The attributes that fitting sets and `save` keeps, without their trailing underscore."""

    @property
    def reader_options_(self) -> dict[str, Any]:
        """The reader options that encode a graph as the fitted one was."""
        schema = self.model_.schema and Schema.from_dict(self.model_.schema)
        options = {"private": False, "label_kind": self.label_kind, "directed": self.directed}
        return {"schema": schema, **options}

    def save(self, folder: str | Path) -> None:
        """Write the fitted estimator for `mfp_exp.load`. It is no safer to share than the data.

        Args:
            folder: A directory that is absent, is empty, or holds an earlier model to replace.
        """
        check_is_fitted(self, "model_")
        settings = self.get_params(deep=False)
        if trainer := settings.get("trainer"):
            # Callbacks and loggers cannot be saved without pickle.
            scalars = {n: v for n, v in trainer.items() if isinstance(v, bool | int | float | str)}
            settings["trainer"] = scalars or None
        fitted = {name: getattr(self, f"{name}_") for name in self.fitted_attributes}
        write_model(Path(folder).expanduser(), {"estimator": type(self)(**settings), **fitted})

    def _read_input(
        self, nodes: Any, edges: Any, y: Any = None, schema: Schema | None = None, **overrides: Any
    ) -> Graph:
        if not self.reads_labels and hasattr(type(nodes), "edge_index"):
            # A `Data`'s labels may then have any shape.
            nodes = copy(get_single_graph(nodes))
            nodes.y = None
        options = {name: getattr(self, name, None) for name in _TABLE_SETTINGS}
        options["label_kind"] = self.label_kind
        graph = convert_to_graph(nodes, edges, y, options | overrides, schema)
        for message in graph.warnings:
            warnings.warn(message, stacklevel=3)
        return graph

    @contextmanager
    def _open_workspace(self) -> Iterator[Workspace]:
        with (
            run_exclusively(),
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        ):
            budget = self.memory_gb and self.memory_gb * GB
            yield Workspace(budget, Path(directory), device=select_device(self.device))


def load(folder: str | Path, *, trusted_modules: TrustedModules = ()) -> Any:
    """Return the fitted estimator that `save` wrote, or that a job wrote to `DIR/model`.

    Args:
        folder: The model's directory.
        trusted_modules: The modules, with their submodules, from which the model may import
            classes of your own. Importing a module runs its code, so none is trusted by default.
    """
    content = read_model(Path(folder).expanduser(), trusted_modules)
    estimator = content.get("estimator")
    if not isinstance(estimator, GraphEstimator) or set(estimator.fitted_attributes) - set(content):
        raise InputError(f"the model in {folder} is damaged: it holds no fitted estimator")
    for name in estimator.fitted_attributes:
        setattr(estimator, f"{name}_", content[name])
    return estimator
