import numpy as np
import pandas as pd
import pytest

from mfp_exp.encoders.registry import get_encoder
from mfp_exp.errors import InputError
from mfp_exp.imputation.columns import FeatureEncoder, ImputationColumn
from mfp_exp.io.imputed_tables import build_imputed_text
from mfp_exp.io.load import from_files, from_frames

nan = np.nan
AGES = [str(20 + number % 7) for number in range(30)]
POSTCODES = [f"0{2100 + number % 40}" for number in range(50)]


@pytest.fixture
def read_column(tmp_path):
    def read(cells, separator=",", **options):
        nodes, edges = tmp_path / "nodes.csv", tmp_path / "edges.csv"
        frame = pd.DataFrame({"id": [f"n{number}" for number in range(len(cells))], "v": cells})
        frame.to_csv(nodes, index=False, sep=separator)
        edges.write_text("n0,n1\n")
        return from_files(nodes, edges, id="id", **options)

    return read


def impute_mean(graph):
    values = graph.table.encoded_columns["v"]
    step = get_encoder(values.field).get_step(values.data)
    mean = FeatureEncoder.fit(ImputationColumn(values.data, step=step)).round_and_clip(
        np.nanmean(values.data)
    )
    imputed = {"v": (values, np.full(values.missing_mask.sum(), mean))}
    return build_imputed_text(graph.table, imputed)["v"].tolist()


# The cells of a column, their numeric values, and the text of their imputed mean.
FORMATTED_COLUMNS = [
    (["$1,200.50", "($30.50)", "-$3"], [1200.5, -30.5, -3], "389"),
    (["$1,200", "$800"], [1200, 800], "1000"),
    (["1.200,50 €", "3 €"], [1200.5, 3], "601,75"),
    (["100 200 300", " 5 "], [100200300, 5], "50100152"),
    (["1", "2.0", "2"], [1, 2, 2], "2"),
    (["1700000000000123", "1700000000000127"], [1.7e15, 1.7e15], "1700000000000125"),
    (["2024-02-27", "2024-03-02"], [0, 4], "2024-02-29"),
    (["13/01/2024", "3/2/2024", "04/02/2024"], [0, 21, 22], "27/01/2024"),
    (["1/13/24 6:00 PM", "1/14/24"], [0.75, 1], "01/13/24 09:00 PM"),
    (["Jan 5, 2024", "Jan 9, 2024"], [0, 4], "Jan 07, 2024"),
    (["5 May 2024", "4 June 2024"], [0, 30], "20 May 2024"),
    (["2024-01-01T12:00:00Z", "2024-01-02T00:00:00Z"], [0.5, 1], "2024-01-01T18:00:00Z"),
    (["2024-01-01 14:00+02:00", "2024-01-02 00:00Z"], [0.5, 1], "2024-01-01 18:00+00:00"),
]


@pytest.mark.parametrize(("cells", "numbers"), [case[:2] for case in FORMATTED_COLUMNS])
def test_formatted_cells_are_parsed_as_numbers(read_column, cells, numbers):
    np.testing.assert_allclose(read_column([*cells, ""]).x[:, 0], [*numbers, nan])


@pytest.mark.parametrize(("cells", "imputed"), [case[::2] for case in FORMATTED_COLUMNS])
def test_an_imputed_column_keeps_its_format(read_column, cells, imputed):
    assert impute_mean(read_column([*cells, ""])) == [*cells, imputed]


def test_only_a_decimal_comma_is_rewritten(read_column):
    assert impute_mean(read_column(["1.200,5", "3,5", ""], ";")) == ["1200.5", "3.5", "602"]
    assert impute_mean(read_column(["1 200", "4", ""], ";")) == ["1 200", "4", "602"]


@pytest.mark.parametrize(
    "cells",
    [
        ["02139", "10001"],
        ["010.200.300.401", "100.200.300.402"],
        ["1.2.10", "1.3.10"],
        ["EU", "NA"],
    ],
)
def test_codes_are_categories(read_column, cells):
    assert sorted(read_column([*cells, "", *cells]).columns[0].categories) == cells


def test_many_distinct_postcodes_are_categories(read_column):
    assert read_column(POSTCODES).columns[0].width == 40


def test_postcodes_can_be_declared_numeric(read_column):
    assert read_column(POSTCODES, numeric=["v"]).x[1].tolist() == [2101]


def test_na_is_missing_unless_it_may_be_a_code(read_column):
    def count_missing(*arguments, **options):
        return int(np.isnan(read_column(*arguments, **options).x[:, 0]).sum())

    assert (
        count_missing(["Oslo", "NA"])
        == count_missing(["YES", "NO", "NA"])
        == count_missing(["LOW", "NA"])
        == 1
    )
    assert (
        count_missing(["EMEA", "NA"]) == count_missing(["Oslo", "null"], not_missing=["null"]) == 0
    )
    assert count_missing(["EU", "NA"], missing=["NA"]) == 1


def test_na_among_label_codes_is_a_class(read_column):
    graph = read_column(["EU", "NA", ""], label="v")
    assert (graph.class_names.tolist(), len(graph.warnings)) == (["EU", "NA"], 1)


def test_typed_text_is_never_missing(tmp_path):
    nodes, edges = pd.DataFrame({"v": ["null", "NA", None]}), pd.DataFrame([[0, 1]])
    nodes.to_parquet(tmp_path / "n.parquet")
    edges.to_csv(tmp_path / "e.csv", index=False, header=False)
    for graph in (
        from_frames(nodes, edges),
        from_files(tmp_path / "n.parquet", tmp_path / "e.csv"),
    ):
        np.testing.assert_array_equal(graph.x, [[0, 1], [1, 0], [nan, nan]])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["?"] * 8 + ["1.5"], r"numbers but also '\?'"),
        (["refused"] * 40 + [str(number) for number in range(12)], "numbers but also 'refused'"),
        (["2024-01-01", "2024-02-30", "2024-03-01"], "dates but also '2024-02-30'"),
        (["13/01/2024", "01/13/2024"], "dates but also"),
        (["01/02/2024", "03/04/2024"], r"'01/02/2024'.* dates=day_first"),
        (["$5", "€6"], "mixes the currencies"),
    ],
)
def test_an_unclear_column_is_rejected(read_column, cells, message):
    with pytest.raises(InputError, match=message):
        read_column(cells)


parametrize_date_order = pytest.mark.parametrize(
    ("order", "days"), [("day_first", 1), ("month_first", 31)]
)


@parametrize_date_order
def test_the_dates_setting_resolves_an_ambiguous_date(read_column, order, days):
    assert read_column(["01/01/2024", "02/01/2024"], dates=order).x[1, 0] == days


@parametrize_date_order
def test_a_schema_keeps_the_date_order(read_column, order, days):
    schema = read_column(["01/01/2024", "02/01/2024"], dates=order).schema
    assert read_column(["02/01/2024", ""], schema=schema).x[0, 0] == days


parametrize_sentinel = pytest.mark.parametrize(
    "cell", [str(-(2**63)), "2147483647", "-999", "-3.4028235e+38"]
)


@parametrize_sentinel
def test_imputation_ignores_a_sentinel(read_column, cell):
    assert impute_mean(read_column([cell, "", *AGES]))[:2] == [cell, "23"]


@parametrize_sentinel
def test_a_sentinel_is_named_in_a_warning(read_column, cell):
    graph = read_column([cell, "", *AGES])
    assert f"{cell!r} in 1 cell(s), first in data row 1" in graph.warnings[0]


@parametrize_sentinel
def test_a_fitted_sentinel_is_missing_in_a_later_table(read_column, cell):
    schema = read_column([cell, "", *AGES]).schema
    assert np.isnan(read_column([cell, "21"], schema=schema).x[0, 0])


def test_a_large_value_is_not_a_sentinel(read_column):
    assert (
        read_column(["999", "400", *AGES]).x[0, 0]
        == read_column(["999", *AGES], not_missing=[999]).x[0, 0]
        == 999
    )


def test_every_pandas_type_is_read():
    nodes = pd.DataFrame(
        {
            "cut": pd.cut([1, 15, nan], [0, 10, 20]),
            "sparse": pd.arrays.SparseArray([2.5, nan, 3]),
            "nullable": pd.array([2, None, 3], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "when": pd.to_datetime(["2024-01-01 13:00", None, "2024-01-02 01:00"]).tz_localize(
                "CET"
            ),
            "wait": pd.to_timedelta([2, None, 3], "s"),
            "month": pd.PeriodIndex(["2024-01", None, "2024-02"], freq="M"),
            "mixed": [2, None, "3.5"],
        }
    )
    expected = [
        [1, 0, 2.5, 2, 1, 0.5, 2, 0, 2],
        [0, 1, *[nan] * 7],
        [nan, nan, 3, 3, 0, 1, 3, 31, 3.5],
    ]
    np.testing.assert_array_equal(from_frames(nodes, pd.DataFrame([[0, 1]])).x, expected)
