"""The images with the most errors."""

import polars as pl

from boxscore.matching import Run
from boxscore.metrics.counting import RATES
from boxscore.metrics.slices import Slicing
from boxscore.metrics.sweeps import slice_counts
from boxscore.metrics.thresholds import Threshold
from boxscore.tables.groups import By, by_entries, slice_name


def worst_images(run: Run, threshold: Threshold, iou: float, by: By) -> pl.LazyFrame:
    slicing = Slicing.of(run, [*(each for each in by_entries(by) if slice_name(each) != "image"), "image"])
    table = slice_counts(slicing, threshold, iou).with_columns(
        *slicing.about_slice(*slicing.keys), errors=pl.col("fp") + pl.col("fn")
    )
    worst_first = [*slicing.order()[:-1], -pl.col("errors"), pl.col("tp"), pl.col("slice")]
    return slicing.named(table.sort(worst_first), ["errors", *RATES])
