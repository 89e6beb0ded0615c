"""Build and call a net by its signature, so that PyG and user-defined models need no wrapper."""

import copy
import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import nn

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.errors import InputError
from mfp_exp.nn.graph_net import GraphNet
from mfp_exp.settings import get_parameters

NetFactory = Callable[..., nn.Module]

_INPUT_SIZE_NAMES = ("num_features", "in_channels", "num_node_features", "in_features")
_OUTPUT_SIZE_NAMES = ("num_classes", "out_channels", "out_features")
_PYG_NAMES = {"hidden": "hidden_channels", "layers": "num_layers"}


def build_net(factory: NetFactory, num_features: int, num_outputs: int) -> nn.Module:
    """Instantiate a net with the given input and output sizes.

    Args:
        factory: A class, a `partial`, or a net. The sizes go to the arguments with conventional
            names, such as `in_channels`, or else to the first two. A net is deep-copied, and must
            have matching or lazy sizes.
        num_features: The number of input columns.
        num_outputs: The number of output columns.
    """
    if isinstance(factory, nn.Module):
        return copy.deepcopy(factory)
    factory = factory if isinstance(factory, partial) else partial(factory)
    parameter_names = get_parameters(factory.func)
    settings = {
        name if name in parameter_names else _PYG_NAMES.get(name, name): copy.deepcopy(value)
        for name, value in factory.keywords.items()
    }
    input_name, output_name = (
        next((name for name in candidates if name in parameter_names), None)
        for candidates in (_INPUT_SIZE_NAMES, _OUTPUT_SIZE_NAMES)
    )
    positional_sizes = () if input_name and output_name else (num_features, num_outputs)
    if input_name and output_name:
        settings |= {input_name: num_features, output_name: num_outputs}
    try:
        return factory.func(*positional_sizes, *factory.args, **settings)
    except TypeError as error:
        raise InputError(f"classifier {factory.func.__name__} cannot be built: {error}") from error


class GraphInput:
    """N x d features and a graph, passed to a net in the form that its `forward` expects."""

    def __init__(self, x: torch.Tensor, adjacency: Adjacency) -> None:
        self.x, self.adjacency = x, adjacency
        self._edges: tuple[torch.Tensor, torch.Tensor | None] | None = None

    def compute_outputs(self, net: nn.Module) -> torch.Tensor:
        """Run `net` on the full graph and return its N x outputs result."""
        if isinstance(net, GraphNet):
            return net(self.x, self.adjacency)
        names, required_count = _inspect_forward(type(net).forward)
        if names[0] == "data":
            from torch_geometric.data import Data

            edge_index, weights = self._get_edge_list()
            return net(Data(self.x, edge_index, edge_weight=weights))
        if "edge_index" not in names and required_count < 2:
            return net(self.x)
        edge_index, weights = self._get_edge_list()
        weighted = weights is not None and "edge_weight" in names
        return net(self.x, edge_index, **({"edge_weight": weights} if weighted else {}))

    def _get_edge_list(self) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Return the 2 x E directed edges and their weights. PyG's layers add the self-loops."""
        if self._edges is None:
            edge_index, weights = self.adjacency.to_edge_index()
            # Tensors made under inference mode cannot be used in a later training step.
            with torch.inference_mode(False):
                self._edges = (
                    torch.from_numpy(edge_index).to(self.x.device, torch.long),
                    None if weights is None else torch.from_numpy(weights).to(self.x),
                )
        return self._edges


@cache
def _inspect_forward(forward: Callable[..., Any]) -> tuple[list[str], int]:
    """Return the parameter names of `forward` and the number of required parameters."""
    arguments = list(inspect.signature(forward).parameters.values())[1:]
    required = [
        argument
        for argument in arguments
        if argument.default is argument.empty and argument.kind is argument.POSITIONAL_OR_KEYWORD
    ]
    # PyG's `Sequential` takes `*args`.
    variadic = any(argument.kind is argument.VAR_POSITIONAL for argument in arguments)
    return [argument.name for argument in arguments], 2 if variadic else len(required)
