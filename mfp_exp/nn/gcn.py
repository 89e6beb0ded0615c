"""GCN (Kipf and Welling, 2017): H <- ÂHW + b."""

from typing import Any

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.nn.graph_net import GraphNet, ProductFactory
from mfp_exp.nn.matrices import SparseMatrix


class GCN(GraphNet):
    def __init__(self, num_features: int, num_classes: int, **base_options: Any) -> None:
        super().__init__(num_features, num_classes, **base_options)
        # The first aggregation, ÂX, is done by `compute_constants`.
        self.hops -= 1

    def compute_constants(
        self, x: torch.Tensor, adjacency: Adjacency, nodes: np.ndarray, make_product: ProductFactory
    ) -> Any:
        return make_product(adjacency.normalised[nodes], x)

    def project(self, constants: Any) -> torch.Tensor:
        return super().project(constants) + self.biases[0]

    def decode(
        self, h: torch.Tensor, blocks: list[SparseMatrix], *, training: bool
    ) -> torch.Tensor:
        for layer, block in enumerate(blocks, 1):
            h = block @ self.apply_layer(h, layer, training=training) + self.biases[layer]
        return h
