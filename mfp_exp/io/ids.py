"""Match the ids in an edge list to the rows of the node table."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import TEXT, Cells, format_values, match_regex, trim_text
from mfp_exp.encoders.number_formats import convert_to_numbers
from mfp_exp.errors import InputError, format_setting
from mfp_exp.io.spreadsheet import unescape_formulas

UNKNOWN = -1
# Integer ids are matched through a lookup array if it has at most this many entries per id.
MAX_LOOKUP_RATIO = 8


def locate_ids(requested_ids: pa.Array, ids: pa.Array) -> np.ndarray:
    """Return the index in `ids` of each requested id, or `UNKNOWN`. Both may have any type.

    Ids match if their text is equal, so 007 is not 7. Failing that, an id matches the only one
    that is equal up to Unicode composition, our CSV escaping, or an integer's float notation.
    """
    requested_ids, ids = _cast_integers(requested_ids), _cast_integers(ids)
    if _are_integers(requested_ids) and _are_integers(ids):
        return _locate_integers(requested_ids, ids)
    ids = ids if ids.type == TEXT else trim_text(ids)
    if _are_integers(requested_ids):
        encoded = requested_ids.dictionary_encode()
        return locate_ids(trim_text(encoded.dictionary), ids)[encoded.indices.to_numpy()]
    requested_ids = requested_ids if requested_ids.type == TEXT else trim_text(requested_ids)
    indices = _locate_exactly(requested_ids, ids)
    is_unknown = indices == UNKNOWN
    if is_unknown.any() and len(ids):
        encoded, keys = requested_ids.filter(is_unknown).dictionary_encode(), _build_keys(ids)
        candidates = _locate_exactly(_build_keys(encoded.dictionary), keys)
        is_ambiguous = np.bincount(_locate_exactly(keys, keys), minlength=len(ids) + 1) > 1
        candidates = np.where(is_ambiguous[candidates], UNKNOWN, candidates)
        indices[is_unknown] = candidates[encoded.indices.to_numpy()]
    return indices


def normalize_ids(ids: pa.Array) -> pa.Array:
    """Return `ids` as int64 if all are typed integers, and else as trimmed text."""
    ids = _cast_integers(ids)
    return ids if _are_integers(ids) else trim_text(ids)


def normalize_integer_text(ids: pa.Array) -> pa.Array:
    """Rewrite 838.0 and 8.38e+02 as 838. From 2^53 on, a float no longer identifies an integer."""
    ids = pc.replace_substring_regex(ids, r"^(-?\d+)[.,]0*$", r"\1")
    is_scientific = pc.match_substring_regex(ids, r"^-?\d([.,]\d+[eE][+-]?|[eE][+-])\d+$")
    if not is_scientific.true_count:
        return ids
    numbers = convert_to_numbers(
        pc.replace_substring(pc.if_else(is_scientific, ids, None), ",", ".")
    )
    is_exact = (numbers == numbers.round()) & (np.abs(numbers) < 2**53)
    integers = pa.array(np.where(is_exact, numbers, 0).astype(int))
    return pc.if_else(is_exact, integers.cast(ids.type), ids)


def sort_new_ids(unknown_ids: pa.Array) -> pa.Array:
    """Return the distinct `unknown_ids`, in an order that does not depend on that of the edges."""
    ids = normalize_integer_text(unknown_ids.unique()).unique()
    return ids.take(np.lexsort((pc.rank(ids).to_numpy(), pc.binary_length(ids).to_numpy())))


def validate_new_ids(
    ids: pa.Array, new_ids: pa.Array, pairs: np.ndarray, by_row: bool, cells: Cells, private: bool
) -> None:
    """Raise `InputError` if `new_ids`, which only the edges name, look like misspelled `ids`.

    With `private`, few edges or unexpected ids only add to `cells.warnings`: a release needs no
    edges.
    """
    has_edge = np.bincount(pairs.ravel(), minlength=len(ids))[: len(ids)] > 0
    new_numbers, table_numbers = convert_to_numbers(new_ids), convert_to_numbers(ids)
    similar_indices = pc.index_in(_fold_ids(new_ids), _fold_ids(ids))
    has_lost_digits = match_regex(new_ids, "[eE]") & (np.abs(new_numbers) >= 2**53)
    cause, is_fatal = None, True
    if similar_indices.null_count < len(new_ids):
        index = int(np.argmax(similar_indices.is_valid().to_numpy(zero_copy_only=False)))
        table_id = ids[similar_indices[index].as_py()].as_py()
        cause = f"the table spells {new_ids[index].as_py()!r} as {table_id!r}"
    elif (has_lost_digits & np.isin(new_numbers, table_numbers)).any():
        cause = "a number with an exponent has lost the digits that tell ids apart"
    elif _is_off_by_one(table_numbers, new_numbers, has_edge):
        cause = "one file seems to count from 0 and the other from 1"
    elif 2 * has_edge.sum() < len(ids):
        isolated_ids = format_values(ids.filter(~has_edge)[:3].to_pylist())
        cause = f"most of the table's ids, such as {isolated_ids}, are in no edge"
        is_fatal = not (private and has_edge.any())
    elif by_row and not np.array_equal(new_numbers, len(ids) + np.arange(len(new_ids))):
        cause = "they do not follow on from the table's rows"
        is_fatal = not private
    if cause:
        hint = f"; with no {format_setting('id')}, a node's id is its row number from 0" * by_row
        unknown_ids = format_values(new_ids.to_pylist())
        message = f"{cells.source} has edges to unknown nodes {unknown_ids}: {cause}{hint}"
        if is_fatal:
            raise InputError(message)
        cells.warnings.append(message)


def _cast_integers(ids: pa.Array) -> pa.Array:
    """Return typed numbers as int64 if that is exact, and any other `ids` with their own type."""
    ids = ids.dictionary_decode() if pa.types.is_dictionary(ids.type) else ids
    is_float = pa.types.is_floating(ids.type)
    if ids.type == pa.int64() or ids.null_count or not (is_float or pa.types.is_integer(ids.type)):
        return ids
    values = ids.to_numpy()
    is_exact = (np.abs(values) < 2**53) & (values == values.round()) if is_float else values < 2**63
    return ids.cast(pa.int64()) if is_exact.all() else ids


def _are_integers(ids: pa.Array) -> bool:
    return ids.type == pa.int64() and not ids.null_count


def _locate_integers(requested_ids: pa.Array, ids: pa.Array) -> np.ndarray:
    requested, available = requested_ids.to_numpy(), ids.to_numpy()
    if len(requested) and len(available):
        low = int(min(requested.min(), available.min()))
        size = int(max(requested.max(), available.max())) - low + 1
        if size <= MAX_LOOKUP_RATIO * len(available):
            lookup = np.full(size, UNKNOWN, np.int32)
            # In reverse, so that a repeated id gets its first index.
            lookup[available[::-1] - low] = np.arange(len(available), dtype=np.int32)[::-1]
            return lookup.take(requested - low if low else requested)
    return _locate_exactly(requested_ids, ids)


def _locate_exactly(requested_ids: pa.Array, ids: pa.Array) -> np.ndarray:
    indices = pc.index_in(requested_ids, ids).fill_null(UNKNOWN)
    return indices.to_numpy(zero_copy_only=False, writable=True)


def _build_keys(ids: pa.Array) -> pa.Array:
    return pc.utf8_normalize(normalize_integer_text(unescape_formulas(ids)), "NFD")


def _fold_ids(ids: pa.Array) -> pa.Array:
    """Return keys that ignore letter case, leading zeros and invisible characters."""
    folded = pc.utf8_lower(pc.utf8_normalize(normalize_integer_text(ids), "NFKD"))
    return pc.replace_substring_regex(folded, r"^0+(\d+)$|\p{Cf}", r"\1")


def _is_off_by_one(table_ids: np.ndarray, new_ids: np.ndarray, has_edge: np.ndarray) -> bool:
    if len(new_ids) != 1 or np.isnan(table_ids).any() or table_ids.min() not in (0, 1):
        return False
    if new_ids[0] == table_ids.max() + 1:
        return bool(table_ids.min() == 0 and not has_edge[table_ids.argmin()])
    return bool(new_ids[0] == 0 and not has_edge[table_ids.argmax()])
