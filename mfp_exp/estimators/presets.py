"""Methods and classifiers by name. The command line has the same options in `configs/`."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import product
from typing import Any

from mfp_exp.errors import InputError
from mfp_exp.estimators.preset_files import list_options, read_option, resolve_value
from mfp_exp.learners import Learner, Linear, NetLearner, Refine, Trees
from mfp_exp.learners.compose import Candidate, Method
from mfp_exp.link_prediction.learner import LinkLearner
from mfp_exp.methods.method import FeatureMethod
from mfp_exp.settings import get_parameters

Classifier = Learner | LinkLearner

DEFAULT_CLASSIFIER = "gcn"
TRAINING_SETTINGS = tuple(f.name for f in fields(NetLearner) if f.name != "net")


@dataclass(frozen=True)
class Preset:
    target: str
    """The import path of a class. It is imported on use, because some nets import PyG."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those that differ from the class's defaults. For a method, a list gives candidates."""
    classifier: str | None = None
    """The name of a method's default classifier."""


METHODS = {
    "fisf": Preset("mfp_exp.methods.fisf.FISF"),
    "fp": Preset("mfp_exp.methods.fp.FP"),
    "full": Preset("mfp_exp.methods.simple_imputation.Full"),
    "gcnmf": Preset("mfp_exp.methods.unfilled.Unfilled", classifier="gcnmf"),
    "gnnmim": Preset("mfp_exp.methods.indicators.MissingIndicators", classifier="residual_sage"),
    "joint": Preset("mfp_exp.methods.joint.JointView"),
    "lp": Preset(
        "mfp_exp.learners.lp.LP",
        {"alpha": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]},
    ),
    "mean": Preset("mfp_exp.methods.simple_imputation.MeanFill"),
    "mfp": Preset("mfp_exp.methods.mfp.MFP"),
    "mfp_plus": Preset("mfp_exp.methods.mfp_plus.MFPPlus", classifier="plus"),
    "neighbour_mean": Preset("mfp_exp.methods.simple_imputation.NeighbourFill"),
    "neighbourhoods": Preset(
        "mfp_exp.methods.neighbourhoods.Neighbourhoods", classifier="ensemble"
    ),
    "nfa": Preset(
        "mfp_exp.learners.nfa.NFA", {"leaves": 7, "column_share": 0.3, "extra_trees": True}
    ),
    "nfa_labels": Preset(
        "mfp_exp.learners.nfa.NFA",
        {"labels": True, "leaves": 31, "column_share": 0.3, "extra_trees": True},
    ),
    "noise": Preset("mfp_exp.methods.noise.Noise"),
    "pagnn": Preset("mfp_exp.methods.unfilled.Unfilled", classifier="pagnn"),
    "pcfi": Preset("mfp_exp.methods.pcfi.PCFI"),
    "pe": Preset("mfp_exp.methods.pe.PE", {"count": [16, 32, 64]}),
    "placebo": Preset("mfp_exp.methods.placebo.Placebo"),
    "private_mfp": Preset("mfp_exp.methods.private_mfp.PrivateMFP", classifier="ensemble"),
    "random": Preset("mfp_exp.methods.simple_imputation.RandomFill"),
    "rfp": Preset("mfp_exp.methods.rfp.RFP"),
    "structure": Preset("mfp_exp.methods.mfp_plus.StructureOnly"),
    "unfilled": Preset("mfp_exp.methods.unfilled.Unfilled"),
    "zero": Preset("mfp_exp.methods.simple_imputation.ZeroFill"),
    # An object takes the first preset of its class, so this one follows `zero`.
    "as_given": Preset("mfp_exp.methods.simple_imputation.ZeroFill", classifier="plus"),
}

CLASSIFIERS = {
    "appnp": Preset("mfp_exp.nn.appnp.APPNP", {"steps": 10}),
    "dss": Preset("mfp_exp.nn.dss.DSS"),
    "ensemble": Preset("mfp_exp.learners.ensemble.Ensemble"),
    "gae": Preset(
        "mfp_exp.nn.gcn.GCN",
        {"hidden": 32, "dropout": 0, "learning_rate": 0.003, "epochs": 200, "patience": 200},
    ),
    "gat": Preset("mfp_exp.nn.gat.GAT"),
    "gcn": Preset("mfp_exp.nn.gcn.GCN"),
    "gcnmf": Preset("mfp_exp.nn.gcnmf.GCNMF"),
    "linear": Preset(
        "mfp_exp.learners.ensemble.Ensemble", {"members": {"linear": Linear()}, "gnn": None}
    ),
    "mlp": Preset("mfp_exp.nn.appnp.APPNP"),
    "pagnn": Preset("mfp_exp.nn.pagnn.PaGNN"),
    "pairs": Preset("mfp_exp.link_prediction.pairs.PairLearner"),
    "plus": Preset(
        "mfp_exp.nn.appnp.APPNP", {"refine": True, "prior": 2, "epochs": 500, "patience": 50}
    ),
    "residual_sage": Preset(
        "mfp_exp.nn.residual_sage.ResidualSAGE",
        {"layers": 4, "dropout": 0.1, "weight_decay": 0.001, "epochs": 300, "patience": 30},
    ),
    "resource_allocation": Preset("mfp_exp.link_prediction.allocation.ResourceAllocation"),
    "sage": Preset("mfp_exp.nn.sage.SAGE"),
    "sign": Preset(
        "mfp_exp.nn.sign.SIGN",
        {"hops": [0, 2], "batch_size": 1024, "learning_rate": 0.003, "epochs": 100, "patience": 5},
    ),
    "trees": Preset(
        "mfp_exp.learners.ensemble.Ensemble", {"members": {"trees": Trees()}, "gnn": None}
    ),
}

_PRESETS = {"method": METHODS, "classifier": CLASSIFIERS}


def build_method_preset(name: str) -> list[Candidate]:
    """Return the candidates of the method `name`."""
    factory = _make_factory(_get_preset("method", name))
    return expand_candidates(factory.keywords, lambda choice: factory(**choice))


def build_classifier_preset(name: str, method: Method | None = None) -> Classifier:
    """Return the classifier `name`, for the features of `method`."""
    factory = _make_factory(_get_preset("classifier", name))
    settings = factory.keywords
    if name == "dss":
        # It splits its input into the method's trajectories.
        settings |= {key: getattr(method, key, 1) for key in ("trajectories", "width")}
    refine, training = settings.pop("refine", False), {}
    if not is_learner_class(factory.func):
        training = {key: settings.pop(key) for key in TRAINING_SETTINGS if key in settings}
        if name in CLASSIFIERS:
            # A saved model then rebuilds its net, even if the class's defaults change.
            settings |= get_net_settings(factory)
    return make_classifier(factory, training, refine=refine)


def get_default_classifier_name(method: str | Method) -> str:
    """Return the classifier that a method's name selects, or else its class or nearest base."""
    if isinstance(method, str):
        preset = _get_preset("method", method)
        if preset.classifier is not None:
            return preset.classifier
        method_class = pkgutil.resolve_name(preset.target)
    else:
        method_class = type(method)
    names = dict.fromkeys([*METHODS, *list_options("method")])
    presets = [_get_preset("method", name) for name in names]
    for base in getattr(method_class, "__mro__", ()):
        for preset in presets:
            is_named = preset.target.endswith(f".{base.__name__}")
            if is_named and pkgutil.resolve_name(preset.target) is base:
                return preset.classifier or DEFAULT_CLASSIFIER
    return DEFAULT_CLASSIFIER


def expand_candidates(
    settings: Mapping[str, Any], build_method: Callable[[dict[str, Any]], Any]
) -> list[Candidate]:
    """Return a candidate for each combination of the `settings` that are lists.

    Args:
        settings: A method's settings.
        build_method: Builds the method from one value of each list, by name.
    """
    grid = {name: value for name, value in settings.items() if isinstance(value, list) and value}
    choices = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    candidates = [Candidate(build_method(choice), choice) for choice in choices]
    if not isinstance(method := candidates[0].method, FeatureMethod | Learner):
        raise InputError(f"method {type(method).__name__} is neither a FeatureMethod nor a Learner")
    return candidates


def make_classifier(
    factory: partial[Any], training: Mapping[str, Any], *, refine: bool
) -> Classifier:
    """Return the learner that `factory` builds, or a `NetLearner` for the net that it builds.

    Args:
        factory: The class of a learner or a net, with its settings.
        training: The `NetLearner`'s settings.
        refine: Whether to refine the predictions with the training labels.
    """
    # Hydra's `partial` has attributes of its own, and `partial` flattens only plain ones.
    factory = partial(factory.func, *factory.args, **factory.keywords)
    learner = factory() if is_learner_class(factory.func) else NetLearner(factory, **training)
    return Refine(require_node_learner(learner)) if refine else learner


def is_learner_class(target: object) -> bool:
    return isinstance(target, type) and issubclass(target, Classifier)


def require_node_learner(classifier: Classifier) -> Learner:
    """Return `classifier`, or raise `InputError` if it predicts links."""
    if isinstance(classifier, LinkLearner):
        raise InputError(
            f"classifier={type(classifier).__name__} scores pairs of nodes: "
            "it needs task=link or LinkPredictor"
        )
    return classifier


def get_net_settings(net: Callable[..., Any]) -> dict[str, Any]:
    """Return the keyword arguments of a net's class or `partial`, with its defaults."""
    factory = net if isinstance(net, partial) else partial(net)
    parameters = get_parameters(factory.func).values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    return defaults | factory.keywords


def _get_preset(group: str, name: str) -> Preset:
    if name in _PRESETS[group]:
        return _PRESETS[group][name]
    if name not in (options := list_options(group)):
        raise InputError(f"{group}={name} is unknown: choose from {', '.join(options)}")
    return Preset(*read_option(group, name))


def _make_factory(preset: Preset) -> partial[Any]:
    target = pkgutil.resolve_name(preset.target)
    settings = resolve_value(dict(preset.settings))
    if "name" not in get_parameters(target):
        settings.pop("name", None)
    return partial(target, **settings)
