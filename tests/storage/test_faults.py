"""Killed runs, lost workers, full disks and damaged parts never change a number."""

import errno
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from support.common import exactly, refusal
from support.parts import EVERY_PROTOCOL, as_files, assert_same, extras
from support.queries import ANALYSES, BOX_TABLES, QUERIES
from support.scenes import AS_WRITTEN, draw_scene

import boxscore as bs
from boxscore.storage.partitioned import first_pass

# Ends the process without any clean-up, once so many tasks of a step are done.
KILLED_RUN = """
import json, os, sys
import boxscore as bs
inputs, options, fatal = json.loads(sys.argv[1])
bs.evaluate(*inputs, **options, progress=lambda step, done, _: [step, done] == fatal and os._exit(9))
"""


class InterruptError(Exception):
    pass


@pytest.fixture
def job(tmp_path):
    """The inputs and options of a run in several parts, and the same run in memory."""
    inputs = [str(path) for path in as_files(tmp_path)[:2]]
    return inputs, AS_WRITTEN | {"part_size": 200, "save": str(tmp_path / "run")}, bs.evaluate(*inputs, **AS_WRITTEN)


@pytest.fixture
def matched(monkeypatch):
    """The numbers of the parts that are matched from now on."""
    numbers, finish = [], first_pass._finish
    monkeypatch.setattr(
        first_pass, "_finish", lambda number, *rest, **more: numbers.append(number) or finish(number, *rest, **more)
    )
    return numbers


def interrupt(inputs, options, after):
    def progress(step, done, _):
        if (step, done) == ("Matching the parts", after):
            raise InterruptError

    with pytest.raises(InterruptError):
        bs.evaluate(*inputs, **options, progress=progress)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 4
    path.write_bytes(data)


@pytest.mark.parametrize(("step", "done", "kept"), [("Splitting the detections", 2, 0), ("Matching the parts", 3, 3)])
def test_a_killed_run_resumes_from_its_finished_parts(step, done, kept, job, matched):
    inputs, options, whole = job
    assert (
        subprocess.run([sys.executable, "-c", KILLED_RUN, json.dumps([inputs, options, [step, done]])]).returncode == 9
    )
    with pytest.raises(bs.InputError, match="is unfinished"):
        bs.load(options["save"])
    resumed = bs.evaluate(*inputs, **options)
    everything = set(range(len(resumed._run.parts)))
    assert set(range(kept + 2, len(everything))) <= set(matched) <= everything - set(range(kept))  # Three run at once.
    assert_same(resumed, whole, BOX_TABLES | {"average_precision": QUERIES["average_precision"]})


@pytest.mark.parametrize("change", ["score", "protocol", "classes"])
def test_only_the_same_job_resumes(change, job, matched, tmp_path):
    inputs, options, _ = job
    interrupt(inputs, options, 3)
    if change == "score":  # One that no sample holds, with the file's time as it was.
        before = (path := tmp_path / "found-1.parquet").stat()
        pl.read_parquet(path).with_columns(
            score=pl.when(pl.row_index() == 90).then(0.95).otherwise("score")
        ).write_parquet(path)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    changes = {"protocol": {"iou": 0.6}, "classes": {"classes": {n: f"class {n}" for n in range(30)}}}.get(change, {})
    matched.clear()
    again = bs.evaluate(*inputs, **options, **changes)
    assert 0 in matched
    assert_same(again, bs.evaluate(*inputs, **AS_WRITTEN, **changes), BOX_TABLES)
    assert {path.suffix for path in (tmp_path / "run").iterdir()} == {".parquet"}


def test_a_part_damaged_before_resuming_is_made_again(job, matched, tmp_path):
    inputs, options, whole = job
    interrupt(inputs, options, 3)
    flip_a_bit(*(tmp_path / "run").glob(".*/run/detections.parquet/part-00001.parquet"))
    matched.clear()
    assert_same(bs.evaluate(*inputs, **options), whole, BOX_TABLES)
    assert {0, 1, 2} & set(matched) == {1}


def test_scratch_damaged_during_a_run_is_refused(job, tmp_path):
    def progress(step, *_):
        if step == "Merging the parts":
            for path in (tmp_path / "run").glob(".*/*.arrows"):
                flip_a_bit(path)

    assert "missing or damaged" in refusal(*job[0], **job[1], progress=progress)
    assert_same(bs.evaluate(*job[0], **job[1]), job[2], BOX_TABLES)


def test_an_input_that_changes_during_a_run_is_refused(job, tmp_path):
    def progress(step, done, _):
        if (step, done) == ("Splitting the references", 0):
            pl.read_parquet(path := tmp_path / "found-1.parquet").with_columns(score=0.5).write_parquet(path)

    assert "found-1.parquet has changed" in refusal(*job[0], **job[1], progress=progress)


@pytest.mark.parametrize(
    "harm", [flip_a_bit, lambda path: path.write_bytes(path.read_bytes()[:-9]), lambda path: path.unlink()]
)
def test_a_damaged_part_of_a_saved_run_is_refused(harm, job, tmp_path):
    bs.evaluate(*job[0], **job[1])
    harm(tmp_path / "run" / "detections.parquet" / "part-00002.parquet")
    for query in (
        lambda run: run.outcomes().collect(),
        lambda run: run.counts(0.5).collect(),
        lambda run: run.save(tmp_path / "copy"),
    ):
        with pytest.raises(bs.InputError, match=r"part-00002\.parquet is missing"):
            query(bs.load(tmp_path / "run"))


@pytest.mark.parametrize("writes", [3, 100, 150])
def test_a_full_disk_keeps_the_earlier_run_and_the_finished_parts(writes, job, watermelons, monkeypatch):
    inputs, options, whole = job
    watermelons.save(options["save"])
    room = iter(range(writes))

    class Filling(io.FileIO):
        def write(self, data):
            if next(room, None) is None:
                super().write(bytes(data)[:10])
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    def opened(path, mode="r", usually=Path.open, **more):
        return Filling(path, mode) if mode == "wb" else usually(path, mode, **more)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", opened)
        assert "No space left on device" in refusal(*inputs, **options)
    assert bs.load(options["save"]).metrics == watermelons.metrics
    assert_same(bs.evaluate(*inputs, **options), whole, {})


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(processes=True, **settings) as cluster, Client(cluster) as connection:
        yield connection


@pytest.mark.parametrize("protocol", EVERY_PROTOCOL[:-1], ids=lambda protocol: protocol.name)
def test_a_cluster_gives_the_numbers_of_one_machine(protocol, client, tmp_path, matched):
    inputs = as_files(tmp_path)
    options = AS_WRITTEN | extras(inputs[2], draw_scene(12).labels)
    shared = bs.evaluate(*inputs, protocol, part_size=400, client=client, save=tmp_path / "run", **options)
    assert not matched
    queries = {"summary": QUERIES["summary"]} | (QUERIES | ANALYSES | BOX_TABLES if protocol.name == "coco" else {})
    assert_same(shared, bs.evaluate(*inputs, protocol, **options), queries, "camera")


def test_a_lost_worker_changes_no_number(client, job, tmp_path):
    class DiesOnce(WorkerPlugin):
        """Ends its worker in the middle of the run: after some parts are finished, with another one running."""

        def transition(self, key, start, finish, **_):
            if finish == "executing" and any((tmp_path / "run").glob(".*/part-1.json")):
                try:
                    (tmp_path / "died").touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(9)

    inputs, options, whole = job
    client.register_plugin(DiesOnce(), name="dies")
    shared = bs.evaluate(*inputs, **options, client=client)
    client.wait_for_workers(2)
    client.unregister_worker_plugin("dies")
    assert (tmp_path / "died").exists()
    assert_same(shared, whole, BOX_TABLES)


def test_the_command_takes_a_scheduler_and_the_run_outlives_its_client(client, job, command):
    inputs, options, whole = job
    status, printed = command(*inputs, "--scheduler", client.scheduler.address, "--save", options["save"], "--json")
    assert (status, printed["summary"]) == (0, exactly(whole.metrics))
    with Client(client.scheduler.address) as brief:
        shared = bs.evaluate(*inputs, **options, client=brief)
    assert_same(shared, whole, BOX_TABLES)
    assert "Cannot reach a Dask scheduler" in command(*inputs, "--scheduler", "nonsense://here")[1]


def test_bad_input_on_a_worker_is_refused_as_here(client, job, tmp_path):
    pl.read_parquet(path := tmp_path / "found-1.parquet").with_columns(
        w=pl.when(pl.row_index() == 5).then(-1).otherwise("w")
    ).write_parquet(path)
    assert "found-1.parquet, row index 5: the box has a negative width" in refusal(*job[0], **job[1], client=client)
