"""Random Feature Propagation (Eliasof et al., 2023)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from mfp_exp.errors import InputError
from mfp_exp.methods.method import FeatureMethod, Observed
from mfp_exp.propagation import keyed_random
from mfp_exp.propagation.engine import allocate_matrix, smooth_features
from mfp_exp.settings import Count, Whole

MIN_NORM = 1e-30


@dataclass(frozen=True, kw_only=True)
class RFP(FeatureMethod):
    """`trajectories` blocks of `width` normal columns. `gamma` times: multiply by Â, normalise.

    The output concatenates all blocks of every step from `skip` on. Step 0 is the initial noise.
    The last step is always kept, and by default it is the only one.
    """

    width: Count = 16
    trajectories: Count = 10
    gamma: Whole = 40
    normaliser: Literal["l2", "qr"] = "l2"
    skip: Whole | None = None

    @property
    def _first_kept_step(self) -> int:
        return self.gamma if self.skip is None else min(self.skip, self.gamma)

    def width_for(self, num_features: int) -> int:
        return (self.gamma + 1 - self._first_kept_step) * self.width * self.trajectories

    def features(self, observed: Observed) -> torch.Tensor:
        node_count, device = len(observed.x), observed.x.device
        if self.normaliser == "qr" and self.width > node_count:
            raise InputError(
                f"method.width must be at most the node count ({node_count}) with "
                f"normaliser='qr', got {self.width}"
            )
        column_count, skip = self.width * self.trajectories, self._first_kept_step
        out = allocate_matrix(node_count, self.width_for(0), device)
        keys = keyed_random.derive_keys(
            observed.seed, keyed_random.Stream.NOISE, np.arange(column_count)
        )
        h = keyed_random.sample_node_noise(keys, observed.adjacency, device)
        step_outputs = out.split(column_count, dim=1)
        for step in range(self.gamma + 1):
            h = self._normalise(
                smooth_features(h, observed.adjacency) if step else h,
                observed.adjacency.original_rows,
            )
            if step >= skip:
                step_outputs[step - skip].copy_(h)
        return out

    def _normalise(self, h: torch.Tensor, rows: np.ndarray | slice) -> torch.Tensor:
        if self.normaliser == "l2":
            return h.div_(h[rows].square().sum(0).sqrt_().clamp_min_(MIN_NORM))
        blocks = h.unflatten(1, (self.trajectories, self.width)).transpose(0, 1)
        q, r = torch.linalg.qr(blocks[:, rows])
        if q.shape != blocks.shape:
            q = blocks @ torch.linalg.pinv(r)
        signs = torch.where(r.diagonal(dim1=1, dim2=2) < 0, -1, 1)
        return (q * signs[:, None]).transpose(0, 1).flatten(1).contiguous()
