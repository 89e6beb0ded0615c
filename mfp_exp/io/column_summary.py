"""Tell the user how each column was read, and which were not used."""

import numpy as np

from mfp_exp.data.cells import format_values
from mfp_exp.encoders.columns import EncodedValues
from mfp_exp.errors import format_setting
from mfp_exp.io.node_table import NodeTable
from mfp_exp.io.options import SINGLE_ROLES, Roles

MAX_DESCRIBED_COLUMNS = 100


def describe_columns(
    table: NodeTable, features: list[EncodedValues], roles: Roles, private: bool, is_fitted: bool
) -> list[str]:
    """Return a line per column for a job's opening summary.

    `is_fitted` says whether `table` was read by an earlier schema.
    """
    fields = {feature.name: feature.field for feature in features}
    lines, candidate_names = ["Columns:"], set(table.candidate_names)
    for name in list(table.raw_columns)[:MAX_DESCRIBED_COLUMNS]:
        role = next((f"the {role}" for role in SINGLE_ROLES if name in roles[role]), None)
        if (column := table.encoded_columns.get(name)) is None:
            status = "not a fitted feature" if is_fitted else "ignored"
            status = "read as declared" if private and name in candidate_names else status
            lines.append(f"  {name}: {role or status}")
            continue
        kind = role or column.field.kind
        if column.field.is_one_hot:
            kind += f" ({column.field.width:,} values)"
        missing_fraction = np.count_nonzero(np.isnan(column.data)) / len(column.data)
        parts = [kind, f"{missing_fraction:.1%} missing", column.note]
        if name in fields and fields[name].truncated:
            parts.append(f"only its {fields[name].width} commonest categories are features")
        if not column.is_usable:
            parts.append("left out")
        lines.append(f"  {name}: {', '.join(filter(None, parts))}")
    if (remaining_count := len(table.raw_columns) - MAX_DESCRIBED_COLUMNS) > 0:
        unused_names = [
            column.name for column in table.encoded_columns.values() if not column.is_usable
        ]
        lines.append(
            f"  and {remaining_count:,} more. Left out: {format_values(unused_names) or 'none'}"
        )
    return lines


def describe_unused_columns(table: NodeTable, edge_names: list[str]) -> list[str]:
    """Return a warning for the node columns that have no encoder, and one for `edge_names`."""
    names_by_kind: dict[str, list[str]] = {}
    for column in table.encoded_columns.values():
        if not column.is_usable:
            names_by_kind.setdefault(column.field.kind, []).append(column.name)
    warnings, ignore = [], format_setting("ignore")
    if names_by_kind:
        groups = "; ".join(
            f"{format_values(names, MAX_DESCRIBED_COLUMNS)} ({kind})"
            for kind, names in names_by_kind.items()
        )
        warnings.append(
            f"Node columns not used: {groups}. Name them in {ignore}, or in "
            f"{format_setting('categorical')} or {format_setting('numeric')} to use them"
        )
    if edge_names:
        warnings.append(
            f"Edge columns not used: {format_values(edge_names, MAX_DESCRIBED_COLUMNS)}. Name them "
            f"in {ignore}, or one in {format_setting('weight')} to use it"
        )
    return warnings
