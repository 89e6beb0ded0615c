"""Resolve `device=auto`: a GPU only if a small propagation there agrees with the CPU."""

import warnings
from functools import cache

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.errors import DeviceWarning
from mfp_exp.propagation.engine import diffuse
from mfp_exp.propagation.plan import Diffusion
from mfp_exp.utils.device import resolve_device

NODE_COUNT, TOLERANCE = 64, 1e-4


def select_device(name: str | torch.device) -> torch.device:
    """Return the device for a `device` setting. If `auto` rejects a GPU, a warning says why."""
    if name != "auto":
        return resolve_device(name)
    if not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        device = resolve_device("cuda")
        validate_device(device)
    # A missing kernel, driver, library or compiler each raises a different exception type.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        message = f"device=auto uses the CPU, because a test propagation on the GPU failed: {cause}"
        warnings.warn(message, DeviceWarning, stacklevel=2)
        return torch.device("cpu")
    return device


@cache
def validate_device(device: torch.device) -> None:
    """Raise unless MFP's diffusion on `device` agrees with the CPU's float64 result."""
    random = np.random.default_rng(0)
    edges = random.integers(NODE_COUNT, size=(2, 4 * NODE_COUNT))
    adjacency = Adjacency.from_edges(edges, NODE_COUNT)
    x = torch.from_numpy(random.normal(size=(NODE_COUNT, 4)))
    x[::2] = torch.nan
    plan = Diffusion(steps=3, views=2, keep_probability=0.8, sigma=1.0)
    actual = diffuse(x.float(), adjacency, plan, device=device)
    difference = float((actual - diffuse(x, adjacency, plan)).abs().max())
    if not difference <= TOLERANCE:
        raise ArithmeticError(f"its result differs from the CPU's by {difference:.2g}")
