"""Whatever pandas or `csv` writes comes back equal, or is rejected with its cause."""

import csv
import io

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from mfp_exp.errors import InputError
from mfp_exp.io.imputed_tables import build_imputed_text
from mfp_exp.io.load import from_files
from mfp_exp.io.spreadsheet import write_csv

EXAMPLES = 100
TEXT = st.text("ab1 0.,;|\t\n\r\"'\\#%-é$/", max_size=6)
CELLS = st.sampled_from(["", "NA", "007", "1,5", "2.50", "01/02/2024", "a b", "#x"]) | TEXT
DIALECTS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t| "),
        "lineterminator": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
        "quotechar": st.sampled_from('"""\''),
    }
)


@st.composite
def tables(draw):
    endings = draw(st.lists(st.just("") | TEXT, min_size=1, max_size=4))
    names = [f"c{index}{ending}".strip() for index, ending in enumerate(endings)]
    rows = draw(st.lists(st.tuples(*[CELLS] * len(names)), min_size=2, max_size=6))
    return [["id", *names], *([f"n{number}", *row] for number, row in enumerate(rows))]


def write_text_table(rows, dialect, with_pandas):
    if with_pandas:
        options = {name: value for name, value in dialect.items() if name != "delimiter"}
        frame = pd.DataFrame(rows[1:], columns=rows[0], dtype=object)
        return frame.to_csv(index=False, sep=dialect["delimiter"], **options)
    text = io.StringIO(newline="")
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@settings(max_examples=EXAMPLES)
@given(tables(), DIALECTS, st.booleans())
def test_a_table_comes_back_equal_or_is_rejected_by_name(tmp_path, rows, dialect, with_pandas):
    text = write_text_table(rows, dialect, with_pandas)
    nodes, edges = tmp_path / "nodes.txt", tmp_path / "edges.txt"
    nodes.write_text(text, "utf-8", newline="")
    edges.write_text("n0,n1\n")
    # Some Pythons leave a line break unquoted, and then the file itself says something else.
    if list(csv.reader(io.StringIO(text, newline=""), **dialect)) != rows:
        return
    # Where blanks separate the cells, a tab is a blank too.
    if dialect["delimiter"] == " " and "\t" in text:
        return
    try:
        graph = from_files(nodes, edges, id="id", private=True, quote=dialect["quotechar"])
    except InputError as error:
        assert str(nodes) in str(error) and "\n" not in str(error)
        # Between blanks, an empty cell cannot be seen.
        assert dialect["delimiter"] == " "
    else:
        actual = build_imputed_text(graph.table, {})
        assert [list(actual), *actual.to_numpy().tolist()] == rows


@settings(max_examples=EXAMPLES)
@given(
    st.lists(
        CELLS | st.from_regex(r"[-($]?\d{1,4}([-/.,: ]\d{1,4}){0,3}", fullmatch=True),
        min_size=2,
        max_size=5,
    )
)
def test_any_column_is_read_or_rejected_and_its_schema_reads_it_alike(tmp_path, cells):
    nodes, edges = tmp_path / "nodes.csv", tmp_path / "edges.csv"
    frame = pd.DataFrame({"id": [f"n{number}" for number in range(len(cells))], "v": cells})
    frame.to_csv(nodes, index=False, lineterminator="\r\n")
    edges.write_text("n0,n1\n")
    try:
        graph = from_files(nodes, edges, id="id")
    except InputError as error:
        assert "column 'v'" in str(error) and "\n" not in str(error)
    else:
        assert from_files(nodes, edges, schema=graph.schema).x.tobytes() == graph.x.tobytes()


@given(st.lists(st.text('ab,"\r\n ', max_size=4), min_size=1, max_size=4))
def test_written_text_reads_back(tmp_path, cells):
    write_csv(
        tmp_path / "out.csv", pd.DataFrame({"id": "n", "v": [f"x{value}" for value in cells]})
    )
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row[1:] for row in csv.reader(file)] == [["v"], *([f"x{value}"] for value in cells)]
