"""Data flows one way: a stage imports only from those before it."""

import ast

import pytest
from conftest import ROOT

STAGES = [
    *("errors", "paths", "forks", "arrays", "protocols", "display", "gates"),
    *("formats", "tables", "overlap", "matching", "metrics"),
    *("ranking", "anchors", "misreadings", "notes", "storage", "parts"),
    *("analysis", "comparing", "charts", "report"),
    *(
        "pipeline",
        "variants",
        "suppression",
        "evaluation",
        "comparison",
        "api",
        "accumulator",
        "printout",
        "cli",
        "__main__",
    ),
]
PACKAGE = ROOT / "src" / "boxscore"


def imported(node):
    """The modules that a file imports when it runs, and not only for type checkers."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ImportFrom):
            yield from (f"{child.module}.{name.name}" for name in child.names)
        elif not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from imported(child)


def test_every_module_has_its_place():
    assert {path.stem for path in PACKAGE.iterdir()} - {"__init__", "__pycache__", "py"} == set(STAGES)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_imports_only_earlier_ones(stage):
    paths = [*PACKAGE.glob(f"{stage}.py"), *PACKAGE.glob(f"{stage}/**/*.py")]
    modules = {module for path in paths for module in imported(ast.parse(path.read_text(encoding="utf-8")))}
    used = {module.split(".")[1] for module in modules if module.startswith("boxscore.")}
    assert used & set(STAGES[STAGES.index(stage) + 1 :]) == set()
