"""PaGNN (Jiang and Zhang, 2020): a GCN whose first aggregation skips missing values."""

from typing import Any

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.nn.gcn import GCN
from mfp_exp.nn.graph_net import ProductFactory
from mfp_exp.nn.receptive_fields import make_row_selector
from mfp_exp.propagation.engine import smooth_features


class PaGNN(GCN):
    """The first layer reads (Â1) ⊙ Â(M ⊙ X) ⊘ (ÂM), with 0 where no neighbour is observed."""

    reads_missing = True

    def compute_constants(
        self, x: torch.Tensor, adjacency: Adjacency, nodes: np.ndarray, make_product: ProductFactory
    ) -> Any:
        observed_weight = smooth_features((~x.isnan()).float(), adjacency)
        mean = smooth_features(x, adjacency).div_(observed_weight).nan_to_num_(0)
        return make_product(
            make_row_selector(nodes, len(x)),
            mean.mul_(smooth_features(x.new_ones(len(x), 1), adjacency)),
        )
