"""A user-defined net and method. The fixtures store this module's name and its class names."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch_geometric.nn import SAGEConv

from mfp_exp.methods import FeatureMethod, Observed
from mfp_exp.settings import Positive


class SkipSAGE(torch.nn.Module):
    def __init__(self, in_channels, out_channels, hidden):
        super().__init__()
        # A checkpoint records the constructor arguments that are also attributes.
        self.in_channels, self.out_channels, self.hidden = in_channels, out_channels, hidden
        self.first = SAGEConv(in_channels, hidden)
        self.last = SAGEConv(hidden + in_channels, out_channels)

    def forward(self, x, edge_index):
        return self.last(torch.cat([self.first(x, edge_index).relu(), x], 1), edge_index)


@dataclass(frozen=True)
class MedianFill(FeatureMethod):
    scale: Positive = 1.0
    mode: Literal["holes", "all"] = "holes"

    def features(self, observed: Observed) -> torch.Tensor:
        x = observed.x
        median = observed.fitted("median", lambda: x.nanmedian(0).values.nan_to_num())
        return self.scale * torch.where(x.isnan() | (self.mode == "all"), median, x)
