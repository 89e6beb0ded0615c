"""Which of an edge list's columns are the ends and the weight, and whether it has a header."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import NEO4J, TEXT, Cells, Header, match_regex, strip_neo4j_type, trim_text
from mfp_exp.encoders.number_formats import parse_with_both_marks
from mfp_exp.errors import InputError, format_setting
from mfp_exp.io.ids import UNKNOWN, locate_ids

_NODE = r"([\W_]?(node)?[\W_]?(id)?)"
ROLES = {
    "source": re.compile(rf"[#_\s]*(source|src|from|head|start){_NODE}|u|(node|id)[\W_]?(1|a)"),
    "target": re.compile(rf"_?(target|dst|dest|to|tail|end){_NODE}|v|(node|id)[\W_]?(2|b)"),
    "weight": re.compile(r"(edge[\W_]?)?(weights?|w|wt)"),
}
# Taken for the weight only if no column is called that, and only if the values could be weights.
WEIGHT_SYNONYM = re.compile(r"(edge[\W_]?)?(strength|value|count|similarity|score)")
SAMPLE_ROWS = 1000
MAX_EDGE_LIST_COLUMNS = 8


def take_header(cells: Cells, ids: pa.Array, settings: dict[str, Any]) -> None:
    """Move the first row to `cells.names` if it is a header.

    `ids` are the node table's, and `settings` holds `source`, `target` and optionally `weight`.
    """
    if cells.names is None and cells.num_rows > 1:
        first, second = (find_roles_by_name(cells.get_row(index)).keys() for index in range(2))
        if {"source", "target"} <= second - first and not pc.is_in(
            ids, pa.array(cells.get_row(1), TEXT)
        ).true_count:
            cells.warnings.append(f"Skipped the row above the header of {cells.source}")
            cells.columns = [column[1:] for column in cells.columns]
    if cells.names is None and _starts_with_header(cells, ids, settings):
        cells.drop_repeated_headers()
    _split_cytoscape_names(cells)


def _starts_with_header(cells: Cells, ids: pa.Array, settings: dict[str, Any]) -> bool:
    first = cells.get_row(0)
    if any(isinstance(name, str) for name in settings.values()):
        return True
    ends = pa.array(first[:2], ids.type)
    roles = find_roles_by_name(first)
    if "source" in roles and "target" in roles:
        return pc.is_in(ids, ends).true_count < 2 or "weight" in roles
    if any(map(is_weight_name, first[2:])):
        return True
    if _find_numbers(pa.array(first), cells).any():
        return False
    if pc.is_in(ids, ends).true_count:
        return False
    samples = [column[1 : SAMPLE_ROWS + 1] for column in cells.columns]
    if cells.num_rows > 1 and any(_find_numbers(column, cells).all() for column in samples):
        return True
    is_other_row = pa.array(~cells.find_equal_rows(first))
    if any(
        pc.and_(pc.is_in(column, ends), is_other_row).true_count for column in cells.columns[:2]
    ):
        return False
    if cells.num_rows == 1 and not len(ids):
        return False
    if any((locate_ids(column, ids) == UNKNOWN).any() for column in samples[:2]):
        if settings["source"] is not None:
            return False
        cells.warnings.append(
            f"Took {first[0]!r}, {first[1]!r} for the header of {cells.source}: if that is an "
            f"edge, set {format_setting('source')}=1 and {format_setting('target')}=2"
        )
    return True


def _find_numbers(text: pa.Array, cells: Cells) -> np.ndarray:
    return ~np.isnan(parse_with_both_marks(text, cells.separator).point_or_comma)


def is_weight_name(name: str) -> bool:
    """Return whether a column called `name` may hold weights."""
    word = strip_neo4j_type(name).casefold()
    return bool(ROLES["weight"].fullmatch(word) or WEIGHT_SYNONYM.fullmatch(word))


def find_roles_by_name(names: list[str]) -> dict[str, int]:
    """Return each role's best column: `source` wins over `start`, which may be a time."""
    words = [strip_neo4j_type(name).casefold() for name in names]
    ranked = sorted(
        enumerate(words), key=lambda item: (item[1] not in ROLES, item[0]), reverse=True
    )
    return {
        role: index
        for role, pattern in ROLES.items()
        for index, word in ranked
        if pattern.fullmatch(word)
    }


def _split_cytoscape_names(cells: Cells) -> None:
    """Cytoscape's edge table has no ends, but names each edge "a (interaction) b"."""
    names = cells.names or []
    if {"name", "interaction"} <= set(names) and "source" not in find_roles_by_name(names):
        pattern, text = (
            r"^(?P<source>.+?) \(.*\) (?P<target>.+)$",
            trim_text(cells.columns[names.index("name")]),
        )
        if match_regex(text, pattern).all():
            cells.names = [*names, "source", "target"]
            cells.columns += pc.extract_regex(text, pattern).flatten()


def find_end_columns(cells: Cells, ids: pa.Array, settings: dict[str, Any]) -> tuple[int, int]:
    """Return the indices of the two columns that hold the ends, or raise `InputError`."""
    _validate_id_groups(cells)
    column_count, names = len(cells.columns), cells.names
    indices = find_roles_by_name(names) if names and column_count > 2 else {}
    indices |= {
        role: _find_column(cells, name, role) for role, name in settings.items() if _is_column(name)
    }
    if "source" in indices and "target" in indices:
        if indices["source"] == indices["target"]:
            raise InputError(
                f"{format_setting('source')} and {format_setting('target')} name the same column"
            )
        return indices["source"], indices["target"]
    if names is None and (column_count <= 3 or cells.is_weighted is not None):
        return (0, 2) if column_count == 3 and _has_middle_relation(cells, ids) else (0, 1)
    # An unnamed first column is the index that pandas writes.
    candidates = [
        index
        for index, name in enumerate(names or [])
        if column_count == 2
        or ((name or index) and index != indices.get("weight") and not is_weight_name(name))
    ]
    if len(candidates) == 3 and len(ids):
        is_id = {
            index: locate_ids(cells.columns[index][:SAMPLE_ROWS], ids) != UNKNOWN
            for index in candidates
        }
        if all(mask.all() or not mask.any() for mask in is_id.values()):
            candidates = [index for index in candidates if is_id[index].all()]
    if len(candidates) != 2:
        hint = ". An adjacency matrix must be square, with any names first" * (
            column_count > MAX_EDGE_LIST_COLUMNS
        )
        raise InputError(
            f"{cells.source} has {column_count} columns: name the edges' ends with the settings "
            f"{format_setting('source')} and {format_setting('target')}, and any weights with "
            f"{format_setting('weight')}, by header or by number from 1{hint}"
        )
    return candidates[0], candidates[1]


def order_end_columns(
    cells: Cells, ends: tuple[int, int], settings: dict[str, Any]
) -> tuple[int, int]:
    """Return `ends` with the source first, as the settings or else the header identify it."""
    roles = [role for role in ("source", "target") if _is_column(settings[role])]
    role_indices = {
        role: _find_column(cells, settings[role], role) for role in roles
    } or find_roles_by_name(cells.names or [])
    first, second = ends
    return (
        (second, first)
        if role_indices.get("source") == second or role_indices.get("target") == first
        else ends
    )


def find_weight(cells: Cells, ends: tuple[int, int], settings: Any) -> tuple[int | None, bool]:
    """Return the index of the weight column, if any, and whether it certainly holds weights."""
    candidates = [index for index in range(len(cells.columns)) if index not in ends]
    if _is_column(settings):
        return _find_column(cells, settings, "weight"), True
    if settings is False or (settings is None and cells.is_weighted is False):
        return None, True
    names = cells.names
    if names and (index := find_roles_by_name(names).get("weight")) in candidates:
        return index, True
    if names and (
        weight_indices := [index for index in candidates if is_weight_name(names[index])]
    ):
        if len(weight_indices) > 1:
            raise InputError(
                f"{cells.source} has several columns that may be weights: name one in "
                f"{format_setting('weight')}, or set {format_setting('weight')}=false"
            )
        return weight_indices[0], settings is True
    if candidates and ((settings and len(candidates) == 1) or cells.is_weighted):
        return candidates[0], True
    if settings:
        raise InputError(
            f"{format_setting('weight')}: name the column of {cells.source} that holds weights"
        )
    if (
        names is None
        and len(candidates) == 1
        and _find_numbers(cells.columns[candidates[0]].unique(), cells).any()
    ):
        return candidates[0], False
    return None, True


def _is_column(settings: Any) -> bool:
    return settings is not None and not isinstance(settings, bool)


def _find_column(cells: Cells, name: Any, role: str) -> int:
    names = cells.names or []
    if isinstance(name, int) and str(name) not in names and 1 <= name <= len(cells.columns):
        return name - 1
    return names.index(Header(names, cells.source).find(name, format_setting(role)))


def _has_middle_relation(cells: Cells, ids: pa.Array) -> bool:
    """Return whether the rows are triples such as `a knows b`."""
    first, middle, last = (column[:SAMPLE_ROWS] for column in cells.columns)
    nodes = ids if len(ids) else first.unique()
    if _find_numbers(middle, cells).any() or (locate_ids(middle, nodes) != UNKNOWN).any():
        return False
    return bool((locate_ids(last, nodes) != UNKNOWN).any())


def _validate_id_groups(cells: Cells) -> None:
    headers = filter(None, map(NEO4J.fullmatch, cells.names or []))
    if len({match["group"] for match in headers if match["type"].endswith("_ID")}) > 1:
        raise InputError(
            f"{cells.source} joins two groups of ids, which may share values: make the ids unique, "
            "and head the columns :START_ID and :END_ID"
        )
