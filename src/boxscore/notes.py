"""What a reader of a summary should know about how it came about."""

from collections import Counter

import numpy as np

from boxscore.arrays import Integers
from boxscore.errors import listing
from boxscore.matching import Matcher, Run
from boxscore.metrics.slices import Slicing
from boxscore.metrics.summaries import summary
from boxscore.protocols import PROTOCOLS, Protocol

_SET_ASIDE = {
    "unverified_class": "their class is neither boxed nor verified in their image",
    "empty_box": "they have no area",
}


def notes(run: Run, headline: tuple[str, float | None]) -> list[str]:
    reasons, detected = zip(*run.each(_about_detections), strict=True)
    counts = sum(reasons, Counter[str]())
    found = [_about_cap(run, counts["beyond_cap"], *headline)]
    found += [
        f"{counts[reason]:,} detections are not judged: {why}." for reason, why in _SET_ASIDE.items() if counts[reason]
    ]
    without_references = Slicing.of(run, "label").table.filter(references=0)["class_index"].to_numpy()
    unscored = run.lists.classes["label"].gather(
        without_references[np.sum(detected, axis=0).take(without_references) > 0]
    )
    if len(unscored):
        found.append(
            f"Detected classes left out of AP for lack of references: {len(unscored):,} ({listing(unscored, 5)})."
        )
    if not run.lists.in_pixels and any(metric.size for metric in run.protocol.metrics):
        found.append("The size metrics are undefined: the boxes are normalised, and the image sizes unknown.")
    return [note for note in found if note]


def _cap(protocol: Protocol) -> int:
    """The protocol's cap or, if it has none, COCO's."""
    return protocol.max_detections or PROTOCOLS["coco"].max_detections or 0


def _about_detections(matcher: Matcher) -> tuple[Counter[str], Integers]:
    """How many are set aside for each reason or lie beyond the cap, and how many each class has."""
    ranking = matcher.ranking
    flags = ranking.set_aside | {"beyond_cap": ranking.depth >= _cap(matcher.protocol)}
    counts = Counter({reason: int(np.count_nonzero(each)) for reason, each in flags.items()})
    return counts, np.bincount(ranking.class_index, minlength=len(matcher.dataset.classes))


def _about_cap(run: Run, beyond: int, name: str, value: float | None) -> str | None:
    """Say what the protocol's cap changed, or what COCO's would have."""
    protocol, cap = run.protocol, _cap(run.protocol)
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
