import pandas as pd
import pytest
from matplotlib.image import imread

from mfp_exp.experiments.report.links import write_link_report
from mfp_exp.experiments.report.output import ReportWriter


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("report")


@pytest.fixture(scope="module")
def report_text(output_directory):
    models = {("pairs", "unfilled"): 0.94, ("gae", "fp"): 0.86, ("gae", "full"): 0.91}
    rows = [
        {"dataset": "cora", "classifier": classifier, "method": method, "sparsity": 0.995}
        | {"seed": seed, "auc": auc + seed / 100, "mrr": auc / 4, "settings": method}
        for (classifier, method), auc in models.items()
        for seed in (-1, 0, 1)
    ]
    write_link_report(pd.DataFrame(rows), output := ReportWriter(output_directory))
    return output.text


def test_the_report_lists_mean_and_deviation(report_text):
    assert "| Ours | 99.5% | 94.0 ± 1.0 |" in report_text
    assert "| GAE, all features | 0% | 91.0 ± 1.0 |" in report_text


def test_the_report_compares_with_published_scores(report_text):
    assert "| GAE on FSD-CAP | Ours | 90.0 (+4.0) | +4.0 |" in report_text
    assert "| GAE on FP | GAE on FP | 87.0 (-1.0) | -1.0 |" in report_text


@pytest.mark.usefixtures("report_text")
def test_margins_have_paired_intervals(output_directory):
    margins = pd.read_csv(output_directory / "links_leads.csv").query("measure == 'auc'")
    assert margins["low"].tolist() == pytest.approx([8, 3])


@pytest.mark.usefixtures("report_text")
def test_the_figure_is_not_blank(output_directory):
    assert imread(output_directory / "links.png").std() > 0.05
