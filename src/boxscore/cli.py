"""The `boxscore` command. It imports the engine only once it has work, so that `--help` is quick."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from cyclopts import App, CycloptsError, Parameter

from boxscore.errors import InputError

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from rich.status import Status

BAD_INPUT = 2
Number = TypeVar("Number", int, float)
BoxFormat = Literal["xyxy", "xywh", "cxcywh"]
Units = Literal["pixels", "normalised"]
_RULES, _OUTPUT, _INPUT = (Parameter(group=name) for name in ("Evaluation", "Output", "Reading the inputs"))

app = App(
    name="boxscore", help="Evaluate object detectors.", default_parameter=Parameter(negative=(), show_default=False)
)


@app.command
def evaluate(
    references: Path,
    detections: Path,
    /,
    *,
    protocol: Annotated[str, _RULES] = "standard",
    iou: Annotated[list[str] | None, _RULES] = None,
    max_detections: Annotated[int | None, _RULES] = None,
    class_agnostic: Annotated[bool, _RULES] = False,
    threshold: Annotated[float | None, _OUTPUT] = None,
    by: Annotated[list[str] | None, _OUTPUT] = None,
    json: Annotated[bool, _OUTPUT] = False,
    save: Annotated[Path | None, _OUTPUT] = None,
    images: Annotated[Path | None, _INPUT] = None,
    classes: Annotated[Path | None, _INPUT] = None,
    image_labels: Annotated[Path | None, _INPUT] = None,
    hierarchy: Annotated[Path | None, _INPUT] = None,
    subset: Annotated[bool, _INPUT] = False,
    box_format: Annotated[BoxFormat | None, _INPUT] = None,
    class_offset: Annotated[int | None, _INPUT] = None,
    class_positions: Annotated[bool | None, _INPUT] = None,
    reference_format: Annotated[str | None, _INPUT] = None,
    reference_columns: Annotated[str | None, _INPUT] = None,
    reference_box_format: Annotated[BoxFormat | None, _INPUT] = None,
    reference_units: Annotated[Units | None, _INPUT] = None,
    detection_format: Annotated[str | None, _INPUT] = None,
    detection_columns: Annotated[str | None, _INPUT] = None,
    detection_box_format: Annotated[BoxFormat | None, _INPUT] = None,
    detection_units: Annotated[Units | None, _INPUT] = None,
) -> None:
    """Match detections to references, and print the summary and each class's figures.

    Parameters
    ----------
    references
        The true boxes: a file, a folder or a quoted pattern.
    detections
        The predicted boxes, likewise.
    protocol
        standard (the default), coco, lvis, voc2007, voc2012, openimages, ultralytics or ultralytics-8.3.
    iou
        IoU limits in place of the protocol's: 0.5 or 0.3,0.5,0.7.
    max_detections
        A cap on detections in place of the protocol's.
    class_agnostic
        Treat all classes as one.
    threshold
        Also count TP, FP and FN at this score, at the first --iou or else 0.5.
    by
        Also slice by these columns: label, size, or any of the images or references.
    json
        Print one JSON object and nothing else.
    save
        Write the run to this folder as Parquet.
    images
        A table of images with sizes or metadata, or a folder of pictures.
    classes
        The name of each class id: a names file, a data.yaml or a table.
    image_labels
        The classes verified in each image, for Open Images.
    hierarchy
        The class hierarchy, for Open Images.
    subset
        Leave out the boxes of images that are not listed.
    box_format
        How a list column is written.
    class_offset
        A number to add to the detections' class ids.
    class_positions
        The detections' class ids are places in the list of classes.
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
    """
    from boxscore import api, printout

    limits = None if iou is None else _numbers(iou, float, "--iou takes numbers from 0 to 1, such as 0.5 or 0.3,0.5")
    with _progress() as status:

        def step(text: str) -> None:
            if status:
                status.update(text)

        step("Reading the references")
        truth = api.read_references(references, format=reference_format, columns=reference_columns)
        step("Reading the detections")
        found = api.read_detections(detections, truth, format=detection_format, columns=detection_columns)
        step(f"Matching {len(found.boxes):,} detections to {len(truth.boxes):,} references")
        evaluation = api.evaluate(
            truth,
            found,
            images,
            protocol,
            limits,
            max_detections=max_detections,
            class_agnostic=class_agnostic or None,
            classes=classes,
            image_labels=image_labels,
            hierarchy=hierarchy,
            subset=subset,
            box_format=box_format,
            class_offset=class_offset,
            class_positions=class_positions,
            reference_box_format=reference_box_format,
            reference_units=reference_units,
            detection_box_format=detection_box_format,
            detection_units=detection_units,
        )
        del truth, found  # The unchecked boxes take as much memory again.
        step("Computing the metrics")
        results = printout.Printout(evaluation, threshold, limits[0] if limits else 0.5, _split(by or []))
        text = results.as_json() if json else results.as_text()
        if save:
            step("Saving the run")
            evaluation.save(save)
    print(text)


@app.command
def rank(
    ranking: Path,
    /,
    *,
    judgements: Path | None = None,
    by: list[str] | None = None,
    k: list[str] | None = None,
    interpolation: Literal["all-point", "11-point", "101-point"] | None = None,
    ties: Literal["together", "document"] = "together",
    score: str | None = None,
    relevant: str | None = None,
    document: str | None = None,
    json: bool = False,
) -> None:
    """Print the AP of a classifier's scores, or the MAP of retrieved documents.

    Parameters
    ----------
    ranking
        Scored items in CSV or Parquet, or a TREC run.
    judgements
        What is relevant, retrieved or not: a table or TREC qrels.
    by
        The columns to group by. By default, the query if there is one.
    k
        Also give precision, recall and AP at these ranks: 10 or 5,10,100.
    interpolation
        By default, AP is uninterpolated.
    ties
        Equal scores enter together (the default), or by falling document name as in trec_eval.
    score
        The column of scores.
    relevant
        The column that says what is relevant.
    document
        The column that names an item.
    json
        Print one JSON object and nothing else.
    """
    from boxscore.ranking.printout import printout

    cuts = _numbers(k or [], int, "--k takes whole numbers, such as 10 or 5,10")
    with _progress():
        text = printout(
            ranking,
            _split(by or []),
            cuts,
            interpolation,
            json,
            judgements=judgements,
            ties=ties,
            score=score,
            relevant=relevant,
            document=document,
        )
    print(text)


def _split(values: list[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",")]


def _numbers(values: list[str], kind: type[Number], advice: str) -> list[Number]:
    try:
        return [kind(value) for value in _split(values)]
    except ValueError:
        raise InputError(f"{advice}, not {','.join(values)!r}.") from None


def _progress() -> "AbstractContextManager[Status | None]":
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console

    return Console(stderr=True).status("Working")


def main(arguments: list[str] | None = None) -> int:
    """Return the exit status: 0 when done, 2 for bad input or usage."""
    stdout: Any = sys.stdout
    stdout.reconfigure(errors="backslashreplace")  # A class name must not crash a terminal that cannot show it.
    try:
        app(arguments, exit_on_error=False, result_action="return_none")
    except CycloptsError:  # Already reported.
        return BAD_INPUT
    except InputError as error:
        from boxscore.display import printable

        print("boxscore:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return BAD_INPUT
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        sys.stdout = None
    return 0
