"""The code in the README and the docs runs, and their links lead somewhere."""

import doctest
import re
import shlex
import shutil
import sys

import numpy as np
import pytest
from support.common import ROOT

import boxscore as bs
from boxscore.cli import app, main

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
BOX = {"boxes": np.array([[0.0, 0, 9, 9]]), "labels": np.array([0])}
# What a page leaves to its reader.
READERS_OWN = {
    "inputs.md": {
        "bs": bs,
        "names": ["cat"],
        "loader": [(None, [BOX])],
        "model": lambda _: [BOX | {"scores": np.ones(1)}],
    }
}


def text(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [
        shlex.split(found[1]) for line in lines if (found := re.search(r"\bboxscore ([^>]*)", line.partition(" #")[0]))
    ]


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_blocks_run(page):
    names = dict(READERS_OWN.get(page, {}))
    for block in blocks(page, "python"):
        exec(block, names)
    assert any(isinstance(value, bs.Evaluation | bs.Comparison) for value in names.values())


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands_run_on_the_shipped_data_and_parse_otherwise(page):
    for words in commands(page):
        if words[1].startswith("data/"):
            assert main(words) in (0, 1)
        else:
            assert app.parse_args(words, exit_on_error=False)[0].__name__ == words[0]


def test_the_calls_offered_to_those_who_migrate_work():
    exec(*blocks("migrating.md", "python"), names := {})
    offered = re.findall(r"`(.*?)`", " ".join(re.findall(r"^\|.*\|(.*)\|$", text("migrating.md"), re.MULTILINE)))
    calls = [call for call in offered if call.startswith("ev.")]
    calls += [f"bs.evaluate(*inputs, {option})" for option in offered if re.match(r"\w+=", option)]
    names["inputs"] = [f"data/synthetic/{name}.csv" for name in ("references", "new")]
    assert len(calls) > 12
    assert all(eval(call, names) is not None for call in calls)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", ["evaluate", "compare", "load", "nms", "Accumulator"])
def test_the_example_in_a_docstring_runs(name):
    module = sys.modules[getattr(bs, name).__module__]
    [test] = [each for each in doctest.DocTestFinder().find(module, extraglobs={"bs": bs}) if each.examples]
    assert test.name.endswith(name)
    assert doctest.DocTestRunner().run(test).failed == 0


def test_the_files_that_the_architecture_names_exist():
    files = [path.as_posix() for folder in ("src", "tests") for path in (ROOT / folder).rglob("*.py")]
    named = re.findall(r"`([\w/]+\.py)`", text("architecture.md"))
    assert named
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if f"(docs/{page})" not in text("README.md")] == ["README.md"]
