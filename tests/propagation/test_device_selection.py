"""`device=auto` with a mock GPU, which computes on the CPU and can be made to fail."""

import warnings

import numpy as np
import pytest
import torch
from oracles import make_planted_data, make_random_case

from mfp_exp import NodeClassifier, propagate
from mfp_exp.errors import DeviceWarning
from mfp_exp.propagation import device_selection, engine
from mfp_exp.propagation.device_selection import select_device, validate_device

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def install_gpu(monkeypatch):
    """Returns a function that installs a GPU whose results pass through `distort`."""

    def install(distort):
        def diffuse(x, adjacency, plan, device=None):
            result = engine.diffuse(x, adjacency, plan)
            return result if device is None else distort(result)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(device_selection, "diffuse", diffuse)

    validate_device.cache_clear()
    yield install
    validate_device.cache_clear()


def raise_no_kernel(_result):
    raise RuntimeError(f"{NO_KERNEL}\nFor debugging, set CUDA_LAUNCH_BLOCKING=1")


def test_auto_selects_a_gpu_that_agrees_with_the_cpu(install_gpu):
    install_gpu(lambda result: result)
    assert select_device("auto") == torch.device("cuda", 0)


@pytest.mark.parametrize(
    ("distort", "cause"),
    [
        (raise_no_kernel, f"{NO_KERNEL}$"),
        (lambda result: result + 0.01, "differs from the CPU's by 0.01"),
        (lambda result: result * torch.nan, "differs from the CPU's by nan"),
    ],
)
def test_auto_warns_why_it_rejects_a_gpu(install_gpu, distort, cause):
    install_gpu(distort)
    with pytest.warns(DeviceWarning, match=cause):
        assert select_device("auto") == torch.device("cpu")


def test_an_explicit_gpu_is_obeyed(install_gpu):
    install_gpu(raise_no_kernel)
    assert select_device("cuda") == torch.device("cuda", 0)


def test_auto_is_silent_without_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with warnings.catch_warnings(action="error"):
        assert select_device("auto") == torch.device("cpu")


def test_a_function_falls_back_to_the_cpu(install_gpu):
    expected = propagate(*make_random_case())
    install_gpu(raise_no_kernel)
    with pytest.warns(DeviceWarning):
        np.testing.assert_array_equal(propagate(*make_random_case(), device="auto"), expected)


def test_an_estimator_falls_back_to_the_cpu(install_gpu):
    expected = (
        NodeClassifier(method="lp", device="cpu")
        .fit(make_planted_data())
        .predict_proba(make_planted_data())
    )
    install_gpu(raise_no_kernel)
    with pytest.warns(DeviceWarning):
        assert (
            NodeClassifier(method="lp")
            .fit(make_planted_data())
            .predict_proba(make_planted_data())
            .equals(expected)
        )


def test_a_working_device_passes_validation(device):
    with warnings.catch_warnings(action="error"):
        assert select_device("auto" if device.type == "cuda" else "cpu") == device
