"""The declared domain of each column: its bounds or categories, or that it is public."""

from typing import Any, NamedTuple

import numpy as np

from mfp_exp.errors import InputError


class Attribute(NamedTuple):
    """A private column: a number within `bounds`, or one of `categories`."""

    name: str
    features: slice
    bounds: tuple[float, float] | None = None
    categories: tuple[str, ...] | None = None


class Domain(NamedTuple):
    """The bounds and the sensitivity of each feature, as arrays of shape (features,)."""

    low: np.ndarray
    high: np.ndarray
    public_mask: np.ndarray
    """True for a feature that needs no protection, and so no bounds."""
    named_attributes: tuple[Attribute, ...] | None = None

    @property
    def attributes(self) -> tuple[Attribute, ...]:
        """The private columns. By default, each private feature is a number named by its index."""
        if self.named_attributes is not None:
            return self.named_attributes
        return tuple(
            Attribute(str(i), slice(i, i + 1), (float(self.low[i]), float(self.high[i])))
            for i in np.flatnonzero(~self.public_mask).tolist()
        )


def validate_bounds(bounds: Any, parameter_name: str) -> tuple[float, float]:
    """Return `bounds` as (low, high), or raise an `InputError` that names `parameter_name`."""
    try:
        low, high = map(float, [] if isinstance(bounds, str) else bounds)
    except (TypeError, ValueError):
        low = high = np.nan
    # A release holds float32.
    if not -3e38 < low < high < 3e38:
        raise InputError(
            f"{parameter_name} must be [low, high] with low below high, got {bounds!r}"
        )
    return low, high


def scale_to_unit(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Map [low, high] linearly to [0, 1], and clip. NaN is preserved."""
    return ((values.astype(np.float64) - low) / (high - low)).clip(0, 1)
