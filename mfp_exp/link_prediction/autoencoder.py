"""The graph autoencoder (Kipf and Welling, 2016): inner products of any net's node embeddings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import expit
from torch import nn

from mfp_exp.data.metrics import compute_ranking_metrics
from mfp_exp.data.target import Labels, Objective
from mfp_exp.errors import InputError
from mfp_exp.learners.net import NetLearner
from mfp_exp.learners.pipeline import STRUCTURE_ONLY_METHOD
from mfp_exp.link_prediction.learner import (
    LabelledPairs,
    LinkLearner,
    LinkModel,
    LinkTraining,
    Scorer,
)
from mfp_exp.methods.fp import FP
from mfp_exp.methods.method import FeatureMethod
from mfp_exp.nn.adapters import GraphInput, NetFactory, build_net
from mfp_exp.nn.batches import Batch, FullBatches, Stage
from mfp_exp.nn.decoder import compute_inner_products, compute_pair_dots
from mfp_exp.preprocessing.observed import FittedStatistics, Observed
from mfp_exp.utils.locks import fork_generator

EMBEDDING_WIDTH = 16


@dataclass(frozen=True)
class AutoencoderModel(LinkModel):
    method: FeatureMethod
    statistics: dict[str, object]
    """The fitted state of `method`."""
    net: NetFactory
    weights: dict[str, torch.Tensor]
    epoch_count: int
    """The number of epochs that produced `weights`."""

    score_description = (
        "the probability that the pair is an edge, given equally many edges and random non-edges"
    )

    @torch.no_grad()
    def build_scorer(self, observed: Observed) -> Scorer:
        observed = replace(observed, adjacency=observed.adjacency.undirected)
        x = self.method.features(FittedStatistics(self.statistics).bind(observed))
        with fork_generator():
            net = build_net(self.net, x.shape[1], EMBEDDING_WIDTH)
        net.load_state_dict(self.weights)
        embeddings = GraphInput(x, observed.adjacency).compute_outputs(net.to(x.device).eval())
        if not embeddings.sum().isfinite():
            raise InputError("training diverged: try standardise=true or a lower learning rate")
        return _InnerProductScorer(embeddings.contiguous().numpy(force=True))


class _InnerProductScorer(Scorer):
    embeddings: np.ndarray

    def __init__(self, embeddings: np.ndarray) -> None:
        self.embeddings = embeddings

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        logits = compute_pair_dots(self.embeddings, self.embeddings, pairs)
        return expit(logits.astype(np.float64))


@dataclass(frozen=True)
class Autoencoder(LinkLearner):
    """Each epoch trains on every edge and on equally many newly sampled random pairs."""

    encoder: NetLearner
    """The net and its training schedule."""

    @property
    def needs_validation(self) -> bool:
        return self.encoder.patience is not None

    def freeze_hyperparameters(self, model: LinkModel) -> LinkLearner:
        assert isinstance(model, AutoencoderModel)
        return Autoencoder(replace(self.encoder, epochs=max(1, model.epoch_count), patience=None))

    def fit_links(self, observed: Observed, training: LinkTraining) -> LinkModel:
        observed.adjacency.warn_undirected("The autoencoder")
        observed = replace(observed, adjacency=observed.adjacency.undirected)
        encoder, statistics = self.encoder, FittedStatistics()
        method = encoder.adapt_method(self._select_method(training.method, observed), observed)
        observed = replace(observed, x=method.features(statistics.bind(observed)))
        batches = _PairBatches(observed, training.validation)
        net, epochs = encoder.train_net(
            batches, observed, EMBEDDING_WIDTH, batches.edges.shape[1], training.trainer
        )
        weights = {name: value.cpu() for name, value in net.state_dict().items()}
        return AutoencoderModel(method, statistics.values, encoder.net, weights, epochs.kept)

    def _select_method(self, method: FeatureMethod, observed: Observed) -> FeatureMethod:
        """Return `method`, or a replacement if the net cannot use its features."""
        if not method.width_for(observed.x.shape[1]):
            return STRUCTURE_ONLY_METHOD
        net_class = getattr(self.encoder.net, "func", self.encoder.net)
        accepts_missing = getattr(net_class, "reads_missing", False)
        return FP() if method.leaves_missing and not accepts_missing else method


class _EdgeObjective(Objective):
    """Binary cross-entropy on one logit for each pair, validated by AUC."""

    metric = "auc"

    def compute_loss(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return nn.functional.binary_cross_entropy_with_logits(outputs, y.to(outputs))

    def to_predictions(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs.double().sigmoid()

    def compute_metrics(self, predictions: np.ndarray, y: np.ndarray) -> dict[str, float]:
        accuracy = float(np.mean((predictions > 0.5) == y))
        return {"accuracy": accuracy, **compute_ranking_metrics(y == 1, predictions)}


class _PairBatches(FullBatches):
    def __init__(self, observed: Observed, validation: LabelledPairs | None) -> None:
        nodes = np.arange(len(observed.x))
        # The net computes outputs at the "train" nodes only, and every node needs an embedding.
        all_nodes = Labels(nodes, nodes)
        labels: dict[Stage, Labels] = {"train": all_nodes, "val": all_nodes[:0]}
        super().__init__(observed.x, observed.adjacency, _EdgeObjective(), labels)
        self.edges, self.validation = observed.adjacency.list_edges()[0], validation
        self.rng = np.random.default_rng([observed.seed, 1])

    def count_batches(self, stage: Stage) -> int:
        return int(stage == "train" or self.validation is not None)

    def iterate_batches(self, stage: Stage) -> Iterator[Batch]:
        if stage == "train":
            # The few random pairs that are edges lower the odds of all edges equally.
            random_pairs = self.rng.integers(len(self.x), size=self.edges.shape)
            yield _PairBatch(self, LabelledPairs.from_edges(self.edges, random_pairs))
        elif self.validation is not None:
            yield _PairBatch(self, self.validation)


class _PairBatch(Batch):
    def __init__(self, batches: _PairBatches, examples: LabelledPairs) -> None:
        super().__init__(batches.target, torch.from_numpy(examples.edge_mask).long())
        self.batches, self.pairs = batches, examples.pairs

    def compute_outputs(self, net: nn.Module) -> torch.Tensor:
        return compute_inner_products(self.batches.compute_outputs(net, "train"), self.pairs)

    def to(self, device: torch.device) -> Batch:
        self.batches.move_to_device(device)
        self.y = self.y.to(device)
        return self
