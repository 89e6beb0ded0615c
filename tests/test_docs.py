import inspect
import operator
import re
import shlex
import shutil

import pandas as pd
import pytest
from oracles import ROOT

import mfp_exp

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_code_blocks(page, language):
    """Return the text of each fenced `language` block of the Markdown file `page`."""
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=page.stem)
        for page in PAGES
        for code in extract_code_blocks(page, "python")
    ],
)
def test_python_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "__main__"})


def list_anchors(page):
    """Return the URL fragment of each heading of `page`."""
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.M)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)


def list_documented_calls():
    """Return the name and the argument list of each call in the API reference."""
    return re.findall(r"^\| `([\w.]+)\((.*?)\)`", (ROOT / "docs" / "api.md").read_text(), re.M)


def test_the_reference_names_every_export():
    documented = {name.split(".")[0] for name, _ in list_documented_calls()}
    assert documented == {*mfp_exp.__all__} - {"InputError"}


def test_the_reference_names_only_existing_parameters():
    for name, arguments in list_documented_calls():
        parameters = inspect.signature(operator.attrgetter(name)(mfp_exp)).parameters
        assert set(arguments.split(", ")) <= set(parameters), name


def extract_commands(page):
    """Split each shell block of `page`, and drop its first 3 tokens (`python -m mfp_exp.run`)."""
    return [shlex.split(block.replace("\\\n", ""))[3:] for block in extract_code_blocks(page, "sh")]


@pytest.fixture
def extension_commands(tmp_path, monkeypatch):
    """Write the files of extending.md, and return its commands for user and PyG classes."""
    page = ROOT / "docs" / "extending.md"
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for text in [extract_code_blocks(page, "python")[0], *extract_code_blocks(page, "yaml")]:
        path = tmp_path / text.splitlines()[0].removeprefix("# ")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return [["=".join(command[:2]), *command[2:]] for command in extract_commands(page)]


def test_the_extension_commands_run(extension_commands, run, tmp_path, capsys):
    expected_names = ("SkipSAGE", "club"), ("GIN", "KarateClub")
    for command, names in zip(extension_commands, expected_names, strict=True):
        (record,) = run(*command)
        assert (
            record["config"]["classifier"]["name"],
            record["config"]["dataset"]["name"],
        ) == names
        assert (record["metrics"]["epochs"], record["graph"]["nodes"]) == (20, 34)
    assert "epoch 19: " in capsys.readouterr().out
    assert len(list(tmp_path.glob("out/checkpoints/*.ckpt"))) == 1


def test_a_user_method_validates_its_parameters(extension_commands, run_failing):
    message = run_failing(*extension_commands[0], "method.scale=0")
    assert "method.scale must be a number above 0" in message


def test_the_tutorial_commands_run(run, data_dir, tmp_path, monkeypatch):
    page = ROOT / "docs" / "tutorial.md"
    for path in (data_dir / "twitch" / "raw").iterdir():
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    download, *jobs = extract_commands(page)
    assert "musae_PTBR_{target,edges}.csv" in download[-1]
    (classified,), (predicted,), (regressed,) = (
        run(*command, "trainer.max_epochs=2", out=command[-1].removeprefix("out="))
        for command in jobs
    )
    nodes, predictions = (
        pd.read_csv("musae_PTBR_target.csv"),
        pd.read_csv("outputs/later/predictions.csv"),
    )
    assert predictions.equals(pd.read_csv("outputs/partner/predictions.csv"))
    assert predictions["new_id"].equals(nodes["new_id"]) and predicted["metrics"]["new_nodes"] == 0
    assert classified["metrics"]["auc"] > 0.95
    assert regressed["metrics"]["r2"] > regressed["metrics"]["mean_r2"] + 0.1
