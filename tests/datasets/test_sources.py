import gzip
import hashlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from oracles import make_job
from torch_geometric import datasets as pyg

from mfp_exp.data.graph import Graph
from mfp_exp.datasets import benchmarks, downloads
from mfp_exp.datasets.synthetic import synthetic
from mfp_exp.errors import InputError
from mfp_exp.model_selection import splits

CONTENT = b"graph" * 2000
# Never contacted where the files exist, and the connection fails at once where they do not.
UNREACHABLE_URL = "http://127.0.0.1:9"


@pytest.fixture
def server(tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(httpd.length or len(httpd.body)))
            self.end_headers()
            self.wfile.write(httpd.body)

        def log_message(self, *_):
            pass

    httpd = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    httpd.body, httpd.length, httpd.requests = CONTENT, None, 0
    httpd.url = f"http://127.0.0.1:{httpd.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("MFP_DATA_DIR", str(tmp_path / "user_data"))
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setattr(
        downloads, "load_known_hashes", lambda: {"d/a": hashlib.sha256(CONTENT).hexdigest()}
    )
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()


def test_parallel_jobs_download_once(server):
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(lambda _: downloads.fetch_files("d", ["a"], server.url)[0], range(4)))
    assert ([path.read_bytes() for path in paths], server.requests) == ([CONTENT] * 4, 1)


@pytest.mark.parametrize(("name", "length"), [("a", None), ("a", 10_000), ("unhashed", 10_000)])
def test_a_truncated_download_leaves_nothing_behind(server, tmp_path, name, length):
    server.body, server.length = CONTENT[:100], length
    with pytest.raises(InputError, match=f"put {name} in .*user_data"):
        downloads.fetch_files("d", [name], server.url)
    assert {path.suffix for path in (tmp_path / "cache" / "d").iterdir()} <= {".lock"}
    server.body = CONTENT
    assert downloads.fetch_files("d", [name], server.url)[0].read_bytes() == CONTENT


@pytest.fixture
def tampered_file(tmp_path):
    (tmp_path / "user_data" / "d").mkdir(parents=True)
    (tmp_path / "user_data" / "d" / "a").write_bytes(b"other")


def test_a_tampered_file_is_rejected(server, tampered_file):
    with pytest.raises(InputError, match="SHA-256"):
        downloads.fetch_files("d", ["a"], server.url)


def test_a_failed_download_names_only_the_missing_files(server, tampered_file):
    with pytest.raises(InputError, match="put b, c in"):
        downloads.fetch_files("d", ["b", "a", "c"], UNREACHABLE_URL)


@pytest.mark.parametrize("zipped", [False, True])
def test_ogb_raw_layout(server, run, tmp_path, zipped):
    graph, root = (
        synthetic(num_nodes=300, num_features=4, signal=3),
        tmp_path / "user_data" / "ogbn_arxiv",
    )
    directory = tmp_path / "source" / "arxiv" if zipped else root
    parts = dict(zip(("train", "valid", "test"), np.split(np.arange(300), [150, 200]), strict=True))
    files = {
        "raw/node-feat": graph.x,
        "raw/node-label": graph.y,
        "raw/edge": graph.adjacency.list_edges()[0].T,
    }
    for name, values in {**files, **{f"split/time/{n}": v for n, v in parts.items()}}.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        with gzip.open(directory / f"{name}.csv.gz", "wt") as file:
            np.savetxt(file, values, "%.9g", ",")
    if zipped:
        shutil.make_archive(str(tmp_path / "arxiv"), "zip", tmp_path / "source")
        server.body = (tmp_path / "arxiv.zip").read_bytes()
    (record,) = run("dataset=ogbn_arxiv", f"dataset.url={server.url}", "method=full")
    assert record["graph"] == graph.statistics
    assert record["metrics"]["accuracy"] > 0.8
    assert server.requests == zipped
    citations = make_job("dataset=ogbn_arxiv", "dataset.directed=true").preprocessor.graph.adjacency
    assert citations.directed and np.array_equal(citations.list_edges()[0].T, files["raw/edge"])


@pytest.mark.parametrize(
    ("directory", "load_actual", "load_expected", "name"),
    [
        ("Cora", benchmarks.planetoid, pyg.Planetoid, "Cora"),
        ("CiteSeer", benchmarks.planetoid, pyg.Planetoid, "CiteSeer"),
        ("Photo", benchmarks.amazon, pyg.Amazon, "Photo"),
        ("03", benchmarks.mixhop, pyg.MixHopSyntheticDataset, 0.3),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_benchmarks_equal_pygs(data_dir, tmp_path, directory, load_actual, load_expected, name):
    shutil.copytree(data_dir / directory / "raw", tmp_path / directory / "raw")
    graph, data = load_actual(name, UNREACHABLE_URL), load_expected(str(tmp_path), name)[0]
    (tmp_path / directory / "raw").chmod(0o755)
    np.testing.assert_array_equal(graph.x, data.x)
    np.testing.assert_array_equal(graph.y, data.y)
    edges = {(one, other) for one, other in data.edge_index.T.tolist() if one < other}
    assert set(map(tuple, graph.adjacency.list_edges()[0].T.tolist())) == edges


@pytest.fixture(scope="module")
def graphs_by_homophily():
    return {
        homophily: synthetic(num_nodes=20_000, num_features=2, homophily=homophily)
        for homophily in (0, 0.3, 0.9)
    }


def test_a_synthetic_graph_has_the_requested_homophily(graphs_by_homophily):
    for homophily, graph in graphs_by_homophily.items():
        assert graph.statistics["homophily"] == pytest.approx(homophily, abs=0.01)


def test_a_synthetic_graph_has_the_default_mean_degree(graphs_by_homophily):
    for graph in graphs_by_homophily.values():
        assert graph.statistics["edges"] == pytest.approx(200_000, rel=0.01)


def test_a_synthetic_graph_has_hubs(graphs_by_homophily):
    for graph in graphs_by_homophily.values():
        assert graph.adjacency.row_lengths.max() > 20 * graph.adjacency.row_lengths.mean()


def test_synthetic_features_do_not_depend_on_homophily(graphs_by_homophily):
    expected = synthetic(num_nodes=20_000, num_features=2).x
    for graph in graphs_by_homophily.values():
        np.testing.assert_array_equal(graph.x, expected)


def test_the_benchmark_split_fixes_its_development_set():
    graph = synthetic(num_features=1)
    one, two = (splits.development_split(graph, s, development=1500, per_class=20) for s in (0, 1))
    development = np.random.RandomState(1684992425).choice(4000, 1500, replace=False)
    assert sorted([*one.train, *one.validation]) == sorted(development)
    assert np.bincount(graph.y[one.train]).tolist() == [20] * 5
    assert (len(one.test), one.test.tolist()) == (2500, two.test.tolist())


@pytest.fixture(scope="module")
def imbalanced_split():
    """Labels whose last 7 of 70 are missing, and their stratified split."""
    y = np.array([0] * 50 + [1] * 10 + [2, 3, 3] + [-1] * 7)
    graph = Graph(np.zeros((70, 1)), synthetic(num_nodes=70).adjacency, y)
    return y, splits.stratified_split(graph, 0, train=0.6, validation=0.2)


def test_a_stratified_split_trains_on_every_class(imbalanced_split):
    y, split = imbalanced_split
    assert np.bincount(y[split.train]).tolist() == [30, 6, 1, 1]


def test_a_stratified_split_partitions_the_labelled_nodes(imbalanced_split):
    _, split = imbalanced_split
    assert sorted(np.concatenate(split)) == list(range(63))
