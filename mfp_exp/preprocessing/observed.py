"""The input of a method: masked, scaled features and the graph, without labels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, TypeVar

import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.coded_matrix import CodedMatrix
from mfp_exp.preprocessing.roles import Roles
from mfp_exp.privacy.domain import Domain
from mfp_exp.propagation.columns import iter_row_chunks
from mfp_exp.propagation.out_of_core.workspace import Workspace

Statistic = TypeVar("Statistic")


class _DenseFeatures:
    """The descriptor of `Observed.x`, which expands a `CodedMatrix` when it is first read."""

    def __set__(self, observed: "Observed", x: torch.Tensor | CodedMatrix) -> None:
        vars(observed)["_stored_x"] = x

    def __get__(self, observed: "Observed | None", _owner: type | None = None) -> torch.Tensor:
        if observed is None:
            # This tells `dataclass` that the field has no default.
            raise AttributeError("x")
        x = _get_stored_x(observed)
        return observed._expanded_x if isinstance(x, CodedMatrix) else x


@dataclass(frozen=True)
class Observed:
    """The immutable input of a method or a learner. It contains no labels."""

    x: _DenseFeatures = _DenseFeatures()
    """A float32 tensor of shape (nodes, features), with NaN for a missing or masked value.

    If a `CodedMatrix` was passed, the first read expands it on the host, within the memory budget
    or else on disk. `dataclasses.replace` reads it too, unless it replaces `x`.
    """
    adjacency: Adjacency  # type: ignore[misc]
    seed: int  # type: ignore[misc]
    domain: Domain | None = None
    """The declared domain of the features, for a private method."""
    workspace: Workspace = field(default_factory=Workspace)
    roles: Roles | None = None
    """The role of each feature, if `x` is the output of a method that reports them."""

    @property
    def shape(self) -> tuple[int, ...]:
        """`x.shape`, without expanding codes."""
        return tuple(_get_stored_x(self).shape)

    @property
    def coded_x(self) -> CodedMatrix | None:
        """`x` as category codes, if the table is wide enough to be stored so."""
        x = _get_stored_x(self)
        return x if isinstance(x, CodedMatrix) else None

    @property
    def storage_device(self) -> torch.device:
        """`x.device`, without expanding codes."""
        return self.x.device if self.coded_x is None else torch.device("cpu")

    @property
    def device(self) -> torch.device:
        """The compute device. An `x` that is too large for it is stored on the host."""
        return self.workspace.device or self.storage_device

    def fitted(self, name: str, compute: Callable[[], Statistic]) -> Statistic:
        """Return a statistic of the data, which a model stores at fit and reuses at prediction.

        Args:
            name: Its key in the `FittedStatistics` that this input is bound to, if any.
            compute: Computes it from this input. It is not called if a stored value exists.
        """
        return compute()

    def allocate(self, rows: int, columns: int) -> torch.Tensor:
        """Return an uninitialised float32 matrix, memory-mapped if it exceeds the budget."""
        return self.workspace.allocate_matrix(rows, columns, self.storage_device)

    def unbind_statistics(self) -> "Observed":
        """Return a copy whose `fitted` neither records nor replays."""
        return Observed(**_get_field_values(self))

    @cached_property
    def _expanded_x(self) -> torch.Tensor:
        x = self.coded_x
        assert x is not None
        dense_x = self.allocate(*x.shape)
        for rows in iter_row_chunks(*x.shape):
            dense_x[rows] = torch.from_numpy(x[rows])
        return dense_x


class FittedStatistics:
    """Records the statistics that a method requests through `Observed.fitted`, and replays them.

    Args:
        values: The `values` of an earlier fit, which are copied. None starts a new fit.
    """

    def __init__(self, values: Mapping[str, object] | None = None) -> None:
        self.values: dict[str, object] = dict(values or {})

    def bind(self, observed: Observed) -> Observed:
        """Return a copy of `observed` whose `fitted` reads and extends `values`."""
        return _BoundObserved(**_get_field_values(observed), statistics=self)


@dataclass(frozen=True, kw_only=True)
class _BoundObserved(Observed):  # type: ignore[misc]
    statistics: FittedStatistics

    def fitted(self, name: str, compute: Callable[[], Statistic]) -> Statistic:
        values = self.statistics.values
        if name not in values:
            values[name] = compute()
        return _move_to_device(values[name], self.storage_device)


def _get_stored_x(observed: Observed) -> torch.Tensor | CodedMatrix:
    return vars(observed)["_stored_x"]


def _get_field_values(observed: Observed) -> dict[str, Any]:
    names = [item.name for item in fields(Observed) if item.name != "x"]
    return {"x": _get_stored_x(observed)} | {name: getattr(observed, name) for name in names}


def _move_to_device(statistic: Any, device: torch.device) -> Any:
    if isinstance(statistic, tuple):
        return tuple(_move_to_device(part, device) for part in statistic)
    return statistic.to(device) if isinstance(statistic, torch.Tensor) else statistic
