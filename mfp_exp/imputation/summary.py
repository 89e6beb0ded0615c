"""Summaries of an imputation: one for each column, for each rule, and for each imputed cell."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mfp_exp.data.schema import Field
from mfp_exp.imputation.column_table import ColumnTable
from mfp_exp.imputation.columns import ImputedColumn
from mfp_exp.imputation.model_selection import GRAPH, MODEL, SIMPLE
from mfp_exp.imputation.rules.rule import RuleSet
from mfp_exp.io.imputed_tables import decode_values_like, get_column_indices
from mfp_exp.io.node_table import TableGraph

# The outputs for each imputed cell. All but the last are in the column's units.
CELL_FIELDS = ("value", "low", "high", "probability")
RULE_FIELDS = ("kind", "rule", "columns", "row_count")


def summarize_column(imputed: ImputedColumn) -> dict[str, Any]:
    """Return the number of missing values, each strategy's test error, and the strategy used."""
    has_values = len(imputed.nodes) and not np.isnan(imputed.values[0])
    return {
        "missing": len(imputed.nodes),
        **{f"{name}_error": imputed.errors.get(name) for name in (MODEL, GRAPH, SIMPLE)},
        "used": imputed.strategy if has_values else "none",
    }


def describe_rules(rule_set: RuleSet, names: list[str]) -> list[dict[str, Any]]:
    """Return each rule's `RULE_FIELDS`. `names` has every column's name."""
    descriptions = (
        (rule.kind, rule.describe(names), [names[n] for n in rule.columns], rule.row_count)
        for rule in rule_set.rules
    )
    return [dict(zip(RULE_FIELDS, description, strict=True)) for description in descriptions]


def decode_cells(imputed: ImputedColumn, decode: Callable[[np.ndarray], Any]) -> dict[str, Any]:
    """Return the column's `CELL_FIELDS`, with `decode` applied to all but the probability."""
    return {
        name: array.round(4) if name == "probability" else decode(array)
        for name, array in {"value": imputed.values, **imputed.uncertainty}.items()
    }


def build_uncertainty_frame(
    table: ColumnTable, results: list[ImputedColumn], frame: pd.DataFrame | None
) -> pd.DataFrame:
    """Return the `CELL_FIELDS` of each imputed cell, indexed by node id and column.

    Args:
        results: One for each column of `table`, in the input's node order.
        frame: The DataFrame that `table` was read from, whose types and labels the result takes.
    """
    parts, labels = [], list(range(table.column_count))
    graph, positions = table.graph, {}
    if frame is not None and isinstance(graph, TableGraph):
        positions = get_column_indices(frame, graph.table)
    for index, imputed in enumerate(results):
        decode: Callable[[np.ndarray], Any] = np.asarray
        if frame is not None and table.values is not None:
            field = table.values[index].field
            labels[index] = frame.columns[positions[field.name]]
            decode = partial(_decode_as_objects, frame.iloc[:, positions[field.name]], field)
        parts.append(pd.DataFrame(decode_cells(imputed, decode), graph.typed_ids[imputed.nodes]))
    cells = pd.concat(parts, keys=labels, names=["column", graph.id_name]).swaplevel()
    return cells.reindex(columns=CELL_FIELDS).infer_objects()


def _decode_as_objects(template: pd.Series, field: Field, data: np.ndarray) -> np.ndarray:
    return decode_values_like(template, field, data).to_numpy(object)
