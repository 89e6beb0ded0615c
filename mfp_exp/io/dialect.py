"""Detect the separator and the column count of delimited text from its first lines."""

import re
import tempfile
from collections import Counter
from itertools import groupby
from pathlib import Path

from mfp_exp.data.cells import Header
from mfp_exp.errors import InputError
from mfp_exp.io import limits

SEPARATORS = ",;\t|"
SAMPLE_LINES = 200
# The separator of a table of one column: a control character that text does not contain.
NO_SEPARATOR = "\x1f"
# DuckDB needs about 30 kB for each column, so it sees only this much of a line.
SNIFFED_CHARACTERS = 4000
_CELL_CHARACTER = re.compile(f"[^{SEPARATORS} ]")


def mask_rows(head: str, quote: str) -> list[str]:
    """Return the first rows without comments, with each word or quoted cell replaced by "x"."""
    if quote:
        cell_character, q = rf"[^{SEPARATORS} \r\n]", re.escape(quote)
        content = rf"[^{q}]*+(?:{q}{q}[^{q}]*+)*+"
        head = re.sub(
            rf"(?<!{cell_character}){q}{content}(?:{q}(?!{cell_character})|\Z)", "x", head
        )
    lines = [
        line
        for line in re.split(r"[\r\n]+", head, maxsplit=SAMPLE_LINES)
        if _CELL_CHARACTER.search(line)
    ]
    rows = [line for line in lines[:SAMPLE_LINES] if line[0] not in "#%"] or lines
    return [re.sub(rf"{_CELL_CHARACTER.pattern}+", "x", line) for line in rows[:SAMPLE_LINES]]


def detect_separator(rows: list[str]) -> str:
    """Return the separator of masked `rows`: a space for runs of blanks, a comma for one column."""
    # Only the second half votes, so that titles have no effect.
    last_rows = rows[len(rows) // 2 :]
    candidates = [
        separator
        for separator in SEPARATORS
        if 2 * sum(separator in row for row in last_rows) > len(last_rows)
    ]
    if candidates:
        # A character inside the cells is absent from the header, or its count varies by row.
        run_lengths = {separator: _count_regular_rows(rows, separator) for separator in candidates}
        longest = max(run_lengths.values())
        best = [separator for separator in candidates if run_lengths[separator] == longest]
        sniffed = _sniff_separator(rows[-longest:]) if len(best) > 1 else None
        return sniffed if sniffed in best else best[0]
    for separator in SEPARATORS:
        if separator in rows[0] and any(separator in row for row in rows[1:]):
            return separator
    has_spaces = 2 * sum(" " in row.strip() for row in last_rows) > len(last_rows)
    return " " if has_spaces and len(rows[0].split()) > 1 else ","


def find_header_separator(head: str, quote: str, id_name: object, source: str) -> tuple[str, str]:
    """Return the separator by the header line alone, and `head` from that line on.

    The header is the first line that names the column `id_name`, or else that is no comment.
    """
    lines = [line for line in re.finditer(r"[^\r\n]+", head) if line[0].strip()][:SAMPLE_LINES]

    def rank_separators(line: str) -> list[str]:
        # A tie goes to the character that a column's name is least likely to contain.
        counts = Counter("".join(mask_rows(line, quote)))
        return sorted(filter(counts.get, "\t;|,"), key=lambda separator: -counts[separator])

    for use_spaces in () if id_name is None else (False, True):
        for line in lines:
            for separator in " " if use_spaces else rank_separators(line[0]) or NO_SEPARATOR:
                names = [name.strip().strip(quote) for name in line[0].split(separator)]
                if Header(names, source).get(id_name) is not None:
                    return separator, head[line.start() :]
    line = next((line for line in lines if not line[0].startswith(("# ", "%"))), lines[0])
    separators = rank_separators(line[0])
    if not separators and " " in "".join(mask_rows(line[0], quote)).strip():
        raise InputError(
            f"for privacy, the separator of {source} is taken from its header alone, and its first "
            "line does not show one: set dataset.separator, or name a column in dataset.id"
        )
    return (separators or NO_SEPARATOR)[0], head[line.start() :]


def detect_column_count(rows: list[str], separator: str, source: str) -> int:
    """Return the most common number of cells in the masked `rows`."""
    counts = [len(row.split()) if separator == " " else row.count(separator) + 1 for row in rows]
    # Counted from the end, so that a tie goes to the data and not to a title.
    width = Counter(reversed(counts)).most_common(1)[0][0]
    limits.check_column_count(width, source)
    return width


def _count_regular_rows(rows: list[str], separator: str) -> int:
    count, run = next(groupby(row.count(separator) for row in reversed(rows)))
    return len(list(run)) if count else 0


def _sniff_separator(rows: list[str]) -> str:
    """Return DuckDB's choice among several separators.

    With `ignore_errors` it starts at the first row. Otherwise one cell full of commas makes it
    skip every row before that cell, which is also why it does not read the file itself.
    """
    import duckdb

    offline_config = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with (
        tempfile.TemporaryDirectory() as directory,
        duckdb.connect(config={**offline_config}) as database,
    ):
        # Never the user's path, in which DuckDB would expand globs and URLs.
        sample = Path(directory, "sample.csv")
        sample.write_text("".join(f"{row[:SNIFFED_CHARACTERS]}\n" for row in rows))
        result = database.execute(
            "select Delimiter from sniff_csv(?, header=false, all_varchar=true, "
            "ignore_errors=true, quote='', escape='', comment='')",
            [str(sample)],
        )
        return result.fetchall()[0][0]
