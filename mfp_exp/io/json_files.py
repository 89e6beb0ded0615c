"""Read JSON: JSON Lines or an array as a table, and node-link data as a graph."""

import json
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.json

from mfp_exp.data.cells import Cells, Header, format_values
from mfp_exp.data.rendering import render_objects
from mfp_exp.errors import InputError, format_setting
from mfp_exp.io import limits
from mfp_exp.io.edge_columns import find_roles_by_name
from mfp_exp.io.frames import build_typed_cells, read_frame_cells
from mfp_exp.io.graph_files import GraphFile
from mfp_exp.io.options import Options
from mfp_exp.utils.memory import require_memory

_ARROW_TYPES = {str: pa.large_string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
# The size of parsed JSON as Python objects, relative to its text.
_PARSED_SIZE_RATIO = 10


def read_json(
    data: bytes, source: str, graph_options: Options, table_options: Options
) -> Cells | GraphFile:
    data = data.strip()
    if not data:
        raise InputError(f"{source} is empty")
    first_record, is_lines = None, False
    if (line_end := data.find(b"\n")) > 0:
        with suppress(json.JSONDecodeError):
            first_record, is_lines = json.loads(data[:line_end]), True
    if is_lines:
        limits.check_line_lengths(data, source)
        if not table_options.private and (table := _read_uniform_lines(data, first_record, source)):
            columns = [column.combine_chunks() for column in table.columns]
            return build_typed_cells(columns, table.column_names, source)
    require_memory(_PARSED_SIZE_RATIO * len(data), f"reading {source}")
    if is_lines:
        lines = enumerate(data.split(b"\n"), 1)
        document = [_parse_json(line, source, number) for number, line in lines if line.strip()]
    else:
        document = _parse_json(data, source, 1)
    if isinstance(document, dict):
        for edges_key in ("links", "edges"):
            if _is_list_of(document.get("nodes"), dict) and _is_list_of(
                document.get(edges_key), dict
            ):
                return _read_node_link(document, edges_key, source, graph_options)
        # JSON Lines of one record.
        if line_end < 0 and not any(isinstance(value, dict | list) for value in document.values()):
            document = [document]
    if document and _is_list_of(document, dict):
        return _build_record_cells(document, len(data), source, table_options)
    if document and _is_list_of(document, list) and len(set(map(len, document))) == 1:
        limits.check_column_count(len(document[0]), source)
        columns = [
            render_objects(column, table_options.decimal) for column in zip(*document, strict=True)
        ]
        return Cells(source, columns)
    keys = f" (its keys are {format_values(list(document))})" if isinstance(document, dict) else ""
    raise InputError(
        f"{source} is JSON in an unsupported layout{keys}: expected JSON Lines, an array of "
        "records or of rows of one length, or node-link data with 'nodes' and 'links' or 'edges'"
    )


def _parse_json(data: bytes, source: str, first_line_number: int) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        line_number = first_line_number + error.lineno - 1
        raise InputError(f"line {line_number} of {source} is invalid JSON: {error.msg}") from error


def _is_list_of(value: Any, item_type: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, item_type) for item in value)


def _read_uniform_lines(data: bytes, first_record: Any, source: str) -> pa.Table | None:
    """Read with Arrow, or return None unless all records fit the first one's keys and types.

    Arrow's own inference would turn a large integer id into a float, and a string into a date.
    """
    if not isinstance(first_record, dict) or not first_record:
        return None
    if not all(type(value) in _ARROW_TYPES for value in first_record.values()):
        return None
    _validate_size(data.count(b"\n") + 1, len(first_record), len(data), source)
    schema = pa.schema({key: _ARROW_TYPES[type(value)] for key, value in first_record.items()})
    try:
        return pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(block_size=limits.MAX_LINE_BYTES + 2),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
    except pa.ArrowInvalid:
        return None


def _validate_size(row_count: int, column_count: int, byte_count: int, source: str) -> None:
    limits.check_column_count(column_count, source)
    # An absent key takes no room in the file, and a pointer in the table.
    limits.check_decompressed_size(8 * row_count * column_count, byte_count, source)


def _build_record_cells(
    records: list[dict[str, Any]], byte_count: int, source: str, options: Options
) -> Cells:
    keys = list(dict.fromkeys(key for record in records for key in record))
    _validate_size(len(records), len(keys), byte_count, source)
    # An unnamed column keeps the number of rows, even if every record is empty.
    keys = keys or [""]
    cells = read_frame_cells(pd.DataFrame(records, columns=keys, dtype=object), source, options)
    cells.has_attribute_columns = True
    return cells


def _read_node_link(
    document: dict[str, Any], edges_key: str, source: str, options: Options
) -> GraphFile:
    import networkx as nx

    nodes, links = document["nodes"], document[edges_key]
    link_keys = list(links[0]) if links else ["source", "target"]
    end_keys = {role: link_keys[index] for role, index in find_roles_by_name(link_keys).items()}
    for role in ("source", "target"):
        if (key := Header(link_keys, source).get(getattr(options, role))) is not None:
            end_keys[role] = key
        if role not in end_keys or any(link.get(end_keys[role]) is None for link in links):
            raise InputError(
                f"an entry of {edges_key!r} in the node-link JSON {source} has no {role}: add it, "
                f"or name its key in {format_setting(role)}"
            )
    ends = [link[end_keys[role]] for link in links for role in ("source", "target")]
    id_key, ids = _choose_node_ids(nodes, ends, options.id, source)
    ids_by_text = {str(node_id): node_id for node_id in ids}
    if len(ids_by_text) < len(ids):
        raise InputError(f"the node-link JSON {source} has several nodes with one {id_key!r}")
    if not ids_by_text.keys() & set(map(str, ends)) and _are_indices(ends, len(ids)):
        ids_by_text = {str(index): node_id for index, node_id in enumerate(ids)}
    for link in links:
        for key in (end_keys["source"], end_keys["target"]):
            link[key] = ids_by_text.get(str(link[key]), link[key])
    graph = nx.node_link_graph(
        # A multigraph keeps repeated edges. D3's files do not say whether they are directed.
        {"directed": True, **document, "multigraph": True, "graph": {}},
        source=end_keys["source"],
        target=end_keys["target"],
        name=id_key,
        edges=edges_key,
    )
    return GraphFile(graph, declared_nodes=set(list(graph)[: len(nodes)]))


def _choose_node_ids(
    nodes: list[dict[str, Any]], ends: list[Any], id_name: Any, source: str
) -> tuple[str, list[Any]]:
    """Return the key that identifies the nodes, and their ids. Nodes with none are numbered."""
    if not any("id" in node for node in nodes) and _are_indices(ends, len(nodes)):
        return "id", list(range(len(nodes)))
    for key in ("id", str(id_name), "key", "name"):
        if all(node.get(key) is not None for node in nodes):
            return key, [node[key] for node in nodes]
    raise InputError(f"a node of the node-link JSON {source} has no 'id'")


def _are_indices(ends: list[Any], node_count: int) -> bool:
    return all(isinstance(end, int) and 0 <= end < node_count for end in ends)
