"""Categories, which is the type of any column that no other encoder accepts."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import TEXT, format_values, match_regex
from mfp_exp.data.coded_matrix import OTHER_CATEGORY
from mfp_exp.encoders.base import ColumnEncoder, build_field
from mfp_exp.encoders.category_codes import (
    BOOLEANS,
    find_category_codes,
    find_most_frequent_codes,
    has_case_variants,
)
from mfp_exp.encoders.columns import MISSING_MARKERS, DistinctValues, EncodedValues, RawColumn
from mfp_exp.encoders.duration import parse_seconds
from mfp_exp.encoders.inference import ID_NAME, LEADING_ZERO, MIN_SAMPLE_SIZE
from mfp_exp.encoders.letter_case import resolve_categories
from mfp_exp.errors import format_setting

# A column has at most this many one-hot entries, within the range of widths below.
MAX_ONE_HOT_ENTRIES = 2**24
ONE_HOT_WIDTHS = (16, 256)
# Short values that repeat less often than this, or beyond this count, identify their rows.
MAX_DISTINCT_FRACTION, MAX_SPARSE_CATEGORIES = 0.9, 10_000
MIN_PROSE_WORDS = 6
# A default marker is a code, such as North America or sodium, if the other values match this.
_CODE_PATTERNS = {"NA": r"^[A-Z][A-Z0-9]{1,4}$", "Na": r"^[A-Z][a-z]?$", "na": r"^[a-z]{2}$"}
# And if one of them is as short, or is another region: LOW and HIGH are only upper-case words.
_SHORT_CODE = r"^(..|EMEA|APAC|LATAM|ASIA|EUR|APJ)$"


class CategoricalEncoder(ColumnEncoder):
    """The data are indices in `field.categories`, or `OTHER_CATEGORY` for any other value."""

    kind = "categorical"

    @classmethod
    def fit(cls, column: RawColumn, requested_kind: str | None) -> EncodedValues:
        distinct = column.get_distinct_values()
        if not len(distinct.text):
            return EncodedValues(build_field(column, "empty"), distinct.map_to_cells(np.empty(0)))
        if requested_kind is None and (kind := _find_unusable_kind(column, distinct)):
            return EncodedValues(
                build_field(column, kind), distinct.map_to_cells(np.zeros(len(distinct.text)))
            )
        warnings = []
        if code := _find_marker_used_as_code(column, distinct):
            column = replace(column, not_missing=(*column.not_missing, code))
            distinct = column.get_distinct_values()
            warnings.append(
                f"{code!r} in column {column.name!r} is read as a code like the others: if it "
                f"marks a missing value, name it in {format_setting('missing')}"
            )
        spellings = distinct.text.to_pylist()
        categories, case_warnings = resolve_categories(column, spellings, distinct.counts)
        is_boolean = tuple(name.casefold() for name in categories) in BOOLEANS
        field = build_field(column, "boolean" if is_boolean else cls.kind, categories=categories)
        if column.type is not None:
            # So that a text file that is read by this field keeps them too.
            markers = [name for name in categories if name.lower() in MISSING_MARKERS]
            field = replace(field, not_missing=(*column.not_missing, *markers))
        merged = sorted(set(spellings) - set(categories))
        note = f"read {format_values(merged, 3)} as respellings" if merged else ""
        data = distinct.map_to_cells(find_category_codes(spellings, categories))
        return EncodedValues(field, data, None, (*warnings, *case_warnings), note)

    def transform(self, column: RawColumn, *, is_label: bool = False) -> EncodedValues:
        """Encode `column`. With `is_label`, an unseen value is missing, not `OTHER_CATEGORY`."""
        distinct, codes = self._encode_distinct(column)
        is_unseen, has_other = np.isnan(codes), self.field.is_one_hot and not is_label
        warnings: tuple[str, ...] = ()
        if is_unseen.any():
            cause = "has no feature for" if self.field.truncated else "was not fitted on"
            warnings = (
                f"The model {cause} {format_values(distinct.select_values(is_unseen))} in column "
                f"{column.name!r}: {distinct.counts[is_unseen].sum():,} cell(s) "
                + ("have no category" if has_other else "are unknown"),
            )
        if has_other:
            codes[is_unseen] = OTHER_CATEGORY
        return EncodedValues(self.field, distinct.map_to_cells(codes), warnings=warnings)

    def transform_cells(self, column: RawColumn) -> np.ndarray:
        distinct, codes = self._encode_distinct(column)
        return distinct.map_to_cells(codes)

    def inverse_transform(self, data: np.ndarray, dtype: pa.DataType | None = None) -> pa.Array:
        return pa.array(self.field.categories, TEXT).take(data.astype(int))

    def get_step(self, data: np.ndarray) -> float | None:
        return None

    def fit_features(self, values: EncodedValues) -> EncodedValues:
        """Return `values` with only the most frequent categories, each of which gets a feature."""
        field, categories = self.field, self.field.categories or ()
        max_width = int(np.clip(MAX_ONE_HOT_ENTRIES // len(values.data), *ONE_HOT_WIDTHS))
        if field.width <= max_width:
            return values
        kept_codes = find_most_frequent_codes(values.data, max_width)
        new_codes = np.full(field.width + 1, float(OTHER_CATEGORY))
        new_codes[kept_codes], new_codes[-1] = np.arange(len(kept_codes)), np.nan
        field = replace(
            field,
            categories=tuple(categories[code] for code in kept_codes),
            truncated=True,
            is_case_sensitive=has_case_variants(categories),
        )
        return EncodedValues(field, new_codes[np.nan_to_num(values.data, nan=-1).astype(int)])

    def _encode_distinct(self, column: RawColumn) -> tuple[DistinctValues, np.ndarray]:
        categories = self.field.categories or ()
        # A category is a value, even if it is spelled like a default marker.
        if markers := tuple(name for name in categories if name.lower() in MISSING_MARKERS):
            column = column.add_markers(not_missing=markers)
        distinct = column.get_distinct_values()
        codes = find_category_codes(
            distinct.text.to_pylist(), categories, self.field.is_case_sensitive
        )
        if pa.types.is_decimal(column.values.type) or pa.types.is_duration(column.values.type):
            # Equal values may have been fitted in another notation, as 1.5 for 1.500.
            names = pa.array(categories, TEXT)
            code_by_value = {value: code for code, value in enumerate(parse_seconds(names))}
            matched = [code_by_value.get(value, np.nan) for value in parse_seconds(distinct.text)]
            codes = np.where(np.isnan(codes), matched, codes)
        return distinct, codes


def _find_unusable_kind(column: RawColumn, distinct: DistinctValues) -> str | None:
    """Return "list", "free text" or "id-like" if the column's values are not categories."""
    if column.type is not None and pa.types.is_nested(column.type):
        return "list"
    cell_count, distinct_count = distinct.counts.sum(), len(distinct.text)
    if distinct_count < cell_count or not ID_NAME.fullmatch(column.name):
        if distinct_count <= max(MIN_SAMPLE_SIZE, cell_count / 2):
            return None
        if distinct_count < cell_count and match_regex(distinct.text, LEADING_ZERO).any():
            return None
        if distinct_count <= min(MAX_DISTINCT_FRACTION * cell_count, MAX_SPARSE_CATEGORIES):
            word_count = pc.mean(pc.count_substring(distinct.text, " ")).as_py() + 1
            if word_count < MIN_PROSE_WORDS:
                return None
    return "free text" if match_regex(distinct.text, " ").mean() > 0.5 else "id-like"


def _find_marker_used_as_code(column: RawColumn, distinct: DistinctValues) -> str | None:
    if column.type is not None or distinct.counts.sum() == len(column.values):
        return None
    markers = {marker.lower() for marker in (*column.missing, *column.not_missing)}
    words = {word.lower() for word in distinct.text[:3].to_pylist()}
    if "na" in markers or any(words <= set(pair) for pair in BOOLEANS):
        return None
    if not match_regex(distinct.text, _SHORT_CODE).any():
        return None
    for code, pattern in _CODE_PATTERNS.items():
        if match_regex(distinct.text, pattern).all() and pc.index(column.text, code).as_py() >= 0:
            return code
    return None
