import csv
from random import Random

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from oracles import write_tables

from mfp_exp.errors import InputError
from mfp_exp.io.load import from_files, from_frames
from mfp_exp.privacy.declarations import DomainSpec, apply_declarations
from mfp_exp.privacy.mechanism import answer_queries, plan_column_queries

DECLARED = DomainSpec(bounds={"income": [0, 2000]}, categories={"area": ["EU", "NA", "AS"]})
DATED = DomainSpec(bounds={"income": ["2000-01-01", "2030-01-01"]})
CELLS = st.sampled_from(
    [
        *("", "NA", "EU", "eu", "?", "income", "area", "Total", "007", "inf", "1e99", "-999"),
        *("1.250", "1,250", "1.250,5", "1,250.5", "2,5", "$3", "€4", "01/02/2024", "5 kg"),
        *("a,b,c,d,e", "a;b;c;d", "a|b|c|d", "a\tb\tc\td", '"', "two\nlines", "# note"),
        *("13/02/2024", "02/13/2024", "2024-02-01", "2024-02-01T10:00:00.123456789", "1 Feb 2024"),
    ]
)
ROWS = st.tuples(CELLS, CELLS, CELLS)


def simulate_release(directory, rows, separator, with_ids, declarations):
    """Return the values and reports under fixed randomness, and a release's other inputs."""
    nodes, edges = write_tables(directory, "", "0,1\n")
    table = [("income", "area", "undeclared"), *rows]
    if with_ids:
        table = [(name, *row) for name, row in zip(["id", *range(len(rows))], table, strict=True)]
    with nodes.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(table)
    declared = apply_declarations(
        from_files(nodes, edges, id="id" if with_ids else None, private=True), declarations
    )
    graph, attributes = declared.graph, declared.domain.attributes
    queries = plan_column_queries(attributes, np.ones(len(attributes)), 9)
    reports = np.empty((len(rows), len(queries)))
    answer_queries(
        graph.x, [attribute.features for attribute in attributes], queries, reports, Random(0)
    )
    metadata = graph.columns, graph.ids.tolist(), declared.left_out, queries
    return np.hstack([graph.x, reports]), metadata


@settings(max_examples=70)
@given(
    st.lists(ROWS, min_size=2, max_size=4),
    ROWS,
    st.integers(0, 3),
    st.sampled_from(",;\t|"),
    st.booleans(),
    st.sampled_from([DECLARED, DATED]),
)
@example([("1.250", "EU", "")] * 3, ("1.250,5", "EU", ""), 2, "\t", True, DECLARED)
@example([("1", "EU", "")] * 3, ("", "", ""), 2, ",", False, DECLARED)
@example([("1", "EU", "")] * 3, ("income", "area", "undeclared"), 2, ",", False, DECLARED)
@example([("01/02/2024", "", "")] * 3, ("13/02/2024", "", ""), 2, ",", True, DATED)
def test_changing_one_row_changes_nothing_else(
    tmp_path, rows, row, index, separator, with_ids, declarations
):
    index %= len(rows)
    changed = [*rows[:index], row, *rows[index + 1 :]]
    before, after = (
        simulate_release(tmp_path, table, separator, with_ids, declarations)
        for table in (rows, changed)
    )
    np.testing.assert_array_equal(np.delete(before[0], index, 0), np.delete(after[0], index, 0))
    assert before[1] == after[1]


@pytest.mark.parametrize(
    ("decimal", "expected"), [(None, [2.5, np.nan, 1250.5]), ("comma", [2.5, 1250, 1250.5])]
)
def test_each_private_cell_is_parsed_independently(tmp_path, decimal, expected):
    files = write_tables(tmp_path, "income;area\n2,5;NA\n1.250;eu\n1.250,5;Mars\n", "0,1\n")
    graph = apply_declarations(from_files(*files, private=True, decimal=decimal), DECLARED).graph
    np.testing.assert_array_equal(graph.x[:, 0], expected)
    np.testing.assert_array_equal(graph.x[:, 1:], [[0, 1, 0], [1, 0, 0], [np.nan] * 3])
    assert len(graph.warnings) == 1 + (decimal is None)
    assert "Mars" not in str(graph.warnings)


def test_a_decimal_point_among_decimal_commas_gets_a_warning(tmp_path):
    files = write_tables(tmp_path, 'income,area\n"2,5",EU\n1.250,EU\n', "0,1\n")
    (warning,) = apply_declarations(from_files(*files, private=True), DECLARED).graph.warnings
    assert "has decimal commas" in warning


@pytest.mark.parametrize(("order", "ambiguous_value"), [(None, np.nan), ("month_first", 19724)])
def test_each_private_date_is_parsed_independently(tmp_path, order, ambiguous_value):
    cells = "2024-02-01\n1 Feb 2024\n01/02/2024\n02/13/2024\n2024-02-01 12:00\nsoon\n"
    files = write_tables(tmp_path, "income\n" + cells, "0,1\n")
    declared = apply_declarations(from_files(*files, private=True, dates=order), DATED)
    expected = [19754, 19754, ambiguous_value, 19766, 19754.5, np.nan]
    np.testing.assert_array_equal(declared.graph.x[:, 0], expected)
    assert declared.domain.attributes[0].bounds == (10957, 21915)


def test_declared_categories_may_differ_only_in_case(tmp_path):
    files = write_tables(tmp_path, "genotype\nAa\naa\nAA\naA\n", "0,1\n")
    declarations = DomainSpec(categories={"genotype": ["AA", "Aa", "aa"]})
    x = apply_declarations(from_files(*files, private=True), declarations).graph.x
    np.testing.assert_array_equal(x, [[0, 1, 0], [0, 0, 1], [1, 0, 0], [np.nan] * 3])


def test_a_public_column_with_one_category_is_its_indicator(tmp_path):
    files = write_tables(tmp_path, "country,other\nPeru,1\n,2\nPeru,3\n", "0,1\n")
    x = apply_declarations(from_files(*files, private=True), DomainSpec(public=["country"])).graph.x
    np.testing.assert_array_equal(x[:, 0], [1, np.nan, 1])


def test_many_declared_categories_are_stored_as_codes():
    codes = np.arange(20_000) % 500
    edges = pd.DataFrame({"source": [0], "target": [1]})
    graph = from_frames(pd.DataFrame({"shop": codes}), edges, private=True)
    x = apply_declarations(graph, DomainSpec(categories={"shop": range(500)})).graph.x
    assert x.nbytes == 4 * len(codes)
    np.testing.assert_array_equal(x[:1000], np.eye(500)[codes[:1000]])


def test_an_error_names_the_estimators_keyword(tmp_path):
    graph = from_files(*write_tables(tmp_path, "age\n30\n40\n", "0,1\n"), private=True)
    with pytest.raises(InputError, match=r"^bounds of 'age' must be .* got \[9, 0\]"):
        apply_declarations(graph, DomainSpec(bounds={"age": [9, 0]}))


def test_indicator_columns_make_one_category(tmp_path):
    files = write_tables(tmp_path, "a,b,c,d\n1,0,0,5\n0,0,1,6\n1,1,0,7\n0,,0,8\n", "0,1\n")
    declarations = DomainSpec(bounds=[0, 9], categories={"kind": ["a", "b", "c"]})
    declared = apply_declarations(from_files(*files, private=True), declarations)
    expected = [[5, 1, 0, 0], [6, 0, 0, 1], [7, *[np.nan] * 3], [8, *[np.nan] * 3]]
    np.testing.assert_array_equal(declared.graph.x, expected)
    assert [attribute.categories for attribute in declared.domain.attributes] == [
        None,
        ("a", "b", "c"),
    ]
    assert declared.left_out == []
