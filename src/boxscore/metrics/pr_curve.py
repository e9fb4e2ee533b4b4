"""The precision-recall curve and its envelope.

Step 4 of docs/how-map-works.md does the same in a few plain lines.
"""

from collections.abc import Iterator

import polars as pl

from boxscore.metrics.rates import envelope, precision, with_rates
from boxscore.metrics.running_counts import Steps
from boxscore.metrics.slices import Slicing

COLUMNS = ("score", "recall", "precision", "interpolated_precision")


def pr_curve(slicing: Slicing, iou: float) -> pl.LazyFrame:
    """One row a judged detection, by falling score within each slice, which is of one class."""
    steps, rate = Steps(slicing, iou, each_detection=True), precision(pl.col("tp"), pl.col("fp"))
    # By parts, a curve may go on in later batches. Its envelope must then know the highest precision in those.
    openings = [
        table.filter(pl.col("slice") == pl.col("slice").first()).select(pl.col("slice").first(), rate.max()).collect()
        for table in (steps if len(steps) > 1 else ())
    ]

    def tables() -> Iterator[pl.LazyFrame]:
        for place, table in enumerate(steps, start=1):
            highest = envelope("highest").over("slice")
            if later := openings[place:]:
                ceilings = pl.concat(later).drop_nulls().group_by("slice").max()
                ceiling = pl.col("slice").replace_strict(ceilings["slice"], ceilings["precision"], default=None)
                highest = pl.max_horizontal(highest, ceiling)
            yield table.with_columns(highest=rate).with_columns(interpolated_precision=highest)

    curve = with_rates(slicing.run.streamed(tables).with_columns(slicing.about_slice("references")))
    return slicing.named(curve, COLUMNS)
