"""Numbers as people write them: with thousands marks, a decimal comma or a currency sign."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import NULL, match_regex

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
CURRENCY = r"\p{Sc}"
_SPACER = "[ '’\u00a0\u202f]"
_GROUPED = r"^[+-]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"
# What programs write for "no value" when their type has no NaN.
MACHINE_LIMITS = (2.0**31 - 1, 2.0**31, 2.0**32 - 1, 2.0**63, 2.0**64)
# A sentinel lies this many ranges from the other values, of which there are at least this many.
MIN_SENTINEL_DISTANCE, MIN_SENTINEL_SAMPLE = 8, 20
MAX_FLOAT32_DECIMALS = 6


class DecimalParses(NamedTuple):
    """Each cell's number if the decimal mark is a point, and if it is a comma; or else NaN."""

    point: np.ndarray
    comma: np.ndarray

    @property
    def point_or_comma(self) -> np.ndarray:
        return np.where(np.isnan(self.point), self.comma, self.point)

    @property
    def is_ambiguous(self) -> np.ndarray:
        return (self.point != self.comma) & ~np.isnan(self.point) & ~np.isnan(self.comma)


def convert_to_numbers(text: pa.Array) -> np.ndarray:
    """Return `text` as float64, with NaN where a cell is not a plain number."""
    is_number = pc.match_substring_regex(text, rf"^({NUMBER}|[+-]?(?i:inf|infinity))$")
    numbers = pc.if_else(is_number, text, pa.scalar(None, text.type)).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False, writable=True)


def parse_plain_numbers(text: pa.Array) -> np.ndarray | None:
    """Return `text` as float64 in one cast, or None unless each cell is finite or empty."""
    observed = pc.if_else(pc.binary_length(text).cast(pa.bool_()), text, NULL)
    try:
        # A cast that fails is slow for every cell, so a sample goes first.
        if len(observed) > 1000:
            observed[:100].cast(pa.float64())
        numbers = observed.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    except pa.ArrowInvalid:
        return None
    return numbers if np.isfinite(numbers).sum() == len(observed) - observed.null_count else None


def parse_with_both_marks(text: pa.Array, separator: str) -> DecimalParses:
    """Parse each cell by itself under both decimal marks. `separator` is that of its file."""
    point = convert_to_numbers(text)
    comma = point.copy()
    # In a file with semicolons, 1.234 may well be a thousand.
    is_formatted = np.isnan(point) | match_regex(text, r"\.")
    if not is_formatted.any():
        return DecimalParses(point, comma)
    stripped = _remove_formatting(text.filter(is_formatted))
    for numbers, mark, thousands in ((point, r"\.", ","), (comma, ",", r"\.")):
        is_grouped = pc.match_substring_regex(stripped, _GROUPED % (thousands, mark))
        is_valid = pc.or_(
            is_grouped, pc.match_substring_regex(stripped, "^" + NUMBER.replace(r"\.", mark) + "$")
        )
        digits = pc.replace_substring(pc.if_else(is_valid, stripped, NULL), thousands[-1], "")
        numbers[is_formatted] = convert_to_numbers(pc.replace_substring(digits, ",", "."))
    # Dots alone make a version or an address, unless the file's style says otherwise.
    dotted_pattern = r"^[\d.]*(\.\d+){3}$" if separator == ";" else r"^[\d.]*(\.\d+){2}$"
    comma[match_regex(text, dotted_pattern)] = np.nan
    return DecimalParses(point, comma)


def _remove_formatting(text: pa.Array) -> pa.Array:
    """Remove a currency sign and spaces between thousands, and turn (5) into -5."""
    text = pc.replace_substring(text, "−", "-")
    if not match_regex(text, rf"{CURRENCY}|{_SPACER}|\(").any():
        return text
    for pattern, replacement in (
        (rf"^(\(|[+-])?{CURRENCY}{_SPACER}?", r"\1"),
        (rf"{_SPACER}?{CURRENCY}(\)?)$", r"\1"),
        (r"^\((\d.*)\)$", r"-\1"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement, max_replacements=1)
    is_spaced = pc.match_substring_regex(text, _GROUPED % (_SPACER, "[.,]"))
    return pc.if_else(is_spaced, pc.replace_substring_regex(text, _SPACER, ""), text)


def round_float32(data: np.ndarray) -> np.ndarray:
    """Return float32 values, widened to `data`, with the fewest decimals that keep all of them.

    Widening turns 0.1 into 0.10000000149, which would hide that a column has one decimal.
    """

    def is_lossless(values: np.ndarray, decimals: int) -> bool:
        return np.array_equal(values.round(decimals).astype(np.float32), values, equal_nan=True)

    for decimals in range(MAX_FLOAT32_DECIMALS + 1):
        if is_lossless(data[:100], decimals) and is_lossless(data, decimals):
            return data.round(decimals)
    return data


def find_sentinels(data: np.ndarray, low: float, high: float) -> list[float]:
    """Return the extremes that stand for no value: a type's limit, or all nines, far from the rest.

    `low` and `high` are the minimum and the maximum of `data`, which may have NaN.
    """
    if not (_may_be_sentinel(low) or _may_be_sentinel(high)):
        return []
    observed = data[~np.isnan(data)]
    outliers, has_spread = find_outlying_extremes(
        observed, _may_be_sentinel, lambda *ends: max(*map(abs, ends), 1)
    )
    has_evidence = has_spread and len(observed) >= MIN_SENTINEL_SAMPLE
    return [value for value in outliers if has_evidence or abs(value) >= MACHINE_LIMITS[0]]


def find_outlying_extremes(
    observed: np.ndarray,
    is_candidate: Callable[[float], bool],
    get_min_scale: Callable[[float, float], float],
) -> tuple[list[float], bool]:
    """Return the candidates at either end that lie far from the rest, and whether the rest vary.

    The distance is measured in the range of the rest, or in `get_min_scale(low, high)` if larger.
    """
    values = np.unique(observed)
    first, last = 0, len(values) - 1
    while first < last and is_candidate(values[first]):
        first += 1
    while first < last and is_candidate(values[last]):
        last -= 1
    low, high = values[first], values[last]
    min_distance = MIN_SENTINEL_DISTANCE * max(high - low, get_min_scale(low, high))
    extremes = (*values[:first], *values[last + 1 :])
    outliers = [float(value) for value in extremes if max(low - value, value - high) > min_distance]
    return outliers, bool(low < high)


def _may_be_sentinel(value: float) -> bool:
    size = abs(float(value))
    if size < 999:
        return False
    is_all_nines = size < 1e16 and size.is_integer() and set(f"{size:.0f}") == {"9"}
    return is_all_nines or size in MACHINE_LIMITS or 3.4e38 <= size < 3.41e38 or size > 1.79e308
