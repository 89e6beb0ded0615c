"""An audit's console summary, with the strongest finding first, and its figure."""

import textwrap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from mfp_exp.experiments.report.style import add_legend, make_panel_grid
from mfp_exp.utils.atomic import replace_atomically

OUTPUT, REPORTS, PUBLIC, VIEWS, LABELS = "output", "reports", "public columns", "views", "labels"
IDS = "ids and positions"
# Weaker findings do not affect the verdict.
MIN_STRENGTH = 0.05
MAX_LISTED_COLUMNS, MAX_PLOTTED_COLUMNS = 8, 6
COLOURS = {
    **{"guess": "#DDDDDD", "graph": "#888888", LABELS: "#009E73", PUBLIC: "#0072B2"},
    IDS: "#E69F00",
    **{OUTPUT: "#D55E00", REPORTS: "#D55E00", VIEWS: "#CC79A7", "all": "#222222"},
}
_AGGREGATE_LABELS = {"guess": "Guessing", "all": "All together"}
_ADVICE = {
    OUTPUT: "The output is not private.",
    REPORTS: "Epsilon allows this, and a smaller one would allow less.",
    PUBLIC: "They are in the release, and epsilon does not cover them.",
    IDS: "No epsilon covers them: a release with task.random_ids=true has neither.",
    VIEWS: "They show the graph, which epsilon does not cover.",
    "graph": "No epsilon covers that: it is open to anyone who has the edges.",
    LABELS: "No epsilon covers that: it is open to anyone who has the labels.",
}

Metrics = dict[str, Any]


class Finding(NamedTuple):
    """One successful attack. Findings sort by `strength`."""

    strength: float
    source: str
    text: str
    suffix: str = ""

    def __str__(self) -> str:
        return f"{self.text} from the {self.source}{self.suffix}."


def _list_column_findings(name: str, column: Metrics) -> list[Finding]:
    """Return a finding for each source. A combined finding is attributed to the strongest."""
    scores, strengths, findings = column["scores"], column["strengths"], []
    for source in (key for key in scores if key not in _AGGREGATE_LABELS):
        text = f"{scores[source]:.1%} of the variance of column {name!r} can be inferred"
        if column["score"] == "accuracy":
            text = (
                f"Column {name!r} can be inferred with {scores[source]:.1%} accuracy "
                f"(guessing gives {scores['guess']:.1%})"
            )
        findings.append(Finding(strengths[source], source, text))
    worst = max(findings, key=lambda finding: (finding.strength, scores[finding.source]))
    if strengths["all"] > worst.strength + MIN_STRENGTH:
        suffix = f", and {scores['all']:.1%} from all sources together"
        findings.append(worst._replace(strength=strengths["all"], suffix=suffix))
    return findings


def _rank_columns(metrics: Metrics) -> list[str]:
    def get_severity(name: str) -> tuple[float, float]:
        scores, strengths = (metrics["columns"][name][key] for key in ("scores", "strengths"))
        return round(max(strengths.values()), 2), max(scores.values()) - max(0, scores["guess"])

    return sorted(metrics["columns"], key=get_severity, reverse=True)


def _list_findings(metrics: Metrics) -> list[Finding]:
    """Return the findings, strongest first. Exact recovery ranks above any inference."""
    findings, output_source = [], REPORTS if "epsilon_spent" in metrics else OUTPUT
    if (fraction := metrics["recovered_fraction"]) > MIN_STRENGTH:
        findings.append(
            Finding(
                3, output_source, f"{fraction:.1%} of the retained values can be read back exactly"
            )
        )
    if (fraction := metrics["copied_fraction"]) > MIN_STRENGTH:
        findings.append(
            Finding(
                2,
                output_source,
                f"The retained values of {fraction:.1%} of the columns can be copied",
            )
        )
    for name, column in metrics["columns"].items():
        findings += _list_column_findings(name, column)
    for source, edges in metrics["edges"].items():
        text = (
            f"{edges['precision']:.1%} of a node's ten nearest rows are its neighbours "
            f"({edges['chance']:.1%} by chance), so edges can be read"
        )
        findings.append(Finding(edges["strength"], source, text))
    return sorted(
        (finding for finding in findings if finding.strength > MIN_STRENGTH), reverse=True
    )


def _format_headline(metrics: Metrics) -> list[str]:
    """Return the strongest finding, and the output's strongest if that is another."""
    findings = _list_findings(metrics)
    output_findings = [finding for finding in findings if finding.source not in ("graph", LABELS)]
    if not findings:
        if "epsilon_spent" not in metrics and metrics["advantage"] > MIN_STRENGTH:
            return ["Verdict: LEAKS IN PART. The output tells a high value from a low one."]
        return ["Verdict: These attacks detected no leak. A stronger one may."]
    worst = findings[0]
    category = f"EXPOSED BY THE {worst.source.upper()}"
    if worst in output_findings:
        category = "LEAKS" if worst.strength > 1 else "LEAKS IN PART"
    lines = [f"Verdict: {category}. {worst} {_ADVICE[worst.source]}"]
    if output_findings and worst not in output_findings:
        lines.append(f"The worst that needs only what is shared: {output_findings[0]}")
    return lines


def format_verdict(metrics: Metrics) -> list[str]:
    """Return the console lines for the `metrics` of `task=audit`."""
    lines, columns = _format_headline(metrics), metrics["columns"]
    worst = _rank_columns(metrics)
    listed = worst[:MAX_LISTED_COLUMNS] + [
        name for name in worst[MAX_LISTED_COLUMNS:] if name == metrics.get("sensitive")
    ]
    lines.append(
        f"{len(columns):,} column(s) checked, by an adversary who knows each for half of the "
        "nodes. Worst first:"
    )
    for name in listed:
        scores = columns[name]["scores"]
        sources = [source for source in COLOURS if source in scores]
        text = ", ".join(f"{source} {max(0, scores[source]):.1%}" for source in sources)
        lines.append(f"  {name!r}, {columns[name]['score']}: {text}")
    if unchecked := metrics["unchecked"]["columns"]:
        lines.append(f"  {len(unchecked):,} more have too few distinct observed values to check")
    lines += [
        f"Edges from the {source}: {edges['precision']:.1%} of a node's ten nearest rows are its "
        f"neighbours, and {edges['chance']:.1%} by chance"
        for source, edges in metrics["edges"].items()
    ]
    bound = metrics.get("advantage_bound")
    return [
        *lines,
        f"Recovered exactly: {metrics['recovered_fraction']:.1%} of "
        f"{metrics['retained_entries']:,} "
        f"retained entries, at {metrics['recovered_precision']:.1%} precision "
        f"(repeats across views {metrics['repeats_fraction']:.1%}, "
        f"graph residual {metrics['residual_fraction']:.1%})",
        f"Columns whose retained values appear, at most rescaled: {metrics['copied_fraction']:.1%}",
        f"Advantage in telling a high value from a low one: {metrics['advantage']:.3f}"
        + (
            "" if bound is None else f" (epsilon = {metrics['epsilon_spent']:g} allows {bound:.3f})"
        ),
        f"The paper's measures, median over columns: RMSE {metrics['rmse_50']:.3g}, "
        f"correlation {metrics['correlation_50']:.3f}",
    ]


def draw_audit(metrics: Metrics, path: Path) -> None:
    """Plot the `metrics` of `task=audit` as a PNG file at `path`."""
    epsilon = metrics.get("epsilon_spent")
    subject = "An output with no ε" if epsilon is None else f"A release at ε = {epsilon:g}"
    titles = ["The columns that can be inferred best", "Edges read back", "Values read back"]
    heading = "\n".join([subject, *textwrap.wrap(_format_headline(metrics)[0], 125, max_lines=3)])
    figure, grid = make_panel_grid(titles, heading)
    figure.set_size_inches(12, 5.5)
    columns, edges, values = grid[0]
    columns.get_gridspec().set_width_ratios([2.2, 1, 1.4])
    _draw_columns(columns, metrics)
    precisions = {source: result["precision"] for source, result in metrics["edges"].items()}
    precisions = {"guess": metrics["edge_chance"], **precisions} if precisions else {}
    names = [_AGGREGATE_LABELS.get(source, source.capitalize()) for source in precisions]
    _draw_bars(edges, names, list(precisions.values()), [COLOURS[source] for source in precisions])
    edges.set_ylabel("Neighbours among the ten nearest rows (%)")
    recovery_keys = {
        "Exactly": "recovered_fraction",
        "Columns copied": "copied_fraction",
        "High or low": "advantage",
    }
    _draw_bars(
        values,
        list(recovery_keys),
        [metrics[key] for key in recovery_keys.values()],
        COLOURS[OUTPUT],
    )
    values.set_ylabel("Fraction, or advantage (%)")
    if epsilon is not None:
        label = f"The most that ε = {epsilon:g} allows"
        values.hlines(100 * metrics["advantage_bound"], 1.5, 2.5, "black", "dashed", label=label)
    add_legend(figure, 8)
    with replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png", dpi=150)


def _draw_columns(axes: Axes, metrics: Metrics) -> None:
    columns = {
        name: metrics["columns"][name] for name in _rank_columns(metrics)[:MAX_PLOTTED_COLUMNS]
    }
    sources = [s for s in COLOURS if any(s in column["scores"] for column in columns.values())]
    positions = np.arange(len(columns))
    for index, source in enumerate(sources):
        scores = [100 * max(0, column["scores"][source]) for column in columns.values()]
        height = 0.8 / len(sources)
        label = _AGGREGATE_LABELS.get(source, source.capitalize())
        axes.barh(
            positions - 0.4 + height * (index + 0.5),
            scores,
            height,
            color=COLOURS[source],
            label=label,
        )
    names = [f"{name[:24]}\n({column['score']})" for name, column in columns.items()]
    axes.set_yticks(positions, names, fontsize=8)
    axes.set(xlim=(0, 100), xlabel="Score (%)")
    axes.invert_yaxis()


def _draw_bars(axes: Axes, names: list[str], fractions: list[float], colours: Any) -> None:
    wrapped = [name.replace(" ", "\n", 1) for name in names]
    axes.bar_label(
        axes.bar(wrapped, [100 * max(0, fraction) for fraction in fractions], color=colours),
        fmt="%.1f",
    )
    axes.tick_params("x", labelsize=8)
    axes.set_ylim(0, 110)
