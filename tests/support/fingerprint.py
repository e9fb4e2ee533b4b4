"""Print a digest of every table of a mid-sized evaluation. A test compares it across thread counts."""

import hashlib

import numpy as np
import polars as pl

import boxscore as bs
from support.queries import QUERIES

rng = np.random.default_rng(0)
count = 12_000
references = pl.DataFrame(
    {"image": rng.integers(0, 150, count), "label": rng.integers(0, 2, count)}
    | {part: rng.integers(1, 40, count) * 4.0 for part in "xywh"}
)
detections = pl.concat([references] * 5).with_columns(
    pl.col("x") + rng.integers(-2, 3, 5 * count) * 4, score=rng.random(5 * count).round(3)
)
images = pl.DataFrame({"image": range(150), "camera": rng.integers(0, 4, 150)})
evaluation = bs.evaluate(references, detections, images)
for table in (
    *(query(evaluation, "camera") for query in QUERIES.values()),
    evaluation.outcomes(0.3),
    evaluation.matches(),
):
    print(hashlib.sha256(table.collect().write_csv().encode()).hexdigest())
