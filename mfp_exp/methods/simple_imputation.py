"""Simple imputation baselines, and the unmasked baseline."""

import torch

from mfp_exp.methods.method import DiffusionMethod, FeatureMethod, Observed
from mfp_exp.propagation.blocks import Part
from mfp_exp.propagation.engine import smooth_features
from mfp_exp.propagation.plan import Diffusion


class ZeroFill(DiffusionMethod):
    """Imputes 0."""

    needs_symmetry = False

    def parts(self, observed: Observed) -> list[Part]:
        return [Part(observed.x, Diffusion(steps=0))]


class Full(ZeroFill):
    """Ignores the mask, and imputes 0 for the dataset's own missing values."""

    masked = False


class RandomFill(DiffusionMethod):
    """Imputes samples of N(0, 1)."""

    needs_symmetry = False

    def parts(self, observed: Observed) -> list[Part]:
        return [Part(observed.x, Diffusion(steps=0, sigma=1, seed=observed.seed))]


class MeanFill(FeatureMethod):
    """Imputes the column's observed mean, or 0 if it has none."""

    needs_symmetry = False

    def features(self, observed: Observed) -> torch.Tensor:
        x = observed.x
        return torch.where(
            x.isnan(), observed.fitted("mean", lambda: x.nanmean(0).nan_to_num_(0)), x
        )


class NeighbourFill(FeatureMethod):
    """Imputes the mean of the neighbours' observed values, or 0 if there is none."""

    def features(self, observed: Observed) -> torch.Tensor:
        x, missing_mask = observed.x, observed.x.isnan()
        coverage = smooth_features((~missing_mask).float(), observed.adjacency, symmetric=False)
        mean = smooth_features(x, observed.adjacency, symmetric=False).div_(coverage).nan_to_num_(0)
        return torch.where(missing_mask, mean, x)
