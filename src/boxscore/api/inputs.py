"""`evaluate`: from whatever the user has to an `Evaluation`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from boxscore import formats
from boxscore.api.evaluation import Evaluation
from boxscore.api.pipeline import Columns, Given, run_of
from boxscore.basics.forks import refuse_if_forked
from boxscore.basics.paths import local_path
from boxscore.formats.layouts import with_its_format
from boxscore.formats.source import BoxFormat, Source, Units
from boxscore.formats.text import other_encoding
from boxscore.protocols import AreaRange, Protocol
from boxscore.storage.folder import check_folder
from boxscore.storage.partitioned.run import Parts
from boxscore.storage.partitioned.workers import Progress, Workers
from boxscore.tables import Options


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
    class_map: Mapping[Any, Any] | None = None,
    image_labels: Any = None,
    hierarchy: Any = None,
    subset: bool = False,
    image_columns: Columns = None,
    encoding: str | None = None,
    box_format: BoxFormat | None = None,
    class_offset: int | None = None,
    class_positions: bool | None = None,
    coco_ids: bool | None = None,
    reference_format: str | None = None,
    reference_columns: Columns = None,
    reference_box_format: BoxFormat | None = None,
    reference_units: Units | None = None,
    detection_format: str | None = None,
    detection_columns: Columns = None,
    detection_box_format: BoxFormat | None = None,
    detection_units: Units | None = None,
    detection_origin: int | None = None,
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
        class_map: Rename, merge or drop classes, on both sides: {"couch": "sofa", "tv": None}.
        image_labels: The classes verified in each image, for Open Images.
        hierarchy: The class hierarchy, for Open Images.
        subset: Leave out the boxes of images that are not listed, rather than refuse them.
        image_columns: The columns that name an image together, such as ["camera", "frame"].
        encoding: That of the text files that are not Unicode, such as "cp1252".
        box_format: How a list column is written: "xyxy", "xywh", "cxcywh", "yxyx" or "yxhw".
        class_offset: A number to add to the detections' class ids.
        class_positions: The detections' class ids are places in the references' list of classes.
        coco_ids: The detections' class ids are COCO's, from 1 to 90, and stand for the classes 0 to 79.
        reference_format: The file format, where the path does not tell it. Likewise `detection_format`.
        reference_columns: The fields of text without a header, such as "label,x1,y1,x2,y2". Likewise
            `detection_columns`.
        reference_box_format: Overrides what the file's format or column names say. Likewise
            `detection_box_format`.
        reference_units: "pixels" or "normalised", overriding the format. Likewise `detection_units`.
        detection_origin: 1 if the detections count pixels from 1 and the references from 0. 0 leaves them.
        save: A folder for the run. One that goes by parts is written there as it goes, and resumes from there.
        part_size: Go by parts of about so many boxes. Parquet too large for memory does so unasked.
        client: A Dask client, whose workers evaluate the parts. They must see the inputs and `save`.
        progress: Called with the present step's name, its tasks done, and their number: 0 if it has no parts.

    Raises:
        InputError: An input cannot be used. The message names the file, the row and the cause.

    Example:
        >>> ev = evaluate("data/watermelons/references.csv", "data/watermelons/detections.csv")
        >>> round(ev.metrics["AP50"], 3)
        0.832
        >>> ev.counts(threshold=0.6).select("tp", "fp", "fn").collect().row(0)
        (2, 3, 1)
    """
    refuse_if_forked()
    changes = {"iou_limits": iou, "max_detections": max_detections, "sizes": sizes, "class_agnostic": class_agnostic}
    rules = protocol if isinstance(protocol, Protocol) else Protocol.named(protocol)
    if changes := {name: value for name, value in changes.items() if value is not None}:
        rules = rules.replace(**changes)
    folder = None if save is None else local_path(save)
    if folder is not None:
        check_folder(folder)
    sides = (
        Given(references, reference_format, reference_columns),
        Given(detections, detection_format, detection_columns),
    )
    with other_encoding(encoding):
        options = Options(
            images=None if images is None else formats.read_images(images),
            classes=None if classes is None else formats.read_classes(classes),
            image_labels=None if image_labels is None else formats.read_table(image_labels, "image labels"),
            hierarchy=None if hierarchy is None else formats.read_hierarchy(hierarchy),
            cap_grows=max_detections is None and rules.has_growing_cap,
        ).with_keywords(
            subset=subset,
            class_map=class_map,
            image_columns=image_columns,
            box_format=box_format,
            class_offset=class_offset,
            class_positions=class_positions,
            coco_ids=coco_ids,
            reference_box_format=reference_box_format,
            reference_units=reference_units,
            detection_box_format=detection_box_format,
            detection_units=detection_units,
            detection_origin=detection_origin,
        )
        evaluation = Evaluation(
            run := run_of(sides, rules, options, workers := Workers(client, progress), part_size, folder)
        )
    if folder is not None and not isinstance(run, Parts):  # A run by parts is there already.
        workers.announce("Saving the run")
        evaluation.save(folder)
    return evaluation


def read_references(
    path: Any, *, format: str | None = None, columns: Columns = None, encoding: str | None = None
) -> Source:
    """Read references once, to evaluate several sets of detections against them.

    The result has `boxes`, and `images` and `classes` if the format lists them.
    """
    with other_encoding(encoding):
        return with_its_format(formats.read_boxes(path, "references", format, columns))


def read_detections(
    path: Any,
    references: Source | None = None,
    *,
    format: str | None = None,
    columns: Columns = None,
    encoding: str | None = None,
) -> Source:
    """Read detections. The references' class names help with formats that put them in file names."""
    with other_encoding(encoding):
        return with_its_format(formats.read_boxes(path, "detections", format, columns, references))
