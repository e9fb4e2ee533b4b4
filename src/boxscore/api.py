"""`evaluate`: from whatever the user has to an `Evaluation`."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from boxscore import formats, storage
from boxscore.errors import InputError, checked_count
from boxscore.evaluation import Evaluation
from boxscore.formats.source import BoxFormat, Source, Units
from boxscore.matching import Matcher, Run
from boxscore.metrics.summaries import match_for_summary
from boxscore.misreadings import Misreading, find_misreading
from boxscore.parts.choice import is_too_large, usual_part_size
from boxscore.parts.chunks import MOST_ROWS, ParquetFiles
from boxscore.parts.workers import Progress, Workers
from boxscore.protocols import AreaRange, Protocol
from boxscore.tables import Options, Side, build_dataset

Columns = str | Sequence[str] | None


def evaluate(
    references: Any,
    detections: Any,
    images: Any = None,
    protocol: str | Protocol = "standard",
    iou: float | Iterable[float] | None = None,
    *,
    max_detections: int | None = None,
    sizes: Mapping[str, AreaRange] | None = None,
    class_agnostic: bool | None = None,
    classes: Any = None,
    image_labels: Any = None,
    hierarchy: Any = None,
    subset: bool = False,
    box_format: BoxFormat | None = None,
    class_offset: int | None = None,
    class_positions: bool | None = None,
    reference_format: str | None = None,
    reference_columns: Columns = None,
    reference_box_format: BoxFormat | None = None,
    reference_units: Units | None = None,
    detection_format: str | None = None,
    detection_columns: Columns = None,
    detection_box_format: BoxFormat | None = None,
    detection_units: Units | None = None,
    save: str | os.PathLike[str] | None = None,
    part_size: int | None = None,
    client: Any = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Check the tables and match detections to references.

    Each table is a path, a Polars DataFrame or LazyFrame, a pandas frame or an Arrow table.

    Args:
        references: One row a true box: `image`, `label` and a box; perhaps `crowd`, `ignore` and `area`.
        detections: One row a predicted box: `image`, `label`, `score` and a box.
        images: One row an image, with sizes or metadata to slice by; or a folder of pictures.
        protocol: A protocol's name, or a `Protocol`.
        iou: One or more IoU limits, in place of the protocol's.
        max_detections: A cap on detections, in place of the protocol's.
        sizes: Area ranges by name, in place of COCO's small, medium and large.
        class_agnostic: Treat all classes as one.
        classes: The name of each class id: a list, a mapping, a table, a names file or a data.yaml.
        image_labels: The classes verified in each image, for Open Images.
        hierarchy: The class hierarchy, for Open Images.
        subset: Leave out the boxes of images that are not listed, rather than refuse them.
        box_format: How a list column is written: "xyxy", "xywh" or "cxcywh".
        class_offset: A number to add to the detections' class ids.
        class_positions: The detections' class ids are places in the references' list of classes.
        reference_format: The file format, where the path does not tell it. Likewise `detection_format`.
        reference_columns: The fields of text without a header, such as "label,x1,y1,x2,y2". Likewise
            `detection_columns`.
        reference_box_format: Overrides what the file's format or column names say. Likewise
            `detection_box_format`.
        reference_units: "pixels" or "normalised", overriding the format. Likewise `detection_units`.
        save: A folder for the run. One that goes by parts is written there as it goes, and resumes from there.
        part_size: Go by parts of about so many boxes. Parquet too large for memory does so unasked.
        client: A Dask client, whose workers evaluate the parts. They must see the inputs and `save`.
        progress: Called with the present step's name, its tasks done, and their number: 0 if it has no parts.

    Raises:
        InputError: An input cannot be used. The message names the file, the row and the cause.
    """
    changes = {"iou_limits": iou, "max_detections": max_detections, "sizes": sizes, "class_agnostic": class_agnostic}
    rules = protocol if isinstance(protocol, Protocol) else Protocol.named(protocol)
    if changes := {name: value for name, value in changes.items() if value is not None}:
        rules = rules.replace(**changes)
    if save is not None:  # A folder that will not do is refused before the work.
        storage.prepare(Path(save).expanduser())
    options = Options(
        images=None if images is None else formats.read_images(images),
        classes=None if classes is None else formats.read_classes(classes),
        image_labels=None if image_labels is None else formats.read_table(image_labels, "image labels"),
        hierarchy=None if hierarchy is None else formats.read_hierarchy(hierarchy),
        subset=subset,
        lists=Side(box_format),
        references=Side(reference_box_format, reference_units),
        detections=Side(detection_box_format, detection_units),
        class_offset=class_offset,
        class_positions=class_positions,
    )
    sides = (
        _Given(references, reference_format, reference_columns),
        _Given(detections, detection_format, detection_columns),
    )
    files, workers = [side.as_parquet() for side in sides], Workers(client, progress)
    if part_size is None and client is None and not is_too_large(files):
        evaluation = _read_rightly(partial(_in_memory, _read(sides, [None, None], workers), rules, workers), options)
        if save is not None:
            workers.announce("Saving the run")
            evaluation.save(save)
        return evaluation

    from boxscore.parts.planning import Request
    from boxscore.parts.writing import evaluate_parts

    size = usual_part_size(files) if part_size is None else checked_count("part_size", part_size, MOST_ROWS)
    return _read_rightly(
        partial(evaluate_parts, Request(_read(sides, files, workers), rules, size, workers), save), options
    )


def read_references(path: Any, *, format: str | None = None, columns: Columns = None) -> Source:
    """Read references once, to evaluate several sets of detections against them.

    The result has `boxes`, and `images` and `classes` if the format lists them.
    """
    return formats.read_boxes(path, "references", format, columns)


def read_detections(
    path: Any, references: Source | None = None, *, format: str | None = None, columns: Columns = None
) -> Source:
    """Read detections. The references' class names help with formats that put them in file names."""
    return formats.read_boxes(path, "detections", format, columns, references)


class _Given(NamedTuple):
    boxes: Any
    format: str | None
    columns: Columns

    def as_parquet(self) -> ParquetFiles | None:
        return None if self.columns else ParquetFiles.at(self.boxes, self.format)


def _read(sides: Sequence[_Given], on_disk: Sequence[ParquetFiles | None], workers: Workers) -> list[Any]:
    """Each side as a `Source`, unless it stays on disk."""
    workers.announce("Reading the references")
    truth = on_disk[0] or read_references(sides[0].boxes, format=sides[0].format, columns=sides[0].columns)
    workers.announce("Reading the detections")
    named = truth if isinstance(truth, Source) else None
    return [
        truth,
        on_disk[1] or read_detections(sides[1].boxes, named, format=sides[1].format, columns=sides[1].columns),
    ]


def _in_memory(sources: Sequence[Source], protocol: Protocol, workers: Workers, options: Options) -> Run | Misreading:
    references, detections = sources
    workers.announce(f"Matching {len(detections.boxes):,} detections to {len(references.boxes):,} references")
    built = build_dataset(references, detections, options)._replace(linked=[])
    matcher = Matcher(built.dataset, protocol)
    match_for_summary(matcher)
    return find_misreading(matcher, built, options) or Run(matcher)


def _read_rightly(attempt: Callable[[Options], Run | Misreading], options: Options) -> Evaluation:
    if isinstance(result := attempt(options), Run):
        return Evaluation(result)
    if result.class_offset is None:
        raise InputError(result.message)
    return _read_rightly(attempt, dataclasses.replace(options, class_offset=result.class_offset))
