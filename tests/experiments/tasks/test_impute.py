from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hydra.core.global_hydra import GlobalHydra
from oracles import make_random_case, write_people_table, write_tables

from mfp_exp.experiments.records.store import read_record
from mfp_exp.propagation.out_of_core.column_file import ColumnFile
from mfp_exp.run import main


@pytest.fixture(scope="module")
def table_job(tmp_path_factory):
    """The input and the outputs of one `task=impute` job with two draws."""
    directory = tmp_path_factory.mktemp("table_job")
    frame, arguments = write_people_table(directory)
    out = directory / "out"
    overrides = *arguments, "task=impute", "task.draws=2", "logger=disabled", "progress=false"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.argv", ["run", *map(str, overrides), f"out={out}"])
        GlobalHydra.instance().clear()
        main()
    names = "imputed.csv", "draws/imputed_1.csv", "draws/imputed_2.csv"
    return SimpleNamespace(
        frame=frame,
        arguments=arguments,
        out=out,
        tables=[pd.read_csv(out / name).replace("'=red", "=red") for name in names],
        cells=pd.read_csv(out / "filled.csv").set_index(["column", "id"]),
    )


def test_each_output_table_completes_the_input(table_job):
    frame = table_job.frame
    for actual in table_job.tables:
        assert not actual.isna().any().any()
        pd.testing.assert_frame_equal(actual.mask(frame.isna()), frame, check_dtype=False)


def test_imputed_values_stay_in_the_domain_of_their_column(table_job):
    scores = table_job.frame["score"]
    for actual in table_job.tables:
        assert set(actual["city"]) == {"Åre", "Nice"}
        assert actual["score"].between(scores.min(), scores.max()).all()


def test_only_draws_keep_the_variance_of_an_unpredictable_column(table_job):
    column = table_job.frame["luck"]
    ratios = [actual["luck"][column.isna()].std() / column.std() for actual in table_job.tables]
    assert ratios[0] < 0.4 and min(ratios[1:]) > 0.6


def test_the_record_has_the_errors_of_each_column(table_job):
    (path,) = table_job.out.glob("records/*.json")
    errors = read_record(path)["metrics"]["columns"]["team"]
    assert errors["model_error"] < errors["simple_error"] / 2


def test_exactly_the_missing_cells_are_listed(table_job):
    frame, ids = table_job.frame, table_job.frame.iloc[:, 0]
    expected = {(name, node) for name in frame for node in ids[frame[name].isna()]}
    assert set(table_job.cells.index) == expected


def test_a_listed_number_is_the_imputed_value_inside_its_interval(table_job):
    cells, missing_mask = table_job.cells.loc["luck"].astype(float), table_job.frame["luck"].isna()
    np.testing.assert_allclose(cells["value"], table_job.tables[0]["luck"][missing_mask])
    assert ((cells["low"] < cells["value"]) & (cells["value"] < cells["high"])).all()


def test_a_listed_category_has_a_probability(table_job):
    assert table_job.cells.loc["team", "probability"].between(0.3, 1).all()


def test_the_plot_is_a_png_file(table_job):
    assert (table_job.out / "imputed.png").read_bytes().startswith(b"\x89PNG")


def test_the_saved_model_reproduces_the_imputed_table(table_job, run, tmp_path):
    run(*table_job.arguments, "task=predict", f"model={table_job.out}/model")
    expected = (table_job.out / "imputed.csv").read_bytes()
    assert (tmp_path / "out" / "imputed.csv").read_bytes() == expected


def test_observed_cells_keep_their_spelling(run, tmp_path):
    rows = "id,v,=note\n007,1.50,@home\n7,,-x\nc,-2.5,NA\n007,1.50,@home\nlone,,+1\n"
    nodes, edges = write_tables(tmp_path, rows, "007,7\n7,c\n")
    files = f"dataset.nodes={nodes}", f"dataset.edges={edges}", "dataset.id=id"
    run("dataset=table", *files, "task=impute", "dataset.ignore=['=note']")
    expected = (
        "id,v,'=note\n007,1.50,'@home\n7,-0.5,'-x\nc,-2.5,NA\n007,1.50,'@home\nlone,-0.5,+1\n"
    )
    assert (tmp_path / "out" / "imputed.csv").read_text() == expected


@pytest.fixture
def array_input(tmp_path):
    """A feature matrix, and the arguments of a job that imputes it."""
    x, pairs = make_random_case()
    np.save(tmp_path / "features.npy", x)
    np.save(tmp_path / "edges.npy", pairs.T)
    files = f"dataset.x={tmp_path}/features.npy", f"dataset.edges={tmp_path}/edges.npy"
    return x, ("dataset=arrays", *files, "task=impute")


def test_an_array_job_writes_completions_with_intervals(array_input, run, tmp_path):
    x, arguments = array_input
    run(*arguments, "task.draws=1")
    imputed, low, high, draw = (
        np.load(tmp_path / "out" / f"{name}.npy")
        for name in ("features", "low", "high", "draws/features_1")
    )
    for actual in (imputed, draw):
        assert np.isfinite(actual).all()
        np.testing.assert_array_equal(np.where(np.isnan(x), np.nan, actual), x)
    np.testing.assert_array_equal((low <= imputed) & (imputed <= high), np.isnan(x))


def test_an_input_array_is_never_overwritten(array_input, run_failing, tmp_path):
    x, arguments = array_input
    assert "is an input" in run_failing(*arguments, out=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "features.npy"), x)


def test_a_killed_imputation_resumes_from_its_finished_columns(run, tmp_path, monkeypatch):
    x, pairs = make_random_case(60, 12, 200)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "edges.npy", pairs)
    files = f"dataset.x={tmp_path}/x.npy", f"dataset.edges={tmp_path}/edges.npy"
    arguments = "dataset=arrays", *files, "task=impute"
    monkeypatch.setattr("mfp_exp.imputation.imputer.GROUP_CELLS", 1)
    monkeypatch.setattr("mfp_exp.imputation.imputer.MIN_NARROWED_FEATURES", 6)
    monkeypatch.setattr("mfp_exp.experiments.tasks.imputed_files.MAX_PLOTTED_COLUMNS", 1)
    (uninterrupted,) = run(*arguments, out=tmp_path / "uninterrupted")
    written, write = [], ColumnFile.write_columns

    def exit_on_second_write(file, columns):
        if file.path.name == "features.npy":
            written.append(list(columns))
            if len(written) == 2:
                raise SystemExit(137)
            columns = written[-1]
        write(file, columns)

    monkeypatch.setattr(ColumnFile, "write_columns", exit_on_second_write)
    with pytest.raises(SystemExit):
        run(*arguments)
    assert not (tmp_path / "out" / "features.npy").exists()
    (resumed,) = run(*arguments)
    finished = [index for batch in written[:1] + written[2:] for index, _ in batch]
    assert sorted(finished) == list(range(12))
    for name in ("features.npy", "low.npy"):
        actual, expected = (
            np.load(tmp_path / directory / name) for directory in ("out", "uninterrupted")
        )
        np.testing.assert_array_equal(actual, expected)
    assert resumed["metrics"]["columns"] == uninterrupted["metrics"]["columns"]


def test_imputed_values_have_the_format_of_their_column(run, tmp_path):
    rows = "id,kids,born,zip,owed\na,1,2020-01-01,01234,-$1.50\nb,,,,\nc,4,2020-01-07,01234,$2\n"
    nodes, edges = write_tables(tmp_path, rows, "a,b,2\nb,c,1\nc,d,1\n")
    files = f"dataset.nodes={nodes}", f"dataset.edges={edges}", "dataset.id=id"
    run("dataset=table", *files, "task=impute", "task.held_out=0.001")
    actual = pd.read_csv(tmp_path / "out" / "imputed.csv", dtype=str).set_index("id")
    assert actual.loc["b"].tolist()[:3] == ["2", "2020-01-03", "01234"]
    assert actual.loc["d"].tolist()[:3] == ["4", "2020-01-07", "01234"]
    assert (actual["owed"]["a"], float(actual["owed"]["b"])) == ("-$1.50", pytest.approx(-1 / 3))


def test_a_job_with_sparsity_only_reports_scores(run, tmp_path):
    _, table = write_people_table(tmp_path)
    grid = "sparsity=0.4", "sparsity.pattern=uniform", "task.imputer=default,mean", "seed=0"
    records = run("-m", "experiment=imputation", *table, *grid)
    actual = {record["metrics"]["imputer"]: record["metrics"] for record in records}
    assert actual["mean"]["columns"]["score"]["error"] == pytest.approx(1, abs=0.2)
    assert actual["default"]["error"] < 0.8 * actual["mean"]["error"]
    assert not list(tmp_path.glob("out/**/imputed.csv"))
    removed = 100 * (1 - actual["default"]["error"] / actual["mean"]["error"])
    assert (
        f"| Mean | {removed:.1f} |" in next(tmp_path.glob("out/**/imputation_leads.md")).read_text()
    )
