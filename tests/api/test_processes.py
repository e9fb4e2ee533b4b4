"""Forks, signals, and streams that cannot be written."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.common import WATERMELONS, python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It needs fork, signals and /dev/full.")

FORKED = """
import multiprocessing, signal, sys
inputs = sys.argv[3:]
exec(sys.argv[1])

def child():
    signal.alarm(30)  # Ends a child that hangs.
    import boxscore as bs
    for call in sys.argv[2].split(";"):
        try:
            print(eval(call), flush=True)
        except bs.InputError as error:
            print("spawn" if "spawn" in str(error) else error, flush=True)

process = multiprocessing.get_context("fork").Process(target=child)
process.start()
process.join()
sys.exit(process.exitcode)
"""
AP = "round(bs.evaluate(*inputs).metrics['AP50'], 2)"


def test_a_child_forked_after_an_evaluation_is_told_to_use_spawn():
    before = "import boxscore as bs; ev = bs.evaluate(*inputs); ev.metrics; both = bs.compare({'a': ev, 'b': ev})"
    calls = [AP, "bs.load('run')", "bs.read_references(inputs[0])", "bs.Accumulator().result()", "ev.counts(0.5)"]
    calls += ["both.summary()", "both.changes(0.5)", "bs.label_anchors(*inputs)", "bs.ranking.pr_curve(inputs[1])"]
    known = "round(ev.metrics['AP50'], 2), ev.totals['images']"
    printed = python(FORKED, before, ";".join([*calls, known]), *WATERMELONS).stdout
    assert printed.splitlines() == ["spawn"] * len(calls) + ["(0.83, 1)"]


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("import polars as pl; pl.read_csv(inputs[0]).lazy().group_by('label').len().collect()", "spawn"),
        ("import boxscore as bs; bs.evaluate, bs.Accumulator()", "0.83"),
        ("", "0.83"),
    ],
)
def test_a_child_evaluates_unless_its_parent_has_used_polars(before, expected):
    assert python(FORKED, before, AP, *WATERMELONS).stdout.strip() == expected


def test_a_forked_child_leaves_its_parents_temporary_folder():
    code = """
import os, signal, sys, boxscore as bs
ev = bs.evaluate(*sys.argv[1:], part_size=4)
for ending in (sys.exit, lambda: signal.raise_signal(signal.SIGTERM)):
    os.waitpid(os.fork() or ending(), 0)
print(ev.counts(0).collect()["tp"].item())
"""
    assert python(code, *WATERMELONS).stdout.strip() == "3"


SIGNALLED = """
import os, signal, sys, time, boxscore as bs
from boxscore.cli import main, terminal
*inputs, number, step, way = sys.argv[1:]

def progress(name, *_):
    if name == step:
        assert os.listdir(os.environ["TMPDIR"])
        os.kill(os.getpid(), int(number))
        time.sleep(0.5)

if way == "command":
    terminal._Log.__call__ = staticmethod(progress)
    main(["evaluate", *inputs, "--part-size", "4"])
else:
    bs.evaluate(*inputs, part_size=4, progress=progress).sweep().collect()
"""


@pytest.mark.parametrize(
    ("name", "step", "way"),
    [
        ("SIGTERM", "Matching the parts", "command"),
        ("SIGTERM", "Matching the parts", "python"),
        ("SIGHUP", "Reading the parts", "python"),
    ],
)
def test_a_signal_ends_a_run_by_parts_and_removes_its_folder(name, step, way, tmp_path):
    number = int(getattr(signal, name))
    python(SIGNALLED, *WATERMELONS, number, step, way, status=-number, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert not list(tmp_path.iterdir())


def test_a_programs_own_handler_of_signals_is_left_alone():
    code = """
import signal, sys, boxscore as bs
bs.evaluate(*sys.argv[1:], part_size=4)
__import__("gc").collect()
assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
signal.signal(signal.SIGTERM, lambda *_: print("mine"))
ev = bs.evaluate(*sys.argv[1:], part_size=4)
signal.raise_signal(signal.SIGTERM)
print(ev.counts(0).collect()["tp"].item())
"""
    assert python(code, *WATERMELONS).stdout.split() == ["mine", "3"]


def command(*words, **streams):
    return subprocess.run([sys.executable, "-m", "boxscore", *words], text=True, timeout=300, **streams)


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["evaluate", *WATERMELONS, "--part-size", "4"], 0),
        (["evaluate", *WATERMELONS, "--part-size", "4", "--fail-under", "0.99"], 1),
        (["evaluate", "--help"], 0),
        (["evaluate", "--nonsense"], 2),
        (["evaluate", "no.csv", "such.csv"], 2),
    ],
    ids=["parts", "gate", "help", "usage", "input"],
)
def test_a_reader_that_has_gone_changes_no_exit_status(words, status):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        assert command(*words, stdout=pipe, stderr=pipe).returncode == status


@pytest.mark.parametrize("words", [["evaluate", *WATERMELONS], ["--help"]], ids=["results", "help"])
def test_a_full_standard_output_is_said_in_a_line(words):
    with Path("/dev/full").open("w") as full:
        done = command(*words, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (
        2,
        "boxscore: Cannot write to standard output: No space left on device.\n",
    )


def test_a_closed_or_full_standard_error_loses_no_result():
    words = ["evaluate", *WATERMELONS, "--part-size", "4", "--json"]
    with Path("/dev/full").open("w") as full:
        runs = [
            command(*words, stdout=subprocess.PIPE, **more)
            for more in ({"stderr": full}, {"preexec_fn": lambda: os.close(2)})
        ]
    assert [(done.returncode, done.stdout[:12]) for done in runs] == [(0, '{"protocol":')] * 2
