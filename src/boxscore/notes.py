"""What a reader of a summary should know about how it came about."""

from boxscore.errors import listing
from boxscore.matching import Run
from boxscore.metrics.census import count_detections, usual_cap
from boxscore.metrics.slices import Slicing
from boxscore.metrics.summaries import summary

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
    return [note for note in found if note]


def _about_cap(run: Run, beyond: int, name: str, value: float | None) -> str | None:
    """Say what the protocol's cap changed, or what COCO's would have."""
    protocol, cap = run.protocol, usual_cap(run.protocol)
    if value is None or not beyond:
        return None
    other = protocol.replace(max_detections=None if protocol.max_detections else cap, summary=protocol.summary[:1])
    figure = summary(run.under(other), None).collect().row(0)[0]
    if figure == value:
        return None
    digits = next((digits for digits in range(3, 9) if f"{figure:.{digits}f}" != f"{value:.{digits}f}"), 9)
    rule = f"cap of {cap} detections per {protocol.cap_per}"
    if protocol.max_detections:
        return f"The {rule} left out {beyond:,}; without it, {name} would be {figure:.{digits}f}."
    return f"COCO's {rule} would leave out {beyond:,} and make {name} {figure:.{digits}f}."
