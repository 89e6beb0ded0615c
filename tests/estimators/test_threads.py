"""Estimators that run in several threads, and LightGBM's own threads."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier, Event

import lightgbm
import pytest
import threadpoolctl
import torch
from oracles import make_planted_frames

from mfp_exp import LinkPredictor, NodeClassifier, NodeImputer, NodeRegressor, load
from mfp_exp.learners import Ensemble
from mfp_exp.learners.tabular.gbdt import Trees
from mfp_exp.utils.locks import fork_generator

NODES, EDGES, _ = make_planted_frames(60)
SETTINGS = {"id": "name", "trainer": {"max_epochs": 2}, "device": "cpu"}
INPUTS = NODES[["name", "team", "f0", "f1"]], EDGES
TASKS = {
    "ensemble": lambda: NodeClassifier("team", **SETTINGS).fit(*INPUTS).predict_proba(*INPUTS),
    "net": lambda: NodeRegressor("f0", method="fp", **SETTINGS).fit(*INPUTS).predict(*INPUTS),
    "imputer": lambda: NodeImputer("name").fit(*INPUTS).transform(*INPUTS),
    "links": lambda: (
        LinkPredictor(method="fp", classifier="gae", **SETTINGS).fit(*INPUTS).suggest(2)
    ),
}


@pytest.fixture
def two_torch_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def get_process_state():
    with ThreadPoolExecutor(1) as executor:
        new_thread_count = executor.submit(torch.get_num_threads).result()
    return torch.get_num_threads(), new_thread_count, torch.get_rng_state().tolist()


@pytest.mark.parametrize("task", TASKS)
def test_fits_in_threads_equal_a_fit_alone(task, two_torch_threads):
    state, barrier = get_process_state(), Barrier(3)
    expected = TASKS[task]()

    def run_task(_index):
        barrier.wait()
        return TASKS[task]()

    with ThreadPoolExecutor(3) as executor:
        results = list(executor.map(run_task, range(3)))
    assert [actual.equals(expected) for actual in results] == [True] * 3
    assert get_process_state() == state


def test_another_thread_cannot_reseed_a_forked_generator():
    reseeded = Event()

    def reseed():
        with fork_generator(1):
            reseeded.set()

    with ThreadPoolExecutor(1) as executor, fork_generator(0):
        executor.submit(reseed)
        assert not reseeded.wait(0.1)
        actual = torch.rand(3)
    assert actual.equal(torch.rand(3, generator=torch.Generator().manual_seed(0)))


@pytest.mark.parametrize(("system", "expected"), [("Darwin", 1), ("Linux", 2)])
@pytest.mark.parametrize(
    "build",
    [
        partial(NodeClassifier, classifier=Ensemble(members={"trees": Trees(rounds=3)}, gnn=None)),
        partial(NodeClassifier, method="nfa"),
    ],
    ids=["trees", "nfa"],
)
def test_lightgbm_uses_one_thread_only_on_macos(
    build, system, expected, two_torch_threads, monkeypatch, tmp_path
):
    counts = []

    def record_threads(owner, name, get_count):
        original = getattr(owner, name)

        def call(*arguments, **keywords):
            counts.append(get_count(arguments, keywords))
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, call)

    openmp = threadpoolctl.ThreadpoolController().select(user_api="openmp")
    monkeypatch.setattr("platform.system", lambda: system)
    record_threads(lightgbm, "train", lambda arguments, _: arguments[0]["num_threads"])
    record_threads(lightgbm.Booster, "predict", lambda _, keywords: keywords["num_threads"])
    build("team", "name").fit(*INPUTS).save(tmp_path)
    record_threads(
        lightgbm.Booster,
        "model_from_string",
        lambda *_: max(library["num_threads"] for library in openmp.info()),
    )
    load(tmp_path).predict(*INPUTS)
    assert min(max(counts), 2) == expected
