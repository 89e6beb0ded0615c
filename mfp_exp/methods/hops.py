"""Another method's features at several depths, for a network that does not use the graph."""

from dataclasses import dataclass

import torch

from mfp_exp.data.adjacency import Adjacency, as_tensor
from mfp_exp.methods.method import DiffusionMethod, FeatureMethod, Observed
from mfp_exp.propagation.blocks import Part
from mfp_exp.propagation.out_of_core.streaming import iter_hop_features, stream_parts
from mfp_exp.propagation.plan import Diffusion
from mfp_exp.settings import Wholes
from mfp_exp.utils.hashing import compute_digest


@dataclass(frozen=True)
class Hops(FeatureMethod):
    """[Â^k F for k in `hops`], where F is `method`'s output, streamed to disk if too large."""

    method: FeatureMethod
    hops: Wholes

    needs_symmetry = False

    def width_for(self, num_features: int) -> int:
        return len(self.hops) * self.method.width_for(num_features)

    def compute_width(self, num_features: int, adjacency: Adjacency) -> int:
        return len(self.hops) * self.method.compute_width(num_features, adjacency)

    def features(self, observed: Observed) -> torch.Tensor:
        adjacency, workspace = observed.adjacency, observed.workspace
        self.method.warn_if_symmetrised(adjacency)
        if any(self.hops):
            adjacency.warn_undirected("classifier.hops")
        hops, width = tuple(sorted(self.hops)), self.compute_width(observed.x.shape[1], adjacency)
        if workspace.fits_in_memory(4 * len(observed.x) * width, observed.x.device):
            blocks = list(iter_hop_features(self.method.features(observed), adjacency, hops))
            return blocks[0] if len(blocks) == 1 else torch.cat(blocks, 1)
        if isinstance(self.method, DiffusionMethod):
            parts = self.method.parts(observed)
        else:
            parts = [Part(self.method.features(observed), Diffusion(steps=0))]
        identity = compute_digest([repr(self.method), hops, observed.x.shape[1]])
        path = workspace.scratch_directory / f"{identity}.npy"
        return as_tensor(stream_parts(parts, adjacency, workspace, path, identity, hops))
