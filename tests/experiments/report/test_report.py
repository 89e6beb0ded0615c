from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from oracles import TINY, list_options
from scipy import stats

from mfp_exp.experiments.report import figures, style
from mfp_exp.experiments.report.build import ARTEFACTS, build_report
from mfp_exp.experiments.report.claims import Claim, evaluate_claim
from mfp_exp.experiments.report.jobs import MAIN_SETTINGS
from mfp_exp.experiments.report.leaderboard import write_leaderboard
from mfp_exp.experiments.report.output import ReportWriter, format_markdown_table
from mfp_exp.experiments.report.statistics import compute_confidence_interval
from mfp_exp.experiments.report.summary import write_summary

FAST_SETTINGS = (*TINY, "trainer.max_epochs=3")


# These experiments are run by other test modules.
TESTED_ELSEWHERE = {"tables", "tables_tuning", "imputation", "direction"}


@pytest.mark.parametrize("name", sorted({*list_options("experiment")} - TESTED_ELSEWHERE))
def test_every_experiment_runs_end_to_end(name, run, tmp_path, monkeypatch):
    # Blending six views is slow, so only one experiment does it.
    monkeypatch.setattr(
        "mfp_exp.learners.views.FEW_LABEL_THRESHOLD", 1000 if name == "ablation" else 0
    )
    plot_arguments, plot = [], style.Axes.plot
    monkeypatch.setattr(
        style.Axes,
        "plot",
        lambda *args, **kwargs: plot_arguments.append(args[1:]) or plot(*args, **kwargs),
    )
    seed_count = 2 if name in ("table2", "figure2", "figure4", "figure6") else 1
    overrides = ["classifier=linear"] * (name == "privacy")
    overrides += ["sparsity=0.5,0.9,0.99"] * (name == "missing_rate")
    overrides += ["homophily=0.1,0.5,0.9"] * (name in ("figure5", "heterophily"))
    records = run(
        "-m", f"experiment={name}", *FAST_SETTINGS, *overrides, f"seed=range({seed_count})"
    )
    output_directory = tmp_path / "out"
    assert {tuple(record["config"]["tags"]) for record in records} == {(name,)}
    assert len(pd.read_csv(output_directory / "jobs.csv")) == len(records)

    def get_mean_percent(metric, **settings):
        values = [
            record["metrics"][metric]
            for record in records
            if all(
                record["config"][group].get("value", record["config"][group].get("name")) == value
                for group, value in settings.items()
            )
        ]
        return 100 * np.mean(values)

    if (output_directory / f"{name}.png").exists():
        assert imread(output_directory / f"{name}.png").std() > 0.05
        assert (output_directory / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    elif name == "rfp_tuning":
        best = 100 * max(record["metrics"]["validation_accuracy"] for record in records)
        table = pd.read_csv(output_directory / "rfp_tuning.csv")
        assert (table["settings"].nunique(), table["mean"][0]) == (10, round(best, 2))
    elif name == "tuning":
        table = pd.read_csv(output_directory / "tuning.csv")
        assert table["method"].value_counts().tolist() == [8, 8, 8]
        fisf = table.loc[table["method"] == "fisf", "mean"].mean()
        assert fisf == pytest.approx(
            get_mean_percent("validation_accuracy", method="fisf"), abs=0.01
        )
    else:
        table = pd.read_csv(output_directory / f"{name}.csv")
        assert table["accuracy_mean"].between(0, 100).all()
        assert set(table["seeds"]) == {seed_count}
    if name == "table2":
        assert list(table) == ["dataset", "method", "accuracy_mean", "accuracy_std", "seeds"]
        expected = [get_mean_percent("accuracy", method=method) for method in table["method"]]
        assert table["accuracy_mean"].tolist() == pytest.approx(expected, abs=0.006)
        assert all(
            word in (output_directory / "table2.tex").read_text()
            for word in ("Placebo", "Noise", r"$\pm$")
        )
        assert pd.read_csv(output_directory / "table1.csv")["nodes"].tolist() == [200]
    if name == "figure6":
        etas, curve = plot_arguments[0]
        assert etas == [1, 2, 5, 10, 15, 20]
        assert curve == pytest.approx([get_mean_percent("f1", eta=eta) for eta in etas])
    if ARTEFACTS[name].make_claims:
        assert set(pd.read_csv(output_directory / "claims.csv")["source"]) == {name}
    build_report(output_directory / "jobs.csv", tmp_path / "redrawn")
    assert {path.name for path in (tmp_path / "redrawn").iterdir()} == {
        path.name for path in output_directory.glob("*.*")
    } - {"jobs.csv"}


def test_jobs_shared_by_experiments_run_once(run):
    records = run("-m", "experiment=figure2,figure3", *FAST_SETTINGS, "seed=0")
    assert [record["config"]["tags"] for record in records] == [["figure2", "figure3"]] * 3


def test_the_report_is_logged_as_its_own_run(run, tmp_path):
    run("-m", "experiment=figure2,figure3", *FAST_SETTINGS, "seed=0", "logger=offline")
    # One run for each of the three jobs, and one for the report.
    assert len(list(tmp_path.glob("out/wandb/offline-run-*"))) == 4
    assert len(list(tmp_path.glob("out/wandb/offline-run-*/files/media/images/*.png"))) == 2


def test_a_sweep_is_summarised_by_its_varied_settings(run, tmp_path):
    records = run("-m", *FAST_SETTINGS, "method.p=0.2,0.9", "seed=0,1")
    build_report(tmp_path / "out", tmp_path)
    table = pd.read_csv(tmp_path / "summary.csv").set_index("method.p")
    scores = [
        100 * record["metrics"]["accuracy"]
        for record in records
        if record["config"]["method"]["p"] == 0.9
    ]
    expected = [2, np.mean(scores), np.std(scores, ddof=1)]
    assert table.loc[0.9, ["seeds", "accuracy_mean", "accuracy_std"]].tolist() == pytest.approx(
        expected, abs=0.006
    )
    assert (tmp_path / "summary.png").exists()


def test_each_target_type_is_summarised_by_its_own_metrics(tmp_path):
    scores = {
        "london": ("r2", [{"r2": 0.5, "mae": 0.00012}, {"r2": 0.7, "mae": 0.00014}]),
        "twitch": ("auc", [{"auc": 0.6, "accuracy": 0.5}, {"auc": 0.9, "accuracy": 0.5}]),
    }
    rows = [
        {**dict.fromkeys(MAIN_SETTINGS, "same"), **metrics, "dataset": dataset, "metric": metric}
        | {"sparsity": rate, "seed": seed, "settings": f"{dataset}{rate}"}
        for dataset, (metric, metrics_by_seed) in scores.items()
        for seed, metrics in enumerate(metrics_by_seed)
        for rate in (0, 0.5)
    ]
    write_summary(pd.DataFrame(rows), ReportWriter(tmp_path))
    table = pd.read_csv(tmp_path / "summary.csv").set_index(["dataset", "sparsity"])
    assert table.loc[("london", 0), ["r2_mean", "mae_mean"]].tolist() == [60, 0.00013]
    assert table.loc[("twitch", 0.5), "auc_mean"] == 75
    assert (tmp_path / "summary.png").exists()


def test_interval_matches_students_t():
    values = pd.Series([1.0, 4, 2, 8])
    assert compute_confidence_interval(values)[1:3] == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([[1, 1.1, 1.2]], "holds"),
        ([[-1, -1.1, -1.2]], "does not hold"),
        ([[-1, 1, 3]], "inconclusive"),
        ([[5]], "inconclusive"),
        ([[1, 1.1, 1.2], [-1, -1.1, -1.2], [-9, 0, 3]], "does not hold"),
    ],
)
def test_claim_gets_the_verdict_of_its_worst_case(values, expected):
    cases = {str(index): pd.Series(case_values) for index, case_values in enumerate(values)}
    assert evaluate_claim(Claim("a gain", "difference", cases))["verdict"] == expected


def test_markdown_cells_are_escaped():
    assert r"| a\|\<b\> \[c\](d) |" in format_markdown_table(pd.DataFrame({"x": ["a|<b>\n[c](d)"]}))


@pytest.fixture
def margins_text(tmp_path):
    rows = [
        {"dataset": dataset, "method": method, "seed": seed, "accuracy": seed / 10 + margin}
        for dataset, gap in (("cora", 0.01), ("pubmed", 0.03))
        for method, margin in (("mfp", 0), ("mfp_plus", gap))
        for seed in range(3)
    ]
    write_leaderboard(
        pd.DataFrame(rows).assign(mask="uniform", sparsity=0.99, settings="a"),
        ReportWriter(tmp_path),
    )
    return (tmp_path / "leaderboard_leads.md").read_text()


def test_margins_are_paired_by_seed(margins_text):
    assert "| MFP | +1.00 (1.0 to 1.0) | +3.00 (3.0 to 3.0) |" in margins_text


def test_margins_are_averaged_over_graphs(margins_text):
    assert "(3.0 to 3.0) | +2.00 (2.0 to 2.0) |" in margins_text


def test_figure4_labels_each_bar_with_its_feature_pair():
    scores = {
        "original_to_original": 0.9,
        "output_to_output": 0.7,
        "original_to_output": 0.5,
        "output_to_original": 0.3,
    }
    jobs = pd.DataFrame([{f"f1_{pair}": f1 for pair, f1 in scores.items()}] * 2).assign(
        dataset="cora", settings="a", sparsity=0.99
    )
    drawn_figures = []
    figures.draw_figure4(
        jobs, SimpleNamespace(write_figure=lambda _, figure: drawn_figures.append(figure))
    )
    (axes,) = drawn_figures[0].axes
    names = [label.get_text() for label in axes.get_xticklabels()]
    heights = dict(zip(names, (bar.get_height() for bar in axes.patches), strict=True))
    assert heights == {"X → X": 90, "X̂ → X̂": 70, "X → X̂": 50, "X̂ → X": 30}
    assert axes.get_xlabel() == "Trained on → tested on"
    assert "99% of the entries missing" in drawn_figures[0].get_suptitle()
    assert [text.get_text() for text in drawn_figures[0].legends[0].texts] == [
        "Trained on X",
        "Trained on X̂",
    ]
