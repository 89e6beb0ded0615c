"""APPNP (Gasteiger et al., 2019): an MLP gives H₀, then H <- (1 - t)ÂH + tH₀."""

from typing import Any

import torch

from mfp_exp.nn.graph_net import GraphNet
from mfp_exp.nn.matrices import SparseMatrix
from mfp_exp.settings import Fraction, Whole, check_arguments


class APPNP(GraphNet):
    """`steps` propagation steps with teleport probability t. `steps=0` gives the plain MLP."""

    @check_arguments
    def __init__(
        self,
        num_features: int,
        num_classes: int,
        *,
        steps: Whole = 0,
        teleport: Fraction = 0.1,
        **base_options: Any,
    ) -> None:
        super().__init__(num_features, num_classes, **base_options)
        self.steps, self.hops, self.teleport = steps, steps, teleport
        self.reads_edges = steps > 0

    def decode(
        self, h: torch.Tensor, blocks: list[SparseMatrix], *, training: bool
    ) -> torch.Tensor:
        for layer, bias in enumerate(self.biases):
            h = self.apply_layer(h, layer, training=training) + bias
        initial = h
        for block in blocks:
            h = torch.lerp(block @ h, initial[: block.row_count], self.teleport)
        return h
