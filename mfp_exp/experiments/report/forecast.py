"""A forecast's table, console summary and figure."""

from pathlib import Path

import numpy as np
import pandas as pd

from mfp_exp.experiments.report.statistics import compute_confidence_interval
from mfp_exp.experiments.report.style import (
    METRIC_AXIS_LABELS,
    add_legend,
    get_method_style,
    make_panel_grid,
)
from mfp_exp.utils.atomic import replace_atomically

NO_FEATURES, TRUE_FEATURES = "No private features", "True features"
OWNER_ONLY_NOTE = "This forecast read the private data, so it is for the owner alone."


def build_forecast_table(scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Summarise `scores`, of shape (seeds, cases), in a row for each case. Gains are paired."""
    gap, rows = compute_confidence_interval(scores[TRUE_FEATURES] - scores[NO_FEATURES]), []
    # A fraction of the gap is undefined unless the gap is significantly positive.
    gap_size = gap.mean if (gap.low if gap.seed_count > 1 else gap.mean) > 0 else np.nan
    for case, case_scores in scores.items():
        gain = compute_confidence_interval(case_scores - scores[NO_FEATURES])
        is_baseline = isinstance(case, str)
        rows.append(
            {
                "features": case if is_baseline else f"epsilon = {case:g}",
                "epsilon": {NO_FEATURES: 0, TRUE_FEATURES: np.inf}[case] if is_baseline else case,
                metric: case_scores.mean(),
                "gain": gain.mean,
                "gain_low": gain.low,
                "gain_high": gain.high,
                "share_of_gap": gain.mean / gap_size,
            }
        )
    return pd.DataFrame(rows)


def format_forecast(table: pd.DataFrame, metric: str, description: str) -> list[str]:
    """Return the console lines for `table`. `description` names the simulated conditions."""

    def format_gain(row: pd.Series) -> str:
        interval = f" ({row['gain_low']:+.3f} to {row['gain_high']:+.3f})"
        return f"{row['gain']:+.3f}" + interval * bool(np.isfinite(row["gain_low"]))

    formatted = pd.DataFrame(
        {
            metric: table[metric].map("{:.3f}".format),
            "Gain (95% interval)": table.apply(format_gain, axis=1).where(table["epsilon"] > 0, ""),
            "Share of the gap": table["share_of_gap"].map("{:.0%}".format, "ignore").fillna(""),
        }
    ).set_axis(list(table["features"]))
    return [f"What a recipient would score {description}:", formatted.to_string(), OWNER_ONLY_NOTE]


def draw_forecast(table: pd.DataFrame, metric: str, description: str, path: Path) -> None:
    """Plot the score against ε, between the two baselines, as a PNG file at `path`."""
    figure, grid = make_panel_grid([OWNER_ONLY_NOTE], f"What a recipient would score {description}")
    axes, style = grid[0, 0], get_method_style("private_mfp")
    scale = 100 if metric in METRIC_AXIS_LABELS else 1
    (no_features_score, *scores, true_score), releases = scale * table[metric], table.iloc[1:-1]
    positions = range(len(releases))
    axes.axhline(true_score, color="black", linestyle="--", label=TRUE_FEATURES)
    axes.plot(positions, scores, color=style.colour, marker=style.marker, label="The release")
    band = [no_features_score + scale * releases[end] for end in ("gain_low", "gain_high")]
    if np.isfinite(band).all():
        axes.fill_between(positions, *band, color=style.colour, alpha=0.15, lw=0, label="95% band")
    axes.axhline(no_features_score, color="#888888", linestyle=":", label=NO_FEATURES)
    axes.set_xticks(positions, [f"{epsilon:g}" for epsilon in releases["epsilon"]])
    axes.set(
        xlabel="Privacy budget ε (not to scale)", ylabel=METRIC_AXIS_LABELS.get(metric, metric)
    )
    add_legend(figure)
    with replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png", dpi=150)
