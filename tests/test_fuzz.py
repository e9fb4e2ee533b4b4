"""Damaged files give a result or an `InputError`: a short seeded run, and what long runs have found."""

from itertools import islice

import fuzz
import numpy as np
import polars as pl
import pytest
import yard
from conftest import exactly, refusal
from yard import DETECTIONS, REFERENCES, table, write

import boxscore as bs


@pytest.mark.parametrize("reader", fuzz.READERS)
def test_a_few_damaged_files(reader, tmp_path):
    outcomes = {found for found, _, _ in islice(fuzz.fuzz(reader, tmp_path, seed=0), 15)}
    assert outcomes - {"slow"} <= {"result", "refusal"}


RECORD = '{"image_id": "pen_1", "category_id": "goat", "bbox": [1, 2, 3, 4], "score": 1}'


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", f"[{RECORD.replace('1}', '9' * 5000 + '}')}]", "a number has 5,000 digits"),
        ("a.jsonl", f"{RECORD}\n\n{RECORD.replace('4]', '4')}\n", "line 3, column 74: not valid JSON"),
        ("a.jsonl", f"{RECORD}\n \n{RECORD.replace('1}', 'NaN}')}\n", "line 3: the score is missing"),
        ("a.jsonl", f"{RECORD}\n{RECORD},{RECORD}\n", "one JSON object a line"),
        ("a.jsonl", f"[\n{RECORD}\n]", "name it .json"),
        ("a/pen_1.txt", "0 inf 0 inf 0 inf 1 0.5", "not four finite numbers"),
        ("a/pen_1.txt", "0 0.5 0.5 0.1 0.1 0.5 inf", "not end in a score"),
    ],
    ids=lambda value: value[:30],
)
def test_damage_that_is_refused(name, text, cause, tmp_path):
    write(tmp_path / name, text)
    assert cause in refusal(table(REFERENCES), tmp_path / name.split("/")[0], yard.sizes())


def test_attributes_that_give_no_column(tmp_path):
    path = write(tmp_path / "a.json", f"[{RECORD[:-1]}" + ', "attributes": {"colour": {"red": 1}}}]')
    assert len(bs.read_detections(path).boxes) == 1


@pytest.mark.parametrize("name", ["^a$", "*", "bbox.0", "@row", "@line", "@file"])
@pytest.mark.parametrize("ending", ["csv", "json", "ndjson"])
def test_a_column_named_like_a_pattern_or_one_of_ours(name, ending, tmp_path):
    boxes = table([*DETECTIONS, ("pen_1", *[None] * 6)]).with_columns(pl.lit(0.5).alias(name))
    getattr(boxes, f"write_{ending}")(path := tmp_path / f"a.{ending}")
    assert bs.evaluate(table(REFERENCES), path).metrics["AP"] == exactly(yard.expected_ap())


def test_each_damaged_byte_of_a_parquet_file(tmp_path):
    """Polars panics at some of them."""
    table(DETECTIONS).select("score").write_parquet(path := tmp_path / "a.parquet", compression="uncompressed")
    data, outcomes = path.read_bytes(), set()
    for place in range(40):
        path.write_bytes(data[:place] + b"\x02" + data[place + 1 :])
        outcomes.add(fuzz.outcome(lambda: bs.read_detections(path))[0])
    assert outcomes - {"slow"} == {"result", "refusal"}


def test_what_an_accumulator_is_wrongly_given():
    target = {"boxes": np.array([[0, 0, 5, 5]]), "labels": np.array([1])}
    prediction = target | {"scores": np.array([0.5])}
    for arguments in (
        (None, None),
        ([prediction | {"scores": np.zeros(1, "M8[s]")}], [target]),
        ([prediction], [target | {"image_id": [[1, 2], [3]]}]),
    ):
        with pytest.raises(bs.InputError):
            bs.Accumulator().update(*arguments)
    with pytest.raises(bs.InputError, match="not NoneType"):
        bs.Accumulator().merge([None])
    accumulator = bs.Accumulator()
    accumulator.update([prediction | {"labels": np.array(["1"], object), 3: np.ones(1)}], [target])
    assert accumulator.result().metrics["AP"] == 1
