"""Generators of small random inputs, and dense reference implementations."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from torch_geometric.data import Data

from mfp_exp.cli.arguments import rewrite_arguments
from mfp_exp.cli.assemble import assemble_job
from mfp_exp.cli.config import resolve_config
from mfp_exp.data.adjacency import Adjacency
from mfp_exp.datasets.synthetic import synthetic
from mfp_exp.experiments.tasks.classify import build_node_estimator
from mfp_exp.methods.method import Observed
from mfp_exp.run import CONFIG_DIRECTORY

# These serve task=link alone, and tests/link_prediction covers them.
LINK_ONLY_OPTIONS = {"unfilled", "pairs", "gae", "resource_allocation"}
TINY = ("dataset=synthetic", "dataset.num_nodes=200", "dataset.num_features=8")
ROOT = Path(__file__).parents[1]


def make_random_case(nodes=30, features=5, edges=60, missing=0.6, seed=0):
    """Return features with missing values, and directed edges with duplicates and loops."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(nodes, features)).astype(np.float32)
    x[random.random(x.shape) < missing] = np.nan
    return x, random.integers(nodes, size=(2, edges))


def make_observed(x, edges, seed=0, device="cpu", **extra):
    """Return the `Observed` of the N x F array `x` and the 2 x E array `edges`."""
    return Observed(
        torch.tensor(x, device=device), Adjacency.from_edges(edges, len(x)), seed, **extra
    )


def make_dense_adjacency(edges, nodes, weights=None, self_loops=True):
    """Return the symmetric `nodes` x `nodes` matrix. Duplicate edges keep their maximum weight."""
    a = np.zeros((nodes, nodes))
    weights = np.ones(edges.shape[1]) if weights is None else weights
    for source, target, weight in zip(*edges, weights, strict=True):
        a[source, target] = a[target, source] = max(a[source, target], weight)
    return a + np.diag(a.diagonal() == 0) * self_loops


def normalise_adjacency(a):
    """Return D^-1/2 A D^-1/2. The row of an isolated node stays zero."""
    root = np.sqrt(np.where(a.sum(1) > 0, a.sum(1), 1))
    return a / root[:, None] / root


def propagate_dense(x, a_hat, steps, start=0):
    """Return `x` after `steps` products with `a_hat`, with its observed values clamped."""
    observed_mask = ~np.isnan(x)
    h = np.where(observed_mask, x, start)
    for _ in range(steps):
        h = np.where(observed_mask, x, a_hat @ h)
    return h


def make_job(*arguments, directory=Path()):
    """Return the job that the command-line `arguments` configure, without running it."""
    GlobalHydra.instance().clear()
    with initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
        return assemble_job(
            resolve_config(compose("config", rewrite_arguments(list(arguments), sweep=False))),
            directory,
        )[0]


def fit_job(job):
    """Return the job's estimator, fitted to the job's split."""
    return build_node_estimator(job).fit_split(job.preprocessor, job.split)


def compute_job_accuracy(job):
    """Fit the job's estimator, and return its accuracy on the test nodes."""
    is_correct = fit_job(job).predictions.argmax(1).numpy() == job.preprocessor.graph.y
    return is_correct[job.split.test].mean()


def list_options(group):
    """Return the sorted option names of the Hydra config group `group`."""
    return sorted(path.stem for path in (CONFIG_DIRECTORY / group).glob("*.yaml"))


def write_tables(directory, nodes, edges="a,b\nb,c\n", suffix=".csv"):
    """Write the strings `nodes` and `edges` to files in `directory`, and return both paths."""
    paths = directory / f"nodes{suffix}", directory / f"edges{suffix}"
    for path, text in zip(paths, (nodes, edges), strict=True):
        path.write_bytes(text.encode())
    return paths


def write_people_table(directory, count=240, seed=0):
    """Write a table whose label `team` correlates with `score` and, more weakly, with the edges.

    Returns:
        The node table, and the command-line overrides that load the files.
    """
    random = np.random.default_rng(seed)
    group = np.arange(count) % 2
    frame = pd.DataFrame(
        {
            "person": [f"p{number:03}" for number in random.permutation(count)],
            "team": np.array(["blue", "=red"])[group],
            "score": (1000 + 200 * group + random.normal(0, 40, count)).round(1),
            "city": np.array(["Åre", "Nice"])[group ^ (random.random(count) < 0.1)],
            "luck": random.normal(size=count).round(3),
        }
    )
    for column in ("team", "score", "city", "luck"):
        frame.loc[random.random(count) < 0.15, column] = np.nan
    sources = random.integers(count, size=3 * count)
    targets = (
        sources
        + 2 * random.integers(count, size=len(sources))
        + (random.random(len(sources)) < 0.25)
    ) % count
    nodes, edges = directory / "my nodes (100%) é.csv", directory / "edges.csv"
    frame.to_csv(nodes, index=False)
    ids = frame["person"].to_numpy()
    pd.DataFrame({"source": ids[sources], "target": ids[targets]}).to_csv(edges, index=False)
    return frame, (
        "dataset=table",
        f"dataset.nodes={nodes}",
        f"dataset.edges={edges}",
        "dataset.id=person",
    )


def make_planted_data(nodes=150, missing=0.3, seed=0):
    """Return a PyG `Data` whose features and edges both correlate with its three classes."""
    graph = synthetic(num_nodes=nodes, num_features=8, num_classes=3, signal=1, tail=0, seed=seed)
    random, edges = np.random.default_rng(seed), graph.adjacency.list_edges()[0]
    part = torch.tensor(random.permutation(nodes) % 5)
    return Data(
        x=torch.tensor(np.where(random.random(graph.x.shape) < missing, np.nan, graph.x)),
        edge_index=torch.tensor(np.hstack([edges, edges[::-1]])).long(),
        y=torch.tensor(graph.y),
        train_mask=part < 3,
        val_mask=part == 3,
        test_mask=part == 4,
    )


def make_planted_frames(nodes=150):
    """Return `make_planted_data` as a node table (25% unlabelled), edges and the true labels."""
    data, names = (
        make_planted_data(nodes),
        np.array([f"node {number}" for number in range(nodes)], object),
    )
    truth = pd.Series(np.array(["red", "green", "blue"])[data.y], names)
    table = pd.DataFrame(data.x.numpy()).add_prefix("f")
    table = table.assign(name=names, team=truth.array, city=np.resize(["Åre", "Nice"], nodes))
    table.loc[::4, "team"] = None
    return table, pd.DataFrame(names[data.edge_index.T], columns=["source", "target"]), truth
