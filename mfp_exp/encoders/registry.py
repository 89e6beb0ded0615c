"""The registered column types, and the dispatch among their encoders."""

from dataclasses import replace

import pyarrow as pa

from mfp_exp.data.schema import Field
from mfp_exp.encoders.base import ColumnEncoder
from mfp_exp.encoders.boolean import BooleanEncoder
from mfp_exp.encoders.categorical import CategoricalEncoder
from mfp_exp.encoders.columns import EncodedValues, RawColumn
from mfp_exp.encoders.date import DateEncoder
from mfp_exp.encoders.duration import DurationEncoder
from mfp_exp.encoders.numeric import NumericEncoder

# A column goes to the first encoder that accepts it. The last accepts any column.
ENCODERS: dict[str, type[ColumnEncoder]] = {
    encoder.kind: encoder
    for encoder in (
        BooleanEncoder,
        DateEncoder,
        DurationEncoder,
        NumericEncoder,
        CategoricalEncoder,
    )
}


def get_encoder(field: Field) -> ColumnEncoder:
    """Return the encoder of a fitted or declared `field`."""
    return ENCODERS[field.kind](field)


def fit_column(column: RawColumn, requested_kind: str | None = None) -> EncodedValues:
    """Infer the type of `column` and encode it.

    Args:
        column: The column to fit.
        requested_kind: A key of `ENCODERS`, "feature" for any of them, or None to also leave out
            ids, lists and free text.

    Returns:
        The fitted field and the data. The field's kind is "empty" if no value is observed.
    """
    encoders = [ENCODERS[requested_kind]] if requested_kind in ENCODERS else ENCODERS.values()
    results = (encoder.fit(column, requested_kind) for encoder in encoders)
    return next(values for values in results if values is not None)


def fit_features(values: EncodedValues) -> EncodedValues:
    """Return a usable column as a model's input: with its statistics, or its top categories."""
    return get_encoder(values.field).fit_features(values)


def transform_column(column: RawColumn, field: Field, *, is_label: bool = False) -> EncodedValues:
    """Encode a later table's `column` by a fitted `field`, without inferring anything again.

    With `is_label`, a class that was not fitted is missing.
    """
    if column.is_parquet and pa.types.is_duration(column.values.type) and not field.duration_format:
        # Models of format 1 were fitted on a Parquet duration as a count of its stored unit.
        column = replace(column, values=column.values.view(pa.int64()))
    column, encoder = column.add_markers(field.missing, field.not_missing), get_encoder(field)
    if isinstance(encoder, CategoricalEncoder):
        return encoder.transform(column, is_label=is_label)
    return encoder.transform(column)
