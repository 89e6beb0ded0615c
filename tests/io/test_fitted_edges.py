"""Later edges of a directed model: the one edge always runs from a to b, with weight 2 if any."""

from dataclasses import replace

import pytest
from oracles import write_tables

from mfp_exp.errors import InputError
from mfp_exp.io.load import from_files

NODES = "id\na\nb\n"
PLAIN = ("payer,payee\na,b\n", {})
REVERSED = ("payee,payer\nb,a\n", {"source": "payer"})
NUMBERED = ("payee,payer\nb,a\n", {"source": 2, "target": 1})
WEIGHTED = ("payer,payee,amount\na,b,2\n", {"source": 1, "target": 2, "weight": 3})
NAMED = ("payer,payee,amount\na,b,2\n", {"source": "payer", "target": "payee", "weight": "amount"})


def fit_schema(directory, text, options):
    return from_files(
        *write_tables(directory, NODES, text), id="id", directed=True, **options
    ).schema


def read_later(directory, text, schema, **options):
    graph = from_files(*write_tables(directory, NODES, text), schema=schema, **options)
    links, weights = graph.adjacency.list_edges()
    return links.tolist(), None if weights is None else weights.tolist()


@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        (PLAIN, "payee,payer\nb,a\n"),
        (PLAIN, "day,PAYEE,note,Payer\n1,b,x,a\n"),
        (PLAIN, "payee,sender\nb,a\n"),
        (PLAIN, "sender,receiver\na,b\n"),
        (PLAIN, "to,from\nb,a\n"),
        (PLAIN, "a,b\n"),
        (REVERSED, "payer,payee\na,b\n"),
        (REVERSED, "source,target\na,b\n"),
        (NUMBERED, "payer,payee\na,b\n"),
        (NUMBERED, "source,target\na,b\n"),
        (NUMBERED, "b,a\n"),
        (WEIGHTED, "amount,payee,payer\n2,b,a\n"),
        (NAMED, "a,b,2\n"),
        (NAMED, "target,source,weight\nb,a,2\n"),
    ],
)
def test_later_edge_columns_are_found(tmp_path, fitted, later):
    weights = [2] if "weight" in fitted[1] else None
    assert read_later(tmp_path, later, fit_schema(tmp_path, *fitted)) == ([[0], [1]], weights)


@pytest.mark.parametrize(
    ("fitted", "later"),
    [(REVERSED, "a,b\n"), (REVERSED, "sender,receiver\na,b\n"), (PLAIN, "source,payer\na,b\n")],
)
def test_an_ambiguous_direction_is_rejected(tmp_path, fitted, later):
    with pytest.raises(InputError, match=r"ambiguous.*source column 'payer'"):
        read_later(tmp_path, later, fit_schema(tmp_path, *fitted))


def test_an_explicit_column_overrides_the_fitted_names(tmp_path):
    schema = fit_schema(tmp_path, *PLAIN)
    assert read_later(tmp_path, "payer,payee\nb,a\n", schema, source="payee")[0] == [[0], [1]]


def test_a_schema_without_stored_names_keeps_its_column_numbers(tmp_path):
    schema = fit_schema(tmp_path, *NUMBERED)
    schema = replace(schema, source_name=None, target_name=None, has_source_first=None)
    assert read_later(tmp_path, "source,target\nb,a\n", schema)[0] == [[0], [1]]
