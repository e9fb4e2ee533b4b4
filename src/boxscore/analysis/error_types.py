"""A type for each false positive and miss, by TIDE's rules."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.arrays import Flags, Floats, Integers, flagged, run_starts, sort_rows
from boxscore.errors import InputError, checked_number
from boxscore.matching import Matcher, Run, Scope
from boxscore.matching.judged import Judged
from boxscore.matching.nearby import nearby, nearest
from boxscore.metrics.box_rows import box_rows, first_that_holds, word
from boxscore.metrics.slices import Slicing
from boxscore.metrics.thresholds import Threshold, Thresholds
from boxscore.overlap import least_overlap
from boxscore.tables.groups import By
from boxscore.tables.ids import UNKNOWN, pick

ERRORS = ("class", "location", "both", "duplicate", "background", "missed")
CLASS, LOCATION, BOTH, DUPLICATE, BACKGROUND, MISSED, NO_ERROR = range(len(ERRORS) + 1)


class Typed(NamedTuple):
    judged: Judged
    # By detection:
    error: Integers
    reference: Integers  # The one that the type refers to, or `UNKNOWN`.
    iou: Floats
    # Rows of the detections that a fix would turn into true positives: the best one for each unfound reference.
    fixable: Integers
    missed: Flags  # By reference: unfound, and no class or location error refers to it.


@dataclass(frozen=True)
class Typing:
    iou: float
    background_iou: float
    tidecv: bool

    def run(self, run: Run) -> Run:
        """Check the settings, and give the run to type."""
        if checked_number("background_iou", self.background_iou, 1e-6, 1) > run.protocol.limit_near(self.iou):
            raise InputError(f"iou must not be below background_iou, which is {self.background_iou:g}. Lower that too.")
        if not self.tidecv:
            return run
        base = {"max_detections": 100, "cap_per": "image", "iou_ties": "first", "interpolation": "101-point"}
        return run.under(run.protocol.replace(**base))

    def types(self, matcher: Matcher, scope: Scope, accepted: Flags | None = None) -> Typed:
        """Types refer to all counted references, so that a detection has the same one in every scope."""
        dataset, limit = matcher.dataset, matcher.protocol.limit_near(self.iou)
        judged, count = matcher.judged(scope, limit), len(dataset.detections)
        wrong = (
            judged.fp | (~matcher.judged(Scope(), limit).tp & ~judged.tp & matcher.ranking.kept)
            if self.tidecv
            else judged.fp
        )
        wrong = wrong if accepted is None else wrong & accepted
        pairs = nearby(matcher, wrong, matcher.counted(Scope()), self.background_iou, any_class=True)
        found, true = (side["class_index"].to_numpy() for side in (dataset.detections, dataset.references))
        alike = found.take(pairs.detection) == true.take(pairs.reference)
        floor, reaching = least_overlap([self.background_iou, limit], matcher.protocol.geometry)

        def has(chosen: Flags) -> Flags:
            return flagged(pairs.detection.compress(chosen), count)

        is_duplicate = has(alike & (pairs.iou > reaching))
        cases = {
            NO_ERROR: ~wrong,
            LOCATION: has(alike) & ~is_duplicate,
            CLASS: has(~alike & (pairs.iou >= reaching)),
            DUPLICATE: is_duplicate,
            BOTH: has(pairs.iou > floor),
        }
        error = np.array([*cases, BACKGROUND], dtype=np.uint8).take(first_that_holds(list(cases.values())))
        of_pair = error.take(pairs.detection)
        is_own_class = (of_pair == LOCATION) | (of_pair == DUPLICATE)
        reference, iou = nearest(*pairs.where((alike == is_own_class) & (of_pair != BACKGROUND)), count)

        unfound = matcher.counted(scope) & ~judged.found(accepted)
        near = np.flatnonzero(error <= LOCATION)
        near = near[unfound.take(reference.take(near))]
        order, targets = sort_rows(reference.take(near), dataset.detections["score"].to_numpy().take(near))
        fixable = near.take(order[run_starts(targets)])
        return Typed(judged, error, reference, iou, fixable, unfound & ~flagged(targets, len(unfound)))


def errors(run: Run, threshold: Threshold | None, by: By, typing: Typing) -> pl.LazyFrame:
    slicing = Slicing.of(typing.run(run), by)
    thresholds = Thresholds(threshold, slicing)

    def rows(matcher: Matcher, place: int) -> pl.DataFrame:
        typed = typing.types(matcher, slicing.scopes[place], thresholds.accept(matcher, place))
        wrong, missed = (np.flatnonzero(flags).astype(np.uint32) for flags in (typed.error != NO_ERROR, typed.missed))
        reference = np.concatenate([typed.reference.take(wrong), missed])
        return pl.DataFrame(
            {
                "detection": np.concatenate([wrong, np.full(len(missed), UNKNOWN)]),
                "reference": reference,
                "iou": np.concatenate([typed.iou.take(wrong), np.zeros(len(missed))]),
                "case": np.concatenate([typed.error.take(wrong), np.full(len(missed), MISSED, dtype=np.uint8)]),
                "of_reference": np.arange(len(reference)) >= len(wrong),
                "reference_class": pick(matcher.dataset.references["class_index"], reference),
            }
        ).with_columns(iou=pl.when(pl.col("case") < BACKGROUND).then("iou"))

    reference_label = pl.lit(run.lists.classes["label"]).gather(pl.col("reference_class"))
    return box_rows(slicing, rows, {"error": word(ERRORS), "reference_label": reference_label})
