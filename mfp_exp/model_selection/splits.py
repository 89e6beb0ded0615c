"""Train, validation and test splits of the labelled nodes, determined by the graph and seed."""

import numpy as np

from mfp_exp.data.graph import Graph, Split
from mfp_exp.data.target import Labels
from mfp_exp.errors import InputError
from mfp_exp.settings import Count, Fraction, OpenFraction, check_arguments

# Gasteiger et al.'s (2019) seed, which Rossi et al. and the MFP paper inherit.
DEVELOPMENT_SEED = 1684992425


def get_labels(graph: Graph) -> np.ndarray:
    """Return `graph.y`, or raise `InputError` if it has too few labels to learn from."""
    if graph.y is None:
        raise InputError("learning needs labels: set dataset.label (dataset.y for arrays)")
    observed_labels = Labels.from_array(graph.y).y
    if graph.y.dtype.kind == "f":
        if len(observed_labels) < 2:
            raise InputError(
                f"regression requires at least 2 labelled nodes, got {len(observed_labels)}"
            )
    elif not len(observed_labels) or observed_labels.min() == observed_labels.max():
        class_count = len(np.unique(observed_labels))
        raise InputError(
            f"classification requires labelled nodes of at least 2 classes, got {class_count}"
        )
    return graph.y


@check_arguments
def development_split(graph: Graph, seed: int, *, development: Count, per_class: Count) -> Split:
    """Split a fixed development set into training and validation nodes, and test on the rest.

    Args:
        graph: The labelled graph.
        seed: Selects the training nodes. The development set does not depend on it.
        development: The size of the development set, capped at 3/4 of the labelled nodes.
        per_class: The number of training nodes in each class.
    """
    y = get_labels(graph)
    labelled_nodes = Labels.from_array(y).nodes
    development_count = min(development, 3 * len(labelled_nodes) // 4)
    development_nodes = labelled_nodes[
        np.random.RandomState(DEVELOPMENT_SEED).choice(
            len(labelled_nodes), development_count, False
        )
    ]
    # A class with too few nodes keeps a quarter of them for validation.
    nodes_by_class = _shuffle_by_class(development_nodes, y, seed)
    train = np.concatenate(
        [nodes[: min(per_class, -(-3 * len(nodes) // 4))] for nodes in nodes_by_class]
    )
    return _make_sorted_split(
        train,
        np.setdiff1d(development_nodes, train),
        np.setdiff1d(labelled_nodes, development_nodes),
    )


@check_arguments
def random_split(graph: Graph, seed: int, *, train: OpenFraction, validation: Fraction) -> Split:
    """Split at random by the fractions `train` and `validation`. The rest are test nodes."""
    nodes = np.random.default_rng(seed).permutation(Labels.from_array(get_labels(graph)).nodes)
    return _make_sorted_split(*_split_nodes(nodes, train, validation))


@check_arguments
def stratified_split(
    graph: Graph, seed: int, *, train: OpenFraction, validation: Fraction
) -> Split:
    """Split each class as `random_split` does. Every class has at least one training node."""
    return _make_sorted_split(*_split_by_class(get_labels(graph), seed, train, validation))


def make_validation_split(graph: Graph, seed: int, nodes: np.ndarray | None = None) -> Split:
    """Split `nodes` (default: all labelled) into 80% training and 20% validation by class."""
    train, validation, test = _split_by_class(get_labels(graph), seed, 0.8, 0.2, nodes)
    return Split(np.sort(train), np.sort(validation), test)


def _split_by_class(
    y: np.ndarray,
    seed: int,
    train: float,
    validation: float,
    candidate_nodes: np.ndarray | None = None,
) -> list[np.ndarray]:
    nodes_by_class = _shuffle_by_class(Labels.from_array(y, candidate_nodes).nodes, y, seed)
    parts = zip(*(_split_nodes(nodes, train, validation) for nodes in nodes_by_class), strict=True)
    return list(map(np.concatenate, parts))


def official_split(graph: Graph, _seed: int) -> Split:
    """Return the split that the dataset provides."""
    if graph.split is None:
        raise InputError("protocol=official requires a dataset with a predefined split")
    return _make_sorted_split(*graph.split)


def make_column_split(graph: Graph, seed: int) -> Split:
    """Return the user's split. If it has no validation nodes, hold out 20% of training nodes."""
    train, validation, test = official_split(graph, seed)
    if not len(validation):
        train, validation, _ = make_validation_split(graph, seed, train)
    return Split(train, validation, test)


def _shuffle_by_class(nodes: np.ndarray, y: np.ndarray, seed: int) -> list[np.ndarray]:
    """Return the shuffled nodes of each class. A regression target gives one group."""
    shuffled = np.random.default_rng(seed).permutation(nodes)
    if y.dtype.kind == "f":
        return [shuffled]
    grouped = shuffled[np.argsort(y[shuffled], kind="stable")]
    return np.split(grouped, np.flatnonzero(np.diff(y[grouped])) + 1)


def _split_nodes(nodes: np.ndarray, train: float, validation: float) -> list[np.ndarray]:
    train_count = max(1, round(train * len(nodes)))
    return np.split(
        nodes, [train_count, max(train_count, round((train + validation) * len(nodes)))]
    )


def _make_sorted_split(train: np.ndarray, validation: np.ndarray, test: np.ndarray) -> Split:
    if len(test) == 0:
        labelled_count = len(train) + len(validation)
        raise InputError(f"the split of {labelled_count} labelled nodes leaves no test nodes")
    return Split(np.sort(train), np.sort(validation), np.sort(test))
