"""GraphSAGE (Hamilton et al., 2017): H <- H W_self + mean(H of the neighbours) W + b."""

import scipy.sparse as sp
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.nn.graph_net import GraphNet
from mfp_exp.nn.matrices import SparseMatrix


class SAGE(GraphNet):
    weights_per_layer = 2

    def get_operator(self, adjacency: Adjacency) -> sp.csr_array:
        return adjacency.neighbour_mean_matrix

    def decode(
        self, h: torch.Tensor, blocks: list[SparseMatrix], *, training: bool
    ) -> torch.Tensor:
        for layer, block in enumerate(blocks):
            self_term, messages = self.apply_layer(h, layer, training=training).chunk(2, dim=1)
            h = self_term[: block.row_count] + block @ messages + self.biases[layer]
        return h
