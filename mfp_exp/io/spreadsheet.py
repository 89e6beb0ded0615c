"""CSV files in which text stays text when a spreadsheet opens them."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.encoders.number_formats import NUMBER
from mfp_exp.utils.atomic import replace_atomically

# Such as -$1,200.50 or -1 200,5, which a spreadsheet also reads as a number.
_AMOUNT = r"[+-]?[$€£¥]?(?:\d+|\d{1,3}(?:[,. '\xa0]\d{3})+)(?:[.,]\d+)?(?: ?[$€£¥])?"
_FORMULA = r"^(?:[\s\pZ\x0b\x1c-\x1f\x85]*[=+\-@]|[\t\r])"


def escape_formulas(cells: pd.Series) -> pd.Series:
    """Prefix an apostrophe to text that a spreadsheet would evaluate. Numbers are unchanged."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    text = cells.astype("string[pyarrow]")
    escape_mask = _needs_escape(pa.array(text)).to_numpy(zero_copy_only=False)
    return text.mask(escape_mask, "'" + text) if escape_mask.any() else text


def unescape_formulas(text: pa.Array) -> pa.Array:
    """Remove the apostrophe that `escape_formulas` adds. Return `text` itself if it has none."""
    if not pc.starts_with(text, "'").true_count:
        return text
    rest = pc.utf8_slice_codeunits(text, 1)
    is_escaped = pc.and_(pc.starts_with(text, "'"), _needs_escape(rest))
    return pc.if_else(is_escaped, rest, text) if is_escaped.true_count else text


def _needs_escape(text: pa.Array) -> pa.Array:
    # Arrow's own matching, as pandas falls back to Python's for some patterns.
    is_formula = pc.match_substring_regex(text, _FORMULA).fill_null(False)
    if not pc.any(is_formula).as_py():
        return is_formula
    is_number = pc.match_substring_regex(text, f"^ *(?:{NUMBER}|{_AMOUNT}) *$").fill_null(False)
    return pc.and_not(is_formula, is_number)


def write_csv(
    path: Path, rows: pd.DataFrame | Iterable[pd.DataFrame], float_format: str | None = None
) -> None:
    """Write `rows` to `path` atomically, with formulas escaped and without the index.

    Args:
        path: The CSV file.
        rows: One frame, or chunks with equal columns, which are streamed.
        float_format: A printf-style format for floats.
    """
    with (
        replace_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        for index, chunk in enumerate([rows] if isinstance(rows, pd.DataFrame) else rows):
            escaped = pd.concat([escape_formulas(column) for _, column in chunk.items()], axis=1)
            escaped.columns = pd.Index(escape_formulas(pd.Series(chunk.columns, dtype=object)))
            # The csv module quotes a carriage return only if the line terminator contains one.
            has_carriage_return = any(
                column.str.contains("\r", regex=False).any()
                for _, column in escaped.items()
                if isinstance(column.dtype, pd.StringDtype)
            )
            escaped.to_csv(
                file,
                header=not index,
                index=False,
                float_format=float_format,
                lineterminator="\r\n" if has_carriage_return else "\n",
            )
