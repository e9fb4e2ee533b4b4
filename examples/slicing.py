"""Where is the model weak? Slices are tables, so Polars does the rest."""

from pathlib import Path

import polars as pl

import boxscore as bs

pl.Config.set_ascii_tables()  # So that the tables print in any encoding.

data = Path(__file__).parent.parent / "data" / "synthetic"
evaluation = bs.evaluate(data / "references.csv", data / "new.csv", images=data / "images.csv")

by_light = evaluation.summary(by=["label", "light"]).collect()
print(by_light.pivot("light", index="label", values="AP"))
print("Hardest: {label} at {light}".format(**by_light.sort("AP").row(0, named=True)))

# A column of the references slices too, and outcomes join to the images' metadata.
print(evaluation.counts(0.5, by="occluded").collect())
misses = evaluation.outcomes(0.5).filter(outcome="fn").join(evaluation.images.lazy(), on="image")
print(misses.group_by("camera", "reason").agg(misses=pl.len()).sort("misses", descending=True).head(5).collect())
