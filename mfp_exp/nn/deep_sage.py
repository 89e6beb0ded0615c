"""GraphSAGE with skip connections: H <- H + ReLU(norm([H, the neighbours' mean of H] W))."""

import torch
from torch import nn

from mfp_exp.nn.matrices import Matrix

DROPOUT = 0.1


class DeepSAGE(nn.Module):
    """A residual GraphSAGE with batch normalisation.

    Args:
        inputs: The number of input columns.
        outputs: The number of output columns.
        hidden: The width of each hidden layer.
        layers: The number of aggregation layers.
        direction_count: The number of edge directions that are aggregated separately.
    """

    def __init__(
        self, inputs: int, outputs: int, *, hidden: int, layers: int, direction_count: int = 1
    ) -> None:
        super().__init__()
        self.first, self.head = nn.Linear(inputs, hidden), nn.Linear(hidden, hidden)
        self.last = nn.Linear(2 * hidden, outputs)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Linear((1 + direction_count) * hidden, hidden),
                nn.BatchNorm1d(hidden, momentum=1),
                nn.ReLU(),
            )
            for _ in range(layers)
        )
        self._dropout_mask = torch.empty(0)

    def forward(self, x: torch.Tensor, *means: Matrix) -> torch.Tensor:
        """Map N x inputs to N x outputs. `means` has an N x N mean operator per direction."""
        h = self.first(x)
        for layer in self.layers:
            update = layer(torch.cat([h, *(mean @ h for mean in means)], 1))
            h = h.addcmul(update, self._sample_dropout_mask(h)) if self.training else h + update
        return self.last(torch.cat([self.head(h).relu(), h], 1))

    def _sample_dropout_mask(self, h: torch.Tensor) -> torch.Tensor:
        """Return a random window of a cached mask: a new mask would cost more than the layer."""
        if len(self._dropout_mask) != 2 * len(h):
            self._dropout_mask = (torch.rand(2 * len(h), h.shape[1]) > DROPOUT) / (1 - DROPOUT)
        return self._dropout_mask.narrow(0, int(torch.randint(len(h), ())), len(h))
