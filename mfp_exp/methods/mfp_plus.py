"""MFP+: the joint view, and narrower views for training with few labels."""

from dataclasses import dataclass

from mfp_exp.methods.joint import JointView, build_noise_part, fit_mean_and_norm
from mfp_exp.methods.method import DiffusionMethod, FeatureMethod, Observed
from mfp_exp.propagation.blocks import Part
from mfp_exp.settings import Count

NORMALISATION_ROUNDS = 8
# Gives a single block the row norm of the joint view's three blocks together.
SINGLE_BLOCK_WEIGHT = 3**0.5


@dataclass(frozen=True, kw_only=True)
class NoiseView(DiffusionMethod):
    """`rounds` times: multiply noise by W^`steps`, centre its columns and normalise its rows.

    One round distinguishes small, well-separated communities. Several rounds align the rows of
    each community and separate the large communities, which suits a few broad classes.
    """

    width: Count
    steps: Count
    rounds: Count = 1

    def width_for(self, num_features: int) -> int:
        return self.width

    def parts(self, observed: Observed) -> list[Part]:
        # Each view draws its own noise, so that their errors differ.
        seed = observed.seed + (self.steps << 32) + (self.rounds << 48)
        part = build_noise_part(observed, self.width, self.steps, seed, SINGLE_BLOCK_WEIGHT)
        return [part._replace(rounds=self.rounds)]


class ValueView(JointView):
    """The joint view's deepest block of propagated values."""

    def width_for(self, num_features: int) -> int:
        return min(num_features, self.width)

    def parts(self, observed: Observed) -> list[Part]:
        return self.build_value_parts(
            observed.x, observed, SINGLE_BLOCK_WEIGHT, *fit_mean_and_norm(observed)
        )[-1:]


class StructureOnly(JointView):
    """Only propagated noise: a control that uses no features."""

    def parts(self, observed: Observed) -> list[Part]:
        return self.build_structure_parts(observed)

    def other_views(self, num_features: int) -> dict[str, FeatureMethod]:
        return _build_noise_views(self.width, self.depth)


class MFPPlus(JointView):
    """The joint view's features, and `other_views` for a refining classifier to blend."""

    def other_views(self, num_features: int) -> dict[str, FeatureMethod]:
        views = _build_noise_views(self.width, self.depth)
        if num_features and self.balance:
            views["values"] = ValueView(width=self.width, depth=self.depth)
        return views


def _build_noise_views(width: int, depth: int) -> dict[str, FeatureMethod]:
    views = [
        NoiseView(width=width, steps=factor * depth, rounds=rounds)
        for factor, rounds in (
            (4, 1),
            (16, 1),
            (1, NORMALISATION_ROUNDS),
            (4, NORMALISATION_ROUNDS),
        )
    ]
    return {f"noise {view.rounds}x{view.steps}": view for view in views}
