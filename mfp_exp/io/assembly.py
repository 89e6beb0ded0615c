"""Join the cells of a node table and of an edge list into a graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.cells import (
    EMPTY,
    NEO4J,
    TEXT,
    UNNAMED_INDEX,
    Cells,
    Header,
    format_values,
    take_or_empty,
)
from mfp_exp.data.graph import summarize_edges
from mfp_exp.data.rendering import render_array
from mfp_exp.data.schema import Schema
from mfp_exp.encoders.columns import EncodedValues, RawColumn
from mfp_exp.encoders.registry import fit_column, fit_features, transform_column
from mfp_exp.errors import InputError, format_setting
from mfp_exp.io import headers, labels, nodes
from mfp_exp.io.column_summary import describe_columns, describe_unused_columns
from mfp_exp.io.edges import read_edges
from mfp_exp.io.escaping import unescape_by_edges
from mfp_exp.io.feature_matrix import build_features
from mfp_exp.io.ids import normalize_ids
from mfp_exp.io.node_table import NodeTable, PrivateAttributes, TableGraph
from mfp_exp.io.options import ROLES, SINGLE_ROLES, Options, Roles, to_list

EncodedColumns = tuple[dict[str, EncodedValues], list[EncodedValues], EncodedValues | None]
"""Every encoded column by name, the fitted features, and the label."""


def assemble_graph(
    node_cells: Cells | None,
    edge_cells: Cells,
    options: Options,
    schema: Schema | None,
    *,
    summarize: bool = True,
) -> tuple[TableGraph, pa.Array, tuple[int, int]]:
    """Return the graph, its ids as text, and the indices of the source and target columns.

    Args:
        node_cells: The node table, or None for a graph with no features.
        edge_cells: The edge list. Its columns are released.
        options: The user's settings.
        schema: A fitted schema by which to encode the table, or None to fit one.
        summarize: Whether to compute the graph's `notes`, which sorts the edges.
    """
    cells = node_cells
    if cells is None:
        options = replace(options, id="id" if options.id is None else options.id)
        cells = Cells("a graph with no node table", [pa.array([], TEXT)], [str(options.id)])
    names = headers.take_header(cells, options, schema)
    if options.private and cells.has_attribute_columns:
        names = headers.fix_attribute_columns(cells, options)
    header = Header(names, cells.source)
    ignored_edge_names = [] if schema else _list_ignored_edge_columns(options, header, edge_cells)
    roles = _resolve_roles(header, options, schema, ignored_edge_names)
    _assign_index_role(cells, roles, options, schema)
    id_name = min(roles["id"], default=None)
    if id_name is not None and cells.types is None and not options.private:
        unescape_by_edges(cells, names.index(id_name), edge_cells)
    rows, numbering_error = _group_rows(cells, id_name, roles, options.private)
    if node_cells is not None and not len(rows.ids):
        raise InputError(f"{cells.source} has no rows")
    edges = read_edges(
        edge_cells,
        rows.ids,
        options,
        schema,
        by_row=id_name is None,
        ignored_names=ignored_edge_names,
    )
    if numbering_error and (len(edges.new_ids) or edges.pairs.all()):
        raise InputError(numbering_error)
    edge_cells.columns.clear()
    ids = pa.concat_arrays([rows.ids.cast(TEXT), edges.new_ids])
    if not len(ids):
        raise InputError(f"{edge_cells.source} has no edges, and there is no node table")
    warnings = edge_cells.warnings
    if node_cells is not None and len(edges.new_ids):
        warnings.append(
            f"{len(edges.new_ids):,} node(s) are in the edges but not in the table, and have every "
            f"feature missing: {format_values(edges.new_ids[:3].to_pylist())}"
        )
    if node_cells is not None and cells.types is None:
        nodes.validate_last_row(cells, rows.ids, edges.pairs, options.private)
        if id_name is None and not options.private:
            nodes.validate_blank_rows(cells, edges.pairs)
    is_fitted = schema is not None
    if is_fitted:
        options = _drop_absent_markers(options, header)
    table = _build_table(cells, header, rows, ids, roles, options)
    # An unnamed index is no column that a later table must have.
    stored_id = None if id_name is None or UNNAMED_INDEX.fullmatch(id_name) else id_name
    if schema is None:
        values, features, label = _fit_columns(table, roles, options)
        settings = {name: getattr(options, name) for name in ("source", "target", "weight")}
        schema = Schema(
            tuple(feature.field for feature in features),
            stored_id,
            label.field if label else None,
            labels.get_label_type(table.raw_columns[label.name]) if label else "text",
            directed=options.directed,
            **settings | edges.layout,
        )
    else:
        values, features, label = _transform_columns(schema, table, header, roles, len(ids))
    table = replace(table, encoded_columns=values)
    x, columns = build_features(features, len(ids))
    splits = [labels.read_split(table.raw_columns[name], label) for name in roles["split"]]
    class_names = None if label is None else label.categories
    notes = []
    if summarize:
        notes += [edges.note, summarize_edges(edges.pairs, options.directed)]
        notes += describe_columns(table, features, roles, options.private, is_fitted)
    graph = TableGraph(
        x,
        Adjacency.from_edges(edges.pairs, len(ids), edges.weights, directed=options.directed),
        None if label is None else labels.convert_to_y(label),
        None if class_names is None else np.array(class_names, object),
        ids=ids.to_numpy(zero_copy_only=False),
        id_name="id" if stored_id is None else stored_id,
        named_columns=columns,
        split=splits[0] if splits else None,
        schema=schema,
        notes=notes,
        warnings=[
            *cells.warnings,
            *warnings,
            *(warning for column in values.values() for warning in column.warnings),
        ],
        table=table,
        index=pd.RangeIndex(len(ids)) if id_name is None else None,
        unused_warnings=[] if is_fitted else describe_unused_columns(table, edges.unused_names),
    )
    return graph, ids, edges.end_indices


def _list_ignored_edge_columns(options: Options, header: Header, edge_cells: Cells) -> list[str]:
    """Return the entries of `ignore` that name a column of the edge list only."""
    names = [str(name) for name in to_list(options.ignore) if header.get(name) is None]
    if not names:
        return []
    edge_names = edge_cells.names or (edge_cells.get_row(0) if edge_cells.num_rows else [])
    return list(filter(Header(edge_names, edge_cells.source).get, names))


def _resolve_roles(
    header: Header, options: Options, schema: Schema | None, ignored_edge_names: list[str]
) -> Roles:
    roles: Roles = {}
    for role in ROLES:
        names = to_list(getattr(options, role))
        if schema is not None and role not in ("id", "split"):
            names = []
        if role == "ignore":
            names = [name for name in names if str(name) not in ignored_edge_names]
        if role in SINGLE_ROLES and len(names) > 1:
            raise InputError(f"{format_setting(role)} must name one column, got {names}")
        roles[role] = {header.find(name, format_setting(role)) for name in names}
    if schema is not None and schema.label is not None:
        label_name = header.get(schema.label.name if options.label is None else options.label)
        roles["label"] = set() if label_name is None else {label_name}
    neo4j_types = {name: match["type"] for name in header.names if (match := NEO4J.fullmatch(name))}
    roles["ignore"] |= {name for name, kind in neo4j_types.items() if kind == "IGNORE"}
    roles["id"] = roles["id"] or {name for name, kind in neo4j_types.items() if kind == "ID"}
    for first, second in (
        ("id", "label"),
        ("id", "split"),
        ("label", "split"),
        ("categorical", "numeric"),
    ):
        if shared := roles[first] & roles[second]:
            raise InputError(
                f"{format_setting(first)} and {format_setting(second)} name the same column, "
                f"{min(shared)!r}"
            )
    return roles


def _assign_index_role(cells: Cells, roles: Roles, options: Options, schema: Schema | None) -> None:
    """Make a stored pandas index the default id, as in a DataFrame. Ignore an unnamed one."""
    names, index_name = cells.names or [], cells.index_name
    fitted_names = (field.name for field in schema.features) if schema else ()
    assigned_names = set(fitted_names).union(*roles.values())
    if index_name is not None and not roles["id"] and index_name not in assigned_names:
        index = normalize_ids(cells.columns[names.index(index_name)])
        # A named index may hold private values, which must not decide what the ids are.
        is_public = not options.private or UNNAMED_INDEX.fullmatch(index_name)
        if is_public and len(index.unique()) == len(index):
            roles["id"] = {index_name}
    roles["ignore"] |= set(filter(UNNAMED_INDEX.fullmatch, names)) - assigned_names - roles["id"]


def _group_rows(
    cells: Cells, id_name: str | None, roles: Roles, private: bool
) -> tuple[nodes.NodeRows, str | None]:
    """Return the nodes' rows, and the result of `validate_row_numbering`."""
    names = cells.names or []
    # No private cell may decide whether its row is a node.
    if len(names) > 1 and cells.types is None and not private:
        cells.drop_repeated_headers()
    if id_name is None:
        message = nodes.validate_row_numbering(cells, set().union(*roles.values()), private)
        return nodes.number_rows(cells.num_rows), message
    private_names = set(names).difference(*(roles[role] for role in SINGLE_ROLES))
    id_index = names.index(id_name)
    return nodes.group_rows_by_id(cells, id_index, private_names if private else None), None


def _resolve_markers(header: Header, options: Options, name: str) -> dict[str, tuple[str, ...]]:
    """Return each column's markers from the setting `name`."""
    setting = getattr(options, name)
    if not isinstance(setting, Mapping):
        return dict.fromkeys(header.names, _list_shared_markers(setting))
    return {
        header.find(column_name, format_setting(name)): tuple(map(str, to_list(markers)))
        for column_name, markers in setting.items()
    }


def _drop_absent_markers(options: Options, header: Header) -> Options:
    """A later table may lack the label, or an ignored column, that a model's settings name."""
    settings: dict[str, Any] = {
        name: {
            column: values for column, values in setting.items() if header.get(column) is not None
        }
        for name in ("missing", "not_missing")
        if isinstance(setting := getattr(options, name), Mapping)
    }
    return replace(options, **settings)


def _list_shared_markers(setting: Any) -> tuple[str, ...]:
    return () if isinstance(setting, Mapping) else tuple(map(str, to_list(setting)))


def _build_table(
    cells: Cells,
    header: Header,
    rows: nodes.NodeRows,
    ids: pa.Array,
    roles: Roles,
    options: Options,
) -> NodeTable:
    missing = _resolve_markers(header, options, "missing")
    not_missing = _resolve_markers(header, options, "not_missing")
    types, row_count = cells.types or {}, len(rows.ids)
    columns = dict(zip(cells.names or [], cells.columns, strict=True))
    if not row_count == cells.num_rows == len(ids):
        node_to_row = np.append(rows.first_rows, np.full(len(ids) - row_count, -1))
        columns = {name: take_or_empty(column, node_to_row) for name, column in columns.items()}
        for name in roles["id"]:
            columns[name] = pa.concat_arrays(
                [render_array(columns[name][:row_count]), ids[row_count:]]
            )
    template = RawColumn(
        "",
        pa.repeat(EMPTY, len(ids)),
        cells.source,
        cells.separator,
        TEXT,
        missing=_list_shared_markers(options.missing),
        not_missing=_list_shared_markers(options.not_missing),
        decimal=options.decimal,
        dates=options.dates,
        is_parquet=cells.is_parquet,
    )
    raw = {
        name: replace(
            template,
            name=name,
            values=columns.pop(name),
            type=types.get(name),
            missing=missing.get(name, ()),
            not_missing=not_missing.get(name, ()),
            is_private=options.private and options.is_private(name),
        )
        for name in header.names
    }
    # `features` excludes every other column.
    is_extensible = options.private and cells.has_attribute_columns and options.features is None
    excluded = roles["id"] | roles["label"] | roles["split"] | roles["ignore"]
    selected = raw if options.features is None else roles["features"]
    dictionary_names = [name for name, dtype in types.items() if pa.types.is_dictionary(dtype)]
    return NodeTable(
        raw,
        candidate_names=[name for name in raw if name in selected and name not in excluded],
        declared_kinds=dict.fromkeys(roles["features"], "feature")
        | dict.fromkeys([*dictionary_names, *roles["categorical"]], "categorical")
        | dict.fromkeys(roles["numeric"], "numeric"),
        encoded_columns={},
        row_to_node=np.append(rows.row_to_node, np.arange(row_count, len(ids))),
        has_row=np.arange(len(ids)) < row_count,
        attributes=PrivateAttributes(columns, template) if is_extensible else None,
    )


def _fit_columns(table: NodeTable, roles: Roles, options: Options) -> EncodedColumns:
    names = [] if options.private else table.candidate_names
    values = {
        name: fit_column(table.raw_columns[name], table.declared_kinds.get(name)) for name in names
    }
    features, label = [fit_features(column) for column in values.values() if column.is_usable], None
    for name in roles["label"]:
        declared = {"categorical": "classes", "numeric": "numbers"}.get(
            table.declared_kinds.get(name, "")
        )
        kind = declared if options.label_kind == "auto" and declared else options.label_kind
        label = values[name] = labels.read_label(table.raw_columns[name], kind)
    return values, features, label


def _transform_columns(
    schema: Schema, table: NodeTable, header: Header, roles: Roles, node_count: int
) -> EncodedColumns:
    names = [
        header.find(field.name, "the model needs every column that it was fitted on")
        for field in schema.features
    ]
    values = {
        name: transform_column(table.raw_columns[name], field)
        for name, field in zip(names, schema.features, strict=True)
    }
    features = list(values.values())
    if schema.label is None:
        return values, features, None
    label = EncodedValues(schema.label, np.full(node_count, np.nan))
    for name in roles["label"]:
        label = values[name] = transform_column(
            table.raw_columns[name], schema.label, is_label=True
        )
    return values, features, label
