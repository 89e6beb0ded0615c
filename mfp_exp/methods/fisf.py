"""Feature imputation with synthetic features (Um et al., ICML 2025)."""

from dataclasses import dataclass

import numpy as np
import torch

from mfp_exp.methods.method import FeatureMethod, Observed
from mfp_exp.methods.pcfi import compute_confidence, diffuse_with_confidence
from mfp_exp.propagation import keyed_random
from mfp_exp.propagation.hops import compute_hop_distances
from mfp_exp.settings import Decay, Fraction, OpenFraction, Whole


@dataclass(frozen=True, kw_only=True)
class FISF(FeatureMethod):
    """PCFI's diffusion, repeated with one synthetic value in each low-variance column.

    A missing entry is clamped to a U(0, 1) value. The confidence is then C = α^S β^V, where S is
    the hop distance to any clamped entry and V to the synthetic one.

    Args:
        alpha: α.
        beta: β.
        share: The fraction of the columns, by lowest variance, that get a synthetic value.
        steps: The number of steps of each diffusion.
    """

    alpha: OpenFraction = 0.9
    beta: Decay = 0.7
    share: Fraction = 0.7
    steps: Whole = 100

    def features(self, observed: Observed) -> torch.Tensor:
        x, adjacency = observed.x, observed.adjacency
        hops = compute_hop_distances(~x.isnan(), adjacency)
        imputed = diffuse_with_confidence(
            x, adjacency, compute_confidence((self.alpha, hops)), self.steps
        )
        columns, keys, values = observed.fitted(
            "pins", lambda: self._fit_synthetic_entries(observed, imputed)
        )
        if len(columns):
            selected = x[:, columns]
            synthetic_mask = torch.from_numpy(adjacency.node_keys[:, None] == keys).to(x.device)
            synthetic_mask &= selected.isnan()
            synthetic_hops = compute_hop_distances(synthetic_mask, adjacency)
            confidences = compute_confidence(
                (self.alpha, hops[:, columns].minimum(synthetic_hops)), (self.beta, synthetic_hops)
            )
            clamped = torch.where(synthetic_mask, values, selected)
            imputed[:, columns] = diffuse_with_confidence(
                clamped, adjacency, confidences, self.steps
            )
        return imputed

    def _fit_synthetic_entries(
        self, observed: Observed, imputed: torch.Tensor
    ) -> tuple[torch.Tensor, np.ndarray, torch.Tensor]:
        """Return the low-variance columns, and the node key and value of each synthetic entry."""
        x, variance = observed.x, (imputed - imputed.mean(0)).square_().sum(0)
        columns = variance.argsort(stable=True)[: int(self.share * x.shape[1])]
        columns = columns[x.isnan().any(0)[columns]]
        nodes, values = sample_synthetic_entries(x, columns, observed.seed)
        return columns, observed.adjacency.node_keys[nodes.numpy(force=True)], values


def sample_synthetic_entries(
    x: torch.Tensor, columns: torch.Tensor, seed: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return, for each of `columns`, a random row where `x` is missing and a U(0, 1) value."""
    keys = keyed_random.derive_keys(seed, keyed_random.Stream.IMPUTATION, np.asarray(columns.cpu()))
    variates = keyed_random.sample_uniform(keys, range(len(x) + 1), x.device)
    return variates[:-1].masked_fill(~x[:, columns].isnan(), -1).argmax(0), variates[-1]
