"""What `--help` prints above the settings."""

from pathlib import Path

_USAGE = """\
Learning on graphs whose node features are missing or private.

  python -m mfp_exp.run method=mfp dataset=cora [seed=0] [out=DIR] [device=auto]
  python -m mfp_exp.run -m method=fp,mfp eta=1,5,10 sparsity=0.9,0.99 'seed=range(10)'
  python -m mfp_exp.run dataset=table dataset.nodes=F dataset.edges=F dataset.label=COLUMN
  python -m mfp_exp.run task=predict model=DIR/model dataset=table dataset.nodes=F dataset.edges=F
  python -m mfp_exp.run task=regress|impute|audit|forecast|release|estimate ...
  python -m mfp_exp.report DIR

Choose group=option. sparsity, eta, gamma and homophily also take any number.
"""


def format_help(config_directory: Path) -> str:
    """Return the usage, and the options of each config group."""
    groups = [
        f"  {group.name}: {', '.join(options)}"
        for group in sorted(config_directory.iterdir())
        if (options := sorted(path.stem for path in group.glob("*.yaml")))
    ]
    return "\n".join([_USAGE, *groups, "", "Settings, each changed as name=value:", ""])
