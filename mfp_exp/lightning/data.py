"""DataModules: one for existing `Batches`, and one that builds them from a PyG `Data`."""

from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule

from mfp_exp.data.target import ClassificationTarget, Labels, RegressionTarget
from mfp_exp.errors import InputError
from mfp_exp.io.pyg import from_pyg
from mfp_exp.methods.fp import FP
from mfp_exp.methods.method import FeatureMethod
from mfp_exp.nn.batches import Batch, Batches, BatchLoader, Stage, make_batches
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor
from mfp_exp.propagation.out_of_core.workspace import Workspace


class NodeDataModule(LightningDataModule):
    """Serves `batches` to a Trainer."""

    def __init__(self, batches: Batches) -> None:
        super().__init__()
        self.batches, self.target, self.num_features = batches, batches.target, batches.x.shape[1]

    def train_dataloader(self) -> BatchLoader:
        return BatchLoader(self.batches, "train")

    def val_dataloader(self) -> BatchLoader:
        return BatchLoader(self.batches, "val")

    def test_dataloader(self) -> BatchLoader:
        if not len(self.batches.labels["test"]):
            raise InputError("there are no labelled test nodes: data must have a test_mask")
        return BatchLoader(self.batches, "test")

    def predict_dataloader(self) -> BatchLoader:
        return BatchLoader(self.batches, "predict")

    def transfer_batch_to_device(
        self, batch: Batch, device: torch.device, dataloader_idx: int
    ) -> Batch:
        return batch.to(device)


class GraphDataModule(NodeDataModule):
    """Serves the features that `method` computes from a PyG `Data`.

    Args:
        data: Has `x` with NaN for a missing value, `y`, and `train_mask`, with optional `val_mask`
            and `test_mask`. An integer `y` means classification, and a float `y` regression.
        method: The feature method. The default is `FP()`.
        seed: Seeds the method.
        standardise: Whether to standardise each column of `x` first.
        batch_size: The mini-batch size, for a net that takes rows without the graph. None serves
            the whole graph as one batch.
        directed: Whether to keep the edges' direction, for both the method and the net.
    """

    def __init__(
        self,
        data: Any,
        method: FeatureMethod | None = None,
        *,
        seed: int = 0,
        standardise: bool = False,
        batch_size: int | None = None,
        directed: bool = False,
    ) -> None:
        graph, method = from_pyg(data, directed), method or FP()
        if graph.y is None or graph.split is None:
            raise InputError("data must have both y and train_mask")
        stages: list[Stage] = ["train", "val", "test"]
        split_labels = [Labels.from_array(graph.y, nodes) for nodes in graph.split]
        is_regression = np.issubdtype(graph.y.dtype, np.floating)
        device = data.edge_index.device
        preprocessor = GraphPreprocessor(graph, seed=seed, device=device, standardise=standardise)
        x = method.features(preprocessor.observe(method))
        labels = dict(zip(stages, split_labels, strict=True))
        target = (
            RegressionTarget.from_labels(split_labels[0].y).fit_bounds(split_labels[0].y)
            if is_regression
            else ClassificationTarget(graph.num_classes)
        )
        super().__init__(make_batches(x, graph.adjacency, target, labels, batch_size, Workspace()))
        self.num_classes = target.width
        """The number of outputs that a net needs, which is 1 for regression."""
