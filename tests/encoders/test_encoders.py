import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from mfp_exp.data.cells import TEXT
from mfp_exp.data.schema import Field, Schema
from mfp_exp.encoders import registry
from mfp_exp.encoders.base import build_field
from mfp_exp.encoders.columns import EncodedValues, RawColumn
from mfp_exp.encoders.numeric import NumericEncoder
from mfp_exp.encoders.registry import fit_column, fit_features, get_encoder, transform_column
from mfp_exp.errors import InputError

nan = np.nan
DATES = [dt.date(2020, 1, 2) + dt.timedelta(30 * month) for month in range(30)]
ISO_DATES = list(map(str, DATES))
GENOTYPES = ["AA"] * 60 + ["Aa"] * 39 + ["aa"]


def build_text(cells, name="v", **settings):
    return RawColumn(name, pa.array(cells, TEXT), "a file", **settings)


def build_typed(values, name="v", dtype=None, **settings):
    array = pa.array(values, dtype)
    array = array.cast(TEXT) if array.type == pa.string() else array
    return RawColumn(name, array, "a frame", type=array.type, **settings)


@pytest.mark.parametrize(
    ("values", "kind", "data"),
    [
        ([2.5, -1.0], "numeric", [2.5, -1]),
        ([7, 3], "numeric", [7, 3]),
        ([dt.date(1970, 1, 3), dt.date(1971, 1, 2)], "date", [2, 366]),
        ([dt.datetime(1970, 1, 2, 6), dt.datetime(1970, 1, 3)], "date", [1.25, 2]),
        ([dt.timedelta(minutes=75), dt.timedelta(seconds=-0.5)], "duration", [4500, -0.5]),
        ([dt.time(1, 15), dt.time(0, 0, 2)], "duration", [4500, 2]),
    ],
)
def test_a_typed_column_round_trips_without_being_rendered(values, kind, data):
    column = build_typed([*values, None])
    fitted = fit_column(column)
    assert fitted.field.kind == kind
    np.testing.assert_array_equal(fitted.data, [*data, nan])
    np.testing.assert_array_equal(transform_column(column, fitted.field).data, fitted.data)
    decoded = get_encoder(fitted.field).inverse_transform(fitted.data[:-1], column.type)
    assert decoded.to_pylist() == values
    assert RawColumn.raw_text.attrname not in vars(column)


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["01:15:00", "26:00:01", "-00:00:30"], [4500, 93601, -30]),
        (["1:15:00", "0:00:01.5"], [4500, 1.5]),
        (["2 days 01:00:00", "-1 days +23:00:00"], [176400, -3600]),
        ([f"08:{minute:02}" for minute in range(30)], 28800 + 60 * np.arange(30)),
    ],
)
def test_durations_as_text_round_trip(cells, seconds):
    fitted = fit_column(build_text(cells))
    np.testing.assert_array_equal(fitted.data, seconds)
    assert get_encoder(fitted.field).inverse_transform(fitted.data, TEXT).to_pylist() == cells


def test_a_few_clock_times_are_categories():
    assert fit_column(build_text(["09:00", "13:30"] * 20)).categories == ("09:00", "13:30")


def test_a_later_value_that_is_no_duration_is_named():
    field = fit_column(build_text(["01:15:00", "00:10:00"])).field
    with pytest.raises(InputError, match="holds durations but also 'DNF'"):
        transform_column(build_text(["01:00:00", "NA", "DNF"]), field)


@pytest.mark.parametrize("categories", [("AA", "Aa", "aa"), ("MS", "Ms"), ("Oslo", "oslo")])
def test_letter_case_separates_typed_categories(categories):
    fitted = fit_column(build_typed(categories))
    assert (fitted.categories, fitted.warnings) == (categories, ())
    later = transform_column(build_text(categories[::-1]), fitted.field)
    assert later.data.tolist() == list(range(len(categories)))[::-1]


def test_letter_case_does_not_separate_typed_yes_and_no():
    assert fit_column(build_typed(["yes", "Yes", "NO", "no"])).data.tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("cells", "categories", "warning"),
    [
        (["Oslo"] * 50 + ["oslo", "Rome"], ("Oslo", "Rome"), None),
        (["NY"] * 50 + ["ny", "CA"], ("CA", "NY"), None),
        (["Male"] * 30 + ["male"] * 20 + ["x"], ("Male", "x"), "read as respellings"),
        (GENOTYPES, ("AA", "Aa", "aa"), "read as different categories"),
        (["AaBB", "AABb"] * 9, ("AABb", "AaBB"), "read as different categories"),
        (["Ms"] * 9 + ["MS"] * 9 + ["Mr"] * 9 + ["mr"], ("Mr", "MS", "Ms"), "'MS', 'Ms', which"),
    ],
)
def test_a_text_file_merges_typos_and_reports_frequent_case_variants(cells, categories, warning):
    fitted = fit_column(build_text(cells))
    assert fitted.categories == categories
    assert not np.isnan(fitted.data).any()
    assert [warning in message for message in fitted.warnings] == ([True] if warning else [])


def test_a_truncated_category_does_not_become_its_case_variant():
    cells = [f"c{index}" for index in range(256)] * 3 + ["C0"]
    features = fit_features(fit_column(build_typed(cells)))
    assert features.data[-1] == transform_column(build_typed(["C0"]), features.field).data[0] == -1


def test_a_format_1_field_matches_a_typed_value_in_any_letter_case():
    saved = {"name": "v", "kind": "categorical", "categories": ["AA", "Ms"]}
    (field,) = Schema.from_dict({"features": [saved], "label": None}).features
    assert transform_column(build_typed(["aa", "MS"]), field).data.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("values", "categories"),
    [
        ([Decimal("1.125"), Decimal("1.5")], ("1.125", "1.5")),
        ([dt.timedelta(0), dt.timedelta(1)], ("0:00:00", "1 day, 0:00:00")),
    ],
)
def test_a_format_1_category_matches_its_typed_value(values, categories):
    field = Field("v", "categorical", categories)
    assert transform_column(build_typed(values), field).data.tolist() == [0, 1]


@pytest.mark.parametrize(("is_parquet", "expected"), [(False, 2), (True, 2000)])
def test_a_format_1_field_reads_a_duration_in_its_fitted_unit(is_parquet, expected):
    column = build_typed([2000], dtype=pa.duration("ms"), is_parquet=is_parquet)
    assert transform_column(column, Field("v", "numeric")).data.tolist() == [expected]


@pytest.mark.parametrize(
    ("name", "kind"),
    [("rank", "numeric"), ("year", "numeric"), ("user_id", "id-like"), ("row_no", "id-like")],
)
def test_consecutive_integers_are_ids_only_under_the_name_of_one(name, kind):
    assert fit_column(build_typed(range(1, 101), name)).field.kind == kind


@pytest.mark.parametrize(
    ("template", "distinct_count", "kind"),
    [
        ("Firm {} Ltd", 250, "categorical"),
        ("user{}@example.org", 390, "id-like"),
        ("the parcel was {} days late again", 250, "free text"),
    ],
)
def test_short_values_that_repeat_are_categories(template, distinct_count, kind):
    cells = [template.format(row % distinct_count) for row in range(400)]
    assert fit_column(build_text(cells)).field.kind == kind


@pytest.fixture(params=["9999-12-31", "1900-01-01", "0001-01-01", "2099-12-31"])
def date_sentinel(request):
    return request.param


@pytest.fixture(params=["text", "typed"])
def sentinel_column(request, date_sentinel):
    """A date column that starts with `date_sentinel` and a missing value."""
    if request.param == "typed":
        return build_typed([dt.date.fromisoformat(date_sentinel), None, *DATES])
    return build_text([date_sentinel, "", *ISO_DATES])


def test_a_date_sentinel_is_named_in_a_warning(date_sentinel, sentinel_column):
    assert f"{date_sentinel!r} in 1 cell(s)" in fit_column(sentinel_column).warnings[0]


def test_a_date_sentinel_is_neither_observed_nor_missing(sentinel_column):
    fitted = fit_column(sentinel_column)
    assert np.isnan(fitted.data[:3]).tolist() == [True, True, False]
    assert fitted.missing_mask[:3].tolist() == [False, True, False]


def test_a_stored_schema_keeps_a_date_sentinel(sentinel_column):
    fitted = fit_column(sentinel_column)
    stored = json.loads(json.dumps(Schema((fitted.field,)).to_dict()))
    later = transform_column(sentinel_column, Schema.from_dict(stored).features[0])
    np.testing.assert_array_equal(later.data, fitted.data)


def test_a_date_sentinel_is_detected_in_a_later_table():
    field = fit_column(build_text(ISO_DATES)).field
    later = transform_column(build_text(["9999-12-31", "1970-01-02"]), field)
    np.testing.assert_array_equal(later.data, [nan, 1])
    assert "'9999-12-31' in 1 cell(s)" in later.warnings[0]


def test_a_format_1_field_reads_a_date_sentinel_as_a_date():
    later = transform_column(build_text(["9999-12-31"]), Field("v", "date", date_format="%Y-%m-%d"))
    assert later.data.tolist() == [(dt.date.max - dt.date(1970, 1, 1)).days]


def test_a_plausible_first_of_january_is_no_sentinel():
    assert not np.isnan(fit_column(build_text(["2015-01-01", *ISO_DATES])).data).any()


def test_not_missing_keeps_a_date_sentinel():
    column = build_text(["9999-12-31", *ISO_DATES], not_missing=("9999-12-31",))
    assert fit_column(column).data[0] == (dt.date.max - dt.date(1970, 1, 1)).days


def test_a_date_marker_covers_any_time_of_that_day():
    values = [dt.datetime(9999, 12, 31, 23, 59), dt.datetime(2020, 1, 1, 8)]
    fitted = fit_column(build_typed(values, missing=("9999-12-31",)))
    assert (fitted.missing_mask.tolist(), fitted.warnings) == ([True, False], ())


def test_float32_keeps_its_decimals_and_matches_a_marker():
    column = build_typed([0.1, 2.3, -99.9], dtype=pa.float32(), missing=("-99.9",))
    np.testing.assert_array_equal(fit_column(column).data, [0.1, 2.3, nan])


@pytest.mark.parametrize(("mean", "scale"), [(0, 1), (1e6, 1), (0, 1e-30), (-1e37, 1e36)])
def test_fitted_moments_match_numpy_in_any_row_order(mean, scale):
    values = np.random.default_rng(0).normal(mean, scale, 5000).astype(np.float32).astype(float)
    values[::7] = nan
    forward, backward = (
        fit_features(fit_column(build_typed(rows), "numeric")).field
        for rows in (values, values[::-1])
    )
    assert forward == backward
    expected = np.nanmean(values), np.nanstd(values)
    np.testing.assert_allclose((forward.mean, forward.deviation), expected, rtol=1e-11)


@pytest.mark.parametrize("value", [0.0, 0.1, -7e20])
def test_a_constant_column_has_a_deviation_of_1(value):
    field = fit_features(fit_column(build_typed([value] * 1000 + [None]), "numeric")).field
    assert (field.mean, field.deviation) == (float(np.float32(value)), 1)


def test_a_typed_infinity_is_named():
    with pytest.raises(InputError, match="holds numbers but also 'inf'"):
        fit_column(build_typed([1.5, np.inf]))


def test_a_number_beyond_float32_is_rejected():
    with pytest.raises(InputError, match=r"beyond 3\.4e38"):
        fit_features(fit_column(build_typed([1.5, -1e60])))


@pytest.mark.parametrize(
    ("field", "cells", "expected"),
    [
        (Field("v", "numeric"), ["1.5", "2,5", "1,250", "x", "inf"], [1.5, 2.5, nan, nan, nan]),
        (Field("v", "date"), ["1970-01-03", "13/01/1970", "01/02/1970", "x"], [2, 12, nan, nan]),
        (Field("v", "duration"), ["0:01:00", "x"], [60, nan]),
        (Field("v", "categorical", ("b", "NA")), ["NA", "B", "c"], [1, 0, nan]),
    ],
)
def test_a_declared_field_reads_each_cell_by_itself(field, cells, expected):
    encoder = get_encoder(field)
    np.testing.assert_array_equal(encoder.transform_cells(build_text(cells)), expected)
    separate = [encoder.transform_cells(build_text([cell]))[0] for cell in cells]
    np.testing.assert_array_equal(separate, expected)


def test_a_new_column_type_needs_only_a_class_and_a_registration(monkeypatch):
    class HexEncoder(NumericEncoder):
        kind = "hex"

        @classmethod
        def fit(cls, column, requested_kind):
            return cls(build_field(column, cls.kind)).transform(column)

        def transform(self, column):
            return EncodedValues(
                self.field, np.array([float.fromhex(str(cell)) for cell in column.text])
            )

    monkeypatch.setattr(registry, "ENCODERS", {"hex": HexEncoder} | registry.ENCODERS)
    features = fit_features(fit_column(build_text(["0x10", "0x20"])))
    assert (features.is_usable, features.field.mean) == (True, 24)
    assert transform_column(build_text(["0xff"]), features.field).data.tolist() == [255]
