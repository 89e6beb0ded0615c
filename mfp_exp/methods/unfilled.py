"""No imputation, for networks that handle missing values themselves."""

import torch

from mfp_exp.methods.method import FeatureMethod, Observed


class Unfilled(FeatureMethod):
    """Returns the input unchanged, with NaN for a missing value."""

    leaves_missing = True
    needs_symmetry = False

    def features(self, observed: Observed) -> torch.Tensor:
        return observed.x
