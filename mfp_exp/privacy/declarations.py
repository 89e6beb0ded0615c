"""A graph's features and their domain as the user declares them, with nothing inferred."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mfp_exp.data.cells import TEXT, Header, format_values
from mfp_exp.data.coded_matrix import FeatureMatrix, build_feature_matrix
from mfp_exp.data.graph import Column, Graph
from mfp_exp.encoders.date_formats import parse_each_date
from mfp_exp.errors import InputError, format_setting
from mfp_exp.io.arrays import validate_features
from mfp_exp.io.node_table import NodeTable, TableGraph
from mfp_exp.io.options import to_list
from mfp_exp.privacy import cells
from mfp_exp.privacy.cells import EncodedColumn
from mfp_exp.privacy.domain import Attribute, Domain, validate_bounds
from mfp_exp.propagation.columns import iter_row_chunks

_UNIT_BOUNDS = (0.0, 1.0)


@dataclass(frozen=True, kw_only=True)
class DomainSpec:
    """The user's declarations: the bounds or categories of private columns, and the public ones."""

    bounds: Any = None
    """[low, high] for every column, or a mapping from a column to its bounds."""
    categories: Mapping[Any, Any] | None = None
    """From a column to its values, or from a new name to the 0/1 columns that make one category."""
    public: Any = None

    @property
    def has_default_bounds(self) -> bool:
        return bool(self.bounds) and not isinstance(self.bounds, Mapping)


@dataclass(frozen=True)
class DeclaredGraph:
    """A graph with only its declared columns, and their domain."""

    graph: Graph
    domain: Domain
    left_out: list[str]
    """The names of the undeclared columns."""
    errors: list[str] = field(default_factory=list)
    """Declarations that match no cell. Only the owner sees them: they depend on private cells."""
    date_names: list[str] = field(default_factory=list)
    """The private columns that count days since 1970."""

    @property
    def public_names(self) -> list[str]:
        private_names = {attribute.name for attribute in self.domain.attributes}
        return [column.name for column in self.graph.columns if column.name not in private_names]


class _ResolvedSpec(NamedTuple):
    """A `DomainSpec` whose column names are those of the data."""

    public: list[str]
    bounds: dict[str, tuple[float, float]]
    date_names: list[str]
    categories: dict[str, Any]
    groups: dict[str, tuple[str, ...]]
    """From a new name to the 0/1 columns that make one category."""


def apply_declarations(graph: Graph, declarations: DomainSpec) -> DeclaredGraph:
    """Encode the columns of `graph` that `declarations` name, and drop the others.

    A private cell affects only its node's features and the messages, and raises no error.
    """
    if isinstance(graph, TableGraph) and not graph.table.has_fixed_columns:
        graph = replace(graph, table=_include_declared_columns(graph.table, declarations))
    table = graph.table if isinstance(graph, TableGraph) else None
    # An unnamed column exists only if one of its cells is not empty.
    names = (
        [c.name for c in graph.columns]
        if table is None
        else list(filter(None, table.candidate_names))
    )
    spec = _resolve_spec(declarations, names)
    if table is None and (spec.categories or spec.date_names):
        raise InputError(
            "categories and dates need a table: name an array's 0/1 columns as one category, as in "
            f"{format_setting('categories')}={{colour:[3,4,5]}}, or give them bounds [0,1]"
        )
    declared_names = {*spec.public, *spec.bounds, *spec.categories}
    kept_names = [name for name in names if name in declared_names]
    encoded: list[EncodedColumn] = []
    if table is None and not spec.groups:
        x = graph.x if kept_names == names else graph.x[:, list(map(int, kept_names))]
        columns = tuple(map(Column, kept_names))
    else:
        encoded = [_encode_column(graph, name, spec) for name in [*kept_names, *spec.groups]]
        x, columns = _stack_columns(encoded, graph.x), tuple(item.column for item in encoded)
    domain = _build_domain(columns, spec)
    if table is None and spec.public:
        for rows in iter_row_chunks(*x.shape):
            validate_features(
                x[rows][:, domain.public_mask], f"a column of {format_setting('public')}"
            )
    errors = [item.error for item in encoded if item.error] + _check_clipping(x, domain)
    warnings = [*graph.warnings, *(item.warning for item in encoded if item.warning), *errors]
    declared_names.update(*spec.groups.values())
    left_out = [name for name in names if name not in declared_names]
    graph = replace(graph, x=x, named_columns=columns, warnings=warnings)
    return DeclaredGraph(graph, domain, left_out, errors, spec.date_names)


def _include_declared_columns(table: NodeTable, declarations: DomainSpec) -> NodeTable:
    """Return `table` with each declared attribute, which is empty if no node has it."""
    mappings = (m for m in (declarations.bounds, declarations.categories) if isinstance(m, Mapping))
    table = table.include_columns(list(map(str, chain(to_list(declarations.public), *mappings))))
    return replace(table, candidate_names=sorted(table.candidate_names))


def _resolve_spec(declarations: DomainSpec, names: list[str]) -> _ResolvedSpec:
    """Validate `declarations` against the column `names`, without reading a cell."""
    header = Header(names, "the data, without its id, label and ignored columns,")

    def resolve_keys(mapping: Any, setting: str) -> dict[str, Any]:
        setting = format_setting(setting)
        if not isinstance(mapping, Mapping):
            raise InputError(
                f"{setting} must be a mapping, as in {{column:[a,b]}}, got {mapping!r}"
            )
        return {header.find(name, setting): value for name, value in mapping.items()}

    public = resolve_keys(dict.fromkeys(to_list(declarations.public)), "public")
    categories, groups = declarations.categories or {}, {}
    if isinstance(categories, Mapping):
        groups = _find_indicator_groups(categories, header)
        categories = {
            name: values for name, values in categories.items() if str(name) not in groups
        }
    categories = resolve_keys(categories, "categories")
    counts = Counter([*public, *categories, *chain(*groups.values())])
    if declarations.has_default_bounds:
        bounds = {name: declarations.bounds for name in names if name not in counts}
    else:
        bounds = resolve_keys(declarations.bounds or {}, "bounds")
    counts.update(list(bounds))
    if repeated := sorted(name for name, count in counts.items() if count > 1):
        settings = ", ".join(map(format_setting, ("public", "bounds", "categories")))
        raise InputError(f"{format_values(repeated)} may be in only one of {settings}")
    date_bounds = {
        name: days
        for name, pair in bounds.items()
        if (days := _parse_date_bounds(*map(str, to_list(pair))))
    }
    numeric_bounds = {
        name: validate_bounds(pair, f"{format_setting('bounds')} of {name!r}")
        for name, pair in (bounds | date_bounds).items()
    }
    return _ResolvedSpec(list(public), numeric_bounds, list(date_bounds), categories, groups)


def _find_indicator_groups(
    categories: Mapping[Any, Any], header: Header
) -> dict[str, tuple[str, ...]]:
    """Return the entries of `categories` whose key is no column, and whose values are columns."""
    members = {
        str(name): [header.get(value) for value in to_list(values)]
        for name, values in categories.items()
        if header.get(name) is None
    }
    return {
        name: tuple(filter(None, columns))
        for name, columns in members.items()
        if len(columns) > 1 and None not in columns
    }


@lru_cache
def _parse_date_bounds(*bounds: str) -> list[float] | None:
    """Return days since 1970, or None unless `bounds` are dates. Many columns may share them."""
    days = parse_each_date(pa.array(bounds, TEXT))
    return None if np.isnan(days).any() else days.tolist()


def _encode_column(graph: Graph, name: str, spec: _ResolvedSpec) -> EncodedColumn:
    if name in spec.groups:
        members = [_encode_column(graph, member, spec) for member in spec.groups[name]]
        return cells.merge_indicators(name, members)
    if not isinstance(graph, TableGraph):
        return EncodedColumn(graph.x[:, int(name)], Column(name))
    if name in spec.public:
        return cells.encode_public_column(graph.table, name)
    raw = graph.table.raw_columns[name]
    if name in spec.categories:
        return cells.encode_private_categories(raw, spec.categories[name])
    if name in spec.date_names:
        return cells.encode_private_dates(raw)
    return cells.encode_private_numbers(raw)


def _stack_columns(encoded: list[EncodedColumn], input_x: FeatureMatrix) -> FeatureMatrix:
    """Return the one-hot features, with no less precision than `input_x`."""
    values = np.hstack([input_x[:, :0], *(item.data[:, None] for item in encoded)])
    # The codes of a column with one feature are that feature.
    category_counts = [item.column.width * (item.column.width > 1) for item in encoded]
    x = build_feature_matrix(values, category_counts)
    return x if x.dtype == values.dtype else x[:]


def _build_domain(columns: tuple[Column, ...], spec: _ResolvedSpec) -> Domain:
    source_names = [column.name for column in columns for _ in range(column.width)]
    bounds = np.array([spec.bounds.get(name, _UNIT_BOUNDS) for name in source_names]).reshape(-1, 2)
    categories = spec.groups | {
        name: tuple(map(str, to_list(values))) for name, values in spec.categories.items()
    }
    ends, public = accumulate(column.width for column in columns), set(spec.public)
    attributes = tuple(
        Attribute(
            c.name, slice(end - c.width, end), spec.bounds.get(c.name), categories.get(c.name)
        )
        for c, end in zip(columns, ends, strict=True)
        if c.name not in public
    )
    public_mask = np.array([name in public for name in source_names], bool)
    return Domain(bounds[:, 0], bounds[:, 1], public_mask, attributes)


def _check_clipping(x: FeatureMatrix, domain: Domain) -> list[str]:
    """Return an error message if some column has values, and all lie outside its bounds."""
    has_value, is_valid = np.zeros(x.shape[1], bool), domain.public_mask.copy()
    low, high = domain.low.astype(np.float32), domain.high.astype(np.float32)
    for rows in iter_row_chunks(*x.shape):
        if is_valid.all():
            break
        block = x[rows]
        has_value |= ~np.isnan(block).all(0)
        is_valid |= ((low <= block) & (block <= high)).any(0)
    is_clipped = has_value & ~is_valid
    names = [a.name for a in domain.attributes if is_clipped[a.features.start]]
    message = f"{format_setting('bounds')} clips every value of {format_values(names)}"
    return [f"{message}: check the units"] if names else []
