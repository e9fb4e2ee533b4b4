"""Rank the detections within each slice and class, with each one's outcome at every IoU limit."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from boxscore.basics.arrays import Columns, Flags, Integers, inverse, together
from boxscore.basics.sorting import KeyCounts, count_keys, sort_rows
from boxscore.matching.matcher import Matcher
from boxscore.matching.result import Matches
from boxscore.matching.scopes import Scope

Caps = tuple[int, ...]  # For each N here, also count the true positives within a cap of N detections.


class Outcomes(NamedTuple):
    """The ranked detections' outcomes in one scope. Each bit stands for an IoU limit."""

    fp_if_unmatched: Flags  # Where not taken, it is a false positive.
    taken: Integers
    tp: Integers  # The limits at which it is a true positive. A match that is only in `taken` is ignored.

    def as_columns(self, scope: int) -> Columns:
        return {f"{name}_{scope}": column for name, column in self._asdict().items()}

    @classmethod
    def among(cls, columns: Columns, scope: int) -> "Outcomes":
        return cls(*(columns[f"{name}_{scope}"] for name in cls._fields))


def curve_groups(image_index: Integers, class_index: Integers, image_slice: Integers | None, classes: int) -> Integers:
    """One number for a slice of images and a class."""
    return (
        class_index if image_slice is None else image_slice.astype(np.int64).take(image_index) * classes + class_index
    )


def in_rank_order(
    matcher: Matcher, scopes: Sequence[tuple[Scope, Caps]], limits: Sequence[float], image_slice: Integers | None
) -> tuple[Columns, list[KeyCounts]]:
    """Return the ranked detections' columns, and each scope's references by group. There are at most 64 limits."""
    matcher.match([scope for scope, _ in scopes], limits)
    ranking, references, classes = matcher.ranking, matcher.dataset.references, len(matcher.dataset.classes)
    detection, group = ranking.detection, curve_groups(ranking.image_index, ranking.class_index, image_slice, classes)
    place = None
    if image_slice is not None:
        ranks, group = sort_rows(group)
        detection, place = detection.take(ranks), inverse(ranks)
    image, label = (references[name].to_numpy() for name in ("image_index", "class_index"))
    reference_group = curve_groups(image, label, image_slice, classes)
    largest_cap = max((cap for _, caps in scopes for cap in caps), default=0)
    rank_under_cap = np.zeros(len(group) if largest_cap else 0, dtype=np.min_scalar_type(largest_cap))

    def judge(scope: Scope, caps: Caps) -> tuple[Outcomes, KeyCounts]:
        fp_if_unmatched = matcher.fp_if_unmatched(scope)
        taken, tp = np.zeros((2, len(group)), dtype=np.min_scalar_type((1 << len(limits)) - 1))
        for matches, bits in _bits(matcher, scope, limits):
            rows = np.flatnonzero((bits != 0) & (matches.hit | fp_if_unmatched.take(matches.detection)))
            places, bits = matches.rank.take(rows), bits.take(rows).astype(tp.dtype, copy=False)
            places = (places if place is None else place.take(places)).astype(np.intp)
            np.add.at(taken, places, bits)  # A detection may match one reference at one limit and another at the next.
            np.add.at(tp, places, bits * matches.hit.take(rows))
            if caps:
                rank_under_cap[places] = np.minimum(
                    ranking.rank_under_cap.take(matches.detection.take(rows)), largest_cap
                )
        outcomes = Outcomes(fp_if_unmatched if fp_if_unmatched.all() else fp_if_unmatched.take(detection), taken, tp)
        return outcomes, count_keys(reference_group.compress(matcher.counted(scope)))

    judged = together(len(group), *(partial(judge, *each) for each in scopes))
    columns: Columns = {"group": group, "detection": detection} | (
        {"rank_under_cap": rank_under_cap} if largest_cap else {}
    )
    for number, (outcomes, _) in enumerate(judged):
        columns |= outcomes.as_columns(number)
    return columns, [counts for _, counts in judged]


def _bits(matcher: Matcher, scope: Scope, limits: Sequence[float]) -> list[tuple[Matches, Integers]]:
    """The scope's matches, with their bits moved to the places that these limits have."""
    masks: dict[tuple[Matches, int], int] = {}
    for place, limit in enumerate(limits):
        matches = matcher.matches(scope, limit)
        move = (matches, place - matches.limits.index(limit))
        masks[move] = masks.get(move, 0) | matches.bit(limit)
    moved = []
    for (matches, shift), mask in masks.items():
        bits: Integers = matches.taken & mask
        if shift:
            bits = bits.astype(np.uint64) << shift if shift > 0 else bits >> -shift
        moved.append((matches, bits))
    return moved
