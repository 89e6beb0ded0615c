"""The guarantee end to end, through the command line, for every input format."""

import json
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from scipy.stats import chisquare, spearmanr

from mfp_exp.cli.arguments import rewrite_arguments
from mfp_exp.cli.config import resolve_config
from mfp_exp.cli.execute import execute_job
from mfp_exp.privacy.noise import compute_noisy_sum
from mfp_exp.run import CONFIG_DIRECTORY

NODE_COUNT = 40
IDS = [f"n{index:02}" for index in range(NODE_COUNT)]
EXTREME_NUMBERS = [1.5, 1e300, -(10**30), 12345678901.5, float("inf"), 0]
UNUSUAL_CELLS = [*EXTREME_NUMBERS, True, "text", "1.250,5", "9999-12-31", "a,b;c|d", "Total"]
CODES = [12345678901.0, 1.0]
NUMBER_NAMES = [f"number{index}" for index in range(len(UNUSUAL_CELLS))]
CODE_NAMES = [f"code{index}" for index in range(len(UNUSUAL_CELLS))]
# Only the first node has these. One is declared, and the other is left out.
RARE_NAMES = ["rare", "undeclared"]
PRIVATE_NAMES = [*NUMBER_NAMES, *CODE_NAMES, *RARE_NAMES]
DECLARATIONS = (
    "dataset.bounds={" + ",".join(f"{name}:[0,2]" for name in [*NUMBER_NAMES, "rare"]) + "}",
    "dataset.categories={" + ",".join(f"{name}:[12345678901,1]" for name in CODE_NAMES) + "}",
    "dataset.public=[town]",
)
# The budget is so large that a misread cell would change its node's report.
MODES = {"local": ("method.aim=false", "epsilon=300"), "aimed": ("method.aim=true", "epsilon=40")}
GRAPH_WRITERS = {
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "gml": nx.write_gml,
    "net": nx.write_pajek,
    "json": lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph))),
}
FORMATS = ["csv", "xlsx", "parquet", "jsonl", *GRAPH_WRITERS]
RING = list(zip(IDS, IDS[1:] + IDS[:1], strict=True))


def make_rows():
    random = Random(0)
    rows = [
        {"person": node, "team": "ab"[index % 2], "town": f"town{index % 7}"}
        | {name: random.choice([1, 1, 2]) for name in NUMBER_NAMES}
        | {name: random.choice(CODES) for name in CODE_NAMES}
        for index, node in enumerate(IDS)
    ]
    rows[0] |= dict.fromkeys([*NUMBER_NAMES, *RARE_NAMES], 1)
    return rows


def replace_private_cells(rows, index, cells):
    """Return `rows` with row `index` holding `cells`, in turn, in its private columns."""
    public = {name: cell for name, cell in rows[index].items() if name not in PRIVATE_NAMES}
    private = dict(zip(PRIVATE_NAMES, cells * len(PRIVATE_NAMES), strict=False))
    return [*rows[:index], public | private, *rows[index + 1 :]]


def write_graph_file(path, rows, edges):
    graph = nx.Graph()
    for row in rows:
        attributes = {name: cell for name, cell in row.items() if name != "person"}
        if path.suffix == ".net":
            attributes = {name: str(cell) for name, cell in attributes.items()}
        graph.add_node(row["person"], **attributes)
    graph.add_edges_from(edge for edge in edges if set(edge) <= set(graph))
    GRAPH_WRITERS[path.suffix[1:]](graph, path)


def write_node_table(path, rows):
    names = [*PRIVATE_NAMES, *(name for name in rows[0] if name not in PRIVATE_NAMES)]
    frame = pd.DataFrame([[row.get(n) for n in names] for row in rows], columns=names, dtype=object)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".xlsx":
        book = Workbook()
        for cells in (names, *frame.to_numpy().tolist()):
            book.active.append(cells)
        book.save(path)
    elif path.suffix == ".parquet":
        for name, column in frame.items():
            has_text = any(isinstance(cell, str | bool) for cell in column)
            frame[name] = column.astype("string" if has_text else float)
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Inputs have relative paths, so that tests can share a composed config."""
    monkeypatch.chdir(tmp_path)


def write_input(file_format, rows, edges=RING):
    """Return the overrides that read the input."""
    path = Path(f"input.{file_format}")
    if file_format in GRAPH_WRITERS:
        write_graph_file(path, rows, edges)
        return "dataset=table", f"dataset.edges={path}", "dataset.label=team"
    write_node_table(path, rows)
    pd.DataFrame(edges, columns=["source", "target"]).to_csv("edges.csv", index=False)
    files = f"dataset.nodes={path}", "dataset.edges=edges.csv"
    return (
        "dataset=table",
        *files,
        "dataset.label=team",
        *["dataset.id=person"] * ("person" in rows[0]),
    )


def write_arrays(x, y):
    edges = np.stack([np.arange(len(x)), np.roll(np.arange(len(x)), 1)])
    arrays = {"x": x, "y": y, "edges": edges}
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
    # Absolute, or a cached graph could still map another test's file of the same name.
    return "dataset=arrays", *(f"dataset.{name}={Path.cwd() / name}.npy" for name in arrays)


@cache
def compose_config(*arguments):
    """Cached, as composing takes longer than a small release."""
    overrides = rewrite_arguments([*arguments, "task=release", "logger=disabled"], sweep=False)
    GlobalHydra.instance().clear()
    with initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
        return resolve_config(compose("config", overrides))


class Release(NamedTuple):
    files: dict
    """The contents of every file that may be shared."""
    features: np.ndarray
    noisy_sums: list


@pytest.fixture
def release(tmp_path_factory, monkeypatch):
    """Release with fixed randomness, and with the noisy sums of the release `replay` if given."""

    def make_release(*arguments, replay=None):
        out, sums = tmp_path_factory.mktemp("out"), []

        def intercept_sum(*parameters):
            sums.append(compute_noisy_sum(*parameters))
            return replay.noisy_sums[len(sums) - 1] if replay else sums[-1]

        monkeypatch.setattr("mfp_exp.privacy.projection.compute_noisy_sum", intercept_sum)
        monkeypatch.setattr("mfp_exp.experiments.tasks.release.SYSTEM_RANDOMNESS", Random(0))
        execute_job(
            compose_config(*arguments) | {"out": str(out), "progress": False}, in_sweep=False
        )
        files = {f"release/{path.name}": path.read_bytes() for path in out.glob("release/*")}
        for path in out.glob("unprotected/*"):
            with np.load(path) as arrays:
                files[path.name] = {name: array.tolist() for name, array in arrays.items()}
        return Release(files, np.load(out / "release" / "features.npy"), sums)

    return make_release


@pytest.fixture(scope="module")
def baseline_releases():
    return {}


@pytest.fixture
def baseline(release, baseline_releases, file_format, mode):
    """The release of the unchanged table, made once for each format and mode."""
    if (file_format, mode) not in baseline_releases:
        arguments = *write_input(file_format, make_rows()), *DECLARATIONS, *MODES[mode]
        baseline_releases[file_format, mode] = release(*arguments)
    return baseline_releases[file_format, mode]


def assert_one_report_differs(expected, actual):
    """Return the indices of the rows that differ, of which there is at most one."""
    ignored = {"release/features.npy": None}
    assert actual.files | ignored == expected.files | ignored
    differs = np.nan_to_num(actual.features, nan=-2) != np.nan_to_num(expected.features, nan=-2)
    public_start = json.loads(actual.files["release/manifest.json"])["public_values_start_at"]
    assert not differs[:, public_start:].any() and differs.any(1).sum() <= 1
    return np.flatnonzero(differs.any(1)).tolist()


def drop_edge_file(files):
    return {name: content for name, content in files.items() if name != "graph.npz"}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("file_format", FORMATS)
def test_private_cells_change_only_their_nodes_report(release, baseline, file_format, mode):
    rows, arguments = make_rows(), (*DECLARATIONS, *MODES[mode])
    for cells in ([], UNUSUAL_CELLS):
        changed = write_input(file_format, replace_private_cells(rows, 0, cells))
        actual = release(*changed, *arguments, replay=baseline)
        changed_rows = assert_one_report_differs(baseline, actual)
        assert changed_rows == [0] or (mode == "aimed" and not changed_rows)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("file_format", FORMATS)
def test_row_order_or_edges_change_nothing_in_the_release(release, baseline, file_format, mode):
    rows, arguments = make_rows(), (*DECLARATIONS, *MODES[mode])
    Random(1).shuffle(rows)
    edges = [("n03", "n09"), ("n03", "someone@example.org")]
    actual = release(*write_input(file_format, rows, edges), *arguments)
    assert drop_edge_file(actual.files) == drop_edge_file(baseline.files)
    assert actual.files["graph.npz"] != baseline.files["graph.npz"]


@pytest.mark.parametrize("setting", ["method.beyond_graph=true", "sparsity=0.5", "task.views=true"])
def test_row_order_changes_no_shared_file(release, setting):
    rows, edges = make_rows(), [*RING, ("n03", "someone@example.org")]
    arguments = (*DECLARATIONS, *MODES["aimed"], "method.width=4", setting)
    expected = release(*write_input("csv", rows, edges), *arguments)
    actual = release(*write_input("csv", rows[::-1], edges[::-1]), *arguments)
    assert actual.files == expected.files


@pytest.mark.parametrize("id_settings", [("dataset.id=person",), ()])
def test_parquet_metadata_reveals_no_row_order(release, id_settings):
    """A dictionary lists values in order of appearance, and pandas stores a shuffled index."""
    frame = pd.DataFrame(make_rows()).assign(age=np.arange(NODE_COUNT))
    frame = frame[["team", "town", "age", "number0", *["person"] * len(id_settings)]]
    pd.DataFrame(RING if id_settings else [(0, 1)]).to_csv("edges.csv", header=False, index=False)
    files = "dataset=table", "dataset.nodes=input.parquet", "dataset.edges=edges.csv"
    declarations = "dataset.label=team", "dataset.public=[town,age]", "dataset.bounds=[0,2]"

    def release_rows(rows):
        dtypes = {name: pd.CategoricalDtype(rows[name].unique()) for name in ("team", "town")}
        rows.astype(dtypes).to_parquet("input.parquet")
        return drop_edge_file(release(*files, *id_settings, *declarations, *MODES["local"]).files)

    assert release_rows(frame.sample(frac=1, random_state=1)) == release_rows(frame)


@settings(max_examples=8)
@given(
    st.lists(
        st.sampled_from([*UNUSUAL_CELLS, "", "number0", "# note", 'a"b\nc']) | st.text(), max_size=5
    ),
    st.sampled_from([0, 17, NODE_COUNT - 1]),
)
def test_private_cells_change_no_random_id(release, cells, index):
    rows = [{name: row[name] for name in row if name != "person"} for row in make_rows()]
    arguments, edges = (*DECLARATIONS, *MODES["local"]), [(0, 1), (2, 17)]
    expected, actual = (
        release(*write_input("csv", table, edges), *arguments)
        for table in (rows, replace_private_cells(rows, index, cells))
    )
    assert_one_report_differs(expected, actual)


def test_a_duplicate_rows_private_cells_change_only_its_report(release):
    rows, arguments = [*make_rows(), make_rows()[5]], (*DECLARATIONS, *MODES["local"])
    expected, actual = (
        release(*write_input("csv", table), *arguments)
        for table in (rows, replace_private_cells(rows, NODE_COUNT, [0]))
    )
    assert assert_one_report_differs(expected, actual) == [5]


@pytest.mark.parametrize("mode", MODES)
def test_an_arrays_private_cells_change_only_their_nodes_report(release, mode):
    x, y = np.random.default_rng(0).random((NODE_COUNT, 5)), np.arange(NODE_COUNT) % 2
    arguments = "dataset.bounds=[0,1]", "dataset.public=[4]", *MODES[mode]
    expected = release(*write_arrays(x, y), *arguments)
    x[3, :4] = np.nan, np.inf, -1e300, 7
    actual = release(*write_arrays(x, y), *arguments, replay=expected)
    assert len(assert_one_report_differs(expected, actual)) == 1 or mode == "aimed"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("file_format", ["csv", "arrays"])
def test_without_ids_row_order_changes_nothing_if_public_values_differ(release, file_format, mode):
    x, y = np.random.default_rng(0).random((NODE_COUNT, 3)), np.arange(NODE_COUNT) % 2

    def release_rows(order):
        arguments = write_arrays(x[order], y[order])
        if file_format == "csv":
            frame = pd.DataFrame(x[order], columns=["a", "b", "c"]).assign(team=y[order])
            frame.to_csv("nodes.csv", index=False)
            Path("edges.csv").write_text("0,1\n")
            files = (f"dataset.{name}={name}.csv" for name in ("nodes", "edges"))
            arguments = "dataset=table", *files, "dataset.label=team"
        public = "dataset.public=[c]" if file_format == "csv" else "dataset.public=[2]"
        return drop_edge_file(
            release(*arguments, "dataset.bounds=[0,1]", public, *MODES[mode]).files
        )

    shuffled = np.random.default_rng(1).permutation(NODE_COUNT)
    assert release_rows(shuffled) == release_rows(np.arange(NODE_COUNT))


def test_without_ids_a_rows_position_is_uniform(release):
    x = np.linspace(0, 1, 4000)[:, None]
    arguments = *write_arrays(x, np.zeros(len(x))), "dataset.bounds=[0,1]", "epsilon=30"
    files, features, _ = release(*arguments)
    (ids,) = json.loads(files["release/ids.json"]).values()
    assert len(set(ids)) == len(x) <= min(ids) and ids == sorted(ids)
    counts = np.histogram2d(np.arange(len(x)), features[:, 0], bins=4)[0]
    assert chisquare(counts.ravel()).pvalue > 1e-3
    assert abs(spearmanr(features[:-1, 0], features[1:, 0]).statistic) < 0.06


def test_the_seed_does_not_fix_the_randomness(run, tmp_path):
    arguments = write_arrays(np.zeros((200, 1)), np.zeros(200))
    for name in "ab":
        run(*arguments, "task=release", "dataset.bounds=[-1,1]", "seed=3", out=tmp_path / name)
    for name in ("ids.json", "features.npy"):
        first, second = (path.read_bytes() for path in tmp_path.glob(f"*/release/{name}"))
        assert first != second


@pytest.mark.parametrize("file_format", ["graphml", "gml", "jsonl"])
def test_default_bounds_need_a_list_of_the_attributes(release, run_failing, file_format):
    rows, arguments = make_rows(), ("dataset.bounds=[0,2]", *MODES["local"])
    table = write_input(file_format, rows)
    assert "dataset.features" in run_failing(*table, *arguments, "task=release")
    arguments += ("dataset.features=[number0,rare]",)
    expected = release(*table, *arguments)
    table = write_input(file_format, replace_private_cells(rows, 0, []))
    assert assert_one_report_differs(expected, release(*table, *arguments)) == [0]


def test_an_undeclared_attribute_is_printed_but_not_in_the_manifest(release, capsys):
    files = release(*write_input("gml", make_rows()), *DECLARATIONS).files
    assert "dataset.public: 'undeclared'\n" in capsys.readouterr().out
    assert b"undeclared" not in files["release/manifest.json"]


def test_an_undeclared_id_column_is_rejected_by_its_name(run_failing):
    rows = [{"user_id": index, "team": "a"} for index in range(3)]
    table = write_input("csv", rows, [(0, 1)])
    assert "'user_id' is named like an id" in run_failing(*table, "task=release")
