"""Find the edge columns of a later file by the names that they had when a model was fitted."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import TEXT, Cells, Header, format_values
from mfp_exp.data.schema import Schema
from mfp_exp.encoders.number_formats import convert_to_numbers
from mfp_exp.errors import InputError
from mfp_exp.io import edge_columns

END_ROLES = ("source", "target")


def resolve_fitted_columns(
    cells: Cells, ids: pa.Array, settings: dict[str, Any], schema: Schema
) -> dict[str, Any]:
    """Take the header of `cells`, and return `settings` with the columns that apply to this file.

    Args:
        ids: The ids of the node table.
        cells: The edge list.
        settings: The values of `source`, `target` and optionally `weight`. One that differs from
            the schema's is the user's choice for this file, and is kept.
        schema: The fitted schema.
    """
    fitted_names = {role: schema.get_edge_column_name(role) for role in settings}
    overrides = {role: value for role, value in settings.items() if value != getattr(schema, role)}
    overrides = {role: value for role, value in overrides.items() if value is not None}
    has_overridden_ends = any(role in overrides for role in END_ROLES)
    if cells.names is None and cells.num_rows and _has_fitted_header(cells, ids, fitted_names):
        cells.drop_repeated_headers()
    # A fitted name, unlike an override, does not imply that this file has a header.
    numbers = {role: value if isinstance(value, int) else None for role, value in settings.items()}
    edge_columns.take_header(cells, ids, numbers | overrides)
    roles = edge_columns.find_roles_by_name(cells.names or [])
    header = Header(cells.names or [], cells.source)
    present = {role: name and header.get(name) for role, name in fitted_names.items()}
    resolved = dict.fromkeys(settings) | overrides
    if "weight" in settings:
        resolved["weight"] = resolve_fitted_weight(cells, settings["weight"], schema)
    if has_overridden_ends:
        return resolved
    resolved |= {role: present[role] for role in END_ROLES}
    if all(resolved[role] for role in END_ROLES):
        return resolved
    candidates = [(role, header.names[roles[role]]) for role in END_ROLES if role in roles]
    candidates += [(role, name) for role in END_ROLES if (name := present[role])]
    columns = dict(candidates)
    has_numbers = any(numbers[role] for role in END_ROLES)
    if has_numbers and (not candidates or schema.has_source_first is None):
        return resolved | {role: numbers[role] or present[role] for role in END_ROLES}
    is_consistent = len(set(columns.values())) == len(columns) == len(set(candidates))
    is_order_known = schema.has_source_first
    if is_order_known is None:
        is_order_known = not any(fitted_names[role] for role in END_ROLES)
    if schema.directed and not (is_consistent and (candidates or is_order_known)):
        source, target = (repr(fitted_names[role] or role) for role in END_ROLES)
        layout = "no header" if cells.names is None else f"the columns {format_values(cells.names)}"
        raise InputError(
            f"the direction of the edges in {cells.source} is ambiguous: it has {layout}, unlike "
            f"the fitted edges. Head the source column {source} and the target column {target}"
        )
    return resolved | (columns if is_consistent else dict.fromkeys(END_ROLES))


def resolve_fitted_weight(cells: Cells, weight: Any, schema: Schema) -> Any:
    """Return the setting `weight` as it applies to `cells`, whose header has been taken."""
    if weight != schema.weight:
        return weight
    names, fitted_name = cells.names or [], schema.get_edge_column_name("weight")
    if fitted_name and (name := Header(names, cells.source).get(fitted_name)):
        return name
    is_renamed = not names or "weight" in edge_columns.find_roles_by_name(names)
    return True if is_renamed and isinstance(weight, str) else weight


def _has_fitted_header(cells: Cells, ids: pa.Array, fitted_names: dict[str, str | None]) -> bool:
    first_row = Header(cells.get_row(0), cells.source)
    names = pa.array([name and first_row.get(name) for name in fitted_names.values()], TEXT)
    names = names.drop_null()
    # A DataFrame's columns may have been 0 and 1, and a node may be called like a column.
    return bool((np.isnan(convert_to_numbers(names)) & ~pc.is_in(names, ids).to_numpy(False)).any())
