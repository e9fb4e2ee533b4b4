"""Other readings of a box's four numbers."""

from collections.abc import Iterator
from itertools import combinations
from typing import get_args

import numpy as np
import polars as pl

from boxscore.analysis.misreadings import fitting
from boxscore.analysis.misreadings.candidate import FEW, MANY, SEVERAL, SIDE_NAMES, SOME, Candidate
from boxscore.analysis.misreadings.fitting import corners_of, with_corners
from boxscore.analysis.misreadings.sample import FAR_BETTER, Sample
from boxscore.basics.arrays import Floats
from boxscore.errors import as_options
from boxscore.formats.files import POLYGONS, POSES
from boxscore.formats.source import BoxFormat
from boxscore.tables.boxes import corners
from boxscore.tables.units import image_sizes

_WORDS = {
    "xyxy": "corners",
    "xywh": "a top left and a size",
    "cxcywh": "a centre and a size",
    "yxyx": "corners with the axes swapped",
    "yxhw": "a top left and a size with the axes swapped",
}


def box_formats(sample: Sample) -> Iterator[Candidate]:
    now = (sample.references, sample.detections)
    for side in (1, 0):
        boxes, name = sample.built.linked[side].boxes, SIDE_NAMES[side]
        used, listed = boxes.box_format, sample.options.lists.box_format
        if sample.given[side].box_format or (boxes.from_list and listed == used):
            continue
        written = _written(sample, side, now[side])
        # Swapping the axes of either side has the same effect, unless the references are scaled to their pictures.
        may_swap = name == "detection" or sample.built.linked[side].conversion.is_scaled
        for other in get_args(BoxFormat):
            is_swap = other.startswith("y") != used.startswith("y")
            if other == used or (is_swap and not may_swap):
                continue
            if (read := _reread(sample, side, now[side], written, other)) is None:
                continue
            message = (
                f"Almost nothing matches, but much does if the {name}s hold {_WORDS[other]} ({other}) rather than "
                f"{_WORDS[used]} ({used}). Set their box format: {as_options({f'{name}_box_format': other})}."
            )
            least = SOME if is_swap else FEW if other == "xyxy" else MANY if used == "xyxy" else SEVERAL
            yield Candidate(message, now, (now[0], read) if side else (read, now[1]), least, moves_boxes=True)


def score_first(sample: Sample) -> Iterator[Candidate]:
    """Six fields are YOLO's label, box and score. Other tools write the score before the box."""
    detections, given = sample.detections, sample.options.detections
    if sample.built.linked[1].boxes.source.format != "yolo" or given.box_format or given.units:
        return
    fields = np.vstack([_written(sample, 1, detections).reshape(4, -1), detections["score"].to_numpy()])
    if (read := _reread(sample, 1, detections, fields[1:].reshape(2, 2, -1), "cxcywh")) is not None:
        message = (
            "Almost nothing matches, but much does if the score comes before the box. Set detection_columns="
            "'label,score,cx,cy,w,h' (--detection-columns label,score,cx,cy,w,h) and detection_units='normalised' "
            "(--detection-units normalised)."
        )
        yield Candidate(message, (sample.references, detections), (sample.references, read), FEW)


def resized_frames(sample: Sample) -> Iterator[Candidate]:
    if sample.options.detections.units == "pixels":
        return
    references, detections = now = sample.references, sample.detections
    size = np.array(image_sizes(sample.dataset.images, detections["image_index"].to_numpy()))
    message = (
        "Almost nothing matches, but much does at another scale: the detections seem to be in the frame of a "
        "resized or padded picture. Scale their boxes back to each picture's own width and height."
    )
    written = corners_of(detections) / _scale(sample, 1, detections)
    for low, high in fitting.from_resized_frames(references, detections, written, size):
        yield Candidate(
            message, now, (references, with_corners(detections, low, high)), SOME, is_fitted=True, moves_boxes=True
        )


def poses(sample: Sample) -> Iterator[Candidate]:
    """Lines that could be poses stay polygons only if, as polygons, they fit far better."""
    lines = [side.boxes.source.boxes_if_poses for side in sample.built.linked]
    if not (doubtful := [side for side in (0, 1) if lines[side] is not None]):
        return
    now, as_poses = (sample.references, sample.detections), {}
    for side, boxes in enumerate(lines):
        if boxes is not None:
            centre, size = boxes.drop("is_outline")[now[side]["row"]].to_numpy().T.reshape(2, 2, -1) * _scale(
                sample, side, now[side]
            )
            as_poses[side] = with_corners(now[side], centre - size / 2, centre + size / 2)
    # Two sides that are misread alike still fit each other, so there the lines themselves must tell.
    are_outlines = all(boxes is not None and boxes["is_outline"].all() for boxes in lines)
    for sides in (chosen for count in ((1,) if are_outlines else (2, 1)) for chosen in combinations(doubtful, count)):
        message = (
            f"The lines of the {' and '.join(f'{SIDE_NAMES[side]}s' for side in sides)} may be keypoints or polygons. "
            f"Set {as_options({f'{SIDE_NAMES[side]}_format': POSES for side in sides})} to read the boxes before "
            f"the keypoints, or {POLYGONS!r} if they are polygons."
        )
        references, detections = (as_poses[side] if side in sides else now[side] for side in (0, 1))
        yield Candidate(message, now, (references, detections), 0, 1 / FAR_BETTER)


def _scale(sample: Sample, side: int, boxes: pl.DataFrame) -> Floats:
    """What each box's coordinates were multiplied by."""
    if not sample.built.linked[side].conversion.is_scaled:
        return np.ones((2, len(boxes)))
    return np.array(image_sizes(sample.dataset.images, boxes["image_index"].to_numpy()))


def _written(sample: Sample, side: int, boxes: pl.DataFrame) -> Floats:
    """The two pairs of numbers that the input holds for each box."""
    low, high = corners_of(boxes) / _scale(sample, side, boxes)
    used = sample.built.linked[side].boxes.box_format
    pairs = np.array([(low + high) / 2 if used == "cxcywh" else low, high if used in ("xyxy", "yxyx") else high - low])
    return pairs[:, ::-1] if used.startswith("y") else pairs


def _reread(
    sample: Sample, side: int, boxes: pl.DataFrame, written: Floats, box_format: BoxFormat
) -> pl.DataFrame | None:
    """None if a box would be inside out."""
    low, high, size = np.array(corners(written[0], written[1], box_format)) * _scale(sample, side, boxes)
    return None if (size < 0).any() else with_corners(boxes, low, high)
