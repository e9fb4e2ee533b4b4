import html
import inspect
import json
import os
import re
import subprocess
import sys

import polars as pl
import pytest
from markdown_it import MarkdownIt
from support import yard
from support.common import WATERMELONS, exactly

import boxscore as bs
from boxscore.cli import main
from boxscore.cli.compare import compare
from boxscore.cli.inputs import Inputs, Rules


def test_the_summary_names_its_protocol_and_lists_the_classes(command):
    status, printed = command(*WATERMELONS, "--protocol", "voc2012")
    assert status == 0
    assert printed.splitlines() == [
        "Protocol voc2012: 1 image, 1 class, 3 references, 7 detections",
        "   AP     AR",
        "0.833  1.000",
        "Read references as csv (xywh, pixels) and detections as csv (xywh, pixels); "
        "joined images by id (1 on both sides) and classes by name (1 on both sides).",
        "",
        "label          AP     AR",
        "watermelon  0.833  1.000",
    ]


def test_json_and_save(command, watermelons, tmp_path):
    _, printed = command(*WATERMELONS, "--json", "--save", tmp_path)
    assert printed["summary"] == watermelons.metrics == bs.load(tmp_path).metrics
    assert printed["summary"]["APl"] is None


def test_slices_by_the_images_columns(command, tmp_path):
    images = yard.write(
        tmp_path / "images.csv", "file_name;Camera\n" + "".join(f"pen_{n}.jpg;{'ab'[n % 2]}\n" for n in (1, 2, 3, 4))
    )
    inputs = yard.coco(tmp_path, yard.REFERENCES), yard.csv(tmp_path, yard.DETECTIONS)
    _, printed = command(*inputs, "--images", images, "--by", "Camera", "--threshold", 0.5, "--json")
    assert [(row["Camera"], row["tp"], row["fp"], row["fn"]) for row in printed["slices"]] == [
        ("a", 2, 1, 0),
        ("b", 3, 0, 1),
    ]


def test_counts_are_at_a_half_or_else_the_lowest_iou_limit(command):
    for limits, expected in (("0.9,0.3", (0.3, 3)), ("0.3,0.5", (0.5, 2))):
        _, printed = command(*WATERMELONS, "--iou", limits, "--threshold", 0.6, "--json")
        assert (printed["counts"]["iou"], printed["counts"]["tp"]) == expected
    assert printed["summary"]["AP"] == exactly((67 + 34 * 3 / 4 + 67 + 34 / 2) / 202)


@pytest.mark.parametrize(
    "more",
    [
        ["--iou", "half"],
        ["--iou", "2"],
        ["--by", "colour"],
        ["--protocol", "x"],
        ["--threshold", "x"],
        ["--colour"],
        ["third"],
    ],
)
def test_bad_usage_has_status_2(command, more):
    status, printed = command(*WATERMELONS, *more)
    assert status == 2
    assert more[-1].strip("-") in printed


def test_the_process_reports_bad_input_without_a_traceback():
    arguments = [sys.executable, "-m", "boxscore", "evaluate", "absent.json", WATERMELONS[1], "--json"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (
        2,
        "",
        "boxscore: absent.json: there is no such file or folder.\n",
    )


def test_each_option_is_a_keyword_in_python():
    def keywords(*functions):
        return {name for function in functions for name in inspect.signature(function).parameters}

    python_only = {"references", "detections", "sizes", "client", "progress"}  # --scheduler gives the client.
    assert keywords(Rules, Inputs) | {"save", "part_size"} == keywords(bs.evaluate) - python_only
    assert keywords(compare) - {"paths", "rules", "outputs", "inputs"} <= keywords(
        bs.compare, bs.Comparison.gate, bs.Comparison.report
    )


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_progress_shows_on_a_terminal():
    screen, terminal = os.openpty()
    arguments = [sys.executable, "-m", "boxscore", "evaluate", *WATERMELONS, "--json"]
    done = subprocess.run(
        arguments, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True
    )
    shown = os.read(screen, 100_000)
    for end in (screen, terminal):
        os.close(end)
    assert b"Computing the metrics" in shown
    assert done.stdout.startswith(b'{"protocol"')


@pytest.mark.parametrize(
    ("floors", "status", "sentence"),
    [
        (["AP=0.5"], 0, "AP is 0.5990, which reaches 0.5."),
        (["0.6"], 1, "AP is 0.5990, which is under 0.6."),
        (["AR=0.7"], 0, "AR is 0.7000, which reaches 0.7."),
        (["AP=0.5", "AP50=0.9"], 1, "AP50 is 0.8317, which is under 0.9."),
        (["APl=0"], 1, "APl is undefined"),
        (["mAP=0.1"], 2, "has no metric 'mAP'"),
        (["AP=40"], 2, "must be from 0 to 1"),
        (["AP=nan"], 2, "must be from 0 to 1"),
        (["AP"], 2, "as in AP50=0.4"),
        ([""], 2, "as in AP50=0.4"),
        (["0.9", "AP=0.1"], 2, "gives AP two limits"),
    ],
)
def test_fail_under(command, floors, status, sentence):
    done, printed = command(*WATERMELONS, *(part for floor in floors for part in ("--fail-under", floor)))
    assert done == status
    assert sentence in printed


def test_a_failed_gate_still_prints_one_object_and_saves(capsys, tmp_path):
    assert main(["evaluate", *map(str, WATERMELONS), "--fail-under", "0.9", "--json", "--save", str(tmp_path)]) == 1
    out, error = capsys.readouterr()
    check = {"metric": "AP", "value": bs.load(tmp_path).metrics["AP"], "fail_under": 0.9, "passed": False}
    assert json.loads(out)["gate"] == {"passed": False, "checks": [check | {"reason": "too_low"}]}
    assert error == "boxscore: AP is 0.5990, which is under 0.9.\n"


def test_a_crash_is_no_failed_gate(command, monkeypatch):
    monkeypatch.setattr(bs.Evaluation, "summary", lambda *_: 1 / 0)
    status, printed = command(*WATERMELONS, "--fail-under", "0.1")
    assert status == 3
    assert "ZeroDivisionError" in printed


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--fail-under", "AP5O=0.1"], "no metric"),
        (["--json", "--markdown"], "Choose one"),
        (["--report", "."], "is a folder"),
        (["--report", "notes.txt/report.html"], "is a file, not a folder"),
        (["--report", "absent.csv"], "also uses that path"),
        (["--report", "report.html", "--pictures", "nowhere"], "needs a folder"),
        (["--pictures", "."], "Give --report"),
        (["--save", "."], "holds other files"),
        (["--save", "notes.txt"], "is a file"),
    ],
)
def test_gates_and_outputs_are_checked_before_reading(command, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    yard.write(tmp_path / "notes.txt", "mine")
    status, printed = command("absent.csv", "absent.json", *options)
    assert status == 2
    assert cause in printed


def test_names_in_markdown_stay_text(command, tmp_path):
    names = [
        "a|b",
        "<img src=x>",
        "[a](b)",
        "*a*",
        "_a_",
        "`a`",
        "a\\|b",
        "@all",
        "www.a.org",
        "&amp;",
        "$a$",
        "big cat",
    ]
    boxes = pl.DataFrame({"image": 1, "label": names, "x1": 0, "y1": 0, "x2": 9, "y2": 9, "score": 0.5})
    boxes.drop("score").head(-2).write_csv(tmp_path / "references.csv")
    boxes.write_csv(tmp_path / "detections.csv")
    _, printed = command(tmp_path / "references.csv", tmp_path / "detections.csv", "--markdown")
    page = MarkdownIt().enable("table").render(printed)
    cells = re.findall(r'<td style="text-align:left">(?:<code>)?(.*?)(?:</code>)?</td>', page)
    assert sorted(map(html.unescape, cells)) == sorted(names)
    assert set(re.findall(r"<(\w+)", page)) == {"h4", "table", "thead", "tbody", "tr", "th", "td", "code", "ul", "li"}
    assert not re.search(r"[@$]|www", re.sub("<code>.*?</code>", "", page))


def test_help_loads_no_engine():
    script = "import sys; from boxscore.cli import main; main(['compare', '--help']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "--max-drop" in printed
    assert not {"polars", "numpy", "scipy"} & set(printed.split())


def test_reports_from_evaluate_and_from_a_saved_run(command, tmp_path):
    first, second, run = tmp_path / "new" / "first.html", tmp_path / "second.html", tmp_path / "run"
    assert command(*WATERMELONS, "--threshold", 0.6, "--report", first, "--save", run)[0] == 0
    assert main(["report", str(run), str(second), "--threshold", "0.6"]) == 0
    assert first.read_bytes() == second.read_bytes()
    assert b"watermelon" in first.read_bytes()
    assert main(["report", str(tmp_path), str(second)]) == main(["report", str(run), str(run / "run.parquet")]) == 2
