"""Check that evaluations can be compared, and find each one's images and references in the others."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Integers
from boxscore.engine.run import Run
from boxscore.errors import InputError, listing
from boxscore.matching.scopes import comparable
from boxscore.metrics.slices import Slicing
from boxscore.metrics.thresholds import Threshold
from boxscore.tables import Dataset
from boxscore.tables.groups import By, by_entries
from boxscore.tables.ids import UNKNOWN, positions, spelled, union

EachThreshold = Threshold | Mapping[str, Threshold] | Sequence[Threshold]
_FACTS = ("x1", "y1", "x2", "y2", "area", "crowd", "ignore")
_ROUNDING = 1e-6  # The same box may have come through float32, or through another format's arithmetic.


class Model:
    """One run, with the places of its images and classes in the lists that all models share."""

    def __init__(self, name: str, run: Run, images: pl.Series, labels: pl.Series) -> None:
        self.name, self.run, self.matcher = name, run, run.whole()
        self.dataset = self.matcher.dataset
        self.image_place = positions(self.dataset.images["image"], images)
        self.class_place = positions(self.dataset.classes["label"], labels)

    def slicing(self, by: By) -> Slicing:
        return Slicing.of(self.run, by)

    def placed(self, table: pl.DataFrame) -> pl.DataFrame:
        """Swap a table's `image_index` and `class_index` for places in the lists that all models share."""
        return table.with_columns(
            pl.Series("image_index", self.image_place).gather(table["image_index"]),
            pl.Series("class_index", self.class_place).gather(table["class_index"]),
        )

    def reference_order(self, *also: pl.Series) -> Integers:
        """The references in an order that does not depend on the order of the input."""
        table = self.placed(self.dataset.references).select("image_index", "class_index", *_FACTS)
        table = table.hstack([column.alias(str(place)) for place, column in enumerate(also)])
        return table.select(pl.arg_sort_by(table.columns, maintain_order=True)).to_series().to_numpy()


class Models:
    """The evaluations of a comparison. The first is the baseline."""

    def __init__(self, runs: Mapping[str, Run]) -> None:
        first, *others = (run.lists for run in runs.values())
        self.images, self.labels = first.images["image"], first.classes["label"]
        for other in others:
            self.images = union(self.images, other.images["image"])
            self.labels = _extended(self.labels, other.classes["label"])
        self.all = [Model(name, run, self.images, self.labels) for name, run in runs.items()]
        self.baseline, *self.others = self.all
        # By model: for each of the baseline's references, the model's own row of it.
        self.reference_rows = {self.baseline.name: np.arange(len(self.baseline.dataset.references))}
        order = self.baseline.reference_order() if others else None
        for model in self.others:
            _check_protocols(self.baseline, model)
            _check_images(self.baseline, model)
            _check_images(model, self.baseline)
            rows = self.reference_rows[model.name] = np.empty_like(self.reference_rows[self.baseline.name])
            _check_counts(self.baseline, model)
            rows[order] = model.reference_order()
            _check_references(self.baseline, model, rows)
            _check_verification(self.baseline, model)

    def each_threshold(self, threshold: Any) -> Sequence[Threshold]:
        """From one threshold for all models, or one for each by name or in a list."""
        names = [model.name for model in self.all]
        if isinstance(threshold, Sequence) and not isinstance(threshold, str):
            if len(threshold) != len(names):
                raise InputError(f"A list of thresholds needs one for each of {listing(names)}, not {len(threshold)}.")
            return threshold
        if not isinstance(threshold, Mapping) or not (named := set(threshold) & set(names)):
            return [threshold] * len(names)
        if named <= set(spelled(self.labels)):
            if set(threshold) == set(names):
                raise InputError(
                    f"{listing(names)} are both models and classes. Give a list of thresholds, one a model."
                )
            return [threshold] * len(names)
        if set(threshold) != set(names):
            raise InputError(f"Thresholds by model need exactly the keys {listing(names)}, not {listing(threshold)}.")
        return [threshold[name] for name in names]

    def check_columns(self, by: By) -> None:
        for entry in by_entries(by):
            for name in [entry] if isinstance(entry, str) else entry.meta.root_names():
                self.check_column(name)

    def check_column(self, name: str) -> None:
        """Refuse to slice or cluster by a column on which the evaluations disagree."""
        for model in self.others if name not in ("image", "label") else []:
            ours, theirs = _column(self.baseline, name), _column(model, name)
            if len(ours) != len(theirs) or not all(map(pl.Series.equals, ours, theirs)):
                lacking = [each.name for each, column in ((self.baseline, ours), (model, theirs)) if not column]
                cause = f"{lacking[0]!r} has no column {name!r}" if lacking else f"their column {name!r} differs"
                raise _refusal(self.baseline, model, f"{cause}. Evaluate both with the same images and references.")


def _extended(labels: pl.Series, more: pl.Series) -> pl.Series:
    """The baseline's classes keep their order, and those that only another model has follow."""
    if (new := more.filter(positions(more, labels) == UNKNOWN)).is_empty():
        return labels
    return pl.concat([labels, new] if labels.dtype == new.dtype else [spelled(labels), spelled(new)])


def _refusal(first: Model, second: Model, cause: str) -> InputError:
    return InputError(f"Cannot compare {first.name!r} with {second.name!r}: {cause}")


def _check_protocols(first: Model, second: Model) -> None:
    ours, theirs = first.matcher.protocol, second.matcher.protocol
    if ours.replace(name=theirs.name) != theirs:
        names = [field.name for field in fields(ours) if getattr(ours, field.name) != getattr(theirs, field.name)]
        raise _refusal(first, second, f"their protocols, {ours} and {theirs}, differ in {listing(names)}.")
    if first.dataset.in_pixels != second.dataset.in_pixels:
        raise _refusal(first, second, "the boxes of one are in pixels, and those of the other are normalised.")


def _check_images(model: Model, other: Model) -> None:
    """Without a list of images, a model's detections may name images that nothing else does. Those are no fault."""
    extra = ~np.isin(model.image_place, other.image_place)
    if not (_has_list(model.dataset) or _has_list(other.dataset)):
        extra &= _has_boxes(model.dataset, "references") | ~_has_boxes(model.dataset, "detections")
    if extra.any():
        names = listing(model.dataset.images["image"].filter(extra), 3)
        raise _refusal(model, other, f"{other.name!r} lacks {extra.sum():,} of the images of {model.name!r} ({names}).")


def _has_list(dataset: Dataset) -> bool:
    has_metadata = bool(set(dataset.images.columns) - {"image", "width", "height"})
    return has_metadata and (dataset.reading is None or dataset.reading.images_are_listed)


def _has_boxes(dataset: Dataset, side: str) -> Flags:
    return np.bincount(getattr(dataset, side)["image_index"].to_numpy(), minlength=len(dataset.images)) > 0


def _check_counts(first: Model, second: Model) -> None:
    ours, theirs = (len(each.dataset.references) for each in (first, second))
    if ours != theirs:
        raise _refusal(first, second, f"their references differ: one has {ours:,} and the other {theirs:,}.")


def _check_references(first: Model, second: Model, rows: Integers) -> None:
    ours, theirs = first.placed(first.dataset.references), second.placed(second.dataset.references)[rows]
    for name, word in ({"image_index": "image", "class_index": "label"} | {name: name for name in _FACTS}).items():
        mine, yours = ours[name].to_numpy(), theirs[name].to_numpy()
        same = np.isclose(mine, yours, _ROUNDING, _ROUNDING) if name in _FACTS else mine == yours
        if not same.all():
            row = int(same.argmin())
            examples = f"{_described(first, row, word)} against {_described(second, int(rows[row]), word)}"
            raise _refusal(first, second, f"their references differ in {word}: {examples}.")


def _described(model: Model, row: int, fact: str) -> str:
    dataset = model.dataset
    box = dataset.references.row(row, named=True)
    image, label = dataset.images["image"][box["image_index"]], dataset.classes["label"][box["class_index"]]
    return f"{label!r} in image {image!r}" + (f" with {fact} {box[fact]}" if fact in box else "")


def _check_verification(first: Model, second: Model) -> None:
    if first.matcher.protocol.verified_only:
        ours, theirs = (each.placed(each.dataset.image_labels).unique().sort(pl.all()) for each in (first, second))
        if not ours.equals(theirs):
            raise _refusal(first, second, "the classes verified in each image differ.")
    reads_frequency = any(metric.frequency for metric in first.matcher.protocol.metrics)
    if reads_frequency and _frequencies(first) != _frequencies(second):
        raise _refusal(first, second, "their classes differ in frequency.")


def _frequencies(model: Model) -> dict[int, object]:
    listed = model.dataset.classes.get_column("frequency", default=None)
    return {} if listed is None else {int(at): each for at, each in zip(model.class_place, listed, strict=True) if each}


def _column(model: Model, name: str) -> list[pl.Series]:
    """A column of the images, references or classes, in a form that does not depend on the model's lists and order."""
    dataset, found = model.dataset, []
    if name in dataset.images.columns:
        values = comparable(dataset.images[name].alias("value"))
        table = pl.DataFrame({"place": model.image_place, "value": values})
        found += table.drop_nulls().sort("place").get_columns()
    if name in dataset.reference_columns.columns:
        values = comparable(dataset.reference_columns[name].alias("value"))
        found.append(values.gather(model.reference_order(values)))
    if not found and name in dataset.classes.columns:
        table = pl.DataFrame({"place": model.class_place, "value": comparable(dataset.classes[name])})
        found += table.drop_nulls().sort("place").get_columns()
    return found
