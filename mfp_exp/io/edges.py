"""An edge list's cells as pairs of node indices and weights."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import TEXT, Cells, Header, format_values, trim_text
from mfp_exp.data.schema import Schema
from mfp_exp.encoders.columns import MISSING_MARKERS, RawColumn
from mfp_exp.encoders.number_formats import parse_with_both_marks
from mfp_exp.encoders.numeric import parse_numbers
from mfp_exp.errors import InputError, format_setting
from mfp_exp.io import edge_columns
from mfp_exp.io.fitted_edges import resolve_fitted_columns, resolve_fitted_weight
from mfp_exp.io.ids import UNKNOWN, locate_ids, normalize_ids, sort_new_ids, validate_new_ids
from mfp_exp.io.matrices import convert_matrix
from mfp_exp.io.options import Options, to_list
from mfp_exp.utils.threads import run_over_range


class Edges(NamedTuple):
    pairs: np.ndarray
    """Node indices, shape (2, E)."""
    weights: np.ndarray | None
    new_ids: pa.Array
    """The text ids of the nodes that have no row. They are numbered after those that have."""
    end_indices: tuple[int, int]
    """The indices of the source and target columns."""
    note: str
    """Names the columns that were used, and the others."""
    layout: dict[str, Any]
    """The fields of `Schema` that say which columns were used."""
    unused_names: list[str]
    """The columns that are neither used nor excluded by a setting."""


def read_edges(
    cells: Cells,
    ids: pa.Array,
    options: Options,
    schema: Schema | None,
    *,
    by_row: bool,
    ignored_names: list[str],
) -> Edges:
    """Find the ends and weights in `cells`, and match the ends to the node table.

    Args:
        cells: The edge list or adjacency matrix. Warnings are added to it.
        ids: The ids of the node table, as int64 or text.
        options: The user's settings.
        schema: The fitted schema, if this is a later edge list.
        by_row: Whether `ids` are row numbers.
        ignored_names: The entries of `ignore` that name no column of the node table.
    """
    cells.trim()
    cells.drop_rows(cells.find_blank_rows())
    if cells.types is None or cells.matrix_index is not None:
        ids = trim_text(ids)
    cells = convert_matrix(cells, ids, options)
    if len(cells.columns) < 2:
        raise InputError(f"{cells.source} needs two columns, the ends of each edge")
    settings = {"source": options.source, "target": options.target, "weight": options.weight}
    if cells.has_generated_names:
        settings |= {"source": "source", "target": "target"}
        if schema is not None:
            settings["weight"] = resolve_fitted_weight(cells, options.weight, schema)
    elif schema is not None:
        settings = resolve_fitted_columns(cells, ids, settings, schema)
    else:
        edge_columns.take_header(cells, ids, settings)
    end_indices = edge_columns.find_end_columns(cells, ids, settings)
    end_indices = edge_columns.order_end_columns(cells, end_indices, settings)
    ends = [cells.columns[index] for index in end_indices]
    pairs, new_ids = _locate_ends(ends, ids, cells.isolated_ids)
    if len(new_ids):
        _validate_no_missing_end(cells, new_ids, options)
        if len(ids):
            validate_new_ids(trim_text(ids), new_ids, pairs, by_row, cells, options.private)
    names = cells.names or [f"column {index + 1}" for index in range(len(cells.columns))]
    header = Header(names, cells.source)
    excluded = {header.get(name) for name in (*ignored_names, *to_list(options.ignore))}
    roles = dict(zip(("source", "target"), end_indices, strict=True))
    weight_index, is_certain = edge_columns.find_weight(cells, end_indices, settings["weight"])
    weights, layout = None, {}
    if weight_index is not None and names[weight_index] in map(header.get, ignored_names):
        layout["weight"] = False
    elif weight_index is not None:
        roles["weight"] = weight_index
        weights = _read_weights(cells, weight_index, names[weight_index], options, is_certain)
        if (is_zero := weights == 0).any():
            cells.warnings.append(
                f"Left out {is_zero.sum():,} edge(s) of weight 0 in {cells.source}"
            )
            pairs, weights = pairs[:, ~is_zero], weights[~is_zero]
    if not pairs.size:
        cells.warnings.append(f"{cells.source} has no edges")
    used = ", ".join(f"{role} = {names[index]!r}" for role, index in roles.items())
    unused = [name for index, name in enumerate(names) if index not in roles.values()]
    note = f"Edge columns: {used}" + (f"; not used: {format_values(unused)}" if unused else "")
    if settings["weight"] is False:
        excluded |= {name for name in unused if edge_columns.is_weight_name(name)}
    return Edges(
        pairs,
        weights,
        new_ids,
        end_indices,
        note,
        layout | _describe_layout(cells, roles),
        [name for name in unused if name not in excluded],
    )


def _describe_layout(cells: Cells, indices: dict[str, int]) -> dict[str, Any]:
    if cells.has_generated_names:
        return {"has_source_first": True}
    names = cells.names or []
    layout: dict[str, Any] = {"has_source_first": indices["source"] < indices["target"]}
    for role, index in indices.items() if names else ():
        if names.count(names[index]) == 1:
            layout[f"{role}_name"] = names[index]
    return layout


def _locate_ends(
    ends: list[pa.Array], ids: pa.Array, isolated_ids: pa.Array | None
) -> tuple[np.ndarray, pa.Array]:
    """Return the node indices of shape (2, E), and the sorted ids that are not among `ids`."""
    pairs = np.empty((2, len(ends[0])), np.int32)

    def locate_sides(start: int, stop: int) -> None:
        for side in range(start, stop):
            pairs[side] = locate_ids(ends[side], ids)

    run_over_range(locate_sides, 2)
    if isolated_ids is None and pairs.min(initial=0) != UNKNOWN:
        return pairs, pa.array([], TEXT)
    is_unknown = pairs == UNKNOWN
    unknown_ends = [normalize_ids(ends[side].filter(is_unknown[side])) for side in range(2)]
    unknown_ids = [trim_text(end.unique()) for end in unknown_ends]
    if isolated_ids is not None:
        unknown_ids.append(isolated_ids.filter(locate_ids(isolated_ids, ids) == UNKNOWN))
    new_ids = sort_new_ids(pa.concat_arrays(unknown_ids))
    for side, end in enumerate(unknown_ends):
        pairs[side, is_unknown[side]] = len(ids) + locate_ids(end, new_ids)
    return pairs, new_ids


def _validate_no_missing_end(cells: Cells, new_ids: pa.Array, options: Options) -> None:
    """A missing end would become one node that joins all such edges."""
    excluded = {str(marker).lower() for marker in to_list(options.not_missing)}
    markers = [
        marker for marker in MISSING_MARKERS if cells.types is None and marker not in excluded
    ]
    is_missing = pc.is_in(pc.utf8_lower(new_ids), pa.array(["", *markers], TEXT))
    if missing_ids := new_ids.filter(is_missing).to_pylist():
        hint = f", or name it in {format_setting('not_missing')} if it is an id" * any(missing_ids)
        raise InputError(
            f"{cells.source} has edges with the missing end {format_values(missing_ids)}: delete "
            f"them{hint}"
        )


def _read_weights(
    cells: Cells, index: int, name: str, options: Options, is_certain: bool
) -> np.ndarray:
    dtype, setting = (cells.types or {}).get(name), format_setting("weight")
    column = RawColumn(
        name, cells.columns[index], cells.source, cells.separator, dtype, decimal=options.decimal
    )
    if (weights := column.numbers) is None:
        distinct = column.get_distinct_values()
        parses = parse_with_both_marks(distinct.text, column.separator)
        is_finite = np.isfinite(parses.point_or_comma)
        weights = (
            parse_numbers(column, distinct, parses)[0]
            if is_finite.all()
            else distinct.map_to_cells(np.where(is_finite, 1, np.nan))
        )
    if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        invalid_values = column.take(np.flatnonzero(~is_valid)).text.unique().to_pylist()
        raise InputError(
            f"{cells.source} has missing, non-numeric or negative weights: "
            f"{format_values(invalid_values)}; set {setting}=false if {name!r} holds something else"
        )
    if not is_certain and len(weights) and not (weights % 1).any():
        low, high = weights.min(), weights.max()
        if low == 0 or low >= 1e7 or 1900 <= low <= high <= 2100:
            meaning = "codes, and a weight of 0 is no edge" if low == 0 else "times"
            raise InputError(
                f"{name!r} of {cells.source} looks like {meaning}: set {setting}=true if {name!r} "
                f"holds weights, or {setting}=false"
            )
    return weights
