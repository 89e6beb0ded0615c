"""The feature methods, one per file. `method.py` defines their interface."""

from mfp_exp.methods.fisf import FISF
from mfp_exp.methods.fp import FP
from mfp_exp.methods.joint import JointView
from mfp_exp.methods.method import DiffusionMethod, FeatureMethod, Observed
from mfp_exp.methods.mfp import MFP
from mfp_exp.methods.mfp_plus import MFPPlus, StructureOnly
from mfp_exp.methods.neighbourhoods import Neighbourhoods
from mfp_exp.methods.noise import Noise
from mfp_exp.methods.pcfi import PCFI
from mfp_exp.methods.pe import PE
from mfp_exp.methods.placebo import Placebo
from mfp_exp.methods.private_mfp import PrivateMFP
from mfp_exp.methods.rfp import RFP
from mfp_exp.methods.simple_imputation import Full, MeanFill, NeighbourFill, RandomFill, ZeroFill
from mfp_exp.methods.unfilled import Unfilled

__all__ = [
    "FISF",
    "FP",
    "MFP",
    "PCFI",
    "PE",
    "RFP",
    "DiffusionMethod",
    "FeatureMethod",
    "Full",
    "JointView",
    "MFPPlus",
    "MeanFill",
    "NeighbourFill",
    "Neighbourhoods",
    "Noise",
    "Observed",
    "Placebo",
    "PrivateMFP",
    "RandomFill",
    "StructureOnly",
    "Unfilled",
    "ZeroFill",
]
