"""Apply the rules of a protocol that change the boxes themselves, before any matching."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from boxscore.errors import InputError
from boxscore.protocols import Protocol
from boxscore.tables.boxes import ALL_CLASSES
from boxscore.tables.dataset import Dataset


def adapt(dataset: Dataset, protocol: Protocol) -> Dataset:
    """Afterwards `crowd` marks only regions, and `ignore` only references that the protocol ignores."""
    if protocol.geometry == "inclusive" and not dataset.in_pixels:
        raise InputError(
            f"The {protocol.name} protocol counts whole pixels, and these boxes are normalised. Give images= "
            "(--images): a table with width and height, or the folder of pictures."
        )
    dataset = _drop_references(dataset, protocol)
    crowd, ignore = (dataset.references[name].to_numpy() for name in ("crowd", "ignore"))
    flags = [
        pl.Series("crowd", crowd & (protocol.crowd in ("absorb", "credit"))),
        pl.Series("ignore", (ignore & (protocol.ignore != "count")) | (crowd & (protocol.crowd == "ignore"))),
    ]
    dataset = dataset.replace(
        references=pl.DataFrame(dataset.references.to_dict() | {flag.name: flag for flag in flags})
    )
    if protocol.class_agnostic:
        return _as_one_class(dataset)
    return with_ancestors(dataset) if protocol.hierarchy and len(dataset.hierarchy) else dataset


def _drop_references(dataset: Dataset, protocol: Protocol) -> Dataset:
    rows = _kept_rows(dataset.references, protocol)
    return dataset if rows is None else dataset.with_references(rows)


def with_cap_raised(references: Iterable[pl.DataFrame], protocol: Protocol) -> Protocol:
    """Raise the cap to the most references in any image, as Ultralytics does. Each table holds whole images."""
    most = protocol.max_detections or 0
    for table in references:
        image = table["image_index"] if (rows := _kept_rows(table, protocol)) is None else table["image_index"][rows]
        most = max(most, int(np.bincount(image.to_numpy()).max(initial=0)))
    return protocol.replace(max_detections=most)


def _kept_rows(references: pl.DataFrame, protocol: Protocol) -> pl.Series | None:
    """None if the protocol keeps them all."""
    kept = []
    if protocol.crowd == "drop":
        kept.append(~pl.col("crowd"))
    if protocol.drop_empty == "both":
        kept.append(pl.col("area") > 0)
    if protocol.drop_repeats:
        kept.append(pl.struct("image_index", "class_index", "x1", "y1", "x2", "y2", "crowd").is_first_distinct())
    return references.select(pl.all_horizontal(kept).arg_true()).to_series() if kept else None


def _as_one_class(dataset: Dataset) -> Dataset:
    """Boxes go in order of class first, because that is how COCO's `useCats=0` breaks ties."""

    def by_class(boxes: pl.DataFrame) -> pl.Series:
        return boxes.select(pl.arg_sort_by("class_index", maintain_order=True)).to_series()

    def with_label(columns: pl.DataFrame, boxes: pl.DataFrame) -> pl.DataFrame:
        label = dataset.classes["label"].gather(boxes["class_index"])
        return pl.DataFrame(columns.to_dict() | {"own_label": label})

    dataset = dataset.with_references(by_class(dataset.references)).with_detections(by_class(dataset.detections))
    one_class = pl.col("class_index") * 0
    return dataset.replace(
        classes=pl.DataFrame({"label": [ALL_CLASSES], "id": [0]}),
        references=dataset.references.with_columns(one_class).rechunk(),
        detections=dataset.detections.with_columns(one_class, own_class="class_index").rechunk(),
        reference_columns=with_label(dataset.reference_columns, dataset.references),
        detection_columns=with_label(dataset.detection_columns, dataset.detections),
        image_labels=dataset.image_labels.with_columns(one_class),
    )


def with_ancestors(dataset: Dataset) -> Dataset:
    """A box or a present class holds for the class's ancestors, and an absent class for its descendants."""
    closure = dataset.hierarchy.unique()
    while True:
        step = closure.join(closure, left_on="parent_index", right_on="class_index")
        grown = pl.concat([closure, step.select("class_index", parent_index="parent_index_right")]).unique()
        if len(grown) == len(closure):
            break
        closure = grown
    if len(loop := closure.filter(pl.col("class_index") == pl.col("parent_index"))):
        raise InputError(
            f"In the hierarchy, {dataset.classes['label'][loop['class_index'].sort()[0]]!r} is its own ancestor."
        )

    def spread(table: pl.DataFrame, start: str, end: str) -> pl.DataFrame:
        steps = closure.select(class_index=start, target=end)
        return table.join(steps, on="class_index").with_columns(class_index="target").drop("target")

    same_box = ["image_index", "class_index", "x1", "y1", "x2", "y2", "crowd"]
    boxes = dataset.references.select(same_box).with_row_index()
    copies = spread(boxes, "class_index", "parent_index")
    # The official scripts write the copies into the file. An image that has all of them is expanded already.
    copies = copies.join(copies.join(boxes, on=same_box, how="anti"), on="image_index", how="semi")
    boxes = pl.concat([boxes, copies]).sort("index", "class_index")
    labels, absent = dataset.image_labels, pl.col("status") == "absent"
    upward = spread(labels.filter(~absent), "class_index", "parent_index")
    downward = spread(labels.filter(absent), "parent_index", "class_index")
    dataset = dataset.with_references(boxes["index"])
    return dataset.replace(
        references=dataset.references.with_columns(boxes["class_index"]).rechunk(),
        image_labels=pl.concat([labels, upward, downward]),
    )
