"""Rules that several encoders use to infer a column's type."""

import re

import numpy as np

from mfp_exp.data.cells import format_values, match_regex
from mfp_exp.encoders.columns import DistinctValues, RawColumn
from mfp_exp.errors import format_setting

ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uid|uuid|key)|node|index|unnamed: 0|)|.*[a-z](Id|ID)")
LEADING_ZERO = r"^0\d+(-\d+)?$"
# With fewer observed values than this, all being distinct says nothing about a column.
MIN_SAMPLE_SIZE = 20
_MARKER_PATTERN = r"^([^\pL\d]+|(?i:unknown|missing|none|n\.?[ad]\.?|#.*[!?]))$"


def is_dominant(distinct: DistinctValues, mask: np.ndarray) -> bool:
    """Return whether the values under `mask` set the type, and the rest are typos or markers."""
    if 2 * distinct.counts[mask].sum() >= distinct.counts.sum():
        return True
    others = distinct.text.filter(~mask)
    has_few_others = len(others) <= 3 and mask.sum() >= 10
    return bool(mask.any() and (has_few_others or match_regex(others, _MARKER_PATTERN).all()))


def validate_parsed(column: RawColumn, invalid_values: list[str], type_name: str) -> None:
    """Raise `InputError` if a column of `type_name`, such as "dates", has `invalid_values`."""
    if invalid_values:
        raise column.build_error(
            f"holds {type_name} but also {format_values(invalid_values)}: name such markers in "
            f"{format_setting('missing')}, or the column in {format_setting('categorical')} or "
            f"{format_setting('ignore')}"
        )


def describe_sentinels(column: RawColumn, sentinel_mask: np.ndarray) -> str:
    """Return the warning that names the sentinel values under `sentinel_mask`."""
    text = column.take(np.flatnonzero(sentinel_mask)).text
    return (
        f"Column {column.name!r} holds {format_values(sorted(text.unique().to_pylist()))} in "
        f"{len(text):,} cell(s), first in data row {sentinel_mask.argmax() + 1}, which is taken "
        f"for a code and not used: name it in {format_setting('missing')} to impute it, or "
        f"{format_setting('not_missing')} to use it"
    )
