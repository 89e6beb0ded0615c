"""Dates and timestamps as days since 1970, and back."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import TEXT, match_regex
from mfp_exp.encoders.number_formats import MIN_SENTINEL_SAMPLE, find_outlying_extremes

SECOND = 1 / 86_400
_FIRST_DAY, _YEAR_9999 = np.array(["0001-01-01", "9999-01-01"], "datetime64[D]").astype(int)
# Of Excel, pandas, 32-bit Unix time and SQL Server's smalldatetime.
_TYPE_LIMITS = ("1899-12-30", "1677-09-21", "2262-04-11", "2038-01-19", "2079-06-06")
_TIME = r"(?P<time>[T ]\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?(?P<half> [AaPp][Mm])?)?"
_ZONE = r"(?P<zone>Z| UTC| ?[+-]\d\d:?\d\d)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
_DAYS = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d|(?:19|20)\d\d-[01]\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
DATE_PATTERN = rf"^(?P<day>{_DAYS}){_TIME}{_ZONE}$"
_DAY_FORMATS = (
    *(mark.join(("%Y", "%m", "%d")) for mark in "-/."),
    *(mark.join(parts) for mark in "/.-" for parts in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *("%d/%m/%y", "%m/%d/%y", "%Y-%m"),
    *(
        mark.join(("%d", month, year))
        for mark, month, year in product(" -", ("%b", "%B"), ("%Y", "%y"))
    ),
    *(f"{month} %d{comma} %Y" for month, comma in product(("%b", "%B"), (",", ""))),
)


def list_formats(text: pa.Array, order: str | None) -> list[str]:
    """Return the formats that fit the longest value of `text`, all of which match `DATE_PATTERN`.

    `order`, "day_first" or "month_first", chooses between two that differ in that.
    """
    lengths = pc.binary_length(text)
    longest = pc.max(text.filter(pc.equal(lengths, pc.max(lengths)))).as_py()
    parts = re.fullmatch(DATE_PATTERN, longest)
    assert parts
    time = ""
    if parts["time"]:
        time = parts["time"][0] + ("%I:%M" if parts["half"] else "%H:%M")
        time += ":%S" * bool(parts["seconds"]) + ".%f" * bool(parts["fraction"])
        time += " %p" * bool(parts["half"])
    zone = parts["zone"] or ""
    time += zone if zone in ("", "Z", " UTC") else " " * zone.startswith(" ") + "%z"
    # Any digits will do, so that one impossible date does not hide the column's format.
    example = re.sub(r"\d+", lambda match: "2001" if len(match[0]) == 4 else "01", parts["day"])
    days = [day for day in _DAY_FORMATS if pd.notna(_parse_timestamps([example], day)[0])]
    if order and len(days) == 2 and days[1].startswith("%m"):
        days = [days[order == "month_first"]]
    return [day + time for day in days]


def parse_days(text: pa.Array, date_format: str) -> np.ndarray:
    """Return days since 1970, or NaN where a cell does not fit. A zone is converted to UTC."""
    cells = text.to_numpy(zero_copy_only=False)
    days = np.full(len(cells), np.nan)
    # Spreadsheets leave out the time at midnight, and ISO 8601 has many precisions.
    formats = [date_format, re.sub(r"[T ]%[HI].*", "", date_format)]
    formats += ["ISO8601"] * date_format.startswith("%Y-%m-%d")
    is_pending = match_regex(text, DATE_PATTERN)
    for candidate in dict.fromkeys(formats):
        timestamps = _parse_timestamps(cells[is_pending], candidate).tz_localize(None)
        days[is_pending] = convert_to_days(timestamps.to_numpy())
        is_pending &= np.isnan(days)
    return days


def parse_each_date(text: pa.Array, order: str | None = None) -> np.ndarray:
    """Return days since 1970, with each cell's format inferred from that cell alone.

    A cell is NaN if it is no date, or if its day and month could be swapped and `order` is None.
    """
    days, date_indices = np.full(len(text), np.nan), np.flatnonzero(match_regex(text, DATE_PATTERN))
    patterns = pc.replace_substring_regex(text.take(date_indices), r"\d", "0").dictionary_encode()
    for pattern_index in range(len(patterns.dictionary)):
        indices = date_indices[patterns.indices.to_numpy() == pattern_index]
        group = text.take(indices)
        if parsed := [parse_days(group, candidate) for candidate in list_formats(group, order)]:
            earliest, latest = np.fmin.reduce(parsed), np.fmax.reduce(parsed)
            days[indices] = np.where(earliest == latest, earliest, np.nan)
    return days


def convert_to_days(timestamps: np.ndarray) -> np.ndarray:
    """Return datetime64 values as float64 days since 1970, with NaN for NaT."""
    return (timestamps.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def choose_iso_format(values: pa.Array) -> str:
    """Return the shortest ISO 8601 format that holds the typed dates or timestamps `values`."""
    zone = "Z" if getattr(values.type, "tz", None) else ""
    timestamps = values.drop_null().to_numpy(zero_copy_only=False)
    if not zone and (timestamps == timestamps.astype("datetime64[D]")).all():
        return "%Y-%m-%d"
    has_fraction = (timestamps != timestamps.astype("datetime64[s]")).any()
    return "%Y-%m-%d %H:%M:%S" + (".%f" if has_fraction else "") + zone


def find_sentinels(days: np.ndarray) -> list[float]:
    """Return the days that stand for no date, such as 9999-12-31 or 1900-01-01.

    Such a day is a year's first or last, or a type's limit, and lies far from the other `days`.
    """
    observed = np.floor(days[~np.isnan(days)])
    if not (_may_be_sentinel(observed.min()) or _may_be_sentinel(observed.max())):
        return []
    limits = find_calendar_limits(observed)
    observed = observed[~np.isin(observed, limits)]
    if len(observed) < MIN_SENTINEL_SAMPLE:
        return limits if len(observed) else []
    outliers, has_spread = find_outlying_extremes(observed, _may_be_sentinel, lambda *_: 365)
    return limits + outliers * has_spread


def find_calendar_limits(days: np.ndarray) -> list[float]:
    """Return the distinct `days` that are sentinels in any column: 0001-01-01, or in 9999."""
    return np.unique(np.floor(days[(days < _FIRST_DAY + 1) | (days >= _YEAR_9999)])).tolist()


def get_resolution(date_format: str) -> float:
    """Return the smallest difference that `date_format` shows, in days."""
    return SECOND if "%S" in date_format else 60 * SECOND if "%M" in date_format else 1


def convert_to_timestamps(days: np.ndarray) -> pd.DatetimeIndex:
    """Return days since 1970 as timestamps, rounded to seconds."""
    return pd.DatetimeIndex((days / SECOND).round().astype(np.int64).astype("datetime64[s]"))


def format_days(days: np.ndarray, date_format: str) -> pa.Array:
    """Return days since 1970 as text in `date_format`, in UTC if that has a zone."""
    return pa.array(
        convert_to_timestamps(days).strftime(date_format.replace("%z", "+00:00")).tolist(), TEXT
    )


def _may_be_sentinel(day: float) -> bool:
    date = str(np.datetime64(int(day), "D"))
    return day >= _YEAR_9999 or date.endswith(("-01-01", "-12-31")) or date in _TYPE_LIMITS


def _parse_timestamps(cells: object, date_format: str) -> pd.DatetimeIndex:
    return pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
