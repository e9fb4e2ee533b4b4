"""What a reader of a summary should know about how it came about."""

import numpy as np

from boxscore.errors import listing
from boxscore.matching import Matcher, Scope
from boxscore.metrics.summaries import summary
from boxscore.protocols import PROTOCOLS
from boxscore.tables import Dataset

_SET_ASIDE = {
    "unverified_class": "their class is neither boxed nor verified in their image",
    "empty_box": "they have no area",
}


def notes(original: Dataset, matcher: Matcher, headline: tuple[str, float | None]) -> list[str]:
    dataset, found = matcher.dataset, [_about_cap(original, matcher, *headline)]
    for reason, why in _SET_ASIDE.items():
        if count := np.count_nonzero(matcher.ranking.set_aside.get(reason, [])):
            found.append(f"{count:,} detections are not judged: {why}.")
    classes = len(dataset.classes)
    detected = np.bincount(dataset.detections["class_index"].to_numpy(), minlength=classes) > 0
    counted = dataset.references["class_index"].to_numpy()[matcher.counted(Scope())]
    if len(unscored := dataset.classes["label"].filter(detected & (np.bincount(counted, minlength=classes) == 0))):
        found.append(
            f"Detected classes left out of AP for lack of references: {len(unscored):,} ({listing(unscored, 5)})."
        )
    if not dataset.in_pixels and any(metric.size for metric in matcher.protocol.metrics):
        found.append("The size metrics are undefined: the boxes are normalised, and the image sizes unknown.")
    return [note for note in found if note]


def _about_cap(original: Dataset, matcher: Matcher, name: str, value: float | None) -> str | None:
    """Say what the protocol's cap changed or, if it has none, what COCO's would have."""
    protocol, coco_cap = matcher.protocol, PROTOCOLS["coco"].max_detections
    cap = protocol.max_detections or coco_cap or 0
    if value is None or not (beyond := np.count_nonzero(matcher.ranking.depth >= cap)):
        return None
    other = protocol.replace(max_detections=None if protocol.max_detections else cap, summary=protocol.summary[:1])
    figure = summary(Matcher(original, other), None).collect().row(0)[0]
    if figure == value:
        return None
    digits = next((digits for digits in range(3, 9) if f"{figure:.{digits}f}" != f"{value:.{digits}f}"), 9)
    rule = f"cap of {cap} detections per {protocol.cap_per}"
    if protocol.max_detections:
        return f"The {rule} left out {beyond:,}; without it, {name} would be {figure:.{digits}f}."
    return f"COCO's {rule} would leave out {beyond:,} and make {name} {figure:.{digits}f}."
