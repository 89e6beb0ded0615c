"""Every default that depends on the size of the input. None applies to an explicit classifier."""

from collections.abc import Sequence
from dataclasses import dataclass

from mfp_exp.data.target import ClassificationTarget
from mfp_exp.learners.blend import Blend
from mfp_exp.learners.compose import Candidate
from mfp_exp.learners.ensemble import Ensemble
from mfp_exp.learners.learner import Fit, Learner, Training
from mfp_exp.learners.net import SMALL_GRAPH_NODES, estimate_full_batch_bytes
from mfp_exp.learners.pipeline import Pipeline
from mfp_exp.learners.select import select_then_refit
from mfp_exp.learners.views import FEW_LABEL_THRESHOLD, mfp_plus
from mfp_exp.methods.method import FeatureMethod, Observed
from mfp_exp.methods.neighbourhoods import Neighbourhoods
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor

MINI_BATCH_CLASSIFIER = "sign"
MAX_FALLBACK_LABEL_FRACTION = 0.1
# On larger graphs, MFP+'s six views would take many times as long as the ensemble.
MAX_FALLBACK_NODES = 100_000


def select_replacement_classifier(
    candidates: Sequence[Candidate], default: object, preprocessor: GraphPreprocessor
) -> str | None:
    """Return the name of the classifier that replaces `default` on this graph, or None.

    A full-batch classifier that would exceed the memory budget is replaced by a mini-batch one.
    """
    graph, workspace = preprocessor.graph, preprocessor.workspace
    methods = [c.method for c in candidates if isinstance(c.method, FeatureMethod)]
    if not (methods and isinstance(default, Learner) and default.full_batch):
        return None
    # A small graph exceeds a whole machine only through a mistaken setting, which is an error.
    if workspace.budget is None and graph.num_nodes < SMALL_GRAPH_NODES:
        return None
    width = max(method.compute_width(graph.x.shape[1], graph.adjacency) for method in methods)
    fits = workspace.fits_in_memory(
        estimate_full_batch_bytes(width, graph.adjacency), preprocessor.device
    )
    return None if fits else MINI_BATCH_CLASSIFIER


def make_default_pipeline(method: FeatureMethod, default: Learner) -> Learner:
    """Join `method` to its `default` classifier, with the few-label fallback where it applies."""
    pipeline = Pipeline(method, default)
    has_fallback = isinstance(method, Neighbourhoods) and isinstance(default, Ensemble)
    return FewLabelFallback(pipeline) if has_fallback else pipeline


@dataclass(frozen=True)
class FewLabelFallback(Learner):
    """`learner`, blended with MFP+ if there are too few class labels for trees to split on.

    With more columns than labels on an undirected graph, MFP+ runs alone.
    """

    learner: Learner

    needs_validation = False

    def fit(self, observed: Observed, training: Training) -> Fit:
        (node_count, column_count), label_count = observed.shape, len(training.train)
        if (
            label_count >= min(FEW_LABEL_THRESHOLD, MAX_FALLBACK_LABEL_FRACTION * node_count)
            or node_count > MAX_FALLBACK_NODES
            # MFP+ would expand the category codes to thousands of dense features.
            or observed.coded_x is not None
            or not isinstance(training.target, ClassificationTarget)
        ):
            return self.learner.fit(observed, training)
        fallback = mfp_plus()
        # Of the two, only the ensemble uses edge directions.
        if column_count <= label_count or observed.adjacency.directed:
            fallback = Blend({"ensemble": self.learner, "mfp_plus": fallback}, pick_count=3)
        return select_then_refit([fallback], observed, training, freeze=True)[1]
