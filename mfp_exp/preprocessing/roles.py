"""The role of each of a method's output features, by which a learner selects its inputs."""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

NO_SOURCE = -1


class Role(IntEnum):
    VALUE = auto()
    """The node's own value, or the column's mean if it is missing."""
    SCORE = auto()
    """Its normal score, or 0 if it is missing."""
    IMPUTED = auto()
    """Its normal score, imputed from the row and the neighbours if it is missing."""
    OBSERVED = auto()
    """1 if the value is observed, else 0."""
    NEIGHBOURS = auto()
    """The mean of the neighbours' observed scores."""
    TWO_HOPS = auto()
    """The same mean at two hops."""
    REGION = auto()
    """The centred mean score after many hops."""
    EXTREME = auto()
    """The maximum or minimum of the neighbours' observed scores."""
    DEGREE = auto()
    """Degree features of the node and its neighbourhood."""
    POSITION = auto()
    """Propagated noise, which encodes the node's position in the graph."""


OWN_ROLES = (Role.VALUE, Role.SCORE, Role.IMPUTED, Role.OBSERVED)


class Roles(NamedTuple):
    kinds: np.ndarray
    """Each feature's `Role`."""
    sources: np.ndarray
    """The input feature from which each was derived, or `NO_SOURCE`."""

    def find_features(self, *kinds: Role) -> np.ndarray:
        """Return the ascending indices of the features whose role is one of `kinds`."""
        return np.flatnonzero(np.isin(self.kinds, kinds))
