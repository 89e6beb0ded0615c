"""The presets in Python and the options in `configs/` build the same objects."""

import shutil
import subprocess
import sys
from dataclasses import dataclass, replace

import pytest
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf
from oracles import list_options

from mfp_exp import InputError
from mfp_exp.cli.instantiation import build_candidates, build_classifier
from mfp_exp.estimators import preset_files, presets
from mfp_exp.estimators.model_spec import ModelSpec
from mfp_exp.learners import NetLearner, Refine, Trees
from mfp_exp.methods import FP
from mfp_exp.utils.paths import CONFIG_DIRECTORY


@dataclass(frozen=True, kw_only=True)
class AddedMethod(FP):
    rate: float = 1.0


def build_from_config(*overrides):
    GlobalHydra.instance().clear()
    with initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
        config = compose("config", ["protocol=stratified", *overrides])
    method, classifier, protocol = (
        OmegaConf.to_container(config[group], resolve=True)
        for group in ("method", "classifier", "protocol")
    )
    return build_candidates(method), build_classifier(classifier, protocol)


def make_comparable(classifier):
    if isinstance(classifier, Refine):
        return "refined", make_comparable(classifier.learner)
    if isinstance(classifier, NetLearner):
        net = classifier.net
        return replace(classifier, net=net.func), presets.get_net_settings(net)
    return classifier


@pytest.fixture
def config_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(preset_files, "CONFIG_DIRECTORY", tmp_path / "configs")
    return shutil.copytree(CONFIG_DIRECTORY, tmp_path / "configs")


@pytest.mark.parametrize("name", list_options("method"))
def test_method_preset_equals_its_config(name):
    candidates, classifier = build_from_config(f"method={name}")
    spec = ModelSpec.from_params(name, None)
    for actual, expected in zip(spec.candidates, candidates, strict=True):
        assert type(actual.method) is type(expected.method)
        assert (vars(actual.method), actual.choice) == (vars(expected.method), expected.choice)
    # `unfilled` serves task=link, which selects its own classifier.
    if name != "unfilled":
        assert make_comparable(spec.classifier) == make_comparable(classifier)


@pytest.mark.parametrize(
    ("method", "name"), [*(("fp", name) for name in list_options("classifier")), ("rfp", "dss")]
)
def test_classifier_preset_equals_its_config(method, name):
    _, expected = build_from_config(f"method={method}", f"classifier={name}")
    actual = ModelSpec.from_params(method, name).classifier
    assert make_comparable(actual) == make_comparable(expected)


def test_every_preset_has_a_config():
    assert set(presets.METHODS) <= set(list_options("method"))
    assert set(presets.CLASSIFIERS) <= set(list_options("classifier"))


def test_an_added_method_file_works_by_name(config_directory):
    (config_directory / "method" / "added.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /classifier: trees\n"
        f"method:\n  name: added\n  _target_: {__name__}.AddedMethod\n"
        "  gamma: ${eta.value}\n  rate: [1e-4, 2]\n"
    )
    spec = ModelSpec.from_params("added", None)
    expected = [AddedMethod(gamma=10, rate=rate) for rate in (0.0001, 2)]
    assert [candidate.method for candidate in spec.candidates] == expected
    assert list(spec.classifier.members) == ["trees"]
    assert ModelSpec.from_params(AddedMethod(), None).classifier == spec.classifier


def test_an_added_net_file_works_by_name(config_directory):
    (config_directory / "classifier" / "added.yaml").write_text(
        "name: added\n_target_: mfp_exp.nn.gcn.GCN\nhidden: ${protocol.hidden}\n"
        "layers: ${oc.select:method.layers,3}\nepochs: 7\n"
    )
    classifier = presets.build_classifier_preset("added")
    assert (classifier.net.keywords, classifier.epochs) == ({"hidden": 64, "layers": 3}, 7)


def test_an_added_file_may_nest_objects(config_directory):
    text = (config_directory / "classifier" / "trees.yaml").read_text()
    (config_directory / "classifier" / "added.yaml").write_text(text.replace("500", "9"))
    assert presets.build_classifier_preset("added").members == {"trees": Trees(rounds=9)}


def test_an_unresolvable_reference_is_named(config_directory):
    (config_directory / "method" / "added.yaml").write_text(
        "_target_: mfp_exp.methods.fp.FP\ngamma: ${seed}\n"
    )
    with pytest.raises(InputError, match=r"got '\$\{seed\}'"):
        presets.build_method_preset("added")


def test_the_estimators_import_no_framework():
    script = (
        "import sys, mfp_exp\n"
        "for name in 'NodeClassifier', 'NodeRegressor', 'NodeImputer', 'LinkPredictor':\n"
        "    getattr(mfp_exp, name)().get_params()\n"
        "prefixes = 'hydra', 'omegaconf', 'mfp_exp.cli', 'mfp_exp.experiments'\n"
        "print([name for name in sys.modules if name.startswith(prefixes)])"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "[]", result.stderr
