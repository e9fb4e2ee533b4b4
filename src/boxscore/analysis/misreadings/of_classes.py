"""Other readings of which class a detection has."""

import dataclasses
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from boxscore.analysis.misreadings import fitting
from boxscore.analysis.misreadings.candidate import FEW, SEVERAL, Candidate, Sides
from boxscore.analysis.misreadings.sample import Sample, most_confident, top
from boxscore.errors import InputError, as_options
from boxscore.tables.class_lists import are_numbers, has_names
from boxscore.tables.classes import COCO_IDS, ClassJoin
from boxscore.tables.ids import UNKNOWN, positions


def dialects(sample: Sample) -> Iterator[Candidate]:
    """A dialect is taken if it fits clearly better. One that is as likely and fits about as well is a doubt."""
    for changes, is_as_likely in sample.built.classes.dialects:
        other = sample.built.join_classes(dataclasses.replace(sample.options, **changes))
        now, instead = _with_classes(sample, other)
        yield Candidate("", now, instead, 1 if is_as_likely else FEW, 2, changes=changes)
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


def numberings(sample: Sample) -> Iterator[Candidate]:
    """A wrong numbering may get the common classes right, so one that explains stray classes is always tried."""
    join, keys = sample.built.classes, sample.built.linked[1].boxes.labels.distinct
    ids = keys["label"]
    if sample.options.numbering_is_set or not ("id" in keys or are_numbers(ids)):
        return
    others: list[tuple[dict[str, Any], str]] = []
    if join.by == "name" and join.strays and join.is_declared:
        others.append(({"class_offset": 0}, "also join the classes whose names differ"))
    if sample.little_matches or (join.strays and join.is_declared):
        others += [({"class_offset": step}, "are shifted against the references'") for step in (1, -1)]
        for first in (0, 1):
            cause = f"count the references' classes from {first}, with an offset from their ids"
            others.append(({"class_positions": True, "class_offset": -first}, cause))
    if UNKNOWN not in positions(ids, COCO_IDS) and UNKNOWN in positions(join.classes["id"], COCO_IDS):
        others += [({"coco_ids": True, "class_offset": first}, "are COCO's, with gaps") for first in (0, 1)]
    for changes, cause in others:
        with suppress(InputError):
            other = sample.built.join_classes(dataclasses.replace(sample.options, **changes))
            if other.strays < join.strays or sample.little_matches or "coco_ids" in changes:
                message = f"Far more boxes match if the detections' class ids {cause}. Set {as_options(changes)}."
                yield Candidate(message, *_with_classes(sample, other), FEW if other.strays < join.strays else SEVERAL)


def other_list(sample: Sample) -> Iterator[Candidate]:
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
    yield Candidate(message, now, (references, instead), SEVERAL, is_fitted=True)


def _with_classes(sample: Sample, other: ClassJoin) -> tuple[Sides, Sides]:
    """Only the detections whose class changes can tell two readings apart."""
    join, references = sample.built.classes, sample.references
    # The two lists share the classes that have references. A spare last place takes those that the class map drops.
    here, index = np.full(len(other.classes) + 1, UNKNOWN), np.full(len(join.classes) + 1, UNKNOWN)
    here[np.minimum(other.places[0], len(other.classes))] = join.places[0]
    index[np.minimum(join.places[1], len(join.classes))] = here.take(other.places[1], mode="clip")
    new = pl.lit(pl.Series(index)).gather(pl.col("class_index"))
    changed = sample.all_detections.with_columns(new=new).filter(pl.col("new") != pl.col("class_index"))
    at_stake = references["class_index"].is_in(pl.concat([changed["class_index"], changed["new"]]).implode()).sum()
    changed = top(changed, most_confident(int(at_stake)))
    return (references, changed), (references, changed.filter(pl.col("new") != UNKNOWN).with_columns(class_index="new"))
