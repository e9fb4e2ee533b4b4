"""How much more a slice's counts vary between images, or clusters of them, than independent boxes would."""

import math

import numpy as np
import polars as pl

from boxscore.basics.arrays import Floats, Integers
from boxscore.matching import Matcher
from boxscore.metrics.slices import Slicing

_TP, _FP, _REFERENCES = map(pl.col, ("tp", "fp", "references"))
_PRODUCTS = {
    "tt": _TP * _TP,
    "tf": _TP * _FP,
    "ff": _FP * _FP,
    "tr": _TP * _REFERENCES,
    "rr": _REFERENCES * _REFERENCES,
}
_PRIOR_ERRORS = 0.5


def measure_spreads(slicing: Slicing, plain: pl.DataFrame, clusters: Integers, limit: float) -> pl.DataFrame:
    """One row a slice: its `references`, and the spread of `precision`, `recall` and `fp` at `plain`'s `score`."""
    thresholds = plain["score"].fill_null(math.inf).to_numpy()
    are_images = len(np.unique(clusters)) == len(clusters)  # Then none spans two parts, and each part can sum its own.

    def job(matcher: Matcher) -> pl.LazyFrame:
        matcher.match(slicing.scopes, [limit])
        scopes = (
            _cluster_counts(matcher, slicing, place, thresholds, clusters, limit)
            for place in range(len(slicing.scopes))
        )
        return pl.concat((_products(counts) if are_images else counts).collect() for counts in scopes).lazy()

    found = slicing.run.stacked(job)
    sums = found.group_by("slice").sum() if are_images else _products(found.group_by("slice", "cluster").sum())
    slice_of_image = np.zeros_like(clusters) if slicing.image_slice is None else slicing.image_slice
    every_cluster = np.bincount(pl.DataFrame([slice_of_image, clusters]).unique().to_series().to_numpy(), minlength=1)
    in_slice = pl.lit(pl.Series(every_cluster)).gather(*slicing.about_slice("image_slice"))
    sums = sums.drop("references")
    tt, tf, ff, tr, rr = (pl.col(name).cast(pl.Float64) for name in _PRODUCTS)
    p, r, seen, accepted = _TP / (_TP + _FP), _TP / _REFERENCES, pl.col("seen"), (tt + 2 * tf + ff) / (_TP + _FP)
    spreads = {
        "precision": _spread((1 - p) ** 2 * tt - 2 * p * (1 - p) * tf + p**2 * ff, _FP * p, seen, accepted),
        "recall": _spread(tt - 2 * r * tr + r**2 * rr, _TP * (1 - r), seen, rr / _REFERENCES),
        "fp": _spread(ff - _FP**2 / in_slice, _FP, in_slice, accepted),
    }
    return (
        plain.lazy()
        .drop("tp", "fp")
        .join(sums, on="slice", how="left", maintain_order="left")
        .select("references", **spreads)
        .collect()
    )


def _spread(squares: pl.Expr, if_independent: pl.Expr, clusters: pl.Expr, cluster_size: pl.Expr) -> pl.Expr:
    """The design effect: how many times larger the variance is than for independent boxes, and at least 1.

    A handful of errors cannot show whether errors come singly or in groups. So the estimate has a prior, worth half an
    error, that an error spoils its whole cluster. With no errors, or one cluster, a cluster counts as a single box.
    """
    seen = squares * (1 + 2 / (clusters - 1))
    estimate = (seen + _PRIOR_ERRORS * cluster_size) / (if_independent + _PRIOR_ERRORS)
    return pl.when(clusters > 1).then(estimate).otherwise(cluster_size).fill_nan(1).fill_null(1).clip(1)


def _products(counts: pl.LazyFrame) -> pl.LazyFrame:
    wide = counts.cast(dict.fromkeys(("tp", "fp", "references"), pl.Int128))
    return wide.group_by("slice").agg(
        *(product.sum().alias(name) for name, product in _PRODUCTS.items()),
        pl.col("tp", "fp", "references").sum().cast(pl.Int64),
        seen=pl.len(),
    )


def _cluster_counts(
    matcher: Matcher, slicing: Slicing, place: int, thresholds: Floats, clusters: Integers, limit: float
) -> pl.LazyFrame:
    """For one scope, one row a `slice` and `cluster`: its `tp`, `fp` and `references`."""
    detections, references, scope = matcher.dataset.detections, matcher.dataset.references, slicing.scopes[place]
    judged, slices = matcher.judged(scope, limit), slicing.numbers(place, detections)
    accepted = detections["score"].to_numpy() >= thresholds.take(slices)
    sides = {
        "tp": (detections, slices, judged.tp & accepted),
        "fp": (detections, slices, judged.fp & accepted),
        "references": (references, slicing.numbers(place, references), matcher.counted(scope)),
    }
    tables = []
    for kind, (boxes, own, chosen) in sides.items():
        keys = {
            "slice": own.compress(chosen),
            "cluster": clusters.take(boxes["image_index"].to_numpy().compress(chosen)),
        }
        tables.append(pl.LazyFrame(keys).with_columns(pl.lit(name == kind).alias(name) for name in sides))
    return pl.concat(tables).group_by("slice", "cluster").sum()
