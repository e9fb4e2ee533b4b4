"""`boxscore evaluate`."""

from pathlib import Path
from typing import Annotated

from boxscore.cli.inputs import PLAIN_INPUTS, STANDARD_RULES, Inputs, Rules
from boxscore.cli.options import gate_limits, split
from boxscore.cli.outputs import OUTPUT, PLAIN_OUTPUTS, Outputs, check_save
from boxscore.cli.terminal import Outcome, progress


def evaluate(
    references: Path,
    detections: Path,
    /,
    *,
    rules: Rules = STANDARD_RULES,
    threshold: Annotated[float | None, OUTPUT] = None,
    by: Annotated[list[str] | None, OUTPUT] = None,
    fail_under: Annotated[list[str] | None, OUTPUT] = None,
    save: Annotated[Path | None, OUTPUT] = None,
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
        Also count TP, FP and FN at this score, at the first --iou or else 0.5.
    by
        Also slice by these columns: label, size, or any of the images or references.
    fail_under
        Exit with status 1 if a metric of the summary is lower, or undefined: AP=0.4. May be repeated.
    save
        Write the run to this folder as Parquet.
    """
    from boxscore.printout import EvaluationPrintout

    protocol = rules.as_protocol()
    floors = gate_limits(fail_under, protocol, "--fail-under")
    outputs.check([references, detections, save, *vars(inputs).values()])
    check_save(save)
    with progress() as step:
        evaluation = inputs.evaluate(inputs.read_references(references, step), detections, protocol, step)
        step("Computing the metrics")
        printout = EvaluationPrintout(evaluation, threshold, (rules.limits or [0.5])[0], split(by), floors)
        text = printout.written(outputs.style)
        if save:
            step("Saving the run")
            evaluation.save(save)
        if outputs.report:
            step("Writing the report")
            pictures = outputs.picture_folder(inputs.images)
            evaluation.report(outputs.report, pictures=pictures, threshold=threshold, by=split(by) or None)
    return Outcome(text, printout.failures())
