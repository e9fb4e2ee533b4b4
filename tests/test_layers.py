"""Data flows one way: a stage imports only from those before it, even for type checkers or inside a function."""

import ast

import pytest
from support.common import ROOT

STAGES = [
    *("errors", "protocols", "basics", "text"),
    *("formats", "tables", "overlap", "matching", "engine", "metrics"),
    *("analysis", "comparison", "ranking", "storage", "charts", "report"),
    *("api", "cli", "__main__"),
]
PACKAGE = ROOT / "src" / "boxscore"


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import."
            yield from (f"{node.module}.{name.name}" for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def test_every_module_has_its_place():
    assert {path.stem for path in PACKAGE.iterdir()} - {"__init__", "__pycache__", "py"} == set(STAGES)
    assert len(list(PACKAGE.glob("*.py"))) <= 4


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_imports_only_earlier_ones(stage):
    paths = [*PACKAGE.glob(f"{stage}.py"), *PACKAGE.glob(f"{stage}/**/*.py")]
    used = {module.split(".")[1] for path in paths for module in imported(path) if module.startswith("boxscore.")}
    assert used <= {"__version__", *STAGES[: STAGES.index(stage) + 1]}


def test_no_test_imports_another():
    modules = {module for path in (ROOT / "tests").rglob("*.py") for module in imported(path)}
    assert [module for module in modules if module.startswith(("test_", "conftest"))] == []
