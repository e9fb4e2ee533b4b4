"""The AP that fixing each type of error would gain, one type at a time and without matching again."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.analysis.errors import CLASS, ERRORS, LOCATION, MISSED, NO_ERROR, ErrorRules, ErrorTypes, is_in_slice
from boxscore.basics.arrays import Columns, run_starts
from boxscore.basics.sorting import KeyCounts, added_up, count_keys, in_group_order, sort_rows
from boxscore.engine.curve_points import CurvePoints
from boxscore.engine.ranked_detections import Outcomes, curve_groups
from boxscore.engine.run import RankedDetections
from boxscore.matching import Matcher
from boxscore.matching.order import ranks_in_other_classes
from boxscore.metrics.curves import slice_and_class, whole_curves, with_ap
from boxscore.metrics.rates import steady_mean
from boxscore.metrics.shares import curve_shares
from boxscore.metrics.slices import Slicing

# The ranking has one "scope" for each fix, numbered as its error, and a last one in which nothing is fixed.
_FIXES = range(NO_ERROR + 1)
_FP, _TP, _FIXABLE, _COPY = 8, 16, 32, 64  # Bits above a detection's error.


class _PartTotals(NamedTuple):
    references: list[KeyCounts]  # For each fix, by group.
    errors: pl.DataFrame  # The `count` by `group`, and by type as `fix`.
    judged: list[KeyCounts]  # For each fix, the detections by group. Only tidecv's mean needs them.


def error_impact(slicing: Slicing, rules: ErrorRules) -> pl.LazyFrame:
    curves, counts = (slicing.keyed(pl.concat(tables)) for tables in zip(*_by_scope(slicing, rules), strict=True))
    keys = [*slicing.keys, "fix"]
    means = steady_mean(curves, keys, "ap").cache()
    fixes = pl.LazyFrame({"error": ERRORS}).with_row_index("fix")
    table = (
        slicing.rows()
        .join(means.filter(fix=NO_ERROR).drop("fix"), on=slicing.keys, how="left")
        .join(fixes, how="cross")
        .join(means, on=keys, how="left", suffix="_fixed")
        .join(counts.group_by(keys).agg(pl.col("count").sum()), on=keys, how="left")
        .with_columns(pl.col("count").fill_null(0), gain=(pl.col("ap_fixed") - pl.col("ap")).clip(0))
    )
    return slicing.finish(table, ["error", "count", "ap", "gain"], then=[pl.col("fix")])


def _by_scope(slicing: Slicing, rules: ErrorRules) -> Iterator[tuple[pl.LazyFrame, pl.LazyFrame]]:
    """For each scope, the `ap` of every curve under every `fix`, and the `count` of each error."""
    run, interpolation = slicing.run, slicing.run.protocol.interpolation
    shares = curve_shares(run, slicing.scopes, slicing.image_slice)
    for place, scope in enumerate(slicing.scopes):
        keys = [
            pl.lit(place, pl.UInt32).alias("scope"),
            *slice_and_class(len(run.lists.classes)),
            pl.col("fix").cast(pl.UInt32),
        ]
        batches, part_totals = run.ranked(partial(_in_rank_order, slicing=slicing, place=place, rules=rules))
        found = whole_curves(
            RankedDetections(batches, [own.references for own in part_totals]), 1, [()] * len(_FIXES), interpolation
        )
        tables = [
            with_ap(
                _on_decimal_levels(curves) if rules.tidecv else curves, interpolation, [shares.get(scope)] * len(_FIXES)
            ).collect()
            for curves in found
        ]
        curves = pl.concat(tables).lazy().select("group", "ap", fix="scope")
        if rules.tidecv:  # It gives a detected class without references an AP of 0.
            detected = [added_up(fix).keys for fix in zip(*(own.judged for own in part_totals), strict=True)]
            zeros = (pl.LazyFrame({"group": groups, "ap": 0.0, "fix": fix}) for fix, groups in enumerate(detected))
            curves = pl.concat([curves, *zeros], how="vertical_relaxed").group_by("group", "fix").max()
        errors = pl.concat(own.errors for own in part_totals).lazy()
        yield curves.select(*keys, "ap"), errors.select(*keys, "count")


def _on_decimal_levels(curves: CurvePoints) -> CurvePoints:
    """tidecv's recall levels are k / 100, and some of COCO's lie a rounding above. Lift each recall over that."""
    return CurvePoints(curves.curves.with_columns(pl.col("references") * (1 - 1e-14)), curves.points)


def _in_rank_order(matcher: Matcher, slicing: Slicing, place: int, rules: ErrorRules) -> tuple[Columns, _PartTotals]:
    types, dataset = rules.types(matcher, scope := slicing.scopes[place]), matcher.dataset
    columns = _with_copies(matcher, types, slicing)
    group, state = columns["group"], columns.pop("state")
    fp, tp, error, judged = (state & _FP) != 0, (state & _TP) != 0, state & (_FP - 1), []
    promoted = {CLASS: (state & _COPY) != 0, LOCATION: ((state & _FIXABLE) != 0) & (error == LOCATION)}
    for fix in _FIXES:
        hit, fp_if_unmatched = (tp | promoted[fix] if fix in promoted else tp), fp & (error != fix)
        columns |= Outcomes(fp_if_unmatched, hit.view(np.uint8), hit.view(np.uint8)).as_columns(fix)
        judged += [count_keys(group[hit | fp_if_unmatched])] if rules.tidecv else []

    image, label = (dataset.references[name].to_numpy() for name in ("image_index", "class_index"))
    of_references, counted = (
        curve_groups(image, label, slicing.image_slice, len(dataset.classes)),
        matcher.counted(scope),
    )
    every, not_missed = (count_keys(of_references[flags]) for flags in (counted, counted & ~types.missed))
    starts = np.flatnonzero(run_starts(group))
    is_listed = is_in_slice(matcher, types.reference, scope).take(columns["detection"]) if scope.values else True
    errors = [
        (group.take(starts), np.add.reduceat((error == each) & is_listed, starts, dtype=np.uint32))
        for each in range(MISSED)
    ]
    counts = pl.concat(
        pl.DataFrame({"group": groups.astype(np.int64), "count": count.astype(np.int64)}).with_columns(fix=fix)
        for fix, (groups, count) in enumerate([*errors, count_keys(of_references[types.missed])])
    )
    return columns, _PartTotals([not_missed if fix == MISSED else every for fix in _FIXES], counts, judged)


def _with_copies(matcher: Matcher, types: ErrorTypes, slicing: Slicing) -> Columns:
    """Rank the detections. A fixable class error is there twice: in its own class, and in its reference's."""
    dataset, ranking, classes = matcher.dataset, matcher.ranking, len(matcher.dataset.classes)
    state = types.error | (types.judged.fp * np.uint8(_FP)) | (types.judged.tp * np.uint8(_TP))
    state[types.fixable] |= _FIXABLE
    own = {
        "group": curve_groups(ranking.image_index, ranking.class_index, slicing.image_slice, classes),
        "detection": ranking.detection,
        "state": state.take(ranking.detection),
    }
    score, image = (dataset.detections[name].to_numpy() for name in ("score", "image_index"))
    moved = np.sort(types.fixable[types.error.take(types.fixable) == CLASS])
    target = dataset.references["class_index"].to_numpy().take(types.reference.take(moved))
    order, target = sort_rows(
        target, score.take(moved), image.take(moved) if matcher.protocol.score_ties == "image" else None
    )
    moved = moved.take(order)
    copies: Columns = {
        "group": curve_groups(image.take(moved), target, slicing.image_slice, classes),
        "detection": moved,
        "state": np.full(len(moved), _COPY | NO_ERROR),
    }
    before = ranks_in_other_classes(ranking, dataset, matcher.protocol, moved, target)
    return in_group_order({name: np.insert(column, before, copies[name]) for name, column in own.items()})
