import inspect
import os
import subprocess
import sys

import pytest
import yard
from conftest import WATERMELONS, exactly

import boxscore as bs
from boxscore.cli.compare import compare
from boxscore.cli.inputs import Inputs, Rules


def test_the_summary_names_its_protocol_and_lists_the_classes(command):
    status, printed = command(*WATERMELONS, "--protocol", "voc2012")
    assert status == 0
    assert printed.splitlines() == [
        "Protocol voc2012: 1 image, 1 class, 3 references, 7 detections",
        "   AP     AR",
        "0.833  1.000",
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


def test_counts_are_at_the_first_iou_limit(command):
    _, printed = command(*WATERMELONS, "--iou", "0.3,0.5", "--threshold", 0.6, "--json")
    assert (printed["counts"]["iou"], printed["counts"]["tp"]) == (0.3, 3)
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
    assert keywords(compare) - {"paths", "rules", "outputs", "inputs"} <= keywords(bs.compare, bs.Comparison.gate)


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
