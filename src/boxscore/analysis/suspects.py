"""References that may be wrong, missing or repeated, going by where a confident model disagrees."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Floats, Integers, flagged
from boxscore.engine.run import Run
from boxscore.errors import checked_count, checked_number
from boxscore.formats.source import OURS
from boxscore.matching import Matcher, Scope
from boxscore.matching.nearby import nearby, nearest, pairs_between
from boxscore.metrics.box_rows import BoxRows, box_rows, word
from boxscore.metrics.slices import Slicing
from boxscore.overlap import ANY_OVERLAP
from boxscore.tables.groups import By
from boxscore.tables.ids import UNKNOWN, pick

_SUSPICIONS = ("wrong_label", "missing", "repeated")
_SAME_OBJECT = 0.5
_STRONG, _FEW_IN_AN_IMAGE = 0.5, 3
_REFERENCES_PER_SUSPECT, _SHORT_LIST = 50, (10, 100)
_FEW_RIVALS, _GROWTH = 8, 8


class _Suspects(NamedTuple):
    strength: Floats
    detection: Integers
    reference: Integers
    iou: Floats


def label_suspects(run: Run, by: By, min_strength: float | None, most: int | None) -> pl.LazyFrame:
    """All the suspects down to `min_strength` if only that is given, and otherwise a short list."""
    slicing = Slicing.of(run, by)
    least = _STRONG if min_strength is None else checked_number("min_strength", min_strength, 0, 1)
    if most is not None:
        most = checked_count("most", most, 10**9)
    elif min_strength is None:
        most = int(np.clip(run.box_counts[0] // _REFERENCES_PER_SUSPECT, *_SHORT_LIST))

    def job() -> Callable[[Matcher], BoxRows]:
        extremes = np.array(run.each(_score_range))
        return partial(_rows, slicing=slicing, low=extremes.min(), high=extremes.max(), least=least)

    suggested = pl.lit(run.lists.classes["label"]).gather(pl.col("other_class"))
    shown = {"suspicion": word(_SUSPICIONS), "suggested_label": suggested, "strength": pl.col("strength")}
    suspects = box_rows(slicing, job, shown, first=[-pl.col("strength")])
    return suspects if most is None else _short_list(suspects, len(slicing.by), most)


def _short_list(suspects: pl.LazyFrame, by_columns: int, most: int) -> pl.LazyFrame:
    """In each slice, the strongest of each kind in turn. No image has a second one while another still has a first.

    One crowded image, or one habit of the model's, would otherwise fill the list.
    """
    row, in_image, turn = (OURS + name for name in ("suspect", "in_image", "turn"))

    def place_among(*alike: str) -> pl.Expr:
        place, groups = pl.int_range(pl.len()), [*map(pl.nth, range(by_columns)), *map(pl.col, alike)]
        return place.over(groups) if groups else place

    return (
        suspects.with_columns(pl.row_index(row), place_among("image").alias(in_image))
        .filter(pl.col(in_image) < max(_FEW_IN_AN_IMAGE, most // 10))
        .with_columns(place_among(in_image, "suspicion").alias(turn))
        .sort(in_image, turn, row)
        .filter(place_among() < most)
        .sort(row)
        .drop(row, in_image, turn)
    )


def _score_range(matcher: Matcher) -> tuple[float, float]:
    """With 0 in it, so that ordinary scores are only divided by the highest."""
    score = matcher.dataset.detections["score"].to_numpy()
    return float(score.min(initial=0)), float(score.max(initial=0))


def _rows(matcher: Matcher, slicing: Slicing, low: float, high: float, least: float) -> BoxRows:
    detections = matcher.dataset.detections
    relative_score = (detections["score"].to_numpy().astype(np.float64) - low) / ((high - low) or 1)
    tables = []
    for case, found in enumerate(_suspects(matcher, relative_score, least)):
        table = pl.DataFrame(found._asdict()).cast({"detection": pl.UInt32, "reference": pl.UInt32})
        suggested = pick(detections["class_index"], table["detection"].to_numpy())
        tables.append(table.with_columns(case=case, of_reference=_SUSPICIONS[case] != "missing", other_class=suggested))
    table = pl.concat(tables).filter(pl.col("strength") >= least, pl.col("strength") > 0)
    of_reference = table["of_reference"].to_numpy()

    def in_scope(place: int) -> Flags:
        scope, shown = slicing.scopes[place], np.empty(len(table), dtype=bool)
        shown[of_reference] = matcher.counted(scope).take(table["reference"].to_numpy()[of_reference])
        shown[~of_reference] = matcher.fp_if_unmatched(scope).take(table["detection"].to_numpy()[~of_reference])
        return shown

    return BoxRows(table, in_scope)


def _suspects(matcher: Matcher, relative_score: Floats, least: float) -> Iterator[_Suspects]:
    """In the order of `_SUSPICIONS`."""
    judged, counted = matcher.judged(Scope(), matcher.protocol.limit_near(_SAME_OBJECT)), matcher.counted(Scope())
    support = np.zeros(len(counted))  # By reference: how sure its own detection is.
    support[judged.hits.reference] = relative_score.take(judged.hits.detection)
    strays = judged.fp & (relative_score >= least)
    near = nearby(matcher, strays, np.ones(len(counted), dtype=bool), ANY_OVERLAP, any_class=True)

    # A detection of another class fits the reference, and is surer than any of its own class.
    found, true = (side["class_index"].to_numpy() for side in (matcher.dataset.detections, matcher.dataset.references))
    alike, fits = found.take(near.detection) == true.take(near.reference), near.iou >= _SAME_OBJECT
    rivals = near.where(fits & ~alike)
    lead = (relative_score.take(rivals.detection) - support.take(rivals.reference)) * rivals.iou
    strongest = nearest(rivals.reference, rivals.detection, lead, len(counted)).row
    chosen = strongest.take(rivals.reference) == rivals.detection
    yield _Suspects(lead[chosen], *rivals.where(chosen))

    # A sure detection lies apart from every reference that it could be a poor attempt at.
    closest = nearest(*near.where(fits | alike | ~judged.found().take(near.reference)), len(strays))
    lone = np.flatnonzero(_unbeaten(matcher, strays & (closest.iou < _SAME_OBJECT), relative_score))
    iou = closest.iou.take(lone)
    yield _Suspects(relative_score.take(lone) * (1 - iou / _SAME_OBJECT), lone, closest.row.take(lone), iou)

    # Two references of one class nearly coincide, and the model sees one object. The less supported is the repeat.
    side = (matcher.dataset.references, counted)
    twins = pairs_between(matcher, side, side, _SAME_OBJECT, any_class=False)
    iou = nearest(*twins.where(_yields(twins.detection, twins.reference, support)), len(counted)).iou
    repeats = np.flatnonzero(iou)
    strength = (iou.take(repeats) - _SAME_OBJECT) / (1 - _SAME_OBJECT) * (1 - support.take(repeats))
    yield _Suspects(strength.clip(0, 1), np.full(len(repeats), UNKNOWN), repeats, iou.take(repeats))


def _unbeaten(matcher: Matcher, chosen: Flags, relative_score: Floats) -> Flags:
    """One missing object draws several detections. Keep those that no surer one overlaps.

    Joining a heap of thousands with itself would give millions of pairs. So the boxes first meet a thin sample of
    their rivals, which beats most of a heap, and then ever larger samples. The last one is all of them.
    """
    detections, rows = matcher.dataset.detections, np.flatnonzero(chosen)
    most_in_an_image = np.bincount(detections["image_index"].to_numpy().take(rows)).max(initial=0)
    shuffled, unbeaten = np.random.default_rng(0).permutation(rows), chosen.copy()
    thinning = 1
    while most_in_an_image > _FEW_RIVALS * thinning:
        thinning *= _GROWTH
    while thinning:
        rivals = flagged(shuffled[::thinning], len(chosen))
        pairs = pairs_between(matcher, (detections, unbeaten), (detections, rivals), _SAME_OBJECT, any_class=True)
        unbeaten[pairs.detection[_yields(pairs.detection, pairs.reference, relative_score)]] = False
        thinning //= _GROWTH
    return unbeaten


def _yields(one: Integers, other: Integers, standing: Floats) -> Flags:
    """The one stands lower than the other or, as high, comes later."""
    own, rival = standing.take(one), standing.take(other)
    lower: Flags = (own < rival) | ((own == rival) & (one > other))
    return lower
