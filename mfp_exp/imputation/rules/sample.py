"""A sample of rows in which candidate rules are sought."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mfp_exp.imputation.columns import ImputationColumn

# The relative error of a fraction written with six digits, of a float32, and of a float64 sum.
TEXT_PRECISION, SINGLE_PRECISION, DOUBLE_PRECISION = 5e-6, 2.0**-23, 1e-13
MAX_DECIMALS = 6
# A column's resolution is read from this many values.
RESOLUTION_VALUES = 200


@dataclass(frozen=True)
class RowSample:
    """Numeric, date and boolean columns. All arrays are indexed by position in `columns`."""

    columns: np.ndarray
    """Their indices in the table."""
    values: np.ndarray
    """Columns x rows, with NaN where missing."""
    is_date: np.ndarray
    is_binary: np.ndarray
    """True if every sampled value is 0 or 1."""
    is_varying: np.ndarray
    resolutions: np.ndarray
    """The unit that the values are rounded to, or 0."""
    precisions: np.ndarray
    """The relative error of their floating-point form."""

    @classmethod
    def from_columns(cls, inputs: dict[int, ImputationColumn], date_columns: set[int]) -> Self:
        """`inputs` maps column indices to sampled columns, each with an observed value."""
        values = np.array([column.data for column in inputs.values()])
        is_date = np.isin(list(inputs), list(date_columns))
        resolutions, precisions = np.zeros((2, len(values)))
        for index, (data, categorical, step) in enumerate(inputs.values()):
            observed = data[~np.isnan(data)]
            resolutions[index] = step if is_date[index] else _find_resolution(observed)
            single = np.abs(observed).max() > 2**24 and (observed.astype("f4") == observed).all()
            exact_precision = SINGLE_PRECISION if single else DOUBLE_PRECISION
            precisions[index] = exact_precision if step or categorical else TEXT_PRECISION
        return cls(
            np.array(list(inputs)),
            values,
            is_date,
            ((values == 0) | (values == 1) | np.isnan(values)).all(1) & ~is_date,
            np.nanmax(values, 1) > np.nanmin(values, 1),
            resolutions,
            precisions,
        )

    def get_complete_rows(self, positions: np.ndarray | list[int]) -> np.ndarray:
        """Return the values at `positions`, in the rows where none of them is missing."""
        values = self.values[positions]
        return values[:, ~np.isnan(values).any(0)]


def _find_resolution(observed: np.ndarray) -> float:
    """Return the largest power of ten that divides every value, or 0 if there is none."""
    values = observed[observed != 0][:RESOLUTION_VALUES]
    units = 10.0 ** np.arange(MAX_DECIMALS, -MAX_DECIMALS - 1, -1)
    multiples = values / units[:, None]
    divides = (np.abs(multiples - multiples.round()) <= SINGLE_PRECISION * np.abs(multiples)).all(1)
    return float(units[divides.argmax()]) if divides.any() else 0.0
