"""Booleans: typed, 0 and 1, or a pair of words such as no and yes."""

import pyarrow as pa

from mfp_exp.encoders.categorical import CategoricalEncoder
from mfp_exp.encoders.columns import EncodedValues, RawColumn


class BooleanEncoder(CategoricalEncoder):
    """The data are 0 and 1, and `field.categories` holds their two spellings.

    `NumericEncoder` and `CategoricalEncoder` give this kind to a column in which they find only
    0 and 1, or only a pair of `BOOLEANS`.
    """

    kind = "boolean"

    @classmethod
    def fit(cls, column: RawColumn, requested_kind: str | None) -> EncodedValues | None:  # type: ignore[override]
        if not pa.types.is_boolean(column.values.type):
            return None
        return CategoricalEncoder.fit(column, requested_kind)

    def fit_features(self, values: EncodedValues) -> EncodedValues:
        """Return `values` unchanged: a boolean is one unscaled feature."""
        return values
