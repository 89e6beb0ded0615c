"""The invariants of every method and classifier in `configs/`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from oracles import LINK_ONLY_OPTIONS, TINY, compute_job_accuracy, fit_job, list_options, make_job

from mfp_exp.methods.method import FeatureMethod
from mfp_exp.run import CONFIG_DIRECTORY

METHODS, CLASSIFIERS = (
    sorted({*list_options(group)} - LINK_ONLY_OPTIONS) for group in ("method", "classifier")
)
FAST_OVERRIDES = (
    *TINY,
    "sparsity=0.6",
    "trainer.max_epochs=4",
    "protocol.split.per_class=8",
)


@pytest.mark.parametrize("name", METHODS)
def test_features_meet_the_interface_contract(name, device):
    built_job = make_job(*FAST_OVERRIDES, f"method={name}", f"device={device}")
    method = built_job.candidates[0].method
    if not isinstance(method, FeatureMethod):
        assert fit_job(built_job).predictions.sum(1).numpy() == pytest.approx(1, abs=1e-5)
        return
    observed = built_job.preprocessor.observe(method)
    before, features = observed.x.clone(), method.features(observed)
    assert (features.dtype, features.device, len(features)) == (torch.float32, device, len(before))
    assert features.shape[1] <= method.width_for(8)
    assert features.isfinite().all() != method.leaves_missing
    torch.testing.assert_close(observed.x, before, equal_nan=True, atol=0, rtol=0)
    torch.testing.assert_close(method.features(observed), features, equal_nan=True)


@pytest.mark.parametrize("name", METHODS)
def test_predictions_do_not_leak_test_labels_or_masked_values(name):
    built_job = make_job(*FAST_OVERRIDES, f"method={name}", "standardise=true", "device=cpu")
    preprocessor, graph, split = (
        built_job.preprocessor,
        built_job.preprocessor.graph,
        built_job.split,
    )
    x, y = graph.x.copy(), graph.y.copy()
    x[preprocessor.observe().x.isnan().numpy()] += 50
    y[split.test] = (y[split.test] + 1) % 5
    changed = replace(preprocessor, graph=replace(graph, x=x, y=y))
    changed_job = replace(built_job, preprocessor=changed, make_split=lambda *_: split)
    is_unchanged = torch.equal(fit_job(built_job).predictions, fit_job(changed_job).predictions)
    assert is_unchanged == (name != "full")


@pytest.fixture
def jobs():
    cases = [("fp", 1), ("mfp", 1), ("fp", 2)]
    return [make_job(*FAST_OVERRIDES, f"method={name}", f"seed={seed}") for name, seed in cases]


def test_mask_depends_on_the_seed_but_not_the_method(jobs):
    masks = [item.preprocessor.observe(item.candidates[0].method).x.isnan() for item in jobs]
    assert [torch.equal(masks[0], mask) for mask in masks[1:]] == [True, False]


def test_split_depends_on_the_seed_but_not_the_method(jobs):
    assert [np.array_equal(jobs[0].split.train, item.split.train) for item in jobs[1:]] == [
        True,
        False,
    ]


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.parametrize(("method", "layers"), [("mfp", 2), ("neighbourhoods", 1), ("joint", 3)])
def test_every_classifier_learns(classifier, method, layers, device):
    net = (f"classifier.layers={layers}", "++classifier.learning_rate=0.02")
    is_net = "layers:" in (
        CONFIG_DIRECTORY / "classifier" / f"{classifier}.yaml"
    ).read_text().replace(" layers:", "")
    built_job = make_job(
        *TINY,
        *(f"method={method}", f"classifier={classifier}", *net * is_net),
        *("sparsity=0.2", "dataset.signal=2", "protocol=holdout", f"device={device}"),
        f"trainer.max_epochs={40 if is_net else 4}",
        *["method.width=16"] * (method == "joint"),
        "eta=3",
    )
    assert compute_job_accuracy(built_job) > 0.7
