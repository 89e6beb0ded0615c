"""MFP+: a net on each view, refined with the labels and blended."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from mfp_exp.learners.blend import Blend, Refine
from mfp_exp.learners.learner import Fit, Learner, Training
from mfp_exp.learners.net import NetLearner
from mfp_exp.learners.pipeline import Pipeline
from mfp_exp.methods.method import FeatureMethod, Observed
from mfp_exp.methods.mfp_plus import MFPPlus
from mfp_exp.nn.appnp import APPNP

# With fewer training nodes than this, one net can learn neither which depth matters nor how
# large the classes are, so refinement tries both and blends the best.
FEW_LABEL_THRESHOLD = 1000
BLEND_SIZE = 5


@dataclass(frozen=True)
class RefinedViews(Learner):
    """`learner` on `method`, refined. While labels are few, on the method's other views too."""

    method: FeatureMethod
    learner: Learner

    def fit(self, observed: Observed, training: Training) -> Fit:
        if len(training.train) >= FEW_LABEL_THRESHOLD:
            return Refine(Pipeline(self.method, self.learner)).fit(observed, training)
        views = {"": self.method, **self.method.other_views(observed.x.shape[1])}
        members = {name: Pipeline(view, self.learner) for name, view in views.items()}
        return Blend(members, BLEND_SIZE, refine=True, correct_priors=True).fit(observed, training)


def mfp_plus(**settings: Any) -> Learner:
    """Return the learner of `method=mfp_plus`. `settings` are `width`, `depth` and `balance`."""
    mlp = NetLearner(partial(APPNP, hidden=64), prior=2, epochs=500, patience=50)
    return RefinedViews(MFPPlus(**settings), mlp)
