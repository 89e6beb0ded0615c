"""Write a report's tables and figures, and escape their text."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from mfp_exp.io.spreadsheet import write_csv
from mfp_exp.utils.atomic import replace_atomically, write_text

_LATEX_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\~{}", "^": r"\^{}", "±": r"$\pm$"}


@dataclass
class ReportWriter:
    """A report's `directory`, the `files` written to it, and the Markdown `text` to print."""

    directory: Path
    files: list[Path] = field(default_factory=list)
    experiment_files: list[Path] = field(default_factory=list)
    """The files of named experiments. The others may contain results of a user's private jobs."""
    text: str = ""

    def _register_path(self, name: str) -> Path:
        self.files.append(self.directory / name)
        return self.files[-1]

    def write_csv(self, name: str, frame: pd.DataFrame, float_format: str = "%.2f") -> None:
        """Write `frame` to `name`.csv."""
        write_csv(self._register_path(f"{name}.csv"), frame, float_format)

    def write_markdown(self, name: str, frame: pd.DataFrame, caption: str) -> str:
        """Write `caption` and `frame` to `name`.md, and return the text."""
        text = f"{caption}\n\n{format_markdown_table(frame)}"
        write_text(self._register_path(f"{name}.md"), text)
        return text

    def write_latex(self, name: str, frame: pd.DataFrame) -> None:
        """Write `frame` to `name`.tex as a `tabular`."""

        def escape_cell(cell: object) -> str:
            return re.sub(
                r"[\\~^±&%$#_{}]",
                lambda match: _LATEX_ESCAPES.get(match[0], f"\\{match[0]}"),
                str(cell),
            )

        header, *body = (" & ".join(map(escape_cell, row)) + r" \\" for row in _get_rows(frame))
        begin = rf"\begin{{tabular}}{{{'l' * frame.shape[1]}}}"
        lines = [begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""]
        write_text(self._register_path(f"{name}.tex"), "\n".join(lines))

    def write_figure(self, name: str, figure: Figure) -> None:
        """Write `write_figure` to `name`.png and `name`.pdf."""
        for extension in ("png", "pdf"):
            with replace_atomically(self._register_path(f"{name}.{extension}")) as temporary_path:
                figure.savefig(temporary_path, format=extension, dpi=150)


def _get_rows(frame: pd.DataFrame) -> list[list[object]]:
    return [list(frame.columns), *frame.astype(object).fillna("").to_numpy().tolist()]


def format_markdown_table(frame: pd.DataFrame) -> str:
    """Return `frame`, without its index, as a Markdown table with escaped cells."""

    def escape_cell(cell: object) -> str:
        return re.sub(r"[\\|`*<>\[\]&$]|\b_|_\b", r"\\\g<0>", " ".join(str(cell).split()))

    header, *body = (f"| {' | '.join(map(escape_cell, row))} |" for row in _get_rows(frame))
    return "\n".join([header, "|" + "---|" * frame.shape[1], *body, ""])


def format_mean_and_std(mean: float, deviation: float) -> str:
    """Return "mean ± deviation", or only the mean if `deviation` is NaN."""
    return f"{mean:.1f}" if pd.isna(deviation) else f"{mean:.1f} ± {deviation:.1f}"
