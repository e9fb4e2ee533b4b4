"""Three watermelons and seven boxes: what a threshold does to precision and recall."""

from pathlib import Path

import polars as pl

import boxscore as bs

pl.Config.set_ascii_tables()  # So that the tables print in any encoding.

data = Path(__file__).parent.parent / "data" / "watermelons"
evaluation = bs.evaluate(data / "references.csv", data / "detections.csv")

print(evaluation)
print(evaluation.sweep([0.95, 0.85, 0.60, 0.30]).collect())
print(evaluation.outcomes(0.60).select("letter", "score", "outcome", "reason", "melon", "iou").collect())
