"""SIGN (Frasca et al., 2020): an MLP on precomputed hops, which needs no graph to train."""

import torch
from torch import nn

from mfp_exp.propagation.columns import compute_observed_moments
from mfp_exp.settings import Count, Fraction, check_arguments


class SIGN(nn.Module):
    """Maps rows of [Â^k X for some k] to outputs, so it trains in mini-batches.

    The arguments are those of `GraphNet`.
    """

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
        self.num_features, self.num_classes, self.hidden = num_features, num_classes, hidden
        self.layers, self.dropout, width = layers, dropout, num_features
        # Each hop shrinks the features, so they are standardised on the training rows.
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))
        stack: list[nn.Module] = []
        for _ in range(layers - 1):
            stack += [nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(dropout)]
            width = hidden
        self.stack = nn.Sequential(*stack, nn.Linear(width, num_classes))

    def initialise(self, rows: torch.Tensor) -> None:
        """Set the standardisation's mean and standard deviation from the training `rows`."""
        self.mean, self.deviation = (moment.float() for moment in compute_observed_moments(rows))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.stack((x - self.mean).div_(self.deviation))
