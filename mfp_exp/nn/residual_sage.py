"""PyG's GraphSAGE layers with skip connections: H <- H + ReLU(SAGEConv(LayerNorm(H)))."""

from typing import Any

import scipy.sparse as sp
import torch
from torch import nn
from torch_geometric.nn import SAGEConv

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.nn.graph_net import GraphNet
from mfp_exp.nn.matrices import SparseMatrix
from mfp_exp.settings import Count, Fraction, check_arguments


class SparseSAGEConv(SAGEConv):
    """Aggregates by a CSR product with a cached transpose, without per-edge messages."""

    def propagate(self, edge_index: SparseMatrix, size: Any = None, **inputs: Any) -> torch.Tensor:
        return edge_index @ inputs["x"][0]


class ResidualSAGE(GraphNet):
    @check_arguments
    def __init__(
        self,
        num_features: int,
        num_classes: int,
        *,
        hidden: Count = 32,
        layers: Count = 3,
        dropout: Fraction = 0.2,
    ) -> None:
        # The base class's single layer is a row-wise encoder.
        super().__init__(num_features, hidden, hidden=hidden, layers=1, dropout=dropout)
        self.num_classes, self.layers, self.hops = num_classes, layers, layers
        self.norms = nn.ModuleList(nn.LayerNorm(hidden) for _ in range(layers))
        self.convolutions = nn.ModuleList(SparseSAGEConv(hidden, hidden) for _ in range(layers))
        self.head = nn.Linear(hidden, num_classes)

    def get_operator(self, adjacency: Adjacency) -> sp.csr_array:
        return adjacency.neighbour_mean_matrix

    def decode(
        self, h: torch.Tensor, blocks: list[SparseMatrix], *, training: bool
    ) -> torch.Tensor:
        h = h + self.biases[0]
        for norm, convolution, block in zip(self.norms, self.convolutions, blocks, strict=True):
            normed = norm(h)
            update = convolution((normed, normed[: block.row_count]), block).relu()
            if training and self.dropout:
                update = update * torch.rand_like(update).ge_(self.dropout).div_(
                    1 - self.dropout or 1
                )
            h = h[: block.row_count] + update
        return self.head(h)
