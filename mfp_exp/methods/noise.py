"""A control: propagated noise, which encodes only the graph."""

from dataclasses import dataclass

import torch

from mfp_exp.methods.method import DiffusionMethod, Observed
from mfp_exp.propagation.blocks import Part
from mfp_exp.propagation.plan import Diffusion
from mfp_exp.settings import Count, NonNegative, Whole


@dataclass(frozen=True, kw_only=True)
class Noise(DiffusionMethod):
    """Â^gamma Z, for `width` columns Z of N(0, `sigma`) noise."""

    width: Count = 1024
    gamma: Whole = 40
    sigma: NonNegative = 1.0

    def width_for(self, num_features: int) -> int:
        return self.width

    def parts(self, observed: Observed) -> list[Part]:
        all_missing = observed.x.new_full((len(observed.x), 1), torch.nan)
        plan = Diffusion(steps=self.gamma, views=self.width, sigma=self.sigma, seed=observed.seed)
        return [Part(all_missing, plan)]
