"""The directories of the installed package."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has the configs inside the package, and a checkout next to it.
CONFIG_DIRECTORY = (
    PACKAGE_DIRECTORY / "configs"
    if (PACKAGE_DIRECTORY / "configs").is_dir()
    else PACKAGE_DIRECTORY.parent / "configs"
)
