import itertools
import random
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import fuzz, yard
from support.common import ROOT, WATERMELONS
from support.queries import QUERIES
from support.scenes import draw_scene

import boxscore as bs
from boxscore.protocols import PROTOCOLS
from boxscore.storage import saved


@pytest.mark.parametrize(
    "protocol", [*PROTOCOLS, bs.Protocol(class_agnostic=True, sizes={"tiny": (0, 300)}, iou_limits=[0.2])]
)
def test_a_loaded_run_answers_as_the_original(protocol, tmp_path):
    references, detections, images = (scene := draw_scene(5)).tables()
    original = bs.evaluate(
        references.with_columns(**{"row": "id", "user.row": 1, "X1_": 2}),
        detections.cast({"score": pl.Float32}).with_columns(box_area=pl.lit("mine")),
        images,
        protocol,
        hierarchy=pl.DataFrame({"label": scene.labels[:1], "parent": [100]}),
        image_labels=images.select("image", label=scene.labels[0], present=False),
    )
    original.save(tmp_path)
    loaded = bs.load(tmp_path)
    assert (loaded.protocol, loaded.metrics, str(loaded)) == (original.protocol, original.metrics, str(original))
    for query in QUERIES.values():
        assert_frame_equal(
            *(query(run, ["camera", "occluded"]).collect() for run in (loaded, original)), check_exact=True
        )
    assert_frame_equal(*(run.outcomes(0.7, 0.33).collect() for run in (loaded, original)), check_exact=True)


def test_other_tools_read_the_files(watermelons, tmp_path):
    watermelons.save(tmp_path)
    assert pd.read_parquet(tmp_path / "summary.parquet")["AP"][0] == watermelons.metrics["AP"]
    assert all(len(pd.read_parquet(path).columns) for path in tmp_path.iterdir())
    matches, detections = (duckdb.read_parquet(str(tmp_path / f"{name}.parquet")) for name in ("matches", "detections"))
    hits = matches.filter("iou_limit = 0.5").join(detections, '"row" = detection').select("letter").order("letter")
    assert hits.fetchall() == [("A",), ("B",), ("F",)]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("earlier", [True, False])
def test_a_save_killed_at_any_step_leaves_a_whole_run_or_none(earlier, watermelons, tmp_path, monkeypatch):
    new = bs.evaluate(yard.table(yard.REFERENCES), yard.table(yard.DETECTIONS))
    seen = set()
    for fatal_step in itertools.count():
        folder, steps = tmp_path / str(fatal_step), itertools.count()
        if earlier:
            watermelons.save(folder)

        def mortal(action, steps=steps, fatal_step=fatal_step):
            def act(*arguments, **options):
                if next(steps) >= fatal_step:
                    raise Killed
                return action(*arguments, **options)

            return act

        with monkeypatch.context() as patch:
            for owner, name in (
                (pl.DataFrame, "write_parquet"),
                (Path, "rename"),
                (Path, "replace"),
                (Path, "rmdir"),
                (shutil, "rmtree"),
            ):
                patch.setattr(owner, name, mortal(getattr(owner, name)))
            try:
                new.save(folder)
                break
            except Killed:
                pass
        try:
            seen.add(str(bs.load(folder)))
        except bs.InputError:
            seen.add(None)
        watermelons.save(folder)
        assert str(bs.load(folder)) == str(watermelons)
        assert {path.suffix for path in folder.iterdir()} == {".parquet"}
    assert seen == {str(watermelons) if earlier else None, str(new)}


@pytest.mark.parametrize("name", ["thesis.tex", "run.parquet", "detections.parquet"])
def test_a_folder_of_other_files_is_never_overwritten(name, watermelons, tmp_path):
    pl.DataFrame({"mine": [1]}).write_parquet(tmp_path / name)
    before = (tmp_path / name).read_bytes()
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(bs.InputError, match=r"holds other files|it is a file"):
            watermelons.save(target)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_the_users_file_in_the_place_of_a_table_is_never_overwritten(watermelons, tmp_path):
    watermelons.save(tmp_path)
    pl.DataFrame({"mine": [1]}).write_parquet(tmp_path / "detections.parquet")
    with pytest.raises(bs.InputError, match="saving would replace it"):
        watermelons.save(tmp_path)
    assert pl.read_parquet(tmp_path / "detections.parquet").columns == ["mine"]


def test_saving_again_keeps_what_the_user_added(watermelons, tmp_path):
    watermelons.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    bs.load(tmp_path).save(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert bs.load(tmp_path).metrics == watermelons.metrics


@pytest.mark.parametrize(
    "harm",
    [
        lambda path, _: path.unlink(),
        lambda path, _: path.write_bytes(path.read_bytes()[:-9]),
        lambda path, other: shutil.copy(other, path),
    ],
)
def test_a_damaged_run_is_refused(harm, watermelons, tmp_path):
    for name in "ab":
        watermelons.save(tmp_path / name)
    harm(*(tmp_path / name / "detections.parquet" for name in "ab"))
    with pytest.raises(bs.InputError, match=r"damaged: detections\.parquet"):
        bs.load(tmp_path / "a")


def test_a_newer_format_is_refused(watermelons, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saved, "FORMAT_VERSION", saved.FORMAT_VERSION + 1)
        watermelons.save(tmp_path)
    with pytest.raises(bs.InputError, match="Upgrade boxscore"):
        bs.load(tmp_path)


@pytest.mark.parametrize("name", ["format-2-whole", "format-3"])
def test_a_run_saved_in_a_later_format_opens(name, watermelons):
    loaded = bs.load(ROOT / "tests" / "saved" / name)
    assert loaded.metrics == watermelons.metrics
    assert_frame_equal(loaded.outcomes(0.6).collect(), watermelons.outcomes(0.6).collect())


def test_a_run_in_parts_of_format_2_is_saved_again_with_checksums(tmp_path):
    (earlier := bs.load(ROOT / "tests" / "saved" / "format-2")).save(tmp_path)
    assert pl.read_parquet(tmp_path / "run.parquet")["format_version"].item() == saved.FORMAT_VERSION
    assert_frame_equal(bs.load(tmp_path).outcomes().collect(), earlier.outcomes().collect())


def with_a_bit_flipped(path, rng):
    data = bytearray(original := path.read_bytes())
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    path.write_bytes(data)
    return original


@pytest.mark.parametrize("part_size", [None, 4])
def test_any_flipped_bit_is_refused(part_size, tmp_path):
    bs.evaluate(*WATERMELONS, save=tmp_path, part_size=part_size)
    rng = random.Random(0)
    for path in sorted(filter(Path.is_file, tmp_path.iterdir())):
        for _ in range(1000 if path.stem == "run" else 40):
            original = with_a_bit_flipped(path, rng)
            with pytest.raises(bs.InputError, match=rf"damaged: {path.name}"):
                bs.load(tmp_path)
            path.write_bytes(original)


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_flipped_bit_in_a_format_without_checksums_never_crashes(name, tmp_path):
    rng, outcomes = random.Random(0), set()
    for path in sorted(
        filter(Path.is_file, shutil.copytree(ROOT / "tests" / "saved" / name, tmp_path / "run").iterdir())
    ):
        for _ in range(25):
            original = with_a_bit_flipped(path, rng)
            outcomes.add(fuzz.outcome(lambda: bs.load(tmp_path / "run").metrics))
            path.write_bytes(original)
    assert outcomes == {("result", ""), ("refusal", "")}


def test_a_run_saved_in_format_1_opens(watermelons):
    loaded = bs.load(ROOT / "tests" / "saved" / "format-1")
    assert str(watermelons) == f"{loaded}\n{watermelons.reading}"
    assert loaded.reading is None
    assert_frame_equal(loaded.outcomes(0.6).collect(), watermelons.outcomes(0.6).collect())
