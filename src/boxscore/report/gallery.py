"""Thumbnails with boxes on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from boxscore.charts.pictures import Size, data_url, extent, find_picture, stated_size
from boxscore.formats.source import CORNERS
from boxscore.metrics.thresholds import Threshold
from boxscore.report.results import Evaluation
from boxscore.report.words import class_name, counted, without_folders
from boxscore.text.numbers import figure

Corners = tuple[float, ...]
MOST_CARDS = 12
_MOST_BOXES, _MOST_CAPTIONS = 300, 8
_LONGEST_SIDE = 560


class Box(NamedTuple):
    corners: Corners
    kind: str  # tp, fp, fn, reference or detection.
    caption: str


@dataclass(frozen=True)
class Card:
    name: str
    text: str
    url: str | None
    aspect: float
    boxes: list[Box]  # In percent of the frame.
    captions: int  # How many of the last boxes show theirs. The others have it as a tooltip.


class Album:
    """Makes the cards of some images."""

    def __init__(self, evaluation: Evaluation, images: pl.Series, folder: Path | None) -> None:
        listed = evaluation.images
        rows = listed.filter(listed["image"].is_in(images.implode())).to_dicts()
        self._rows, self._folder = {row["image"]: row for row in rows}, folder
        self._names = dict(
            zip(self._rows, without_folders([row.get("file") or row["image"] for row in rows]), strict=True)
        )

    def card(self, image: Any, text: str, boxes: Sequence[Box], *, close_up: bool = False) -> Card:
        """The boxes that matter most come last, and so lie on top."""
        row = self._rows.get(image, {"image": image})
        picture = find_picture(self._folder, row)
        size = stated_size(row) or (picture.size if picture else None)
        width, height = extent((box.corners for box in boxes), size)
        across, down = picture.size if picture else size or (width, height)
        shares = [_within(box.corners, (0, 0, width, height)) for box in boxes]
        window = _around(shares, (across, down)) if close_up else (0, 0, 1, 1)
        if picture and close_up:
            left, top, right, bottom = (
                round(share * side) for share, side in zip(window, picture.size * 2, strict=True)
            )
            picture = picture.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
        placed = [
            box._replace(corners=tuple(round(100 * share, 2) for share in _within(corners, window)))
            for box, corners in zip(boxes, shares, strict=True)
        ]
        if len(placed) > _MOST_BOXES:
            text += f"; {_MOST_BOXES} of {len(placed):,} boxes drawn"
        aspect = across * (window[2] - window[0]) / (down * (window[3] - window[1]))
        captioned = sum(box.kind != "tp" for box in boxes)
        return Card(
            self._names.get(image) or without_folders([image])[0],
            text,
            data_url(picture, _LONGEST_SIDE) if picture else None,
            round(aspect, 3),
            placed[-_MOST_BOXES:],
            captioned if captioned <= _MOST_CAPTIONS else 0,
        )


def worst_cards(
    evaluation: Evaluation, worst: pl.DataFrame, threshold: Threshold, iou: float, folder: Path | None
) -> list[Card]:
    if worst.is_empty():
        return []
    album = Album(evaluation, worst["image"], folder)
    outcomes = judged_boxes(evaluation, worst["image"], threshold, iou)
    return [
        album.card(row["image"], outcome_counts(row), outcomes[row["image"]]) for row in worst.iter_rows(named=True)
    ]


def judged_boxes(evaluation: Evaluation, images: pl.Series, threshold: Threshold, iou: float) -> dict[Any, list[Box]]:
    """Each image's true positives, and then its misses and false positives."""
    known = images.filter(images.is_in(evaluation.images["image"].implode())).to_list()
    boxes: dict[Any, list[Box]] = {image: [] for image in images}
    if not known:
        return boxes
    outcomes = evaluation.subset(known).outcomes(threshold, iou).filter(pl.col("outcome").is_in(["tp", "fn", "fp"]))
    sides = [f"{side}_{corner}" for side in ("detection", "reference") for corner in CORNERS]
    rows = outcomes.select("image", "label", "outcome", "score", *sides).collect()
    for row in rows.sort(pl.col("outcome") != "tp", maintain_order=True).iter_rows(named=True):
        boxes[row["image"]].append(_box(row, "reference" if row["outcome"] == "fn" else "detection", row["outcome"]))
    return boxes


def suspect_cards(evaluation: Evaluation, suspects: pl.DataFrame, folder: Path | None) -> list[Card]:
    album, cards = Album(evaluation, suspects["image"], folder), []
    for row in suspects.iter_rows(named=True):
        boxes = [_box(row, "reference", "reference")] if row["suspicion"] != "missing" else []
        if row["detection_x1"] is not None and row["suspicion"] != "repeated":
            boxes.append(_box(row | {"label": _seen(row)}, "detection", "detection"))
        cards.append(album.card(row["image"], suspicion(row), boxes, close_up=True))
    return cards


def suspicion(row: Mapping[str, Any]) -> str:
    label, seen = class_name(row["label"]), class_name(_seen(row))
    return {
        "wrong_label": f"Labelled “{label}”, but detected as “{seen}”",
        "missing": f"Detected as “{seen}”, but not labelled",
        "repeated": f"Perhaps labelled “{label}” twice",
    }[row["suspicion"]]


def outcome_counts(row: Mapping[str, Any]) -> str:
    return f"{row['tp']:,} found, {row['fn']:,} missed, {counted(row['fp'], 'false positive')}"


def _seen(suspect: Mapping[str, Any]) -> Any:
    return suspect["label"] if suspect["suggested_label"] is None else suspect["suggested_label"]


def _box(row: Mapping[str, Any], side: str, kind: str) -> Box:
    score = f" {figure(row['score'], '.2f')}" if side == "detection" else ""
    return Box(tuple(row[f"{side}_{corner}"] for corner in CORNERS), kind, class_name(row["label"]) + score)


def _within(corners: Corners, window: Corners) -> Corners:
    """Corners as shares of a window, cut off at its edges."""
    shares = ((corners[at] - window[at % 2]) / (window[at % 2 + 2] - window[at % 2]) for at in range(4))
    return tuple(min(max(share, 0.0), 1.0) for share in shares)


def _around(boxes: Iterable[Corners], size: Size) -> Corners:
    """A window of about 4 by 3 with room around some boxes, all in shares of the image."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    spans = ((min(lefts), max(rights)), (min(tops), max(bottoms)))
    (wide, tall) = ((high - low) * side for (low, high), side in zip(spans, size, strict=True))
    height = max(tall * 1.7, wide * 1.7 * 3 / 4, min(size) / 20)
    lengths = (min(height * 4 / 3 / size[0], 1), min(height / size[1], 1))
    starts = [
        min(max((low + high - length) / 2, 0), 1 - length) for (low, high), length in zip(spans, lengths, strict=True)
    ]
    return (*starts, *(start + length for start, length in zip(starts, lengths, strict=True)))
