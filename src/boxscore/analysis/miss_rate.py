"""Miss rate against false positives an image, and its log average, as pedestrian benchmarks report them.

Every slice of the references is charged all the false positives here. The slices are then read at the same
thresholds, which is what makes their miss rates comparable.
"""

import polars as pl

from boxscore.basics.arrays import ratio
from boxscore.metrics.running_counts import Steps
from boxscore.metrics.slices import Slicing, class_means

_LEVELS = [10 ** (quarter / 4) for quarter in range(-8, 1)]
_LEAST_MISS_RATE = 1e-10  # Stands in for 0 under the logarithm.
_FP_PER_IMAGE = ratio(pl.col("fp"), pl.col("images"))


def miss_rate(slicing: Slicing, iou: float) -> pl.LazyFrame:
    figures = {
        "threshold": pl.col("score").cast(pl.Float64),
        "fp_per_image": _FP_PER_IMAGE,
        "miss_rate": _missed(pl.col("tp")),
    }
    steps = Steps(slicing, iou, shared=False).table().with_columns(slicing.about_slice("references", "images"))
    return slicing.named(steps.with_columns(**figures), list(figures))


def log_average_miss_rate(slicing: Slicing, iou: float) -> pl.LazyFrame:
    classes = slicing.per_class()
    found = {f"tp_{place}": pl.col("tp") * (level >= _FP_PER_IMAGE) for place, level in enumerate(_LEVELS)}
    steps = (
        Steps(classes, iou, shared=False).hits().with_columns(classes.about_slice("images")).select("slice", **found)
    )
    table = classes.table.lazy().join(steps.group_by("slice").max(), on="slice", how="left")
    logs = [_missed(pl.col(name).fill_null(0)).clip(_LEAST_MISS_RATE).log() for name in found]
    return slicing.finish(class_means(slicing, table, {"lamr": pl.mean_horizontal(logs).exp()}), ["lamr"])


def _missed(tp: pl.Expr) -> pl.Expr:
    return ratio(pl.col("references") - tp, pl.col("references"))
