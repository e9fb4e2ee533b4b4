"""What became of each detection, and of each reference that was missed."""

from functools import partial

import numpy as np
import polars as pl

from boxscore.basics.arrays import flagged
from boxscore.engine.lazy import deferred
from boxscore.engine.run import Run
from boxscore.matching import Matcher, Scope
from boxscore.matching.nearby import nearby, nearest
from boxscore.matching.order import tie_order
from boxscore.metrics.box_rows import SIDES, BoxRows, box_rows, first_that_holds, word
from boxscore.metrics.slices import Slicing
from boxscore.metrics.thresholds import Threshold, Thresholds
from boxscore.overlap import ANY_OVERLAP, least_overlap
from boxscore.tables.ids import UNKNOWN

MATCH_ORDER = ("@limit", "@class", "@score", "@tie")
_SET_ASIDE = ("over_cap", "empty_box", "unverified_class")
_OF_DETECTIONS = [
    ("rejected", "below_threshold"),
    *(("ignored", reason) for reason in _SET_ASIDE),
    ("tp", None),
    *(("ignored", reason) for reason in ("crowd", "ignored_reference", "incomplete_class", "too_large")),
    *(("fp", reason) for reason in ("duplicate", "low_iou", "no_overlap")),
]
_OF_MISSES = [("fn", reason) for reason in ("below_threshold", "detection_taken", "low_iou", "no_overlap")]


def outcomes(run: Run, threshold: Threshold | None, iou: float) -> pl.LazyFrame:
    slicing = Slicing.of(run, None)
    job = partial(_outcomes, thresholds=Thresholds(threshold, slicing), limit=run.protocol.limit_near(iou))
    outcome, reason = zip(*_OF_DETECTIONS, *_OF_MISSES, strict=True)
    return box_rows(slicing, lambda: job, {"outcome": word(outcome), "reason": word(reason)})


def matches(run: Run) -> pl.LazyFrame:
    schema = {"iou_limit": pl.Float64, **dict.fromkeys(SIDES, pl.UInt32), "iou": pl.Float64, "outcome": pl.String}
    return deferred(lambda: run.merged(part_matches, MATCH_ORDER), pl.Schema(schema))


def part_matches(matcher: Matcher) -> pl.LazyFrame:
    """One part's rows of `matches`, with the keys of their order."""
    dataset, limits = matcher.dataset, matcher.protocol.iou_limits
    matcher.match([Scope()], limits)
    tables = dict(zip(SIDES, (dataset.detections, dataset.references), strict=True))

    def at(limit: float) -> pl.LazyFrame:
        made, detection = matcher.matches(Scope(), limit), pl.col("detection")
        table = pl.LazyFrame({name: getattr(made, name) for name in (*SIDES, "iou", "hit", "taken")})
        label, score = (pl.lit(dataset.detections[name]).gather(detection) for name in ("class_index", "score"))
        order = [pl.lit(limit), label, -score, tie_order(dataset, matcher.protocol, detection)]
        return table.filter(pl.col("taken") & pl.lit(made.bit(limit), pl.UInt64) != 0).select(
            pl.lit(round(limit, 12), pl.Float64).alias("iou_limit"),
            *(pl.lit(table["row"]).gather(pl.col(side)).alias(side) for side, table in tables.items()),
            "iou",
            pl.when("hit").then(pl.lit("tp")).otherwise(pl.lit("ignored")).alias("outcome"),
            *(key.alias(name) for key, name in zip(order, MATCH_ORDER, strict=True)),
        )

    return pl.concat(map(at, limits))


def _outcomes(matcher: Matcher, thresholds: Thresholds, limit: float) -> BoxRows:
    dataset, ranking, scope = matcher.dataset, matcher.ranking, Scope()
    accepted, judged = thresholds.accept(matcher), matcher.judged(scope, limit)
    crowd, reaching = dataset.references["crowd"].to_numpy(), least_overlap([limit], matcher.protocol.geometry)[0]
    near = nearby(matcher, accepted & ranking.kept, np.ones(len(crowd), dtype=bool), ANY_OVERLAP)

    # Of equally near references, show the one that the matcher prefers.
    stray = near.where(judged.fp.take(near.detection) & ~crowd.take(near.reference))
    reference, iou = nearest(*stray, len(accepted), last=matcher.protocol.iou_ties == "last")
    made = judged.matches.where(accepted.take(judged.matches.detection))
    reference[made.detection], iou[made.detection] = made.reference, made.iou
    matched = flagged(made.detection, len(accepted))
    never = np.zeros(len(accepted), dtype=bool)
    cases = [~accepted, *(ranking.set_aside.get(reason, never) for reason in _SET_ASIDE), judged.tp]
    cases += [
        flagged(made.detection[crowd.take(made.reference)], len(accepted)),
        matched,
        ~ranking.fp_if_unmatched,
        ~judged.fp,
    ]
    found = {
        "detection": np.arange(len(accepted), dtype=np.uint32),
        "reference": reference,
        "iou": pl.Series(iou).set(pl.Series(~(matched | (accepted & judged.fp))), None),
        "case": first_that_holds([*cases, iou >= reaching, iou > 0]),
        "of_reference": never,
    }

    missed = np.flatnonzero(matcher.counted(scope) & ~judged.found(accepted)).astype(np.uint32)
    iou = nearest(near.reference, near.detection, near.iou, len(crowd)).iou.take(missed)
    misses = {
        "detection": np.full(len(missed), UNKNOWN),
        "reference": missed,
        "iou": iou,
        "case": len(_OF_DETECTIONS) + first_that_holds([judged.found().take(missed), iou >= reaching, iou > 0]),
        "of_reference": np.ones(len(missed), dtype=bool),
    }
    return BoxRows(pl.concat([pl.DataFrame(found), pl.DataFrame(misses)]))
