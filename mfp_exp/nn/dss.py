"""DSS-GNN (Bevilacqua et al., 2022) over RFP's trajectories, as Eliasof et al. (2023) use it."""

from typing import Any

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.errors import InputError
from mfp_exp.nn.gcn import GCN
from mfp_exp.nn.graph_net import ProductFactory, make_glorot_parameter
from mfp_exp.nn.matrices import Matrix
from mfp_exp.settings import Count, check_arguments


class DSS(GCN):
    """H = mean over trajectories t of ReLU(ÂX_t W + Â mean(X) V + b), then further GCN layers.

    Each propagation step of the input consists of `trajectories` blocks of `width` columns.
    """

    @check_arguments
    def __init__(
        self,
        num_features: int,
        num_classes: int,
        *,
        trajectories: Count = 10,
        width: Count = 16,
        **base_options: Any,
    ) -> None:
        width = width if trajectories > 1 else 1
        if num_features % (trajectories * width):
            raise InputError(
                f"the number of features must be a multiple of trajectories={trajectories} "
                f"times width={width}, got {num_features}"
            )
        super().__init__(num_features // trajectories, num_classes, **base_options)
        self.num_features, self.trajectories, self.width = num_features, trajectories, width
        self.sharing = make_glorot_parameter(*self.weights[0].shape)

    def compute_constants(
        self, x: torch.Tensor, adjacency: Adjacency, nodes: np.ndarray, make_product: ProductFactory
    ) -> list[Matrix]:
        blocks, aggregation = (
            x.unflatten(1, (-1, self.trajectories, self.width)),
            adjacency.normalised[nodes],
        )
        return [
            make_product(aggregation, block.flatten(1))
            for block in (blocks.mean(2), *blocks.unbind(2))
        ]

    def project(self, constants: list[Matrix]) -> torch.Tensor:
        mean, *trajectories = constants
        shared = mean @ self.sharing + self.biases[0]
        h = torch.stack([trajectory @ self.weights[0] + shared for trajectory in trajectories])
        return (h.relu() if self.layers > 1 else h).mean(0)
