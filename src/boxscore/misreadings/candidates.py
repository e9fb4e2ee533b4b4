"""The other readings that an input could have. `CANDIDATES`, at the end, is the table of them all."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl

from boxscore.arrays import Floats, Integers, flagged
from boxscore.errors import InputError
from boxscore.formats.files import POLYGONS, POSES
from boxscore.formats.source import BoxFormat
from boxscore.formats.text import as_integers
from boxscore.misreadings import fitting
from boxscore.misreadings.fitting import corners_of, with_corners
from boxscore.misreadings.sample import FAR_BETTER, Sample, most_confident, top
from boxscore.tables.boxes import corners
from boxscore.tables.class_lists import are_numbers, has_names
from boxscore.tables.classes import COCO_IDS, ClassJoin
from boxscore.tables.ids import UNKNOWN, first_rows, followed, positions, spelled
from boxscore.tables.image_lists import as_option
from boxscore.tables.units import image_sizes

Sides = tuple[pl.DataFrame, pl.DataFrame]  # References and detections.

SIDE_NAMES = ("reference", "detection")
# A reading needs fewer matches when something else speaks for it, such as corners that are all in order.
_FEW, _SOME, _SEVERAL, _MANY = 3, 5, 8, 20
_WORDS = {
    "xyxy": "corners",
    "xywh": "a top left and a size",
    "cxcywh": "a centre and a size",
    "yxyx": "corners with the axes swapped",
    "yxhw": "a top left and a size with the axes swapped",
}


class Candidate(NamedTuple):
    """A reading is borne out if it makes `least` matches, and fits `margin` times as well as the present one."""

    message: str
    now: Sides
    instead: Sides
    least: int
    margin: float = FAR_BETTER
    is_fitted: bool = False  # It is the best of many, so it must do well, and gives way to a plain reading.
    moves_boxes: bool = False  # `instead` has the same rows as `now`, with other corners.
    changes: dict[str, Any] | None = None  # For a dialect: the options under which it is taken unasked.


def _box_formats(sample: Sample) -> Iterator[Candidate]:
    now = (sample.references, sample.detections)
    for side in (1, 0):
        boxes, name = sample.built.linked[side].boxes, SIDE_NAMES[side]
        used, listed = boxes.box_format, sample.options.lists.box_format
        if (sample.options.references, sample.options.detections)[side].box_format or (
            boxes.from_list and listed == used
        ):
            continue
        is_scaled = sample.built.linked[side].conversion.is_scaled  # Else swapping either side has the same effect.
        for other in get_args(BoxFormat):
            is_swap = other.startswith("y") != used.startswith("y")
            read = _reread(sample, side, now[side], _written(sample, side, now[side]), other)
            if other == used or read is None or (is_swap and not (side or is_scaled)):
                continue
            message = (
                f"Almost nothing matches, but much does if the {name}s hold {_WORDS[other]} ({other}) rather than "
                f"{_WORDS[used]} ({used}). Set their box format: {name}_box_format={other!r} "
                f"(--{name}-box-format {other})."
            )
            least = _SOME if is_swap else _FEW if other == "xyxy" else _MANY if used == "xyxy" else _SEVERAL
            yield Candidate(message, now, (now[0], read) if side else (read, now[1]), least, moves_boxes=True)


def _score_first(sample: Sample) -> Iterator[Candidate]:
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
        yield Candidate(message, (sample.references, detections), (sample.references, read), _FEW)


def _resized_frames(sample: Sample) -> Iterator[Candidate]:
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
            message, now, (references, with_corners(detections, low, high)), _SOME, is_fitted=True, moves_boxes=True
        )


def _poses(sample: Sample) -> Iterator[Candidate]:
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


def _class_dialects(sample: Sample) -> Iterator[Candidate]:
    """A dialect is taken if it fits clearly better. One that is as likely and fits about as well is a doubt."""
    for changes, is_as_likely in sample.built.classes.dialects:
        other = sample.built.join_classes(dataclasses.replace(sample.options, **changes))
        now, instead = _with_classes(sample, other)
        yield Candidate("", now, instead, 1 if is_as_likely else _FEW, 2, changes=changes)
        if "classes_by" in changes:
            message = (
                "The classes are named by digits, so the detections' could be names or ids, and the boxes do not "
                f"tell. If they are ids, set {as_options({'class_offset': 0})}. If names, call their column class_name."
            )
        else:
            message = (
                "Ultralytics has numbered classes in several ways, and the boxes do not tell which this is. Set "
                f"{as_options({'class_offset': -1})} if the ids count from 1, {as_options({'class_offset': 0})} if "
                f"from 0, or {as_options({'coco_ids': True})} if they are COCO's."
            )
        if is_as_likely:
            yield Candidate(message, now, instead, 1, 0.5)


def _class_numberings(sample: Sample) -> Iterator[Candidate]:
    """A wrong numbering may get the common classes right, so one that explains stray classes is always tried."""
    join, ids = sample.built.classes, sample.built.linked[1].boxes.labels.distinct["label"]
    keys = sample.built.linked[1].boxes.labels.distinct
    if sample.options.numbering_is_set or not ("id" in keys or are_numbers(ids)):
        return
    numberings: list[tuple[dict[str, Any], str]] = []
    if join.by == "name" and join.strays and join.is_declared:
        numberings.append(({"class_offset": 0}, "also join the classes whose names differ"))
    if sample.little_matches or (join.strays and join.is_declared):
        numberings += [({"class_offset": step}, "are shifted against the references'") for step in (1, -1)]
        for first in (0, 1):
            cause = f"count the references' classes from {first}, with an offset from their ids"
            numberings.append(({"class_positions": True, "class_offset": -first}, cause))
    if UNKNOWN not in positions(ids, COCO_IDS) and UNKNOWN in positions(join.classes["id"], COCO_IDS):
        numberings += [({"coco_ids": True, "class_offset": first}, "are COCO's, with gaps") for first in (0, 1)]
    for changes, cause in numberings:
        with suppress(InputError):
            other = sample.built.join_classes(dataclasses.replace(sample.options, **changes))
            if other.strays < join.strays or sample.little_matches or "coco_ids" in changes:
                message = f"Far more boxes match if the detections' class ids {cause}. Set {as_options(changes)}."
                yield Candidate(
                    message, *_with_classes(sample, other), _FEW if other.strays < join.strays else _SEVERAL
                )


def _other_class_list(sample: Sample) -> Iterator[Candidate]:
    references, detections = now = sample.references, sample.detections
    if sample.options.numbering_is_set or not (moved := fitting.classes_that_fit(*now)):
        return
    found, true = (sample.dataset.classes["label"][index] for index in next(iter(moved.items())))
    advice = "Renumber one side."
    if sample.built.classes.by != "name" and has_names(sample.dataset.classes) and sample.options.classes is None:
        advice = "Give the list that numbers the detections' classes as classes= (--classes)."
    message = (
        "Almost nothing matches, although the boxes fit: the two sides seem to number their classes differently. "
        f"Detections read as {found!r} lie on references of {true!r}. {advice}"
    )
    instead = detections.with_columns(pl.col("class_index").replace(moved))
    yield Candidate(message, now, (references, instead), _SEVERAL, is_fitted=True)


def _other_image_keys(sample: Sample) -> Iterator[Candidate]:
    """Neighbouring frames of a video are alike, so a reading that the inputs allow need not be far better."""
    for rival in sample.built.images.rivals:
        message = (
            f"More boxes match if the detections' image ids are joined by {rival.by} rather than by "
            f"{sample.built.images.by}, which gives other images. Set {rival.option}."
        )
        yield Candidate(message, *_on_images(sample, rival.images), _FEW, 1.25)


def _fewer_image_columns(sample: Sample) -> Iterator[Candidate]:
    """A column that was taken for a camera or a file may be about each box, and split every image."""
    sides, index = [side.boxes.images for side in sample.built.linked], np.arange(len(sample.dataset.images))
    if min(len(keys.columns) for keys in sides) == 1:
        return
    places = np.concatenate(sample.built.images.places)
    names = pl.concat([spelled(keys.distinct["image"]) for keys in sides]).filter(places != UNKNOWN)
    places = places[places != UNKNOWN]
    index[places] = places.take(first_rows(names.to_frame()))
    if (is_moved := index != np.arange(len(index))).any():
        is_merged = flagged(index[is_moved], len(index)).take(index)
        detections = sample.detections_on(is_merged)
        is_sampled = flagged(index.take(detections["image_index"].to_numpy()), len(index)).take(index)
        now = pl.concat(sample.references_on(is_sampled)), detections
        merged = pl.lit(pl.Series("image_index", index, pl.UInt32)).gather(pl.col("image_index"))
        main = sides[0].columns["image"]
        message = f"Far more boxes match if {main!r} alone names an image. Set {as_option([main])}."
        yield Candidate(message, now, (now[0].with_columns(merged), now[1].with_columns(merged)), _FEW, 2)


def _image_numberings(sample: Sample) -> Iterator[Candidate]:
    images, listed = sample.dataset.images, sample.built.linked[0].boxes.source.images
    ids, here = as_integers(images["image"]), np.arange(len(images))
    numbers = ids.cast(pl.Int64, strict=False) if ids.dtype.is_integer() else pl.Series(here)
    moves = {f"are {word} by one": positions(numbers + step, numbers) for word, step in (("low", 1), ("high", -1))}
    orders: dict[str, Integers] = {"in order of id": np.flatnonzero(~sample.built.images.is_new)}
    if listed is not None:
        orders["in the order of the references' list"] = positions(listed["image"], images["image"])
    if "file" in images and images["file"].dtype == pl.String:
        orders["in order of file name"] = images["file"].arg_sort(nulls_last=True).to_numpy()
    for words, order in orders.items() if ids.dtype.is_integer() else ():
        for first in (0, 1):
            moves[f"count from {first} {words}"] = followed(positions(numbers - first, pl.Series(here)), order)
    for _, (words, move) in {move.tobytes(): (words, move) for words, move in reversed(moves.items())}.items():
        message = (
            "Almost nothing matches, but the detections fit other images: the two sides seem to number their "
            f"images differently, as if the detections' image ids {words}. Give each image one id on both sides."
        )
        now, instead = _on_images(sample, move)
        yield Candidate(message, now, instead, _SOME, is_fitted=True)
        if words.endswith("by one"):  # Two slips together hide each other.
            for each in (*_box_formats(moved := sample.with_boxes(*instead)), *_resized_frames(moved)):
                yield each._replace(
                    message=f"{message} The boxes seem misread too.", now=now, least=_SEVERAL, is_fitted=True
                )


def _other_images(sample: Sample) -> Iterator[Candidate]:
    """Where much matches, only the images that one side alone has can be each other under two names."""
    join, count = sample.built.images, len(sample.dataset.images)
    ours, theirs = np.ones((2, count), dtype=bool)
    if not sample.little_matches:
        true, found = (flagged(places[places != UNKNOWN], count) for places in join.places)
        if not (join.is_new.any() and (theirs := true & ~found).any()):
            return
        # A name like the others is a picture without objects. In a video, it also looks like its neighbours.
        if (names := sample.dataset.images["image"]).dtype != pl.String:
            return
        patterns = names.str.replace_all("[0-9]+", "0")
        ours = join.is_new & ~patterns.is_in(patterns.filter(true & found).implode()).to_numpy()
    if not ours.any():
        return
    probes = fitting.probes(sample.detections_on(ours))
    fits = fitting.images_that_fit(sample.references_on(theirs), probes) if len(probes) else {}
    fits = {found: true for found, true in fits.items() if found != true}
    if 2 * len(fits) <= probes["image_index"].n_unique():
        return
    found, true = (sample.dataset.images["image"][index] for index in next(iter(fits.items())))
    message = (
        f"Detections fit other images than their own: those of {found!r} lie on the references of {true!r}. The two "
        "sides seem to name or number their images differently. Give each image one name on both sides."
    )
    references = pl.concat(sample.references_on(flagged(np.array([*fits, *fits.values()]), count)))
    instead = probes.with_columns(pl.col("image_index").replace(fits))
    yield Candidate(message, (references, probes), (references, instead), max(_FEW, len(probes) // 2), is_fitted=True)


def as_options(options: dict[str, Any]) -> str:
    keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
    flags = (
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}" if value == -1 else f" {value}")
        for name, value in options.items()
    )
    return f"{keywords} ({' '.join(flags)})"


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


def _with_classes(sample: Sample, other: ClassJoin) -> tuple[Sides, Sides]:
    """Only the detections whose class changes can tell two readings apart."""
    join, references = sample.built.classes, sample.references
    here = np.full(len(other.classes), UNKNOWN)  # The two lists share the classes that have references.
    here[other.places[0]] = join.places[0]
    index = np.full(len(join.classes), UNKNOWN)
    index[join.places[1]] = here.take(other.places[1])
    new = pl.lit(pl.Series(index)).gather(pl.col("class_index"))
    changed = sample.all_detections.with_columns(new=new).filter(pl.col("new") != pl.col("class_index"))
    at_stake = references["class_index"].is_in(pl.concat([changed["class_index"], changed["new"]]).implode()).sum()
    changed = top(changed, most_confident(int(at_stake)))
    return (references, changed), (references, changed.filter(pl.col("new") != UNKNOWN).with_columns(class_index="new"))


def _on_images(sample: Sample, move: Integers) -> tuple[Sides, Sides]:
    """The detections that `move` takes to another image, where they are and where they would be."""
    detections = sample.detections_on((move != np.arange(len(move))) & (move != UNKNOWN))
    here = detections["image_index"].to_numpy()
    references = pl.concat(sample.references_on(flagged(np.append(here, move.take(here)), len(move))))
    instead = detections.with_columns(image_index=pl.Series(move.take(here), dtype=pl.UInt32))
    return (references, detections), (references, instead)


class Entry(NamedTuple):
    about: str  # "boxes", "classes" or "images".
    readings: Callable[[Sample], Iterator[Candidate]]
    only_if_little_matches: bool
    ignores_classes: bool = False


CANDIDATES = (
    Entry("boxes", _poses, False),
    Entry("boxes", _box_formats, True, ignores_classes=True),
    Entry("boxes", _score_first, True, ignores_classes=True),
    Entry("boxes", _resized_frames, True, ignores_classes=True),
    Entry("classes", _class_dialects, False),
    Entry("classes", _class_numberings, False),
    Entry("classes", _other_class_list, True),
    Entry("images", _other_image_keys, False),
    Entry("images", _fewer_image_columns, False),
    Entry("images", _image_numberings, True, ignores_classes=True),
    Entry("images", _other_images, False),
)
