"""The examples run, and the docs show what the code gives."""

import re
import runpy

import polars as pl
import pytest
from support.common import ROOT

import boxscore as bs

# What each prints, worked out by hand.
PRINTED = {
    "watermelons": "0.428571",  # 3/7.
    "classification": "0.833333",  # (1 + 2 * 3/4) / 3.
    "retrieval": "0.527778",  # ((1 + 2/3) / 3 + 1/2) / 2.
    "anchors": "0.833333",  # (1 + 2/3) / 2.
    "protocols": "| `voc2012` | tp | fp | ignored | fp | fp | tp | 2 | 0.350 | 0.350 |",  # (1 + 2/5) / 4.
    "training_loop": "epoch 3: AP 0.700",  # Boxes of 100 pixels, 10 off: IoU 90/110 passes 7 of the 10 limits.
    # From the synthetic set, whose new model was made to fail at night, and most of all on cyclists.
    "slicing": "Hardest: cyclist at night",
    "parquet_export": "1781 references: each was found or missed",
    "thresholds": "Every class with a threshold keeps precision 0.9 on the other videos: True",
    "release_review": "Hold the release",
    "comparing": "Clearly worse: night",
}


def run(example, capsys):
    with pl.Config():  # Undoes the example's settings.
        runpy.run_path(str(ROOT / "examples" / f"{example}.py"))
    return capsys.readouterr().out


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("example", [path.stem for path in (ROOT / "examples").glob("*.py")])
def test_examples(example, capsys):
    printed = run(example, capsys)
    assert PRINTED[example] in printed
    assert printed.isascii()  # So it can be written in any encoding, such as the cp1252 of Windows.


def test_the_protocols_page_is_current(capsys):
    assert run("protocols", capsys) in page("docs/protocols.md")
    assert all(f"| `{name}` |" in page("docs/protocols.md") for name in bs.Protocol.__dataclass_fields__)


def test_the_readme_shows_what_its_command_prints(command, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    words = re.search(r"bin/boxscore evaluate (.*)", page("README.md"))[1].split()
    _, printed = command(*(ROOT / word if word.startswith("data/") else word for word in words))
    assert printed in page("README.md")
    assert "<img" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_readmes_python_runs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    code = re.search(r"```python\n(.*?)```", page("README.md"), re.DOTALL)[1]
    exec(code.replace('"data/', f'"{ROOT.as_posix()}/data/'), names := {})
    assert bs.load("run").metrics == names["ev"].metrics
