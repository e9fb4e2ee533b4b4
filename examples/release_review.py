"""A release review: from two checkpoints' detections to thresholds, causes and a gate."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import boxscore as bs

pl.Config.set_ascii_tables()  # So that the tables print in any encoding.
data = Path(__file__).parent.parent / "data" / "synthetic"

# The product treats trucks as cars, and has no use for cones.
class_map = {"truck": "car", "cone": None}
released = bs.evaluate(data / "references.csv", data / "old.csv", data / "images.csv", class_map=class_map)
candidate = released.with_detections(data / "new.csv")
candidate = candidate.with_detections(bs.nms(candidate.detections, iou=0.6))

# Choose each model's thresholds on half of the videos, and judge on the other half.
is_tuning = pl.col("video") <= "v30"
models = {"released": released, "candidate": candidate}
points = {name: model.subset(is_tuning).operating_points(min_precision=0.9).collect() for name, model in models.items()}
print(points["candidate"].select("label", "threshold", "precision", "precision_low", "recall", "assured"))
held_out = {name: model.subset(~is_tuning) for name, model in models.items()}

# Is it better, at those thresholds too, and why? The frames of a video are resampled together.
comparison = bs.compare(held_out, by="light", threshold=points)
print(comparison)
print(comparison.changes().group_by("change").len().sort("change").collect())

# Where is it weak, and which labels deserve a look?
print(candidate.slice_gaps("light").collect())
print(candidate.counts(points["candidate"], by=(pl.col("area") < 32**2).alias("is_small")).collect())
print(candidate.label_suspects(most=5).select("image", "label", "suspicion", "suggested_label").collect())

with TemporaryDirectory() as folder:
    comparison.report(Path(folder) / "review.html", pictures=data / "pictures")

floors = held_out["candidate"].gate({"AP": 0.5, "precision": 0.85, "recall/person": 0.6}, points["candidate"])
drops = comparison.gate({"AP": 0.01, "recall": 0.02})
print(floors, drops.select("light", "metric", "difference", "passed", "reason"), sep="\n")
print("Release" if floors["passed"].all() and drops["passed"].all() else "Hold the release")
