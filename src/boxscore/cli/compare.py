"""`boxscore compare`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from boxscore.basics.paths import local_path
from boxscore.cli.inputs import PLAIN_INPUTS, STANDARD_RULES, Inputs, Rules
from boxscore.cli.options import gate_limits, split, threshold_of
from boxscore.cli.outputs import OUTPUT, PLAIN_OUTPUTS, Outputs
from boxscore.cli.terminal import Outcome, Step, progress
from boxscore.errors import InputError, UnusedClassMapError

if TYPE_CHECKING:
    from boxscore.api.evaluation import Evaluation
    from boxscore.protocols import Protocol

_COMPARISON = Parameter(group="Comparison")


def compare(
    *paths: Path,
    by: Annotated[list[str] | None, _COMPARISON] = None,
    cluster: Annotated[list[str] | None, _COMPARISON] = None,
    resamples: Annotated[int, _COMPARISON] = 1000,
    seed: Annotated[int, _COMPARISON] = 0,
    confidence: Annotated[float, _COMPARISON] = 0.95,
    threshold: Annotated[str | None, _COMPARISON] = None,
    max_drop: Annotated[list[str] | None, OUTPUT] = None,
    rules: Rules = STANDARD_RULES,
    outputs: Outputs = PLAIN_OUTPUTS,
    inputs: Inputs = PLAIN_INPUTS,
) -> Outcome:
    """Compare models on the same references, with intervals and p-values.

    Parameters
    ----------
    paths
        REFERENCES OLD NEW, and perhaps more models. The first model is the baseline. A model is its detections
        or a saved run. If all are saved runs, leave out REFERENCES.
    by
        Also slice by these columns: label, size, or any of the images, classes or references.
    cluster
        A column of the images, such as the video, whose images are resampled together. By default, the videos that
        the input shows, or runs of neighbours that err alike. With image, each is resampled alone.
    resamples
        How often to resample: 1000 by default.
    seed
        The seed of the resamples: 0 by default.
    confidence
        The level of the intervals and of the gate on slices: 0.95 by default.
    threshold
        Also compare precision, recall and F1 at this score, or at those in a file of thresholds.
    max_drop
        Exit with status 1 if AP falls by more than this, overall or significantly in a slice: 0.01. For another
        metric, AP50=0.02, recall=0.02 or recall/person=0.05. May be repeated.
    """
    from boxscore.api.comparison import compare as compare_models
    from boxscore.api.evaluation import load
    from boxscore.cli.printout import ComparisonPrintout
    from boxscore.comparison import Bootstrap
    from boxscore.storage.saved import is_saved_run

    paths = tuple(map(local_path, paths))
    references, models = (None, paths) if paths and is_saved_run(paths[0]) else (paths[:1], paths[1:])
    if len(models) < 2:
        raise InputError("Give REFERENCES OLD NEW, or two saved runs.")
    if references is None:
        _check_only_runs(models, rules, inputs)
    deployed = threshold_of(threshold)
    Bootstrap(None, resamples, seed, confidence)
    outputs.check([*paths, *vars(inputs).values()])
    with progress() as step:
        step("Loading the saved runs")
        runs = {path: load(path) for path in models if is_saved_run(path)}
        protocol = rules.as_protocol() if references else runs[models[0]].protocol
        limits = gate_limits(max_drop, protocol, "--max-drop", has_threshold=deployed is not None)
        if references:
            runs |= _evaluated(
                references[0], [path for path in models if path not in runs], protocol, rules, inputs, step
            )
        step(f"Resampling {resamples:,} times")
        named = {name: runs[path] for name, path in zip(_names(models), models, strict=True)}
        result = compare_models(
            named, split(by), split(cluster) or None, resamples, seed, confidence=confidence, threshold=deployed
        )
        printout = ComparisonPrintout(result, limits)
        text = printout.written(outputs.style)
        if outputs.report:
            step("Writing the report")
            result.report(outputs.report, pictures=outputs.picture_folder(inputs.images))
    return Outcome(text, printout.failures())


def _check_only_runs(models: Sequence[Path], rules: Rules, inputs: Inputs) -> None:
    from boxscore.storage.saved import is_saved_run

    if others := [path for path in models if not is_saved_run(path)]:
        raise InputError(f"{others[0]} is no saved run. To compare detections, give the references first.")
    for given, default in ((rules, STANDARD_RULES), (inputs, PLAIN_INPUTS)):
        for name, value in vars(given).items():
            if value != getattr(default, name):
                raise InputError(f"--{name.replace('_', '-')} cannot change saved runs, which are evaluated already.")


def _evaluated(
    references: Path, models: Sequence[Path], protocol: "Protocol", rules: Rules, inputs: Inputs, step: Step
) -> dict[Path, "Evaluation"]:
    if not models:
        raise InputError(f"All the models are saved runs, which hold their references. Leave out {references}.")
    truth = inputs.read_references(references, step)
    evaluations, unused = {}, []
    for path in dict.fromkeys(models):
        try:
            evaluations[path] = inputs.evaluate(truth, path, protocol, step, max_detections=rules.max_detections)
        except UnusedClassMapError as error:
            unused.append(error)
            unmapped = dataclasses.replace(inputs, class_map=None)
            evaluations[path] = unmapped.evaluate(truth, path, protocol, step, max_detections=rules.max_detections)
    if len(unused) == len(evaluations):
        raise unused[0]
    return evaluations


def _names(models: Sequence[Path]) -> list[str]:
    """The shortest names that tell the models apart."""
    namings = (
        [path.name if path.is_dir() else path.stem for path in models],
        *(
            ["/".join(path.parts[-depth:]) for path in models]
            for depth in range(1, max(len(path.parts) for path in models) + 1)
        ),
        [f"{path.name} ({place})" for place, path in enumerate(models, start=1)],
    )
    return next(names for names in namings if all(names) and len(set(names)) == len(names))
