"""Tell a misread input from a bad model: when little matches, see whether another reading matches far more."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

import numpy as np
import polars as pl

from boxscore.arrays import Floats, Integers
from boxscore.formats.poses import UNSETTLED, how_to_settle
from boxscore.formats.source import BoxFormat
from boxscore.matching import Matcher, Scope
from boxscore.overlap import overlapping_pairs
from boxscore.tables import Dataset, Options, Side
from boxscore.tables.boxes import GEOMETRY, corners
from boxscore.tables.build import Built
from boxscore.tables.ids import UNKNOWN, positions
from boxscore.tables.units import image_sizes, looks_normalised

_FAR_BETTER = 3
# A reading needs fewer matches when something else speaks for it, such as corners that are all in order.
_FEW, _SEVERAL, _MANY = 3, 8, 20
_LARGE_PRIME = 2_654_435_761
_SAMPLE_BOXES = 4_000
_WORDS = {"xyxy": "corners", "xywh": "a top left and a size", "cxcywh": "a centre and a size"}


class Misreading(NamedTuple):
    message: str
    class_offset: int | None = None  # Set if this other numbering is just as ordinary, and may be applied unasked.


class _Reading(NamedTuple):
    references: pl.DataFrame
    detections: pl.DataFrame
    baseline: pl.DataFrame  # The same detections as they were read.
    least_matches: int
    misreading: Misreading


def find_misreading(matcher: Matcher, built: Built, options: Options) -> Misreading | None:
    """Good input costs a few counts. An option that the user has set is never questioned."""
    dataset = built.dataset
    if not (len(dataset.references) and len(dataset.detections)):
        return None
    little = _little_matches(matcher)
    renumbered = [] if matcher.protocol.class_agnostic else list(_renumberings(built, options, little))
    if not (little or renumbered):
        return None
    if little and (misreading := _mixed_units(dataset, options)):
        return misreading

    references, detections = _sample(dataset)
    readings = [_renumbered(references, detections, *each) for each in renumbered]
    if little:
        readings += _box_readings(references, detections, built, options)
    if little and built.formats[1] == "yolo" and options.detections == Side():
        readings.append(_score_first(references, detections, dataset))
    best, most = None, 0.0
    for reading in readings:
        found = _best_overlaps(reading.references, reading.detections)
        enough = max(reading.least_matches, min(len(references), len(reading.baseline)) / 10)
        if len(found) < enough or (quality := _quality(found)) <= most:
            continue
        if quality >= _FAR_BETTER * _quality(_best_overlaps(references, reading.baseline)):
            best, most = reading.misreading, quality
    is_open = options.class_offset is None and not matcher.protocol.class_agnostic
    if best or not little:
        return best
    return (_shuffled_classes(references, detections, dataset) if is_open else None) or _keypoints(built)


def _little_matches(matcher: Matcher) -> bool:
    """Only confident detections count: among a hundred guesses an image, some fit under any reading."""
    scores, references = matcher.dataset.detections["score"].to_numpy(), len(matcher.dataset.references)
    confident = min(len(scores), _confident(references))
    # An even stride could fall in step with the detections of each image, which come sorted.
    sample = np.sort(scores.take(np.arange(min(len(scores), _SAMPLE_BOXES)) * _LARGE_PRIME % len(scores)))
    lowest = sample[len(sample) * (len(scores) - confident) // len(scores)]
    matches = matcher.matches(Scope(), limit := matcher.protocol.iou_limits[0])
    made = matches.at(limit)
    made = made[scores.take(matches.detection.take(made)) >= lowest]
    return _quality(matches.iou.take(made)) * _FAR_BETTER <= min(references, len(scores))


def _confident(references: int) -> int:
    """How many of the top detections a good model would have mostly right."""
    return max(references, 10)


def _shuffled_classes(references: pl.DataFrame, detections: pl.DataFrame, dataset: Dataset) -> Misreading | None:
    """Whether the boxes fit, and nearly each detected class lies on one other class of references."""
    sides = [side.with_columns(pl.col("class_index") * 0) for side in (references, detections)]
    pairs = _best_pairs(*sides).select(
        true=pl.lit(references.filter(~pl.col("crowd"))["class_index"]).gather(pl.col("reference")),
        found=pl.lit(detections["class_index"]).gather(pl.col("detection")),
    )
    commonest = pairs.group_by("found", "true").len().sort("len", "found", "true", descending=True)
    moved = commonest.unique("found", keep="first", maintain_order=True).filter(pl.col("found") != pl.col("true"))
    enough = max(_MANY, 0.6 * len(pairs), min(len(references), len(detections)) / 4)
    if moved["true"].n_unique() < 2 or moved["len"].sum() < enough:
        return None
    found, true = (dataset.classes["label"][moved[name][0]] for name in ("found", "true"))
    return Misreading(
        f"Almost nothing matches, although the boxes fit: the two sides seem to number their classes differently. "
        f"Detections read as {found!r} lie on references of {true!r}. Give the list that numbers the detections' "
        "classes as classes= (--classes), or set class_offset=0 if they are right as they are."
    )


def _keypoints(built: Built) -> Misreading | None:
    if UNSETTLED not in built.formats:
        return None
    side = ("reference", "detection")[built.formats.index(UNSETTLED)]
    return Misreading(
        f"Almost nothing matches, and the {side}s that were read as polygons may be keypoints. {how_to_settle(side)}"
    )


def _quality(iou: Floats) -> float:
    return float(np.count_nonzero(iou >= 0.5) + np.count_nonzero(iou >= 0.75)) / 2


def _best_pairs(references: pl.DataFrame, detections: pl.DataFrame) -> pl.DataFrame:
    """For each reference but the crowds, the detection that overlaps it most, if by a half."""
    pairs = overlapping_pairs(references.filter(~pl.col("crowd")), detections, 0.5)
    return pairs.sort("iou", "detection").unique("reference", keep="last").collect()


def _best_overlaps(references: pl.DataFrame, detections: pl.DataFrame) -> Floats:
    return _best_pairs(references, detections)["iou"].to_numpy()


def _sample(dataset: Dataset) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The references and confident detections of images spread over those that have both kinds."""
    sides = (dataset.references, dataset.detections)
    counts = [np.bincount(side["image_index"].to_numpy(), minlength=len(dataset.images)) for side in sides]
    images = np.flatnonzero(counts[0] * counts[1])
    chosen = pl.Series(images[:: 1 + counts[0][images].sum() // _SAMPLE_BOXES], dtype=pl.UInt32).implode()
    references, detections = (side.filter(pl.col("image_index").is_in(chosen)) for side in sides)
    confident = detections.top_k(_confident(len(references)), by=["score", "row"]).sort("row")
    return references.head(_SAMPLE_BOXES), confident


def _mixed_units(dataset: Dataset, options: Options) -> Misreading | None:
    sides = {"reference": dataset.references, "detection": dataset.detections}
    small = [name for name, side in sides.items() if looks_normalised({c: side[c].to_numpy() for c in GEOMETRY})]
    if len(small) != 1 or not dataset.in_pixels or getattr(options, f"{small[0]}s").units:
        return None
    if min(side["x2"].to_numpy().max() for name, side in sides.items() if name not in small) < 4:
        return None
    name = small[0]
    return Misreading(
        f"Almost nothing matches: the {name}s all lie between 0 and 1, so they look normalised, and the other "
        f"side is in pixels. Set {name}_units='normalised' (--{name}-units normalised), or 'pixels' if they are."
    )


def _box_readings(
    references: pl.DataFrame, detections: pl.DataFrame, built: Built, options: Options
) -> Iterator[_Reading]:
    sides = (("reference", references, options.references), ("detection", detections, options.detections))
    for (name, boxes, own), used in zip(sides, built.box_formats, strict=True):
        low, high = boxes.select("x1", "y1").to_numpy().T, boxes.select("x2", "y2").to_numpy().T
        first, second = {"xyxy": (low, high), "xywh": (low, high - low), "cxcywh": ((low + high) / 2, high - low)}[used]
        for other in get_args(BoxFormat):
            if own.box_format or other == used or (corners(first, second, other)[2] < 0).any():
                continue
            read = _with_boxes(boxes, first, second, other)
            message = (
                f"Almost nothing matches, but much does if the {name}s hold {_WORDS[other]} ({other}) rather than "
                f"{_WORDS[used]} ({used}). Set their box format: {name}_box_format={other!r} "
                f"(--{name}-box-format {other}), or {used!r} if they are right as they are."
            )
            pair = (read, detections) if name == "reference" else (references, read)
            least = _FEW if other == "xyxy" else _MANY if used == "xyxy" else _SEVERAL
            yield _Reading(*pair, detections, least, Misreading(message))


def _score_first(references: pl.DataFrame, detections: pl.DataFrame, dataset: Dataset) -> _Reading:
    """Six fields are YOLO's label, box and score. Other tools write the score before the box."""
    size = np.array(image_sizes(dataset.images, detections["image_index"].to_numpy())) if dataset.in_pixels else 1.0
    low, high = (detections.select(names).to_numpy().T / size for names in (["x1", "y1"], ["x2", "y2"]))
    fields = [*(low + high) / 2, *(high - low), detections["score"].to_numpy()]
    read = _with_boxes(detections, np.array(fields[1:3]) * size, np.array(fields[3:]) * size, "cxcywh")
    message = (
        "Almost nothing matches, but much does if the score comes before the box. Set detection_columns="
        "'label,score,cx,cy,w,h' (--detection-columns), or 'label,cx,cy,w,h,score' if it comes last."
    )
    return _Reading(references, read, detections, _FEW, Misreading(message))


def _with_boxes(boxes: pl.DataFrame, first: Floats, second: Floats, box_format: BoxFormat) -> pl.DataFrame:
    low, high, size = corners(first, second, box_format)
    return boxes.with_columns(**dict(zip(GEOMETRY, (*low, *high, size[0] * size[1]), strict=True)))


def _renumberings(built: Built, options: Options, little: bool) -> Iterator[tuple[Integers, int, Misreading]]:
    """Other numberings of the detections' classes: each class's new index, and the matches needed.

    Counting 80 classes from 1 where COCO's ids have gaps gets the first eleven right, so a numbering that
    explains every unknown class is tried even when much matches.
    """
    applied, listed, ids = built.numbering.offset, built.numbering.listed, built.dataset.classes["id"]
    if applied is None or options.class_offset is not None or options.class_positions is not None:
        return
    if not (little or built.numbering.strays) or not ids.dtype.is_integer() or ids.has_nulls():
        return
    used = np.flatnonzero(np.bincount(built.dataset.detections["class_index"].to_numpy()))
    unknown_now = np.setdiff1d(used, listed).size
    for by_position, shift in ((False, 1), (False, -1), (True, 0), (True, -1)):
        known = pl.Series(np.arange(len(listed))) if by_position else ids.gather(listed)
        index = np.append(listed, UNKNOWN).take(positions(ids.cast(pl.Int64, strict=False) + shift, known), mode="clip")
        unknown, offset = np.count_nonzero(index[used] == UNKNOWN), applied + shift
        if unknown > unknown_now or not (little or unknown == 0 < unknown_now):
            continue
        setting, flag = f"class_offset={offset}", f"--class-offset={offset}"
        cause = "are shifted by one against the references'"
        if by_position:
            setting, flag = f"class_positions=True, {setting}", f"--class-positions {flag}"
            cause = f"count the references' classes from {-offset}, with an offset from their ids"
        message = (
            f"Far more boxes match if the detections' class ids {cause}. Set {setting} ({flag}), "
            f"or class_offset={applied} if they are right as they are."
        )
        if built.formats in (("yolo", "coco"), (UNSETTLED, "coco")) and not by_position and offset in (0, -1):
            yield index, 1, Misreading(message, offset)  # Ultralytics has numbered classes both ways.
        else:
            yield index, _FEW if unknown < unknown_now else _SEVERAL, Misreading(message)


def _renumbered(
    references: pl.DataFrame, detections: pl.DataFrame, index: Integers, least_matches: int, misreading: Misreading
) -> _Reading:
    """Only the detections whose class changes can tell the two numberings apart."""
    new = pl.lit(pl.Series(index, dtype=pl.UInt32)).gather(pl.col("class_index"))
    changed = detections.filter(new != pl.col("class_index"))
    moved = changed.with_columns(class_index=new).filter(pl.col("class_index") != UNKNOWN)
    return _Reading(references, moved, changed, least_matches, misreading)
