"""A type for each false positive and miss, by TIDE's rules."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Floats, Integers, flagged, run_starts
from boxscore.basics.sorting import sort_rows
from boxscore.engine.run import Run
from boxscore.errors import InputError, checked_number
from boxscore.matching import Matcher, Scope
from boxscore.matching.nearby import nearby, nearest
from boxscore.matching.result import Judged
from boxscore.metrics.box_rows import BoxRows, box_rows, first_that_holds, word
from boxscore.metrics.slices import Slicing
from boxscore.metrics.thresholds import Thresholds
from boxscore.overlap import least_overlap
from boxscore.tables.ids import UNKNOWN, pick

ERRORS = ("class", "location", "both", "duplicate", "background", "missed")
CLASS, LOCATION, BOTH, DUPLICATE, BACKGROUND, MISSED, NO_ERROR = range(len(ERRORS) + 1)


class Causes(NamedTuple):
    """By detection. Types refer to all counted references, so a detection has the same one in every scope."""

    error: Integers
    reference: Integers  # The one that the type refers to, or `UNKNOWN`.
    iou: Floats


class ErrorTypes(NamedTuple):
    """The errors of one scope."""

    judged: Judged
    # By detection:
    error: Integers
    reference: Integers
    # Rows of the detections that a fix would turn into true positives: the best one for each unfound reference.
    fixable: Integers
    missed: Flags  # By reference: unfound, and no class or location error refers to it.


@dataclass(frozen=True)
class ErrorRules:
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

    def wrong(self, matcher: Matcher, scope: Scope, accepted: Flags | None) -> tuple[Judged, Flags]:
        """The scope's match result, and by detection whether it is an error there."""
        limit = matcher.protocol.limit_near(self.iou)
        judged = matcher.judged(scope, limit)
        wrong = judged.fp
        if self.tidecv:
            wrong = wrong | (~matcher.judged(Scope(), limit).tp & ~judged.tp & matcher.ranking.kept)
        return judged, wrong if accepted is None else wrong & accepted

    def causes(self, matcher: Matcher, wrong: Flags) -> Causes:
        dataset, limit, count = matcher.dataset, matcher.protocol.limit_near(self.iou), len(wrong)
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
        return Causes(error, *nearest(*pairs.where((alike == is_own_class) & (of_pair != BACKGROUND)), count))

    def types(
        self, matcher: Matcher, scope: Scope, accepted: Flags | None = None, causes: Causes | None = None
    ) -> ErrorTypes:
        """`causes` may be given if they cover this scope's errors, which saves joining the boxes again."""
        judged, wrong = self.wrong(matcher, scope, accepted)
        error, reference, _ = causes or self.causes(matcher, wrong)
        error = np.where(wrong, error, np.uint8(NO_ERROR))
        unfound = matcher.counted(scope) & ~judged.found(accepted)
        near = np.flatnonzero(error <= LOCATION)
        near = near[unfound.take(reference.take(near))]
        order, targets = sort_rows(reference.take(near), matcher.dataset.detections["score"].to_numpy().take(near))
        fixable = near.take(order[run_starts(targets)])
        return ErrorTypes(judged, error, reference, fixable, unfound & ~flagged(targets, len(unfound)))


def is_in_slice(matcher: Matcher, reference: Integers, scope: Scope) -> Flags:
    """By error: it belongs to this slice of the references if its own does. One without any belongs to each."""
    return np.append(matcher.counted(Scope(values=scope.values)), True).take(reference, mode="clip")


def errors(slicing: Slicing, thresholds: Thresholds, rules: ErrorRules) -> pl.LazyFrame:
    def rows(matcher: Matcher) -> BoxRows:
        matcher.match(slicing.scopes, [matcher.protocol.limit_near(rules.iou)])
        is_ever_wrong = np.zeros(len(matcher.dataset.detections), dtype=bool)
        for place, scope in enumerate(slicing.scopes):
            is_ever_wrong |= rules.wrong(matcher, scope, thresholds.accept(matcher, place))[1]
        causes = rules.causes(matcher, is_ever_wrong)
        wrong = np.flatnonzero(is_ever_wrong).astype(np.uint32)
        references = np.arange(len(matcher.dataset.references), dtype=np.uint32)  # Any may be missed in some scope.
        reference = np.concatenate([causes.reference.take(wrong), references])
        table = pl.DataFrame(
            {
                "detection": np.concatenate([wrong, np.full(len(references), UNKNOWN)]),
                "reference": reference,
                "iou": np.concatenate([causes.iou.take(wrong), np.zeros(len(references))]),
                "case": np.concatenate([causes.error.take(wrong), np.full(len(references), MISSED, dtype=np.uint8)]),
                "of_reference": np.arange(len(reference)) >= len(wrong),
                "other_class": pick(matcher.dataset.references["class_index"], reference),
            }
        )

        def in_scope(place: int) -> Flags:
            types = rules.types(matcher, slicing.scopes[place], thresholds.accept(matcher, place), causes)
            is_own = is_in_slice(matcher, reference[: len(wrong)], slicing.scopes[place])
            return np.concatenate([(types.error.take(wrong) != NO_ERROR) & is_own, types.missed])

        return BoxRows(table.with_columns(iou=pl.when(pl.col("case") < BACKGROUND).then("iou")), in_scope)

    reference_label = pl.lit(slicing.run.lists.classes["label"]).gather(pl.col("other_class"))
    return box_rows(slicing, lambda: rows, {"error": word(ERRORS), "reference_label": reference_label})
