"""What a reader of a summary should know about how it came about."""

import math
from collections.abc import Iterator

from boxscore.engine.run import Run
from boxscore.errors import listing
from boxscore.metrics.oddities import count_detections, count_oddities, usual_cap
from boxscore.metrics.slices import Slicing
from boxscore.metrics.summary import summary

_ENOUGH_SCORES, _HIGH_THRESHOLD = 10, 0.2
_SET_ASIDE = {
    "unverified_class": "their class is neither boxed nor verified in their image",
    "empty_box": "they have no area",
}


def notes(run: Run, headline: tuple[str, float | None]) -> list[str]:
    counts = run.counted(count_detections).group_by("class_index").sum().sort("class_index")
    totals = {column.name: int(column.sum()) for column in counts}
    found = [_about_cap(run, totals["beyond_cap"], *headline)]
    found += [
        f"{totals[reason]:,} detections are not judged: {why}."
        for reason, why in _SET_ASIDE.items()
        if totals.get(reason)
    ]
    without_references = Slicing.of(run, "label").table.filter(references=0)["class_index"]
    unscored = run.lists.classes["label"].gather(
        without_references.filter(counts["detections"].gather(without_references) > 0)
    )
    if len(unscored):
        found.append(
            f"Detected classes left out of AP for lack of references: {len(unscored):,} ({listing(unscored, 5)})."
        )
    if not run.lists.in_pixels and any(metric.size for metric in run.protocol.metrics):
        found.append("The size metrics are undefined: the boxes are normalised, and the image sizes unknown.")
    if (reading := run.as_read.reading) and reading.unused_in_class_map:
        found.append(f"The class map names classes that are not here: {listing(reading.unused_in_class_map, 5)}.")
    return [note for note in (*found, *_oddities(run)) if note]


def _oddities(run: Run) -> Iterator[str]:
    """What is true of the files, but seldom meant."""
    parts, detections = run.counted(count_oddities), run.box_counts[1]
    total, lowest, highest = parts.sum().row(0, named=True), min(parts["lowest"]), max(parts["highest"])
    undetected, labelled = total["undetected_images"], total["labelled_images"]
    if detections and undetected >= max(labelled / 5, 2):
        yield (
            f"{undetected:,} of the {labelled:,} images with references have no detections, so all their objects "
            "count as missed. Was the model run on them?"
        )
    if total["repeats"]:
        yield f"Detections that repeat another exactly, in image, class, box and score: {total['repeats']:,}."
    if detections >= _ENOUGH_SCORES and _HIGH_THRESHOLD <= lowest < highest <= 1:
        yield (
            f"No score is below {math.floor(lowest * 100 + 1e-4) / 100:g}. If the detections were cut at a threshold, "
            "AP is lower than the model's: published figures keep scores down to about 0.001."
        )
    if total["copies"] >= max(0.9 * detections, 2):
        copies = f"{total['copies']:,} of the {detections:,} detections"
        yield f"{copies} are equal to a reference. Were they made from the labels?"
    if total["placeholder_areas"]:
        yield (
            f"References that count as small because their area is 0 or 1, though their box is not: "
            f"{total['placeholder_areas']:,}. The official tool does the same; the standard protocol measures the box."
        )


def _about_cap(run: Run, beyond: int, name: str, value: float | None) -> str | None:
    """Say what the protocol's cap changed, or what COCO's would have."""
    protocol, cap = run.protocol, usual_cap(run.protocol)
    if value is None or not beyond:
        return None
    other = protocol.replace(max_detections=None if protocol.max_detections else cap, summary=protocol.summary[:1])
    figure = summary(Slicing.of(run.under(other), None)).collect().row(0)[0]
    if figure == value:
        return None
    digits = next((digits for digits in range(3, 9) if f"{figure:.{digits}f}" != f"{value:.{digits}f}"), 9)
    rule = f"cap of {cap} detections per {protocol.cap_per}"
    if protocol.max_detections:
        return f"The {rule} left out {beyond:,}; without it, {name} would be {figure:.{digits}f}."
    return f"COCO's {rule} would leave out {beyond:,} and make {name} {figure:.{digits}f}."
