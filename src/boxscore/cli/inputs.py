"""The options that say how to read and match boxes, which `evaluate` and `compare` share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

from boxscore.cli.options import class_map_of, numbers
from boxscore.cli.terminal import Step

if TYPE_CHECKING:
    from boxscore.api.evaluation import Evaluation
    from boxscore.formats.source import Source
    from boxscore.protocols import Protocol

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx", "yxhw"]
Units = Literal["pixels", "normalised"]


@Parameter(name="*", group="Evaluation")
@dataclass(frozen=True, kw_only=True)
class Rules:
    """How boxes are matched.

    Parameters
    ----------
    protocol
        standard (the default), coco, lvis, voc2007, voc2012, openimages, ultralytics or ultralytics-8.3.
    iou
        IoU limits in place of the protocol's: 0.5 or 0.3,0.5,0.7.
    max_detections
        A cap on detections in place of the protocol's.
    class_agnostic
        Treat all classes as one.
    """

    protocol: str = "standard"
    iou: list[str] | None = None
    max_detections: int | None = None
    class_agnostic: bool = False

    @property
    def limits(self) -> list[float] | None:
        advice = "--iou takes numbers from 0 to 1, such as 0.5 or 0.3,0.5"
        return None if self.iou is None else numbers(self.iou, float, advice)

    def as_protocol(self) -> "Protocol":
        from boxscore.protocols import Protocol

        changes = {
            "iou_limits": self.limits,
            "max_detections": self.max_detections,
            "class_agnostic": self.class_agnostic or None,
        }
        given = {name: value for name, value in changes.items() if value is not None}
        return Protocol.named(self.protocol).replace(**given)


@Parameter(name="*", group="Reading the inputs")
@dataclass(frozen=True, kw_only=True)
class Inputs:
    """How files are read. Each field is a keyword of `boxscore.evaluate`.

    Parameters
    ----------
    images
        A table of images with sizes or metadata, or a folder of pictures.
    classes
        The name of each class id: a names file, a data.yaml or a table.
    class_map
        Rename, merge or drop classes on both sides: couch=sofa,tv= or a YAML or JSON file.
    image_labels
        The classes verified in each image, for Open Images.
    hierarchy
        The class hierarchy, for Open Images.
    subset
        Leave out the boxes of images that are not listed.
    image_columns
        The columns that name an image together: camera,frame.
    encoding
        That of the text files that are not Unicode: cp1252.
    box_format
        How a list column is written.
    class_offset
        A number to add to the detections' class ids.
    class_positions
        The detections' class ids are places in the list of classes.
    coco_ids
        The detections' class ids are COCO's, from 1 to 90, and stand for the classes 0 to 79.
    reference_format
        coco, jsonl, parquet, csv, xml, yolo, data-yaml or voc-results, where the path does not tell.
    reference_columns
        The fields of text without a header: label,x1,y1,x2,y2.
    reference_box_format
        Overrides what the format or the column names say.
    reference_units
        Overrides what the format says.
    detection_format
        As for the references.
    detection_columns
        As for the references: label,score,x1,y1,x2,y2.
    detection_box_format
        As for the references.
    detection_units
        As for the references.
    detection_origin
        1 if the detections count pixels from 1 and the references from 0. 0 leaves them.
    """

    images: Path | None = None
    classes: Path | None = None
    class_map: list[str] | None = None
    image_labels: Path | None = None
    hierarchy: Path | None = None
    subset: bool = False
    image_columns: str | None = None
    encoding: str | None = None
    box_format: BoxFormat | None = None
    class_offset: int | None = None
    class_positions: bool | None = None
    coco_ids: bool | None = None
    reference_format: str | None = None
    reference_columns: str | None = None
    reference_box_format: BoxFormat | None = None
    reference_units: Units | None = None
    detection_format: str | None = None
    detection_columns: str | None = None
    detection_box_format: BoxFormat | None = None
    detection_units: Units | None = None
    detection_origin: int | None = None

    def read_references(self, path: Path, step: Step) -> "Source":
        from boxscore.api.inputs import read_references

        step("Reading the references")
        return read_references(
            path, format=self.reference_format, columns=self.reference_columns, encoding=self.encoding
        )

    def evaluate(
        self, truth: "Source | Path", path: Path, protocol: "Protocol", step: Step, **more: Any
    ) -> "Evaluation":
        from boxscore.api.inputs import evaluate

        options: dict[str, Any] = asdict(self) | {"class_map": class_map_of(self.class_map)}
        return evaluate(truth, path, protocol=protocol, progress=step, **options, **more)


STANDARD_RULES, PLAIN_INPUTS = Rules(), Inputs()
