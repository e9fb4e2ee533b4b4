"""Damaged files give a result or an `InputError`: a short seeded run, and what long runs have found."""

from itertools import islice

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_series_equal
from support import fuzz, yard
from support.common import exactly, python, refusal
from support.yard import DETECTIONS, REFERENCES, table, write

import boxscore as bs


@pytest.mark.parametrize("reader", fuzz.READERS)
def test_a_few_damaged_files(reader, tmp_path):
    outcomes = {found for found, _, _ in islice(fuzz.fuzz(reader, tmp_path, seed=0), 15)}
    assert outcomes == {"result", "refusal"}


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
    table(DETECTIONS).select("score").write_parquet(path := tmp_path / "a.parquet", compression="uncompressed")
    data, outcomes = path.read_bytes(), set()
    for place in range(40):
        path.write_bytes(data[:place] + b"\x02" + data[place + 1 :])
        outcomes.add(fuzz.outcome(lambda: bs.read_detections(path))[0])
    assert outcomes == {"result", "refusal"}


# Run apart, because the fault was that the process ended.
ABSURD_NUMBERS = """
import sys, collections, boxscore as bs
from pathlib import Path
path, outcomes = Path(sys.argv[1]), collections.Counter()
data = path.read_bytes()
footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
# In Thrift, a whole number follows a byte that ends in 5 or 6, and goes on while its bytes are above 127.
for place in (place for place in range(5, data.index(b"ARROW")) if data[place - 1] & 15 in (5, 6)):
    end = next(at for at in range(place, len(data)) if data[at] < 128) + 1
    for number in (b"\\x09", b"\\xfe" + b"\\xff" * 5 + b"\\x0f"):
        damaged = data[:place] + number + data[end if place >= footer else place + len(number) : -8]
        path.write_bytes(damaged + (len(damaged) - footer).to_bytes(4, "little") + b"PAR1")
        try:
            bs.evaluate(sys.argv[2], path, box_format="xywh", part_size=int(sys.argv[3]) or None)
            outcomes["result"] += 1
        except bs.InputError:
            outcomes["refusal"] += 1
print(min(outcomes["result"], outcomes["refusal"]))
"""


@pytest.mark.parametrize("part_size", [0, 1000])
def test_absurd_sizes_in_parquet_headers(part_size, tmp_path):
    boxes = table(DETECTIONS).select("image", "label", "score", bbox=pl.concat_list("x", "y", "w", "h"))
    boxes.write_parquet(path := tmp_path / "a.parquet", compression="uncompressed", statistics=False)
    table(REFERENCES).write_csv(references := tmp_path / "a.csv")
    assert int(python(ABSURD_NUMBERS, path, references, part_size).stdout) > 100


@pytest.mark.parametrize("part_size", [None, 3])
def test_a_parquet_page_whose_checksum_is_wrong(part_size, tmp_path):
    path, boxes = tmp_path / "a.parquet", table(DETECTIONS).with_columns(score=0.8125)
    pq.write_table(boxes.to_arrow(), path, compression="none", write_statistics=False, write_page_checksum=True)
    assert bs.evaluate(table(REFERENCES), path, part_size=part_size).totals["detections"] == len(DETECTIONS)
    path.write_bytes(path.read_bytes().replace(np.float64(0.8125).tobytes(), np.float64(0.25).tobytes()))
    assert "a.parquet is damaged" in refusal(table(REFERENCES), path, part_size=part_size)


@pytest.mark.parametrize("part_size", [None, 3])
@pytest.mark.parametrize(
    "dtype", [pl.Int128, pl.Float16, pl.Enum(["7", "1"]), pl.Categorical, pl.Decimal(9, 2)], ids=str
)
def test_parquet_keeps_the_types_of_polars(dtype, part_size, tmp_path):
    boxes = table(DETECTIONS).with_columns(mine=pl.lit("7" if dtype in (pl.Enum, pl.Categorical) else 7).cast(dtype))
    boxes.write_parquet(path := tmp_path / "a.parquet")
    outcomes = bs.evaluate(table(REFERENCES), path, part_size=part_size).outcomes().collect()
    assert_series_equal(outcomes["mine"].head(len(boxes)), boxes["mine"])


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
