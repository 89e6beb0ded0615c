"""The base class of the built-in full-batch nets."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.nn.matrices import LazyProduct, Matrix, SparseMatrix
from mfp_exp.nn.receptive_fields import compute_receptive_field, make_row_selector
from mfp_exp.settings import Count, Fraction, check_arguments

ProductFactory = Callable[[sp.csr_array, torch.Tensor], Matrix]
"""Maps `(aggregation, x)` to `aggregation @ x`, as a matrix that can multiply a weight."""


def make_glorot_parameter(fan_in: int, fan_out: int) -> nn.Parameter:
    """Return a fan_in x fan_out parameter with Glorot uniform initialisation."""
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(fan_in, fan_out)))


class GraphNet(nn.Module, ABC):
    """A net in three stages, so that training can cache the parameter-independent work.

    `compute_constants` depends only on the data. `project` applies the first weight to its result,
    row by row. `decode` runs the remaining layers, which aggregate over `hops` hops. There is no
    dropout before `project`.

    Args:
        num_features: The number of input columns.
        num_classes: The number of output columns.
        hidden: The width of each hidden layer.
        layers: The number of layers.
        dropout: The dropout probability of the hidden layers.
    """

    reads_missing = False
    reads_edges = True
    weights_per_layer = 1

    @check_arguments
    def __init__(
        self,
        num_features: int,
        num_classes: int,
        *,
        hidden: Count = 64,
        layers: Count = 2,
        dropout: Fraction = 0.5,
    ) -> None:
        super().__init__()
        sizes = [num_features, *[hidden] * (layers - 1), num_classes]
        self.num_features, self.num_classes, self.hidden = num_features, num_classes, hidden
        self.dropout, self.layers, self.hops = dropout, layers, layers
        self.weights = nn.ParameterList(
            make_glorot_parameter(inputs, self.weights_per_layer * outputs)
            for inputs, outputs in pairwise(sizes)
        )
        self.biases = nn.ParameterList(torch.zeros(outputs) for outputs in sizes[1:])

    def initialise(self, x: torch.Tensor) -> None:
        """Initialise any data-dependent parameters from the N x d features `x`."""

    def warn_if_symmetrised(self, adjacency: Adjacency) -> None:
        """Warn if the graph is directed, because the net treats its edges as undirected."""
        if self.reads_edges:
            adjacency.warn_undirected(type(self).__name__)

    def get_operator(self, adjacency: Adjacency) -> sp.csr_array:
        """Return the N x N aggregation matrix from which the blocks of `decode` are sliced."""
        return adjacency.normalised

    def compute_constants(
        self, x: torch.Tensor, adjacency: Adjacency, nodes: np.ndarray, make_product: ProductFactory
    ) -> Any:
        """Return the parameter-independent input of `project` for the rows `nodes`.

        Args:
            x: N x d features.
            adjacency: The graph.
            nodes: The indices of the receptive field's input nodes.
            make_product: Represents `aggregation @ x`, either precomputed or lazily.
        """
        return make_product(make_row_selector(nodes, len(x)), x)

    def project(self, constants: Any) -> torch.Tensor:
        """Apply the first weight to `constants`. The result has one row per input node."""
        return constants @ self.weights[0]

    @abstractmethod
    def decode(
        self, h: torch.Tensor, blocks: list[SparseMatrix], *, training: bool
    ) -> torch.Tensor:
        """Map the result `h` of `project` to targets x num_classes outputs.

        Args:
            h: One row per input node of the receptive field.
            blocks: The receptive field's aggregation matrices, one per hop.
            training: Whether to apply dropout.
        """

    def apply_layer(self, h: torch.Tensor, layer: int, *, training: bool) -> torch.Tensor:
        """Apply ReLU, dropout and the weight of `layer`. `project` has applied layer 0's."""
        if layer == 0:
            return h
        h = h.relu()
        if training and self.dropout:
            # Several times faster on a CPU than `torch.dropout`.
            h = h * torch.rand_like(h).ge_(self.dropout).div_(1 - self.dropout or 1)
        return h @ self.weights[layer]

    def forward(self, x: torch.Tensor, adjacency: Adjacency) -> torch.Tensor:
        """Map N x num_features `x` to N x num_classes outputs."""
        self.warn_if_symmetrised(adjacency)
        field = compute_receptive_field(
            self.get_operator(adjacency), np.arange(len(x)), self.hops, x.device
        )
        h = self.project(self.compute_constants(x, adjacency, field.nodes, LazyProduct))
        return self.decode(h, field.blocks, training=self.training)
