"""Write results to Parquet for other tools, and save a whole run to open later."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import boxscore as bs

data = Path(__file__).parent.parent / "data" / "synthetic"
evaluation = bs.evaluate(data / "references.csv", data / "new.csv", images=data / "images.csv")

with TemporaryDirectory() as name:
    folder = Path(name)
    evaluation.outcomes(0.5).sink_parquet(folder / "outcomes.parquet")
    references = pl.scan_parquet(folder / "outcomes.parquet").filter(pl.col("outcome").is_in(["tp", "fn"]))
    print(references.select(pl.len()).collect().item(), "references: each was found or missed")

    evaluation.save(folder / "run")
    print(bs.load(folder / "run"))
