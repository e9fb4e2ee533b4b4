"""`boxscore evaluate`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from boxscore.cli.inputs import PLAIN_INPUTS, STANDARD_RULES, Inputs, Rules
from boxscore.cli.options import gate_limits, split, threshold_of
from boxscore.cli.outputs import OUTPUT, PLAIN_OUTPUTS, Outputs
from boxscore.cli.terminal import Outcome, progress

_SCALE = Parameter(group="Beyond memory")


def evaluate(
    references: Path,
    detections: Path,
    /,
    *,
    rules: Rules = STANDARD_RULES,
    threshold: Annotated[str | None, OUTPUT] = None,
    by: Annotated[list[str] | None, OUTPUT] = None,
    fail_under: Annotated[list[str] | None, OUTPUT] = None,
    save: Annotated[Path | None, OUTPUT] = None,
    part_size: Annotated[int | None, _SCALE] = None,
    scheduler: Annotated[str | None, _SCALE] = None,
    outputs: Outputs = PLAIN_OUTPUTS,
    inputs: Inputs = PLAIN_INPUTS,
) -> Outcome:
    """Match detections to references, and print the summary and each class's figures.

    Parameters
    ----------
    references
        The true boxes: a file, a folder or a quoted pattern.
    detections
        The predicted boxes, likewise.
    threshold
        Also count TP, FP and FN at this score, at IoU 0.5 or else the lowest --iou. A file of thresholds will do too.
    by
        Also slice by these columns: label, size, or any of the images, classes or references.
    fail_under
        Exit with status 1 if a metric of the summary is lower, or undefined: AP=0.4. May be repeated. With
        --threshold, also precision, recall and f1. For one class, recall/person=0.8.
    save
        Write the run to this folder as Parquet. A run that goes by parts resumes from there.
    part_size
        Go by parts of about so many boxes. Parquet too large for memory does so unasked.
    scheduler
        The address of a Dask scheduler, whose workers evaluate the parts. They must see the inputs and --save.
    """
    from boxscore.cli.printout import EvaluationPrintout
    from boxscore.storage.partitioned.workers import connected

    protocol = rules.as_protocol()
    deployed = threshold_of(threshold)
    floors = gate_limits(fail_under, protocol, "--fail-under", has_threshold=deployed is not None)
    outputs.check([references, detections, save, *vars(inputs).values()])
    with progress() as step, connected(scheduler) if scheduler else nullcontext() as client:
        evaluation = inputs.evaluate(
            references,
            detections,
            protocol,
            step,
            max_detections=rules.max_detections,
            save=save,
            part_size=part_size,
            client=client,
        )
        step("Computing the metrics")
        printout = EvaluationPrintout(evaluation, deployed, protocol.counting_limit, split(by), floors)
        text = printout.written(outputs.style)
        if outputs.report:
            step("Writing the report")
            pictures = outputs.picture_folder(inputs.images)
            evaluation.report(outputs.report, pictures=pictures, threshold=deployed, by=split(by) or None)
    return Outcome(text, printout.failures())
