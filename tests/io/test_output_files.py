"""Data outputs are safe as CSV, exact as Parquet, and readable as input either way."""

from functools import partial

import pandas as pd
import pyarrow.parquet
import pytest
from oracles import write_tables

from mfp_exp.io.data_tables import write_table
from mfp_exp.io.load import from_files
from mfp_exp.io.output_types import restore_column_types

IDS = ["@u0", "'t Hooft", "'=genuine", "-x"]
PHONES = ["+44 20 7946 0001", "'+44 20 7946 0001", "-1.5", "'"]
NODES = pd.DataFrame({"id": IDS, "=phone": PHONES})
EDGES = pd.DataFrame({"source": IDS[:3], "target": IDS[1:]})


def list_cells(graph):
    return {name: column.text.to_pylist() for name, column in graph.table.raw_columns.items()}


@pytest.fixture
def directory(tmp_path):
    write_table(tmp_path / "nodes.csv", [NODES[:1], NODES[1:]])
    write_table(tmp_path / "edges.csv", EDGES)
    return tmp_path


def test_the_csv_file_is_escaped(directory):
    assert (directory / "nodes.csv").read_text().startswith("id,'=phone\n'@u0,'+44 20 7946 0001\n")


def test_the_parquet_copy_is_exact(directory):
    assert pd.read_parquet(directory / "nodes.parquet").to_dict("list") == NODES.to_dict("list")


@pytest.mark.parametrize("node_suffix", ["csv", "parquet"])
@pytest.mark.parametrize("edge_suffix", ["csv", "parquet"])
def test_outputs_are_read_back_exactly(directory, node_suffix, edge_suffix):
    paths = directory / f"nodes.{node_suffix}", directory / f"edges.{edge_suffix}"
    graph = from_files(*paths, id="id")
    assert list_cells(graph) == NODES.to_dict("list")
    assert graph.adjacency.list_edges()[0].tolist() == [[0, 1, 2], [1, 2, 3]]


def test_an_edited_csv_file_is_read_back(directory):
    (directory / "edges.csv").write_text("source,target\n'=genuine,'-x\n")
    assert set(from_files(edges=directory / "edges.csv").ids) == {"'=genuine", "-x"}


def test_escaped_edges_match_without_their_copy(directory):
    (directory / "edges.parquet").unlink()
    graph = from_files(directory / "nodes.parquet", directory / "edges.csv", id="id")
    assert (graph.ids.tolist(), graph.statistics["edges"]) == (IDS, 6)


def test_an_escaped_table_without_its_copy_is_restored_by_the_edges(tmp_path):
    files = write_tables(tmp_path, "id,phone\n'@u0,'+44 20\nb,'t\n", "@u0,b\n")
    assert list_cells(from_files(*files, id="id")) == {
        "id": ["@u0", "b"],
        "phone": ["+44 20", "'t"],
    }


def test_a_users_own_apostrophes_are_kept(tmp_path):
    files = write_tables(tmp_path, "id,phone\n'@u0,'+44 20\nb,'t\n", "'@u0,b\n")
    pd.DataFrame({"id": ["@u0", "b"]}).to_parquet(files[0].with_suffix(".parquet"))
    expected = {"id": ["'@u0", "b"], "phone": ["'+44 20", "'t"]}
    assert list_cells(from_files(*files, id="id")) == expected


def test_a_failed_write_replaces_neither_file(directory):
    def generate_chunks():
        yield EDGES[:1]
        raise OSError("disk full")

    before = {path.name: path.read_bytes() for path in directory.iterdir()}
    with pytest.raises(OSError, match="disk full"):
        write_table(directory / "edges.csv", generate_chunks())
    assert {path.name: path.read_bytes() for path in directory.iterdir()} == before


def test_the_copy_of_a_text_table_has_types_and_nulls(tmp_path):
    text = "id,x,count,plan\n007,1.5,1,pro\n8,NA,3,NA\n"
    table = from_files(*write_tables(tmp_path, text, "007,8\n"), id="id").table
    frame = pd.DataFrame(
        {name: column.raw_text.to_pylist() for name, column in table.raw_columns.items()}
    )
    write_table(tmp_path / "out.csv", frame, convert_types=partial(restore_column_types, table))
    actual = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pydict()
    assert actual == {"id": ["007", "8"], "x": [1.5, None], "count": [1, 3], "plan": ["pro", None]}
