"""One single-hidden-layer MLP for each fold, evaluated together as batched matrices."""

import torch
from torch import nn

DROPOUT = 0.1


class FoldMLP(nn.Module):
    """`count` independent MLPs with layer widths `inputs`, `hidden` and `outputs`."""

    def __init__(self, count: int, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()

        def make_parameter(row_count: int, column_count: int) -> nn.Parameter:
            return nn.Parameter(
                (2 * torch.rand(count, row_count, column_count) - 1) / max(row_count, 16) ** 0.5
            )

        self.first, self.first_bias = make_parameter(inputs, hidden), make_parameter(1, hidden)
        self.last, self.last_bias = make_parameter(hidden, outputs), make_parameter(1, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Map count x rows x inputs to count x rows x outputs."""
        weights = self.first, self.first_bias, self.last, self.last_bias
        return self.apply_weights(x, *weights, dropout=DROPOUT * self.training)

    @staticmethod
    def apply_weights(
        x: torch.Tensor,
        first: torch.Tensor,
        first_bias: torch.Tensor,
        last: torch.Tensor,
        last_bias: torch.Tensor,
        dropout: float = 0,
    ) -> torch.Tensor:
        """Evaluate the MLPs with explicit weights, and return count x rows x outputs.

        Args:
            x: count x rows x inputs, or rows x inputs if all MLPs share the rows.
            first: count x inputs x hidden.
            first_bias: count x 1 x hidden.
            last: count x hidden x outputs.
            last_bias: count x 1 x outputs.
            dropout: The dropout probability of the hidden layer.
        """
        h = torch.baddbmm(first_bias, x.expand(len(first), -1, -1), first).relu_()
        if dropout:
            h = h * torch.rand(h.shape[1:]).ge_(dropout).div_(1 - dropout)
        return torch.baddbmm(last_bias, h, last)
