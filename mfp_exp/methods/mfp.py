"""Multi-view Feature Propagation (Harari and Unger, 2025), as published."""

from dataclasses import dataclass
from typing import Literal

from mfp_exp.methods.method import DiffusionMethod, Observed
from mfp_exp.propagation.blocks import Part
from mfp_exp.propagation.flow import Flow, resolve_along_weight
from mfp_exp.propagation.plan import Diffusion
from mfp_exp.settings import Count, Finite, Fraction, NonNegative, Whole


@dataclass(frozen=True, kw_only=True)
class MFP(DiffusionMethod):
    """Runs FP on several views, each of which replaces all but a sample of the values by noise.

    Args:
        eta: The number of views.
        gamma: The number of steps.
        p: The probability that a view keeps and clamps an observed value.
        mu: The mean of the noise.
        sigma: The standard deviation of the noise.
        aggregation: Whether the views are concatenated or averaged.
        flow: The direction of propagation on a directed graph.
    """

    eta: Count = 10
    gamma: Whole = 40
    p: Fraction = 0.8
    mu: Finite = 0.0
    sigma: NonNegative = 1.0
    aggregation: Literal["concat", "mean"] = "concat"
    flow: Flow = "along"

    needs_symmetry = False

    def build_plan(self, seed: int, along_weight: float | None = None) -> Diffusion:
        """Return the engine's plan for `seed`. For `along_weight`, see `Diffusion`."""
        return Diffusion(
            steps=self.gamma,
            views=self.eta,
            keep_probability=self.p,
            mu=self.mu,
            sigma=self.sigma,
            seed=seed,
            pool=self.aggregation == "mean",
            along_weight=along_weight,
        )

    def width_for(self, num_features: int) -> int:
        return self.build_plan(0).compute_width(num_features)

    def parts(self, observed: Observed) -> list[Part]:
        along_weight = resolve_along_weight(self.flow, observed.adjacency)
        return [Part(observed.x, self.build_plan(observed.seed, along_weight))]
