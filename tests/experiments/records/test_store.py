import pandas as pd
import pytest

from mfp_exp.errors import InputError
from mfp_exp.experiments.records.store import read_record
from mfp_exp.io.spreadsheet import write_csv
from mfp_exp.utils.atomic import replace_atomically


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "a.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replace_atomically(path) as temporary_path:
        temporary_path.write_text("half")
        raise KeyboardInterrupt
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("text", "message"), [('{"format": 99}', "format 99"), ("{", "not a record")]
)
def test_an_unreadable_record_names_the_cause(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_record(tmp_path / "a.json")


def test_only_formulas_are_escaped(tmp_path):
    write_csv(tmp_path / "a.csv", pd.DataFrame({"@a": ["=1+1", "-1.5", "-1+A1", "x"], "b": -2}))
    assert (tmp_path / "a.csv").read_text() == "'@a,b\n'=1+1,-2\n-1.5,-2\n'-1+A1,-2\nx,-2\n"
