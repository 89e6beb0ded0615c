"""The interface of a feature method."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.coded_matrix import CodedMatrix
from mfp_exp.preprocessing.observed import Observed
from mfp_exp.preprocessing.roles import Roles
from mfp_exp.propagation.blocks import Part
from mfp_exp.propagation.out_of_core.assembly import concatenate_parts
from mfp_exp.settings import Checked

__all__ = ["DiffusionMethod", "FeatureMethod", "Observed"]


class FeatureMethod(Checked, ABC):
    """Computes node features from an `Observed` graph, without labels."""

    masked: ClassVar[bool] = True
    """False only for the baseline that ignores the mask."""
    private: ClassVar[bool] = False
    """True if it requires `Observed.domain` and unscaled values."""
    leaves_missing: ClassVar[bool] = False
    """True if its output contains NaN, for a network that handles missing values."""
    needs_symmetry: ClassVar[bool] = True
    """False if it supports directed edges, or uses no edges."""

    def warn_if_symmetrised(self, adjacency: Adjacency) -> None:
        """Warn if `adjacency` is directed and the method treats it as undirected."""
        if self.needs_symmetry:
            adjacency.warn_undirected(type(self).__name__)

    def other_views(self, num_features: int) -> dict[str, "FeatureMethod"]:
        """Return additional methods by name, each to train a separate network for a blend."""
        return {}

    def width_for(self, num_features: int) -> int:
        """Return an upper bound on the output columns for `num_features` input features."""
        return num_features

    def compute_width(self, num_features: int, adjacency: Adjacency) -> int:
        """Return `width_for`, plus any columns that the method adds if `adjacency` is directed."""
        return self.width_for(num_features)

    def get_roles(self, observed: Observed) -> Roles | None:
        """Return the role and source of each output feature, or None if they are undefined."""
        return None

    @abstractmethod
    def features(self, observed: Observed) -> torch.Tensor:
        """Return deterministic float32 features, shape (nodes, width), on `observed.x`'s device."""

    def compute_compact_features(self, observed: Observed) -> torch.Tensor | CodedMatrix:
        """Return `features`, as a `CodedMatrix` if the method passes `observed.coded_x` through."""
        return self.features(observed)


class DiffusionMethod(FeatureMethod):
    """A concatenation of diffusions, which can be computed in column blocks."""

    @abstractmethod
    def parts(self, observed: Observed) -> list[Part]:
        """Return the diffusions whose concatenated columns are the features."""

    def features(self, observed: Observed) -> torch.Tensor:
        return concatenate_parts(self.parts(observed), observed.adjacency, observed.workspace)
