from collections import Counter

import pandas as pd
import pytest
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from matplotlib.image import imread
from oracles import TINY
from scipy import stats

from mfp_exp.cli.planning import plan_jobs
from mfp_exp.datasets import downloads
from mfp_exp.experiments.report.build import ARTEFACTS, build_report
from mfp_exp.experiments.report.output import ReportWriter
from mfp_exp.experiments.report.real_tables import DEFAULT_METHOD, METHODS, write_real_tables_report
from mfp_exp.utils.paths import CONFIG_DIRECTORY

FAST_SETTINGS = (*TINY, "trainer.max_epochs=2", "sparsity=0.5", "seed=100")
# The default method, NFA and GNNmim.
SCORES = {
    ("tolokers", "banned", "auc"): (0.9, 0.8, 0.875),
    ("county", "income", "r2"): (0.7, 0.6, 0.5),
    ("county", "election", "r2"): (0.4, 0.4, 0.5),
}
SEED_NOISE = [-0.01, 0, 0.01]


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    rows = [
        {"dataset": dataset, "label": label, "method": method, "seed": seed, "sparsity": 0.5}
        | {metric: score + seed / 100 - 0.01 + (method == DEFAULT_METHOD) * SEED_NOISE[seed]}
        | {"seconds": (1 + index) * (1, 2, 50)[seed], "settings": f"{label}{method}"}
        | {"graph_nodes": 3000}
        | ({"coverage": 0.88} if metric == "r2" else {"accuracy": 0.1, "calibration_error": 0.02})
        for (dataset, label, metric), scores in SCORES.items()
        for index, (method, score) in enumerate(
            zip((DEFAULT_METHOD, "nfa", "gnnmim"), scores, strict=True)
        )
        for seed in range(3)
    ]
    output_directory = tmp_path_factory.mktemp("report")
    write_real_tables_report(pd.DataFrame(rows), ReportWriter(output_directory))
    return output_directory


def test_each_task_is_scored_with_its_own_metric(report_directory):
    text = (report_directory / "tables.md").read_text()
    assert "| Tolokers | AUC | 50% | 90.0 ± 2.0 | 80.0 ± 1.0 | 87.5 ± 1.0 |" in text
    assert "| County: income | R² | 50% | 70.0 ± 2.0 | 60.0 ± 1.0 | 50.0 ± 1.0 |" in text


def test_the_score_figure_is_not_blank(report_directory):
    assert imread(report_directory / "tables.png").std() > 0.05


def test_error_reduction_is_averaged_over_groups(report_directory):
    reductions = pd.read_csv(report_directory / "tables_error_removed.csv", index_col="Peer")["All"]
    assert reductions["NFA"] == pytest.approx((50 + 25 + 0) / 3, abs=0.06)
    assert reductions["The best in each cell"] == pytest.approx((20 + 25 - 20) / 3, abs=0.06)


def test_margins_are_paired_by_seed(report_directory):
    margins = pd.read_csv(report_directory / "tables_leads.csv", index_col=["table", "peer"])
    expected = stats.ttest_1samp([9, 10, 11], 0).confidence_interval()
    assert tuple(margins.loc[("Tolokers", "nfa"), ["low", "high"]]) == pytest.approx(
        expected, abs=0.006
    )


def test_only_significant_losses_are_listed(report_directory):
    text = (report_directory / "tables_behind.md").read_text()
    assert "1 of 6" in text
    assert "| County: election | R² | 50% | GNNmim | -10.00 (-12.48 to -7.52) |" in text


def test_times_are_medians(report_directory):
    assert "| Tolokers | 2.0 | 4.0 | 6.0 |" in (report_directory / "tables_seconds.md").read_text()


def test_uncertainty_metrics_are_averaged_over_tasks(report_directory):
    assert "| Mean | 0.02 | 0.88 |" in (report_directory / "tables_uncertainty.md").read_text()


def plan_configs(*arguments, grids=None):
    def compose_config(overrides):
        config = compose("config", overrides)
        if grids and config.experiment.name:
            config.experiment.grids = grids
        return config

    GlobalHydra.instance().clear()
    with initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
        return [
            job.config
            for job in plan_jobs(list(arguments), compose_config, OverridesParser.create())
        ]


@pytest.fixture(scope="module")
def planned_jobs(tmp_path_factory):
    """The jobs of `experiment=tables` when `german` is present and `amherst` is absent."""
    data_directory = tmp_path_factory.mktemp("data")
    (data_directory / "tables/german_credit").mkdir(parents=True)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(downloads, "get_data_directories", lambda: [data_directory])
        # Only one method, because composing each config is slow.
        return plan_configs("experiment=tables", "sparsity=half", "seed=0", grids=["method=nfa"])


def test_only_absent_optional_datasets_are_skipped(planned_jobs):
    assert {job["dataset"]["name"] for job in planned_jobs} & {"german", "amherst"} == {"german"}


def test_each_dataset_gets_its_own_settings(planned_jobs):
    assert {job["dataset"]["label"]: job["task"]["metric"] for job in planned_jobs} == {
        **dict.fromkeys(["banned", "mine", "mature", "GoodCustomer"], "auc"),
        **dict.fromkeys(["income", "education", "unemployment", "election", "vote"]),
    }
    assert all(job["task"]["scores_only"] for job in planned_jobs)


def test_the_experiment_runs_end_to_end(run, tmp_path):
    records = run("-m", "experiment=tables", *FAST_SETTINGS)
    output_directory = tmp_path / "out"
    actual = pd.read_csv(output_directory / "tables.csv", index_col="method")["score_mean"]
    expected = {
        record["config"]["method"]["name"]: 100 * record["metrics"]["accuracy"]
        for record in records
    }
    assert set(expected) == set(METHODS)
    assert actual.to_dict() == pytest.approx(expected, abs=0.006)
    build_report(output_directory / "jobs.csv", tmp_path / "redrawn")
    assert (tmp_path / "redrawn/tables.md").read_text() == (
        output_directory / "tables.md"
    ).read_text()


def test_every_baseline_is_tuned_over_eight_settings_on_an_unreported_seed():
    jobs = plan_configs("experiment=tables_tuning", "dataset=synthetic", "sparsity=half")
    assert Counter(job["method"]["name"] for job in jobs) == dict.fromkeys(METHODS[1:], 8)
    assert min(job["seed"] for job in jobs) >= 100


def test_tuning_averages_each_tasks_own_validation_score(tmp_path):
    rows = [
        {"dataset": dataset, "metric": metric, "validation_accuracy": 0, "method": "nfa"}
        | {f"validation_{metric}": score + leaf_count / 100, metric: -leaf_count}
        | {"config.method.leaves": leaf_count, "settings": f"{dataset}{leaf_count}"}
        for dataset, metric, score in (("twitch", "auc", 0.6), ("london", "r2", 0.4))
        for leaf_count in (7, 31)
    ]
    ARTEFACTS["tables_tuning"].draw(pd.DataFrame(rows), ReportWriter(tmp_path))
    assert pd.read_csv(tmp_path / "tables_tuning.csv")[["settings", "mean"]].values.tolist() == [
        ["method.leaves=31", 81],
        ["method.leaves=7", 57],
    ]
