"""GCNMF (Taguchi et al., 2021): missing values follow a Gaussian mixture, learnt with the net."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.nn.gcn import GCN
from mfp_exp.nn.graph_net import ProductFactory
from mfp_exp.nn.matrices import Matrix
from mfp_exp.nn.receptive_fields import make_row_selector
from mfp_exp.propagation.columns import impute_column_means
from mfp_exp.settings import Count, check_arguments

MIN_VARIANCE = 1e-12


class _Constants(NamedTuple):
    values: Matrix
    """Â(M ⊙ X)"""
    observed: Matrix
    """ÂM"""
    observed_squared: Matrix
    """(Â ⊙ Â)M"""
    row_sums: torch.Tensor
    """Â1 and (Â ⊙ Â)1"""
    moments: Matrix
    """M, M ⊙ X and M ⊙ X², concatenated by column"""


class GCNMF(GCN):
    """The first layer is the expected ReLU of N(Â mean W, (Â ⊙ Â) var (W ⊙ W)) over components.

    With M the observed mask, a component's imputed matrix is M ⊙ X + (1 - M) diag(mean). Moving the
    diagonal onto W leaves only constant matrices, as sparse as M, so no N x d tensor is formed.

    Args:
        components: The number of mixture components.
        normalise: If false, the first layer aggregates with A + I instead of Â.
    """

    reads_missing = True

    @check_arguments
    def __init__(
        self,
        num_features: int,
        num_classes: int,
        *,
        components: Count = 5,
        normalise: bool = True,
        **base_options: Any,
    ) -> None:
        super().__init__(num_features, num_classes, **base_options)
        self.components, self.normalise = components, normalise
        self.log_shares = nn.Parameter(torch.zeros(components))
        self.means = nn.Parameter(torch.zeros(num_features, components))
        self.log_variances = nn.Parameter(torch.zeros(num_features, components))

    @torch.no_grad()
    def initialise(self, x: torch.Tensor) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        seed = int(torch.randint(2**31, ()))
        mixture = GaussianMixture(len(self.log_shares), covariance_type="diag", random_state=seed)
        with warnings.catch_warnings():
            # Nearly all rows are identical when nearly all values are mean-imputed.
            warnings.simplefilter("ignore", ConvergenceWarning)
            mixture.fit(impute_column_means(x).double().numpy(force=True))
        self.log_shares.copy_(torch.from_numpy(mixture.weights_).log())
        self.means.copy_(torch.from_numpy(mixture.means_.T))
        self.log_variances.copy_(torch.from_numpy(mixture.covariances_.T).log())

    def compute_constants(
        self, x: torch.Tensor, adjacency: Adjacency, nodes: np.ndarray, make_product: ProductFactory
    ) -> _Constants:
        aggregation = (adjacency.normalised if self.normalise else adjacency.to_scipy())[nodes]
        squared = aggregation.power(2)
        observed, values = (~x.isnan()).float(), x.nan_to_num(0)
        row_sums = torch.from_numpy(np.stack([aggregation.sum(axis=1), squared.sum(axis=1)])).to(x)
        moments = make_product(
            make_row_selector(nodes, len(x)), torch.cat([observed, values, values**2], dim=1)
        )
        return _Constants(
            make_product(aggregation, values),
            make_product(aggregation, observed),
            make_product(squared, observed),
            row_sums[..., None],
            moments,
        )

    def project(self, constants: _Constants) -> torch.Tensor:
        weight, variances = self.weights[0], self.log_variances.exp()
        shape = len(self.log_shares), weight.shape[1]

        def sum_over_missing(
            observed: Matrix, row_sums: torch.Tensor, contributions: torch.Tensor
        ) -> torch.Tensor:
            contributions = contributions.flatten(1)
            return (row_sums * contributions.sum(0) - observed @ contributions).unflatten(1, shape)

        mean = sum_over_missing(
            constants.observed, constants.row_sums[0], self.means[..., None] * weight[:, None]
        ) + (constants.values @ weight + self.biases[0]).unsqueeze(1)
        variance = sum_over_missing(
            constants.observed_squared,
            constants.row_sums[1],
            variances[..., None] * weight[:, None] ** 2,
        )
        terms = [self.means**2 / variances + self.log_variances, -2 * self.means / variances]
        deviance = constants.moments @ torch.cat([*terms, 1 / variances])
        responsibilities = (self.log_shares - deviance / 2).softmax(1)
        return (responsibilities[..., None] * _compute_expected_relu(mean, variance)).sum(1)


def _compute_expected_relu(mean: torch.Tensor, variance: torch.Tensor) -> torch.Tensor:
    scale = variance.clamp_min(MIN_VARIANCE).mul(2).sqrt()
    # Both terms saturate beyond |z| = 6, and `exp` is slow where it underflows.
    z = (mean / scale).clamp(-6, 6)
    return (mean * (1 + z.erf())).addcmul(scale, (-z * z).exp(), value=math.pi**-0.5) / 2
