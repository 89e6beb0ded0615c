"""A control: MFP on the observed mask, without the values."""

from dataclasses import replace

from mfp_exp.methods.method import Observed
from mfp_exp.methods.mfp import MFP
from mfp_exp.propagation.blocks import Part


class Placebo(MFP):
    """MFP with every observed value replaced by 0."""

    def parts(self, observed: Observed) -> list[Part]:
        return super().parts(replace(observed, x=observed.x * 0))
