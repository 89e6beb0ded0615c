import os
import sys
from pathlib import Path

import pytest
import torch
from hydra.core.global_hydra import GlobalHydra
from hypothesis import HealthCheck, settings

os.environ["WANDB_ERROR_REPORTING"] = "false"
settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture(scope="session", autouse=True)
def state_directory(tmp_path_factory):
    """Keep the user's digest key out of the tests."""
    os.environ["MFP_STATE_DIR"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return torch.device("cuda", 0) if request.param == "cuda" else torch.device("cpu")


@pytest.fixture
def data_dir():
    """The directory of the real datasets. Skips the test if `MFP_DATA_DIR` lacks them."""
    directory = os.environ.get("MFP_DATA_DIR")
    if not directory or not Path(directory, "Cora").exists():
        pytest.skip("needs the real datasets: set MFP_DATA_DIR")
    return Path(directory)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A function that runs the command line in-process and returns the records that it wrote."""
    from mfp_exp.experiments.records.store import read_record
    from mfp_exp.run import main

    def run_command(*arguments, out=tmp_path / "out"):
        modification_times = {
            path: path.stat().st_mtime_ns for path in Path(out).glob("records/*.json")
        }
        flags = [argument for argument in arguments if argument.startswith("-")]
        defaults = {"out": out, "logger": "disabled", "progress": "false"}
        explicit_overrides = [str(argument) for argument in arguments if argument not in flags]
        for argument in explicit_overrides:
            defaults.pop(argument.partition("=")[0], None)
        overrides = [*explicit_overrides, *(f"{name}={value}" for name, value in defaults.items())]
        monkeypatch.setattr(sys, "argv", ["run", *flags, *overrides])
        monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
        GlobalHydra.instance().clear()
        main()
        paths = sorted(Path(out).glob("records/*.json"))
        return [
            read_record(path)
            for path in paths
            if modification_times.get(path) != path.stat().st_mtime_ns
        ]

    return run_command


@pytest.fixture
def run_failing(run, capsys):
    """A function that runs a command, asserts exit code 1, and returns the only line of stderr."""

    def run_command(*arguments, **options):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            run(*arguments, **options)
        assert exit_info.value.code == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert line.startswith("error: ")
        return line

    return run_command
