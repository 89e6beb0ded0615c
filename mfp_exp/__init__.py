"""Learning on graphs whose node features are missing or private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mfp_exp.data.adjacency import Adjacency
    from mfp_exp.errors import InputError
    from mfp_exp.estimators.base import load
    from mfp_exp.estimators.classifier import NodeClassifier
    from mfp_exp.estimators.imputer import NodeImputer
    from mfp_exp.estimators.link_predictor import LinkPredictor
    from mfp_exp.estimators.regressor import NodeRegressor
    from mfp_exp.estimators.transductive import TransductiveEstimator
    from mfp_exp.functions import impute, multi_view, private_multi_view, propagate
    from mfp_exp.transforms import FeaturePropagation, MultiViewPropagation, from_dataframes

__all__ = [
    "Adjacency",
    "FeaturePropagation",
    "InputError",
    "LinkPredictor",
    "MultiViewPropagation",
    "NodeClassifier",
    "NodeImputer",
    "NodeRegressor",
    "TransductiveEstimator",
    "from_dataframes",
    "impute",
    "load",
    "multi_view",
    "private_multi_view",
    "propagate",
]
_EXPORTS_BY_MODULE = {
    "errors": ("InputError",),
    "functions": ("impute", "multi_view", "private_multi_view", "propagate"),
    "data.adjacency": ("Adjacency",),
    "transforms": ("FeaturePropagation", "MultiViewPropagation", "from_dataframes"),
    "estimators.classifier": ("NodeClassifier",),
    "estimators.link_predictor": ("LinkPredictor",),
    "estimators.regressor": ("NodeRegressor",),
    "estimators.imputer": ("NodeImputer",),
    "estimators.transductive": ("TransductiveEstimator",),
    "estimators.base": ("load",),
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line answers without importing torch.
    for module, names in _EXPORTS_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
