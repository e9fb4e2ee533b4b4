"""Choose each class's threshold for a precision of 0.9 on half of the videos, and try it on the other half."""

from pathlib import Path

import polars as pl

import boxscore as bs

pl.Config.set_ascii_tables()  # So that the tables print in any encoding.

data = Path(__file__).parent.parent / "data" / "synthetic"
evaluation = bs.evaluate(data / "references.csv", data / "new.csv", images=data / "images.csv")
is_early = pl.col("video") <= "v30"
tuning, held_out = (evaluation.subset(half) for half in (is_early, ~is_early))

# A threshold is not assured where the data is too little to promise the floor.
points = tuning.operating_points(min_precision=0.9).collect()
print(points.select("label", "threshold", "precision", "precision_low", "recall", "assured"))

tried = held_out.counts(points, by="label").collect()
print(tried)
print("Every class with a threshold keeps precision 0.9 on the other videos:", tried["precision"].min() >= 0.9)
