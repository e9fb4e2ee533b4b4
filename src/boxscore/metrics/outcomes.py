"""What became of each detection, and of each reference that was missed."""

from collections.abc import Sequence

import polars as pl

from boxscore.matching import Matcher, Scope
from boxscore.metrics.thresholds import Threshold, accepted
from boxscore.overlap import ANY_OVERLAP, least_overlap, overlapping_pairs
from boxscore.tables import Dataset

_CORNERS = ("x1", "y1", "x2", "y2")
_SIDES = ("detection", "reference")


def outcomes(matcher: Matcher, threshold: Threshold | None, iou: float) -> pl.LazyFrame:
    dataset, geometry = matcher.dataset, matcher.protocol.geometry
    limit = matcher.protocol.limit_near(iou)
    pairs = _pairs(matcher, limit)
    detections = (
        dataset.detections.lazy()
        .select("image_index", "class_index", "score")
        .with_columns(
            *(pl.Series(reason, flags) for reason, flags in matcher.ranking.set_aside.items()),
            pl.Series("liable", matcher.liable(Scope())),
            pl.Series("exhaustive", matcher.ranking.liable),
            accepted=pl.lit(True) if threshold is None else accepted(threshold, dataset),
        )
        .with_row_index("detection")
    )
    near = overlapping_pairs(dataset.references, dataset.detections, ANY_OVERLAP, geometry)
    reaches = pl.col("iou") >= least_overlap([limit], geometry)[0]
    rows = [_detections(matcher, detections, pairs, near, reaches), _misses(matcher, detections, pairs, near, reaches)]
    table = _described(pl.concat(rows, how="diagonal"), dataset)
    # A class-agnostic protocol has put the boxes in order of class.
    return table.sort(*_SIDES, nulls_last=True) if matcher.protocol.class_agnostic else table


def matches(matcher: Matcher) -> pl.LazyFrame:
    dataset, limits = matcher.dataset, matcher.protocol.iou_limits
    matcher.match([Scope()], limits)
    tables = dict(zip(_SIDES, (dataset.detections, dataset.references), strict=True))
    return pl.concat(
        _pairs(matcher, limit).select(
            pl.lit(round(limit, 12), pl.Float64).alias("iou_limit"),
            *(pl.lit(table["row"]).gather(pl.col(side)).alias(side) for side, table in tables.items()),
            "iou",
            outcome=pl.when("hit").then(pl.lit("tp")).otherwise(pl.lit("ignored")),
        )
        for limit in limits
    )


def _pairs(matcher: Matcher, limit: float) -> pl.LazyFrame:
    made = matcher.matches(Scope(), limit)
    table = pl.LazyFrame({name: getattr(made, name) for name in (*_SIDES, "iou", "hit", "taken")})
    return table.filter(pl.col("taken") & pl.lit(made.bit(limit), pl.UInt64) != 0).drop("taken")


def _detections(
    matcher: Matcher, detections: pl.LazyFrame, pairs: pl.LazyFrame, near: pl.LazyFrame, reaches: pl.Expr
) -> pl.LazyFrame:
    references = matcher.dataset.references
    crowd = pl.lit(references["crowd"]).gather(pl.col("reference"))
    # Of equally near references, show the one that the matcher prefers.
    nearest = _best(near.filter(~crowd), "detection", "reference", last=matcher.protocol.iou_ties == "last")
    matched = pl.col("hit").is_not_null()
    cases = [
        (~pl.col("accepted"), "rejected", "below_threshold"),
        *((pl.col(reason), "ignored", reason) for reason in matcher.ranking.set_aside),
        (pl.col("hit"), "tp", None),
        (matched & crowd, "ignored", "crowd"),
        (matched, "ignored", "ignored_reference"),
        (~pl.col("exhaustive"), "ignored", "incomplete_class"),
        (~pl.col("liable"), "ignored", "too_large"),
        (reaches, "fp", "duplicate"),
        (pl.col("iou") > 0, "fp", "low_iou"),
        (pl.lit(True), "fp", "no_overlap"),
    ]
    paired = pl.col("accepted") & (matched | pl.col("liable"))
    return (
        detections.join(pairs, on="detection", how="left", maintain_order="left")
        .join(nearest, on="detection", how="left", suffix="_nearest", maintain_order="left")
        .with_columns(
            reference=pl.when(paired).then(pl.coalesce("reference", "reference_nearest")),
            iou=pl.when(paired).then(pl.coalesce("iou", "iou_nearest", 0.0)),
        )
        .select("image_index", "class_index", *_SIDES, "score", "iou", **_first_that_holds(cases))
    )


def _misses(
    matcher: Matcher, detections: pl.LazyFrame, pairs: pl.LazyFrame, near: pl.LazyFrame, reaches: pl.Expr
) -> pl.LazyFrame:
    hits = pairs.filter("hit").join(detections, on="detection").select("reference", "accepted")
    judged = detections.filter(pl.col("accepted") & pl.lit(pl.Series(matcher.ranking.kept)))
    nearest = near.join(judged, on="detection", how="semi").group_by("reference").agg(pl.col("iou").max())
    cases = [
        (pl.col("accepted").is_not_null(), "fn", "below_threshold"),
        (reaches, "fn", "detection_taken"),
        (pl.col("iou") > 0, "fn", "low_iou"),
        (pl.lit(True), "fn", "no_overlap"),
    ]
    return (
        matcher.dataset.references.lazy()
        .with_row_index("reference")
        .filter(pl.lit(pl.Series(matcher.counted(Scope()))))
        .join(hits, on="reference", how="left", maintain_order="left")
        .filter(pl.col("accepted").ne_missing(True))
        .join(nearest, on="reference", how="left", maintain_order="left")
        .select("image_index", "class_index", "reference", pl.col("iou").fill_null(0), **_first_that_holds(cases))
    )


def _best(pairs: pl.LazyFrame, side: str, other: str, *, last: bool) -> pl.LazyFrame:
    best = pairs.join(pairs.group_by(side).agg(pl.col("iou").max()), on=[side, "iou"])
    return best.group_by(side).agg(pl.col(other).max() if last else pl.col(other).min(), pl.col("iou").max())


def _first_that_holds(cases: Sequence[tuple[pl.Expr, str, str | None]]) -> dict[str, pl.Expr]:
    case = pl.coalesce(pl.when(holds).then(pl.lit(place, pl.UInt32)) for place, (holds, *_) in enumerate(cases))
    return {
        name: pl.lit(pl.Series([words[place] for _, *words in cases], dtype=pl.String)).gather(case)
        for place, name in enumerate(("outcome", "reason"))
    }


def _described(rows: pl.LazyFrame, dataset: Dataset) -> pl.LazyFrame:
    """Swap row numbers for the user's ids, boxes and columns. Only the columns asked for are fetched."""

    def fetch(column: pl.Series, index: str, name: str) -> pl.Expr:
        return pl.lit(column).gather(pl.col(index)).alias(name)

    tables = dict(zip(_SIDES, (dataset.detections, dataset.references), strict=True))
    extras = dict(zip(_SIDES, (dataset.detection_columns, dataset.reference_columns), strict=True))
    columns = {"image": fetch(dataset.images["image"], "image_index", "image")}
    columns["label"] = fetch(dataset.classes["label"], "class_index", "label")
    columns |= {name: pl.col(name) for name in ("outcome", "reason", "score", "iou")}
    columns |= {side: fetch(table["row"], side, side) for side, table in tables.items()}
    for side, table in tables.items():
        columns |= {f"{side}_{name}": fetch(table[name], side, f"{side}_{name}") for name in _CORNERS}
    shared = set(extras["detection"].columns) & set(extras["reference"].columns) | {"id", *columns}
    for side, table in extras.items():
        for column in table:
            name = f"{side}_{column.name}" if column.name in shared else column.name
            while name in columns:
                name = f"{side}_{name}"
            columns[name] = fetch(column, side, name)
    return rows.select(*columns.values())
