"""Which classes are taken for which."""

import numpy as np
import polars as pl

from boxscore.arrays import Integers, Tally, added_up, flagged, tally
from boxscore.errors import InputError
from boxscore.matching import Matcher, Run
from boxscore.matching.greedy import take_in_order
from boxscore.matching.judged import Pairs
from boxscore.matching.nearby import nearby
from boxscore.metrics.slices import Slicing
from boxscore.metrics.thresholds import Threshold, Thresholds
from boxscore.tables.groups import By
from boxscore.tables.ids import pick


def confusion(run: Run, threshold: Threshold, iou: float, by: By) -> pl.LazyFrame:
    """True positives are the diagonal. What is left on the two sides is matched again, across classes."""
    slicing, limit = Slicing.of(run, by).counted(), run.protocol.limit_near(iou)
    if "label" in slicing.by:
        raise InputError("The confusion table has both labels already. Leave 'label' out of by.")
    thresholds, labels = Thresholds(threshold, slicing), run.lists.classes["label"]
    background = len(labels)

    def cells(matcher: Matcher, place: int) -> Integers:
        detections, references, scope = matcher.dataset.detections, matcher.dataset.references, slicing.scopes[place]
        judged, accepted = matcher.judged(scope, limit), thresholds.accept(matcher, place)
        stray, unfound = judged.fp & accepted, matcher.counted(scope) & ~judged.found(accepted)
        found, true = (side["class_index"].to_numpy() for side in (detections, references))
        pairs = nearby(matcher, stray, unfound, limit, any_class=True)
        mixed = _greedy(pairs.where(found.take(pairs.detection) != true.take(pairs.reference)), detections["score"])

        given = np.where(unfound, background, true)  # By reference: the class of its detection.
        given[mixed.reference] = found.take(mixed.detection)
        counted, alone = matcher.counted(scope), stray & ~flagged(mixed.detection, len(stray))
        sides = [
            (slicing.numbers(place, references)[counted], true[counted], given[counted]),
            (slicing.numbers(place, detections.filter(alone)), background, found[alone]),
        ]
        return np.concatenate(
            [(own.astype(np.int64) * (background + 1) + row) * (background + 1) + column for own, row, column in sides]
        )

    def count(matcher: Matcher) -> Tally:
        matcher.match(slicing.scopes, [limit])
        return added_up(tally(cells(matcher, place)) for place in range(len(slicing.scopes)))

    keys, counts = added_up(run.each(count))
    slices, rows, columns = np.unravel_index(keys, (len(slicing.table) or 1, background + 1, background + 1))
    names = {"reference_label": pick(labels, rows), "detection_label": pick(labels, columns)}
    return slicing.named(pl.LazyFrame({"slice": slices, **names, "count": counts}), [*names, "count"])


def _greedy(pairs: Pairs, scores: pl.Series) -> Pairs:
    score = scores.to_numpy().take(pairs.detection)
    pairs = pairs.take(np.lexsort((pairs.reference, -pairs.iou, pairs.detection, -score)))
    single_use, allowed = np.zeros(len(score), dtype=bool), np.ones(len(score), dtype=np.uint64)
    return pairs.where(take_in_order(pairs.detection, pairs.reference, single_use, allowed) != 0)
