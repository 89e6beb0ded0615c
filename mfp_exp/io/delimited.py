"""Read delimited text. Every row is read, reported as a title, or rejected by line number."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mfp_exp.data.cells import TEXT, Cells, format_values
from mfp_exp.errors import InputError
from mfp_exp.io import dialect, limits
from mfp_exp.io.options import Options
from mfp_exp.io.titles import MAX_TITLES, has_letters, trim_table

HEAD_BYTES = 2**15
LINE_END = re.compile(rb"\r\n?|\n|\Z")
KONECT_HEADER = re.compile(rb"%\s*(sym|asym|bip)\s+(\w+)")


def read_delimited(
    data: bytes, source: str, separator: str | None, quote: str | None, options: Options
) -> Cells:
    """Parse delimited text into string columns.

    Args:
        data: The UTF-8 text.
        source: The file's name, for messages.
        separator: One character, "tab" or "space". None detects it.
        quote: One character, or "none". None means the double quote.
        options: The table's settings.
    """
    separator = separator and {"tab": "\t", "space": " "}.get(separator, separator)
    quote = '"' if quote is None else "" if quote == "none" else quote
    if len((separator or ",").encode()) != 1 or len(quote.encode()) > 1:
        raise InputError(
            "dataset.separator and dataset.quote must each be one ASCII character, "
            f"got {separator!r} and {quote!r}"
        )
    head = _decode_head(data)
    if options.private and not separator and head.strip():
        separator, head = dialect.find_header_separator(head, quote, options.id, source)
    rows = _mask_rows(head, separator, quote) if separator else dialect.mask_rows(head, quote)
    if not rows:
        raise InputError(f"{source} is empty")
    separator = separator or dialect.detect_separator(rows)
    width = dialect.detect_column_count(rows, separator if separator in " \t;|" else ",", source)
    if separator == " ":
        data = _collapse_spaces(data, quote)
    grammar = _Grammar(separator, quote)
    start, titles, has_row_names = _find_table(data, grammar, width, source)
    if has_row_names:
        data = data[:start] + separator.encode() + data[start:]
    grammar.check_quotes(data, start, source)
    columns = _parse_columns(data, start, grammar, width, source)
    cells = Cells(
        source, columns, separator=separator, is_weighted=_read_konect_weighting(data, source)
    )
    trim_table(cells, titles, options)
    if (
        quote
        and quote.encode() in data
        and data.count(b"\n", start) >= cells.num_rows + data.endswith(b"\n")
    ):
        _warn_of_quoted_rows(cells, width)
    return cells


class _Grammar:
    """The grammar of RFC 4180, for locating the line at which a file violates it."""

    def __init__(self, separator: str, quote: str) -> None:
        self.separator, self.quote = separator, quote
        s, q = (f"\\x{ord(character):02x}" for character in (separator, quote or "\n"))
        padding = "" if separator == " " else " *"
        quoted = rf"{q}(?:[^{q}]|{q}{q})*{q}{padding}|" if quote else ""
        cell = rf"(?:{quoted}[^{q}{s}\r\n][^{s}\r\n]*|)"
        self._file_pattern = rf"\A{cell}(?:[{s}\r\n]{cell})*\z"
        self._cell_pattern = re.compile(rf"({cell})({s}|\r\n?|\n|\Z)".encode())

    def iter_rows(self, data: bytes, start: int, source: str) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's offset and cells. It is slow: use it for the first rows and errors."""
        while start < len(data):
            cells, end = [], start
            while True:
                if not (match := self._cell_pattern.match(data, end)):
                    raise InputError(
                        f"line {_find_line_number(data, end)} of {source} has a quote that does "
                        "not end with its cell: correct it, or set dataset.quote=none if quotes "
                        "are plain text"
                    )
                cells.append(match[1].decode().strip().strip(self.quote))
                end = match.end()
                if match[2] != self.separator.encode():
                    break
            yield start, cells
            start = end

    def check_quotes(self, data: bytes, start: int, source: str) -> None:
        """Reject an unclosed quote, after which Arrow would read all rows as one cell."""
        if self.quote and self.quote.encode() in data:
            offsets = pa.array([start, len(data)]).buffers()[1]
            text = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])
            if not pc.match_substring_regex(text, self._file_pattern).true_count:
                for _ in self.iter_rows(data, start, source):
                    pass


def _decode_head(data: bytes) -> str:
    end = LINE_END.search(data, HEAD_BYTES)
    return data[: end.start() if end else None].decode()


def _mask_rows(head: str, separator: str, quote: str) -> list[str]:
    if separator not in " \t;|,":
        head = head.replace(",", "x").replace(separator, ",")
    return dialect.mask_rows(head, quote)


def _find_line_number(data: bytes, offset: int) -> int:
    break_count = data.count(b"\n", 0, offset) + data.count(b"\r", 0, offset)
    return 1 + break_count - data.count(b"\r\n", 0, offset)


def _collapse_spaces(data: bytes, quote: str) -> bytes:
    irregular = (b"  ", b"\t", b" \n", b" \r", b"\n ", b"\r ")
    if not (data[:1] == b" " or data[-1:] == b" " or any(blanks in data for blanks in irregular)):
        return data
    if not quote or quote.encode() not in data:
        return b"\n".join(b" ".join(line.split()) for line in data.splitlines())
    q = re.escape(quote)
    pattern = (
        rf"((?<!\S){q}(?:[^{q}]|{q}{q})*+{q})|(?<![^\r\n])[ \t]+|[ \t]+(?![^\r\n \t])|([ \t]+)"
    )
    return re.sub(pattern.encode(), lambda match: match[1] or b" " * bool(match[2]), data)


def _find_table(
    data: bytes, grammar: _Grammar, width: int, source: str
) -> tuple[int, list[str], bool]:
    """Return the table's offset, the titles above it, and whether it has R's unnamed row names."""
    titles: list[str] = []
    start, is_space_separated = 0, grammar.separator == " "
    while start < len(data):
        line_end = LINE_END.search(data, start)
        assert line_end
        line = data[start : line_end.start()].decode()
        fields = line.split(grammar.separator)
        if line.startswith(("#", "%")) and (
            len(fields) != width or (is_space_separated and len(fields[0]) == 1)
        ):
            start = line_end.end()
            continue
        rows = grammar.iter_rows(data, start, source)
        cells = next(rows)[1]
        non_empty_count = sum(map(bool, cells))
        if non_empty_count and len(cells) == width:
            return start, titles, False
        next_start, next_cells = next(rows, (len(data), []))
        if (
            non_empty_count == len(cells) == width - 1 > 1
            and any(next_cells)
            and all(map(has_letters, cells))
        ):
            return start, titles, True
        if non_empty_count:
            is_short = non_empty_count == 1 or 2 * non_empty_count <= width
            if not (
                has_letters(line) and (is_short or is_space_separated) and len(titles) < MAX_TITLES
            ):
                raise _make_width_error(data, start, len(cells), width, source)
            titles.append(line.strip())
        start = next_start
    raise InputError(f"{source} is empty")


def _make_width_error(data: bytes, offset: int, count: int, width: int, source: str) -> InputError:
    return InputError(
        f"line {_find_line_number(data, offset)} of {source} has {count:,} cells, but most have "
        f"{width:,}: give every row as many cells, with NA for a missing value, "
        "or set dataset.separator"
    )


def _parse_columns(
    data: bytes, start: int, grammar: _Grammar, width: int, source: str
) -> list[pa.Array]:
    names, blanks = list(map(str, range(width))), f"{grammar.separator} \t"
    body = pa.py_buffer(data)[start:]
    if len(body) < limits.MAX_LINE_BYTES and not data.endswith((b"\n", b"\r")):
        body = pa.py_buffer(data[start:] + b"\n")
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(
                column_names=names,
                block_size=limits.MAX_LINE_BYTES + 2,
                use_threads=len(body) > limits.MAX_LINE_BYTES,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=grammar.separator,
                quote_char=grammar.quote or False,
                newlines_in_values=True,
                # In a table of one column, an empty line is an empty cell.
                ignore_empty_lines=width > 1,
                invalid_row_handler=lambda row: "error" if row.text.strip(blanks) else "skip",
            ),
            # Arrow would keep a lookup table of its default markers for each column.
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, TEXT), null_values=[], check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        for offset, cells in grammar.iter_rows(data, start, source):
            if len(cells) != width and any(cells):
                raise _make_width_error(data, offset, len(cells), width, source) from None
        raise
    columns, table = table.columns, None
    # One at a time, so that the table is never in memory twice.
    for index, column in enumerate(columns):
        columns[index] = column.combine_chunks()
    return columns


def _warn_of_quoted_rows(cells: Cells, width: int) -> None:
    """Two unrelated quotes, such as inch marks, make one cell of all the rows between them."""
    for column in cells.columns if width > 1 else ():
        multiline_cells = column.filter(pc.match_substring(column, "\n"))
        rows = multiline_cells.filter(
            pc.greater_equal(pc.count_substring(multiline_cells, cells.separator), width - 1)
        )
        if len(rows):
            cells.warnings.append(
                f"A quoted cell of {cells.source} holds what may be rows, "
                f"{format_values([rows[0].as_py()])}"
                ": set dataset.quote=none if quotes are plain text"
            )


def _read_konect_weighting(data: bytes, source: str) -> bool | None:
    """Return whether a KONECT file's first line declares weights, or None for other files."""
    if not (match := KONECT_HEADER.match(data)):
        return None
    if match[1] == b"bip":
        raise InputError(
            f"{source} is bipartite, and its two node sets reuse the same ids: make them distinct"
        )
    return match[2] != b"unweighted"
