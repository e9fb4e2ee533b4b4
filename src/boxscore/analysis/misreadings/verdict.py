"""Try the candidate readings, and keep the present one, take a dialect, or refuse."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.analysis.misreadings import of_boxes, of_classes, of_images
from boxscore.analysis.misreadings.candidate import Candidate
from boxscore.analysis.misreadings.contradictions import refuse_contradictions
from boxscore.analysis.misreadings.fitting import corners_of, with_corners, without_bias
from boxscore.analysis.misreadings.sample import ReferencesOf, Sample, best_pairs, quality
from boxscore.errors import InputError
from boxscore.matching import Matcher
from boxscore.tables import Options
from boxscore.tables.build import Built
from boxscore.tables.units import may_differ_in_origin


class _Kind(NamedTuple):
    about: str  # "boxes", "classes" or "images".
    readings: Callable[[Sample], Iterator[Candidate]]
    only_if_little_matches: bool = False
    ignores_classes: bool = False


CANDIDATES = (
    _Kind("boxes", of_boxes.poses),
    _Kind("boxes", of_boxes.box_formats, only_if_little_matches=True, ignores_classes=True),
    _Kind("boxes", of_boxes.score_first, only_if_little_matches=True, ignores_classes=True),
    _Kind("boxes", of_boxes.resized_frames, only_if_little_matches=True, ignores_classes=True),
    _Kind("classes", of_classes.dialects),
    _Kind("classes", of_classes.numberings),
    _Kind("classes", of_classes.other_list, only_if_little_matches=True),
    _Kind("images", of_images.other_keys),
    _Kind("images", of_images.fewer_columns),
    _Kind("images", of_images.numberings, only_if_little_matches=True, ignores_classes=True),
    _Kind("images", of_images.other_names),
)


def better_options(matcher: Matcher, built: Built, options: Options, references_of: ReferencesOf) -> Options | None:
    """Return None if the reading stands, or the options of a dialect that the boxes bear out better.

    An option that the user has set is never questioned.

    Raises:
        InputError: The input seems misread. The message names the option that settles it, where there is one.
    """
    best = None
    if len(matcher.dataset.references) and len(matcher.dataset.detections):
        sample = Sample(matcher, built, options, references_of)
        refuse_contradictions(sample)
        if (best := _best_candidate(sample)) is None and (origin := _other_origin(sample)) is not None:
            return dataclasses.replace(options, detection_origin=origin)
    if best and best.changes:
        return dataclasses.replace(options, **best.changes)
    if refusal := best.message if best else built.images.refusal:
        raise InputError(refusal)
    return None


def _best_candidate(sample: Sample) -> Candidate | None:
    is_settled = {"classes": sample.is_class_agnostic, "images": sample.options.image_columns is not None}
    best, most = None, -np.inf
    for kind in CANDIDATES:
        if is_settled.get(kind.about) or (kind.only_if_little_matches and not sample.little_matches):
            continue
        for candidate in kind.readings(sample.without_classes if kind.ignores_classes else sample):
            if (gain := _gain(candidate)) is not None and gain > most:
                best, most = candidate, gain
    return best


def _gain(candidate: Candidate) -> float | None:
    """How much better it fits than the present reading, or None if the boxes do not bear it out."""
    pairs = best_pairs(*candidate.instead)
    instead, boxes = quality(pairs["iou"].to_numpy()), min(map(len, candidate.now))
    # A bad model gets a few boxes right under any reading, and more under the best of many.
    if candidate.least and (
        len(pairs) < max(candidate.least, boxes / 10)
        or (candidate.is_fitted and instead < max(candidate.least, boxes / 4))
    ):
        return None
    if instead < candidate.margin * (now := _fit(*candidate.now)):
        return None
    if candidate.moves_boxes:  # It must also explain the boxes as well as a model's steady bias does.
        unbiased = with_corners(candidate.instead[1], *without_bias(*candidate.now, pairs))
        if instead < 0.95 * _fit(candidate.now[0], unbiased):
            return None
    return (instead - now) * (0.7 if candidate.is_fitted else 1)


def _fit(references: pl.DataFrame, detections: pl.DataFrame) -> float:
    return quality(best_pairs(references, detections)["iou"].to_numpy())


def _other_origin(sample: Sample) -> int | None:
    """A model's own errors are larger than a pixel, so only corners that coincide can tell how pixels are counted."""
    true, found = sample.built.linked
    if sample.options.detection_origin is not None or not may_differ_in_origin(true.boxes, found.boxes):
        return None
    pairs, other = best_pairs(sample.references, sample.detections), 1 - found.conversion.origin
    gaps = corners_of(sample.detections[pairs["detection"]]) - corners_of(sample.references[pairs["reference"]])
    coincide = np.count_nonzero(abs(gaps + found.conversion.origin - other) < 0.01)
    return other if coincide > gaps.size / 2 else None
