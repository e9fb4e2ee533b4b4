"""Is the new model better? Overall it is, and at night it is not."""

from pathlib import Path

import polars as pl

import boxscore as bs

pl.Config.set_ascii_tables()  # So that the tables print in any encoding.

data = Path(__file__).parent.parent / "data" / "synthetic"
references = bs.read_references(data / "references.csv")
models = {name: bs.evaluate(references, data / f"{name}.csv", images=data / "images.csv") for name in ("old", "new")}

# The frames of a video are alike, so whole videos are resampled.
comparison = bs.compare(models, by="light", cluster="video")
print(comparison)

worse = comparison.summary().filter(pl.col("difference") < 0, pl.col("p_value") <= 0.05, metric="AP")
print("Clearly worse:", *worse.collect()["light"])
print(comparison.changes(0.5).filter(change="lost").select("image", "label").head(5).collect())
