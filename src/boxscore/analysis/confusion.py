"""Which classes are taken for which."""

import numpy as np
import polars as pl

from boxscore.basics.arrays import flagged
from boxscore.basics.sorting import count_keys
from boxscore.matching import Matcher
from boxscore.matching.nearby import nearby, one_to_one
from boxscore.metrics.rates import steady_sum
from boxscore.metrics.slices import Slicing
from boxscore.metrics.thresholds import Thresholds
from boxscore.tables.ids import pick


def confusion(slicing: Slicing, thresholds: Thresholds, iou: float) -> pl.LazyFrame:
    """True positives are the diagonal. What is left on the two sides is matched again, across classes."""
    run, limit, labels = slicing.counted().run, slicing.run.protocol.limit_near(iou), slicing.run.lists.classes["label"]
    background = len(labels)
    total = steady_sum(pl.col("count")) if slicing.by_references else pl.col("count").sum()

    def cells(matcher: Matcher, place: int) -> pl.LazyFrame:
        detections, references, scope = matcher.dataset.detections, matcher.dataset.references, slicing.scopes[place]
        judged, accepted = matcher.judged(scope, limit), thresholds.accept(matcher, place)
        stray, unfound = judged.fp & accepted, matcher.counted(scope) & ~judged.found(accepted)
        found, true = (side["class_index"].to_numpy() for side in (detections, references))
        pairs = nearby(matcher, stray, unfound, limit, any_class=True)
        mixed = one_to_one(pairs.where(found.take(pairs.detection) != true.take(pairs.reference)), detections["score"])

        given = np.where(unfound, background, true)  # By reference: the class of its detection.
        given[mixed.reference] = found.take(mixed.detection)
        counted, alone = matcher.counted(scope), stray & ~flagged(mixed.detection, len(stray))
        sides = [
            (slicing.numbers(place, references)[counted], true[counted], given[counted]),
            (slicing.numbers(place, detections.filter(alone)), background, found[alone]),
        ]
        cell = np.concatenate(
            [(own.astype(np.int64) * (background + 1) + row) * (background + 1) + column for own, row, column in sides]
        )
        if (weights := slicing.fp_weights(place, detections.filter(alone))) is None:
            return pl.LazyFrame(dict(zip(("cell", "count"), count_keys(cell), strict=True)))
        weighed = pl.LazyFrame({"cell": cell, "count": np.r_[np.ones(np.count_nonzero(counted)), weights]})
        return weighed.group_by("cell").agg(total).collect().lazy()

    def count(matcher: Matcher) -> pl.LazyFrame:
        matcher.match(slicing.scopes, [limit])
        return pl.concat(cells(matcher, place) for place in range(len(slicing.scopes)))

    filled = run.stacked(count).group_by("cell").agg(total).filter(pl.col("count") > 0).sort("cell").collect()
    keys, counts = filled["cell"].to_numpy(), filled["count"]
    slices, rows, columns = np.unravel_index(keys, (len(slicing.table) or 1, background + 1, background + 1))
    names = {"reference_label": pick(labels, rows), "detection_label": pick(labels, columns)}
    return slicing.named(pl.LazyFrame({"slice": slices, **names, "count": counts}), [*names, "count"])
