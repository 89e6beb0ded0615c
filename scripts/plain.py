"""The benchmarks' baselines: the same computations in plain PyG and torch."""

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.transforms import FeaturePropagation

from mfp_exp.data.adjacency import Adjacency, to_torch_csr
from mfp_exp.experiments.tasks.job import Job
from mfp_exp.learners import NetLearner


def get_edge_index(adjacency: Adjacency) -> torch.Tensor:
    """Return the 2 x E edges in both directions, with the self-loops."""
    return torch.from_numpy(np.stack(adjacency.to_scipy().tocoo().coords)).long()


def compute_pyg_views(x: torch.Tensor, edges: torch.Tensor, view_count: int) -> list[torch.Tensor]:
    """Call PyG's transform once per view. MFP's sampling and noise are not included."""
    transform = FeaturePropagation(x.isnan(), 40)
    return [transform(Data(x=x, edge_index=edges)).x for _ in range(view_count)]


def build_normalised_matrix(edges: torch.Tensor, node_count: int) -> torch.Tensor:
    """Build Â with SciPy, which is several times as fast as PyG's `gcn_norm` and torch."""
    rows, columns = edges.numpy().astype(np.int32)
    scale = (np.bincount(rows, minlength=node_count) ** -0.5).astype(np.float32)
    matrix = sp.csr_array(
        (scale[rows] * scale[columns], (rows, columns)), shape=(node_count, node_count)
    )
    return to_torch_csr(matrix, edges.device)


def propagate_tiled(x: torch.Tensor, edges: torch.Tensor, width: int) -> torch.Tensor:
    """Run FP from the edge list, with all steps on `width` columns at a time."""
    matrix = build_normalised_matrix(edges, len(x))
    tiles = [propagate_csr(tile.contiguous(), matrix) for tile in x.split(width, dim=1)]
    return torch.cat(tiles, dim=1) if len(tiles) > 1 else tiles[0]


def propagate_csr(x: torch.Tensor, matrix: torch.Tensor, steps: int = 40) -> torch.Tensor:
    """Run FP with a prebuilt Â and two reused buffers, resetting only the observed entries."""
    observed_indices = (~x.isnan()).flatten().nonzero()[:, 0]
    values, source, target = x.flatten()[observed_indices], x.nan_to_num(0), torch.zeros_like(x)
    for _ in range(steps):
        torch.addmm(target, matrix, source, beta=0, out=target)
        target.view(-1).index_copy_(0, observed_indices, values)
        source, target = target, source
    return source


def train_gcn(job: Job, x: torch.Tensor, epochs: int) -> None:
    """Train the job's two-layer GCN on `x` for `epochs` epochs with PyG's `GCNConv`."""
    graph, (train, validation, _) = job.preprocessor.graph, job.split
    edges, y = (
        get_edge_index(graph.adjacency).to(x.device),
        torch.from_numpy(graph.y).to(x.device),
    )
    assert isinstance(job.classifier, NetLearner)
    shapes = [weight.shape for weight in job.classifier.net(x.shape[1], graph.num_classes).weights]  # type: ignore[union-attr]
    layers = torch.nn.ModuleList(GCNConv(*shape, cached=True) for shape in shapes).to(x.device)
    optimiser = torch.optim.Adam(layers.parameters(), job.classifier.learning_rate)
    best_accuracy = 0.0

    def compute_logits(training: bool) -> torch.Tensor:
        return layers[1](torch.dropout(layers[0](x, edges).relu(), 0.5, training), edges)

    for _ in range(epochs):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(compute_logits(True)[train], y[train]).backward()
        optimiser.step()
        if len(validation):
            with torch.no_grad():
                best_accuracy = max(
                    best_accuracy,
                    float((compute_logits(False).argmax(1) == y)[validation].float().mean()),
                )
