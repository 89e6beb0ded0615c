"""Select and encode the table columns that the imputer reads, at fit and in new data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mfp_exp.data.cells import Header
from mfp_exp.data.schema import Field
from mfp_exp.encoders.columns import EncodedValues, RawColumn
from mfp_exp.encoders.registry import fit_column, get_encoder, transform_column
from mfp_exp.io.node_table import NodeTable


def list_usable_columns(table: NodeTable) -> list[EncodedValues]:
    """Return the columns that can be imputed, in the table's order."""
    return [
        table.encoded_columns[n]
        for n in table.raw_columns
        if n in table.encoded_columns and table.encoded_columns[n].is_usable
    ]


def list_empty_fields(table: NodeTable) -> tuple[Field, ...]:
    """Return the fields with no observed value, each with the kind that the user declared."""
    fields = [
        values.field for values in table.encoded_columns.values() if values.field.kind == "empty"
    ]
    return tuple(
        replace(field, kind=kind)
        if (kind := table.declared_kinds.get(field.name)) in ("categorical", "numeric")
        else field
        for field in fields
    )


def read_fitted_columns(
    table: NodeTable, fields: Sequence[Field], markers: Sequence[tuple[str, ...]] | None
) -> list[EncodedValues]:
    """Read `table` by the fitted `fields`. `markers` has each one's declared missing markers."""
    header, columns = _build_header(table), []
    for index, field in enumerate(fields):
        name = header.find(field.name, "the model needs every column that it was fitted on")
        values = table.encoded_columns.get(name) or transform_column(table.raw_columns[name], field)
        if markers is not None:
            values = _mark_sentinels(values, table.raw_columns[name], markers[index])
        columns.append(replace(values, field=replace(values.field, name=name)))
    return columns


def read_formerly_empty_columns(table: NodeTable, fields: Sequence[Field]) -> list[EncodedValues]:
    """Return those of `fields`, empty at fit, that have values to impute from in `table`."""
    header, columns = _build_header(table), []
    for field in fields:
        if (name := header.get(field.name)) is not None:
            raw = table.raw_columns[name].add_markers(field.missing, field.not_missing)
            columns.append(fit_column(raw, None if field.kind == "empty" else field.kind))
    return [values for values in columns if values.is_usable]


def _build_header(table: NodeTable) -> Header:
    return Header(list(table.raw_columns), next(iter(table.raw_columns.values())).source)


def _mark_sentinels(
    values: EncodedValues, raw: RawColumn, markers: tuple[str, ...]
) -> EncodedValues:
    """Return `values` with a mask of its NaNs that are neither empty nor a declared marker.

    A fitted field reads a sentinel such as 999 as NaN, yet that cell must not be overwritten.
    """
    indices = np.flatnonzero(np.isnan(values.data))
    if not len(indices):
        return values
    raw = raw.take(indices).add_markers(markers, values.field.not_missing)
    sentinel_mask = np.zeros(len(values.data), bool)
    sentinel_mask[indices] = ~np.isnan(get_encoder(values.field).transform_cells(raw))
    return replace(values, sentinel_mask=sentinel_mask if sentinel_mask.any() else None)
