"""`python -m mfp_exp.report DIR`"""

import argparse
from pathlib import Path

from mfp_exp.errors import InputError
from mfp_exp.utils.console import escape_unencodable_output


def main() -> None:
    escape_unencodable_output()
    parser = argparse.ArgumentParser(
        prog="python -m mfp_exp.report", description="Draw tables and figures from a sweep."
    )
    parser.add_argument("source", type=Path, help="a sweep's directory, or a report's jobs.csv")
    parser.add_argument("--out", type=Path, help="where to write (default: beside the source)")
    arguments = parser.parse_args()
    from mfp_exp.experiments.report.build import build_report

    source = arguments.source
    try:
        report = build_report(
            source, arguments.out or (source if source.is_dir() else source.parent)
        )
    except (InputError, OSError) as error:
        parser.exit(1, f"error: {error}\n")
    print(report.text, *(f"Wrote {path}" for path in report.files), sep="\n")


if __name__ == "__main__":
    main()
