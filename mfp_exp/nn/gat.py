"""GAT (Veličković et al., 2018)."""

from typing import Any

import torch
from torch import nn

from mfp_exp.errors import InputError
from mfp_exp.nn.graph_net import GraphNet, make_glorot_parameter
from mfp_exp.nn.matrices import SparseMatrix
from mfp_exp.settings import Count, check_arguments


class GAT(GraphNet):
    """Each hidden layer has `heads` heads of width `hidden / heads`. The last has one head."""

    @check_arguments
    def __init__(
        self, num_features: int, num_classes: int, *, heads: Count = 4, **base_options: Any
    ) -> None:
        super().__init__(num_features, num_classes, **base_options)
        if self.hidden % heads:
            raise InputError(f"classifier.heads={heads} must divide hidden={self.hidden}")
        self.heads = heads
        shapes = [(heads, self.hidden // heads)] * (self.hops - 1) + [(1, num_classes)]
        self.source_attention = nn.ParameterList(make_glorot_parameter(*shape) for shape in shapes)
        self.target_attention = nn.ParameterList(make_glorot_parameter(*shape) for shape in shapes)

    def decode(
        self, h: torch.Tensor, blocks: list[SparseMatrix], *, training: bool
    ) -> torch.Tensor:
        for layer, block in enumerate(blocks):
            h = self._apply_attention(self.apply_layer(h, layer, training=training), block, layer)
        return h

    def _apply_attention(self, h: torch.Tensor, block: SparseMatrix, layer: int) -> torch.Tensor:
        from torch_geometric.utils import softmax

        targets, sources = block.entries
        h = h.unflatten(1, self.source_attention[layer].shape)
        source_scores = (h * self.source_attention[layer]).sum(-1).index_select(0, sources)
        target_scores = (h * self.target_attention[layer]).sum(-1).index_select(0, targets)
        attention = softmax(
            nn.functional.leaky_relu(source_scores + target_scores, 0.2),
            targets,
            None,
            block.row_count,
        )
        messages = (attention[..., None] * h.index_select(0, sources)).flatten(1)
        total = messages.new_zeros(block.row_count, messages.shape[1]).index_add(
            0, targets, messages
        )
        return total + self.biases[layer]
