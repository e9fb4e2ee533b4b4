import json
import shutil

import pytest
from support.common import ROOT, WATERMELONS

import boxscore as bs
from boxscore.cli import main

REFERENCES, OLD, NEW, IMAGES = (
    ROOT / "data/synthetic" / f"{name}.csv" for name in ("references", "old", "new", "images")
)
INPUTS = ("--images", IMAGES, "--protocol", "voc2012")


@pytest.fixture
def compare(capsys):
    def run(*arguments):
        status = main(["compare", *map(str, arguments), "--resamples", "50"])
        out, error = capsys.readouterr()
        return status, json.loads(out) if "--json" in arguments else out, error

    return run


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for path in (OLD, NEW):
        bs.evaluate(REFERENCES, path, IMAGES, "voc2012").save(folder / path.stem)
    return folder / "old", folder / "new"


def test_files_saved_runs_and_python_agree(compare, runs):
    options = ("--by", "light", "--cluster", "video", "--seed", 3, "--confidence", 0.9, "--json")
    expected = bs.compare({run.name: bs.load(run) for run in runs}, "light", "video", 50, 3, confidence=0.9)
    for paths in ([REFERENCES, OLD, NEW, *INPUTS], [REFERENCES, runs[0], NEW, *INPUTS], runs):
        status, printed, _ = compare(*paths, *options)
        assert status == 0
        assert printed["summary"] == expected.summary([]).collect().to_dicts()
        assert printed["slices"] == expected.summary().collect().to_dicts()
    assert compare(*runs, *options[:-1])[1] == f"{expected}\n"


@pytest.mark.parametrize(
    ("order", "options", "failure"),
    [
        (1, ["--max-drop", "0.01"], None),
        (-1, ["--max-drop", "0.01"], "AP of old fell by 0.06"),
        (-1, ["--max-drop", "0.1"], None),
        (-1, ["--max-drop", "0.1", "--max-drop", "AR=0"], "AR of old fell"),
        (1, ["--max-drop", "0.01", "--by", "light"], "AP of new where light is night fell by"),
        (1, ["--max-drop", "0.5", "--by", "light"], None),
    ],
)
def test_max_drop(compare, runs, order, options, failure):
    status, printed, error = compare(*runs[::order], *options, "--markdown")
    assert (status, printed.splitlines()[0]) == ((1, "#### Gate failed") if failure else (0, "#### Gate passed"))
    assert error.startswith(f"boxscore: {failure}") if failure else not error


def test_models_with_one_file_name_go_by_their_paths(compare, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in "ab":
        (tmp_path / folder).mkdir()
        shutil.copy(WATERMELONS[1], f"{folder}/found.csv")
    for second, names in (("b", ["a/found.csv", "b/found.csv"]), ("a", ["found.csv (1)", "found.csv (2)"])):
        _, printed, _ = compare(WATERMELONS[0], "a/found.csv", f"{second}/found.csv", "--json")
        assert [row["model"] for row in printed["summary"] if row["metric"] == "AP"] == names


def test_bad_usage(compare, runs):
    for arguments, cause in [
        ([], "Give REFERENCES OLD NEW"),
        ([OLD, NEW], "Give REFERENCES OLD NEW"),
        ([runs[0], NEW], "give the references first"),
        ([REFERENCES, *runs], "Leave out"),
        ([*runs, "--iou", 0.7], "--iou cannot change saved runs"),
        ([REFERENCES, runs[0], NEW], "their protocols"),
        (["absent", OLD, NEW, "--max-drop", "APx=0.1"], "no metric 'APx'"),
        (["absent", OLD, NEW, "--confidence", 95], "between 0 and 1"),
    ]:
        status, printed, error = compare(*arguments)
        assert (status, printed) == (2, "")
        assert cause in error


def test_report(compare, runs, tmp_path):
    assert compare(*runs, "--by", "light", "--report", tmp_path / "compared.html")[0] == 0
    assert "night" in (tmp_path / "compared.html").read_text(encoding="utf-8")
