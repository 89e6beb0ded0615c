"""The `Learner` interface, its implementations, and wrappers that select, refine and blend."""

from mfp_exp.learners.blend import Blend, Refine
from mfp_exp.learners.deep import DeepGNN
from mfp_exp.learners.ensemble import Ensemble
from mfp_exp.learners.learner import Fit, Learner, Model, Training
from mfp_exp.learners.lp import LP
from mfp_exp.learners.net import NetLearner
from mfp_exp.learners.pipeline import Pipeline
from mfp_exp.learners.select import Select
from mfp_exp.learners.tabular.gbdt import Trees
from mfp_exp.learners.tabular.linear import Linear, OwnLinear
from mfp_exp.learners.tabular.mlp import MLP
from mfp_exp.learners.views import RefinedViews, mfp_plus

__all__ = [
    "LP",
    "MLP",
    "Blend",
    "DeepGNN",
    "Ensemble",
    "Fit",
    "Learner",
    "Linear",
    "Model",
    "NetLearner",
    "OwnLinear",
    "Pipeline",
    "Refine",
    "RefinedViews",
    "Select",
    "Training",
    "Trees",
    "mfp_plus",
]
