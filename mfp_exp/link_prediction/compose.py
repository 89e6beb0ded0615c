"""Adapt a classifier to link prediction."""

from mfp_exp.errors import InputError
from mfp_exp.learners.ensemble import Ensemble
from mfp_exp.learners.learner import Learner
from mfp_exp.learners.net import NetLearner
from mfp_exp.link_prediction.autoencoder import Autoencoder
from mfp_exp.link_prediction.learner import LinkLearner
from mfp_exp.link_prediction.pairs import PairLearner


def make_link_learner(classifier: Learner | LinkLearner) -> LinkLearner:
    """Use a net as an autoencoder's encoder, or an ensemble's members on pair features.

    Raises:
        InputError: If `classifier` is any other node learner.
    """
    if isinstance(classifier, LinkLearner):
        return classifier
    if isinstance(classifier, NetLearner):
        return Autoencoder(classifier)
    if isinstance(classifier, Ensemble):
        return PairLearner(classifier.members)
    raise InputError(
        f"classifier={type(classifier).__name__} cannot learn links: choose pairs, gae, "
        "resource_allocation or a net with refine=false"
    )
