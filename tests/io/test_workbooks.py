import openpyxl
import pytest
from oracles import write_tables

from mfp_exp.errors import InputError
from mfp_exp.io.load import from_files

BODY = [["a", 1, 2, 3, 4], ["b", 5, 6, 7, 8]]
TWO_ROW_NAMES = ["id", "Before mass", "Before pulse", "After mass", "After pulse"]


def read_workbook(directory, rows, merges=(), **options):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for merge in merges:
        workbook.active.merge_cells(merge)
    hidden_sheet = workbook.create_sheet("Lookup", 0)
    hidden_sheet.append(["id", "code"])
    hidden_sheet.sheet_state = "hidden"
    workbook.active = 1
    workbook.save(directory / "nodes.xlsx")
    edges = write_tables(directory, "", "a,b\n")[1]
    graph = from_files(directory / "nodes.xlsx", edges, id="id", **options)
    return {name: column.text.to_pylist() for name, column in graph.table.raw_columns.items()}


def test_the_first_visible_sheet_is_read(tmp_path):
    columns = read_workbook(tmp_path, [["id", "x"], ["a", 1], ["b", 2.5]])
    assert columns == {"id": ["a", "b"], "x": ["1", "2.5"]}


def test_a_merged_value_fills_the_cells_that_it_covers(tmp_path):
    rows = [["Staff"], ["id", "team", "x"], ["a", "red", 1], ["b"], ["c", None, 3]]
    columns = read_workbook(tmp_path, rows, ["A1:C1", "B3:B4"])
    assert (columns["team"], columns["x"]) == (["red", "red", ""], ["1", "", "3"])


def test_a_private_value_merged_across_nodes_is_rejected(tmp_path):
    with pytest.raises(InputError, match="merged across rows 2 to 3"):
        read_workbook(tmp_path, [["id", "team"], ["a", "red"], ["b"]], ["B2:B3"], private=True)


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize(
    ("titles", "id_cells", "merges"),
    [
        ([], ["id", None], ["A1:A2", "B1:C1", "D1:E1"]),
        ([], ["id", None], ["B1:C1", "D1:E1"]),
        ([], [None, "id"], ["B1:C1", "D1:E1"]),
        ([["Trial"]], ["id", None], ["A1:E1", "A2:A3", "B2:C2", "D2:E2"]),
    ],
)
def test_a_merged_header_of_two_rows_is_joined(tmp_path, titles, id_cells, merges, private):
    header = [[id_cells[0], "Before", None, "After"], [id_cells[1], *["mass", "pulse"] * 2]]
    columns = read_workbook(tmp_path, [*titles, *header, *BODY], merges, private=private)
    assert (list(columns), columns["After mass"]) == (TWO_ROW_NAMES, ["3", "7"])


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["age", "p"], ["age", "p"]), (["age", "age"], ["Person age", "Scores age"])],
)
def test_groups_from_the_first_column_on_prefix_only_repeated_names(tmp_path, names, expected):
    header = [["Person", None, "Scores"], ["id", *names, "q", "r"]]
    columns = read_workbook(tmp_path, [*header, *BODY], ["A1:B1", "C1:E1"])
    assert (list(columns), columns["id"]) == (["id", *expected, "q", "r"], ["a", "b"])


def test_cells_merged_only_for_width_stay_one_column(tmp_path):
    rows = [["id", "note", None, "x"], ["a", "p", None, 1], ["b", "q", None, 2]]
    columns = read_workbook(tmp_path, rows, ["B1:C1", "B2:C2", "B3:C3"])
    assert columns == {"id": ["a", "b"], "note": ["p", "q"], "x": ["1", "2"]}


def test_a_merged_name_with_no_second_row_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"'Before' of .* is merged across columns"):
        read_workbook(tmp_path, [["id", "Before", None, "p", "q"], *BODY], ["B1:C1"])
