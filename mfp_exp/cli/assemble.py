"""Build a job's objects from its resolved config."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from cachetools import LRUCache, cached

import mfp_exp
from mfp_exp.cli.config import Config
from mfp_exp.cli.instantiation import build_candidates, build_classifier, build_factory
from mfp_exp.cli.recording import get_scratch_directory
from mfp_exp.cli.startup import import_lightning
from mfp_exp.data.graph import Graph, Split, validate_undirected
from mfp_exp.errors import InputError
from mfp_exp.estimators.presets import Classifier
from mfp_exp.experiments.records.cache_key import (
    DECLARATIONS,
    EXPLICIT_CLASSIFIER,
    TASK_TRAITS,
    uses_trainer,
)
from mfp_exp.experiments.records.identity import (
    compute_data_version,
    compute_job_key,
    list_input_files,
)
from mfp_exp.experiments.records.sources import is_package_target
from mfp_exp.experiments.tasks.job import Job
from mfp_exp.io.options import Options
from mfp_exp.io.pyg import from_pyg
from mfp_exp.learners import Learner
from mfp_exp.learners.compose import Candidate
from mfp_exp.model_selection.splits import make_column_split
from mfp_exp.preprocessing.masks import Mask
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor
from mfp_exp.privacy.declarations import DomainSpec
from mfp_exp.propagation.device_selection import select_device
from mfp_exp.propagation.out_of_core.workspace import Workspace
from mfp_exp.settings import get_parameters
from mfp_exp.utils.hashing import compute_digest
from mfp_exp.utils.memory import GB, get_available_bytes

CELL_SETTINGS = ("missing", "not_missing", "decimal", "dates")


def _estimate_bytes(loaded: Graph | InputError) -> int:
    return loaded.x.nbytes + 4 * loaded.adjacency.nbytes if isinstance(loaded, Graph) else 1


@cached(
    LRUCache(get_available_bytes() // 4, getsizeof=_estimate_bytes),
    key=lambda dataset, context: compute_digest(
        [dataset, repr(context), compute_data_version(dataset)]
    ),
)
def _load_cached(dataset: Config, context: Mapping[str, Any]) -> Graph | InputError:
    """Return the graph or the error. Both are cached, so a download times out only once."""
    try:
        reader = build_factory(dataset, "dataset", exclude=(*DECLARATIONS, "directed"))
        directed = dataset.get("directed") or context.get("directed", False)
        parameters = get_parameters(reader.func) if is_package_target(dataset["_target_"]) else {}
        # A table's reader accepts the whole context.
        arguments = {n: v for n, v in context.items() if n in parameters or "schema" in parameters}
        if "schema" in parameters or "directed" in get_parameters(reader.func):
            arguments["directed"] = directed
        loaded = reader(**arguments)
        graph = loaded if isinstance(loaded, Graph) else from_pyg(loaded, directed)
        validate_undirected(directed and not graph.adjacency.directed, f"dataset={dataset['name']}")
        return graph
    except InputError as error:
        return error


def load_graph(dataset: Config, **context: Any) -> Graph:
    """Return the graph of `dataset`. Its reader gets the `context` options that it accepts."""
    loaded = _load_cached(dataset, context)
    if isinstance(loaded, InputError):
        raise loaded
    return loaded


def build_components(config: Config) -> tuple[list[Candidate], Classifier, Callable[..., Split]]:
    """Validate the sections without reading data, and return the method, classifier and split."""
    candidates = build_candidates(config["method"])
    classifier = build_classifier(config["classifier"], config["protocol"])
    build_factory(config["dataset"], "dataset", exclude=DECLARATIONS)
    split = build_factory(config["protocol"]["split"], "protocol.split")
    build_factory(config["task"], "task", exclude=TASK_TRAITS)
    return candidates, classifier, split


def assemble_job(config: Config, output_directory: Path) -> tuple[Job, dict[str, Any]]:
    """Return the job, and the statistics of its full graph."""
    candidates, classifier, make_split = build_components(config)
    device, dataset, task = select_device(config["device"]), config["dataset"], config["task"]
    mask = Mask(config["sparsity"]["value"], config["sparsity"]["pattern"])
    private = getattr(candidates[0].method, "private", False)
    label_kind = dataset.get("label_kind") or task.get("label_kind", "classes")
    context = {"private": private, "label_kind": label_kind}
    model = None
    if config["model"] is not None:
        model = mfp_exp.load(config["model"], trusted_modules=config["trusted_modules"])
        # The schema of a private model has no columns, so it does not say how cells are parsed.
        unset = [name for name in CELL_SETTINGS if name in dataset and dataset[name] is None]
        private, context = (
            False,
            {name: getattr(model, name) for name in unset} | model.reader_options_,
        )
    full_graph = load_graph(dataset, **context)
    declarations = DomainSpec(**{name: dataset.get(name) for name in DECLARATIONS})
    workspace = Workspace(
        budget=config["memory_gb"] and config["memory_gb"] * GB,
        directory=get_scratch_directory(config, compute_job_key(config)),
        ray=config["ray"] if config["ray"]["enabled"] else None,
        device=device,
    )
    has_split = task.get("splits", True)
    preprocessor = GraphPreprocessor.from_graph(
        full_graph,
        workspace,
        seed=config["seed"],
        standardise=config["standardise"],
        mask=mask,
        declarations=declarations if private else None,
        largest_component=has_split and config["protocol"]["largest_component"],
        sort_nodes=has_split,
    )
    graph = preprocessor.graph
    method = candidates[0].method
    if uses_trainer(config) and (method if isinstance(method, Learner) else classifier).trains_nets:
        import_lightning()
    job = Job(
        preprocessor=preprocessor,
        candidates=candidates,
        classifier=classifier,
        explicit_classifier=EXPLICIT_CLASSIFIER in config,
        make_split=make_column_split if graph.schema and graph.split else make_split,
        output_directory=output_directory,
        trainer=_build_trainer_arguments(config, output_directory) if uses_trainer(config) else {},
        declarations=declarations,
        settings=_collect_settings(config, full_graph),
        model=model,
        inputs=tuple(list_input_files(dataset)),
    )
    return job, full_graph.statistics


def _collect_settings(config: Config, graph: Graph) -> dict[str, Any]:
    """Return the value of `Job.settings`."""
    # A model that was fitted on a GPU must still predict on a machine without one.
    device = "cpu" if config["device"] == "cpu" else "auto"
    settings = {"device": device, "memory_gb": config["memory_gb"]}
    settings["encoding"] = config["dataset"].get("encoding")
    if (schema := graph.schema) is None:
        return settings
    dataset = config["dataset"]
    reader_options = {
        option.name: dataset[option.name] for option in fields(Options) if option.name in dataset
    }
    label = schema.label and schema.label.name
    return settings | {"id": schema.id} | reader_options | {"label": label}


def _build_trainer_arguments(config: Config, output_directory: Path) -> dict[str, Any]:
    # Checking the settings imports Lightning, so it is skipped if there are none.
    has_settings = any(
        value is not None for name, value in config["trainer"].items() if name != "_target_"
    )
    settings = build_factory(config["trainer"], "trainer").keywords if has_settings else {}
    callbacks = []
    for name, section in config["callbacks"].items():
        if section is not None:
            if "dirpath" in section and section["dirpath"] is None:
                section = {**section, "dirpath": str(output_directory / "checkpoints")}
            callbacks.append(build_factory(section, f"callbacks.{name}")())
    return {"default_root_dir": output_directory, **settings, "callbacks": callbacks}
