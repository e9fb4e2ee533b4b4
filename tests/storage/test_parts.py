"""A run by parts answers every question as the run in memory does."""

import copy
import gc
import json
import os
import pickle
import subprocess
import sys
import tempfile

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import yard
from support.common import ROOT, exactly, refusal
from support.parts import EVERY_PROTOCOL, as_files, assert_same, extras
from support.queries import ANALYSES, BOX_TABLES, QUERIES
from support.scenes import AS_WRITTEN, draw_scene

import boxscore as bs
from boxscore.storage.partitioned import chunks


@pytest.mark.parametrize("protocol", EVERY_PROTOCOL, ids=lambda protocol: protocol.name)
def test_every_protocol(protocol, tmp_path):
    inputs = as_files(tmp_path)
    options = AS_WRITTEN | extras(inputs[2], draw_scene(12).labels)
    parted, whole = (bs.evaluate(*inputs, protocol, part_size=size, **options) for size in (200, None))
    assert len(parted._run.parts) > 2
    assert str(parted) == str(whole)
    assert_same(parted, whole, QUERIES | BOX_TABLES | {"error_impact": ANALYSES["error_impact"]})


@pytest.mark.parametrize("by", [None, "camera", ["label", "size"], ["occluded", "image"]], ids=str)
def test_every_table_by_every_kind_of_slice(by, tmp_path):
    inputs = as_files(tmp_path, 16)
    parted, whole = (bs.evaluate(*inputs, "coco", part_size=size, **AS_WRITTEN) for size in (250, None))
    assert_same(
        parted,
        whole,
        {
            name: query
            for name, query in (QUERIES | ANALYSES).items()
            if name != "confusion" or "label" not in (by or ())
        },
        by,
    )


@pytest.mark.parametrize("interpolation", ["101-point", "11-point", "all-point", "trapezoid", "trapezoid-sloped"])
@pytest.mark.parametrize(("ties", "scores"), [("image", 1), ("row", 1), ("row", 7), ("image", 10**6)])
def test_one_class_holds_all_the_boxes(interpolation, ties, scores):
    rng = np.random.default_rng(scores)
    references = pl.DataFrame({"image": rng.integers(0, 60, 500), "x": rng.random(500) * 200}).with_columns(
        label=1, y=0, w=10, h=10
    )
    detections = references[rng.integers(0, 500, 900)].with_columns(
        pl.col("x") + rng.normal(0, 2.5, 900), score=pl.Series(rng.integers(0, scores, 900) / scores, dtype=pl.Float32)
    )
    protocol = bs.Protocol(interpolation=interpolation, score_ties=ties, summary=("AP", "AR", "AR3"))
    parted, whole = (
        bs.evaluate(references, detections, None, protocol, part_size=size, **AS_WRITTEN) for size in (200, None)
    )
    queries = {name: QUERIES[name] for name in ("average_precision", "sweep", "pr_curve")}
    assert_same(parted, whole, queries if interpolation == "all-point" else {})


def test_lazy_steps_on_a_merged_table(tmp_path):
    parted, whole = (bs.evaluate(*as_files(tmp_path), part_size=size, **AS_WRITTEN) for size in (200, None))
    steps = [
        lambda table: table.head(7),
        lambda table: table.head(300).filter(pl.col("score") > 0.5),
        lambda table: table.filter(pl.col("score") > 0.5).select("label").slice(3, 9),
        lambda table: table.select(pl.len()),
        lambda table: table.group_by("label").agg(pl.col("score").max()).sort("label"),
    ]
    for name in ("outcomes", "pr_curve"):
        ours, theirs = (getattr(evaluation, name)() for evaluation in (parted, whole))
        for step in steps:
            assert_frame_equal(step(ours).collect(), step(theirs).collect())
        ours.sink_parquet(tmp_path / "sunk.parquet")
        assert_frame_equal(pl.read_parquet(tmp_path / "sunk.parquet"), theirs.collect())


def test_a_run_that_was_replaced_is_not_saved_in_its_place(tmp_path):
    inputs, run = as_files(tmp_path), tmp_path / "run"
    earlier = bs.evaluate(*inputs, save=run, part_size=500, **AS_WRITTEN)
    sweep = earlier.sweep()
    assert "no score column" in refusal(inputs[0], inputs[0], save=run, part_size=500)
    assert len(sweep.collect())
    bs.evaluate(*inputs, bs.Protocol(interpolation="11-point"), save=run, part_size=500, **AS_WRITTEN)
    for target in (run, tmp_path / "copy"):
        with pytest.raises(bs.InputError, match="a later run has replaced them"):
            earlier.save(target)


def test_a_copy_of_an_unsaved_run_outlives_it(tmp_path):
    original = bs.evaluate(*as_files(tmp_path), part_size=500, **AS_WRITTEN)
    with pytest.raises(bs.InputError, match="cannot be pickled"):
        pickle.dumps(original)
    twin, expected = copy.deepcopy(original), original.counts(0.5).collect()
    del original
    gc.collect()
    assert_frame_equal(twin.counts(0.5).collect(), expected)


def test_saving_loading_and_other_tools(tmp_path):
    inputs, run = as_files(tmp_path), tmp_path / "run"
    whole = bs.evaluate(*inputs, save=run, **AS_WRITTEN)
    bs.evaluate(*inputs, save=run, part_size=200, **AS_WRITTEN).save(run)
    assert {path.suffix for path in run.iterdir()} == {".parquet"}
    bs.load(run).save(tmp_path / "copy")
    for loaded in (bs.load(run), bs.load(tmp_path / "copy"), pickle.loads(pickle.dumps(bs.load(run)))):
        assert_same(loaded, whole, BOX_TABLES | {"summary": QUERIES["summary"]}, "camera")

    order = ["iou_limit", "detection"]
    assert_frame_equal(pl.read_parquet(run / "matches.parquet").sort(order), whole.matches().sort(order).collect())
    assert_frame_equal(pl.read_parquet(run / "average_precision.parquet"), whole.average_precision().collect())
    assert len(pd.read_parquet(run / "detections.parquet")) == whole.totals["detections"]
    assert len(duckdb.read_parquet(str(run / "references.parquet" / "*.parquet"))) == whole.totals["references"]
    whole.save(run)
    assert (run / "detections.parquet").is_file()
    assert not (run / "parts.parquet").exists()
    assert_same(bs.load(run), whole, BOX_TABLES)


def test_subsets_comparisons_and_the_report(tmp_path):
    inputs = as_files(tmp_path)
    parted, whole = (bs.evaluate(*inputs, part_size=size, **AS_WRITTEN) for size in (300, None))
    some = inputs[2]["image"].gather_every(4)
    assert_same(parted.subset(some), whole.subset(some), BOX_TABLES)
    differences = bs.compare({"whole": whole, "parted": parted}, resamples=100).summary().collect()["difference"]
    assert set(differences) == {None, 0}
    parted.report(tmp_path / "report.html")
    assert f"{whole.metrics['AP']:.3f}" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_large_input_goes_by_parts_unasked_and_tidies_up(tmp_path, monkeypatch, command):
    references, found, _ = as_files(tmp_path)
    (temporary := tmp_path / "temporary").mkdir()
    expected = bs.evaluate(references, found).metrics
    monkeypatch.setattr(chunks, "MOST_BOXES_IN_MEMORY", 100)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    steps = []
    evaluation = bs.evaluate(references, found, progress=lambda *step: steps.append(step))
    assert ("Matching the parts", 1, 1) in steps
    assert evaluation.metrics == expected
    assert list(temporary.iterdir())
    del evaluation
    gc.collect()
    assert not list(temporary.iterdir())


def test_the_command_shows_progress_and_works_on_one_thread(tmp_path):
    references, found, _ = as_files(tmp_path)
    arguments = [
        references,
        found,
        "--part-size",
        "300",
        "--json",
        "--by",
        "size",
        "--report",
        tmp_path / "report.html",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "boxscore", "evaluate", *arguments],
        env=os.environ | {"POLARS_MAX_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(done.stdout)["summary"] == exactly(bs.evaluate(references, found).metrics)
    assert "Matching the parts" in done.stderr


def test_a_run_saved_in_format_2_opens():
    loaded = bs.load(ROOT / "tests" / "saved" / "format-2")
    assert_same(
        loaded, bs.evaluate(yard.table(yard.REFERENCES), yard.table(yard.DETECTIONS), protocol="coco"), BOX_TABLES
    )
