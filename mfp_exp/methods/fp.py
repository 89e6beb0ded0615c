"""Feature Propagation (Rossi et al., 2022)."""

from dataclasses import dataclass

from mfp_exp.methods.method import DiffusionMethod, Observed
from mfp_exp.propagation.blocks import Part
from mfp_exp.propagation.flow import Flow, resolve_along_weight
from mfp_exp.propagation.plan import Diffusion
from mfp_exp.settings import Whole


@dataclass(frozen=True, kw_only=True)
class FP(DiffusionMethod):
    """Missing values start at 0. Each step computes H <- ÂH and resets the observed values.

    Args:
        gamma: The number of steps.
        flow: The direction of propagation on a directed graph.
    """

    gamma: Whole = 40
    flow: Flow = "along"

    needs_symmetry = False

    def parts(self, observed: Observed) -> list[Part]:
        along_weight = resolve_along_weight(self.flow, observed.adjacency)
        return [Part(observed.x, Diffusion(steps=self.gamma, along_weight=along_weight))]
