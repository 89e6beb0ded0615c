"""A net's outputs at the training and validation nodes, computed on their receptive fields."""

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.nn.graph_net import GraphNet
from mfp_exp.nn.matrices import precompute_product
from mfp_exp.nn.receptive_fields import compute_receptive_field


class RestrictedForward:
    """Gives exactly the outputs and gradients of a full-graph pass.

    The first-layer product is computed once for each node in either receptive field, and only the
    rows of the training field take part in the backward pass.

    Args:
        net: The net to evaluate.
        x: N x d features.
        adjacency: The graph.
        train_nodes: The indices of the training nodes.
        validation_nodes: The indices of the validation nodes. It may be empty.
    """

    def __init__(
        self,
        net: GraphNet,
        x: torch.Tensor,
        adjacency: Adjacency,
        train_nodes: np.ndarray,
        validation_nodes: np.ndarray,
    ) -> None:
        self.net = net
        net.warn_if_symmetrised(adjacency)
        operator = net.get_operator(adjacency)
        self._train_field = compute_receptive_field(operator, train_nodes, net.hops, x.device)
        self._constants = [
            net.compute_constants(x, adjacency, self._train_field.nodes, precompute_product)
        ]
        if len(validation_nodes):
            self._validation_field = compute_receptive_field(
                operator, validation_nodes, net.hops, x.device
            )
            validation_only = np.setdiff1d(self._validation_field.nodes, self._train_field.nodes)
            if len(validation_only):
                self._constants.append(
                    net.compute_constants(x, adjacency, validation_only, precompute_product)
                )
            local_index = np.empty(len(x), np.int64)
            projected_nodes = np.concatenate([self._train_field.nodes, validation_only])
            local_index[projected_nodes] = np.arange(len(projected_nodes))
            self._validation_rows = torch.from_numpy(local_index[self._validation_field.nodes]).to(
                x.device
            )

    def compute_training_outputs(self) -> torch.Tensor:
        """Return len(train_nodes) x num_classes outputs, with dropout in training mode."""
        h = self.net.project(self._constants[0])
        return self.net.decode(h, self._train_field.blocks, training=self.net.training)

    def compute_validation_outputs(self) -> torch.Tensor:
        """Return len(validation_nodes) x num_classes outputs, without dropout."""
        h = torch.cat([self.net.project(constants) for constants in self._constants])
        h = h.index_select(0, self._validation_rows)
        return self.net.decode(h, self._validation_field.blocks, training=False)
