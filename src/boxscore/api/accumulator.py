"""Gather a validation loop's batches, and evaluate them at the end."""

import inspect
from collections import defaultdict
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from boxscore.api.evaluation import Evaluation
from boxscore.api.inputs import evaluate
from boxscore.basics.arrays import expand
from boxscore.basics.forks import refuse_if_forked
from boxscore.errors import InputError, listing, one_or_many
from boxscore.formats.json_records import BOX_COLUMNS
from boxscore.formats.rotation import is_angle
from boxscore.formats.source import FILE, LINE, BoxFormat, Role, Source, no_boxes
from boxscore.protocols import Protocol
from boxscore.tables import Side

_Arrays = dict[str, NDArray[Any]]
_OPTIONS = set(inspect.signature(evaluate).parameters) - {"references", "detections"}
_OURS = ("image_id", "image", "label", "score")
_ROUNDING = 1e-3
_RESET = "Call reset() before each epoch."
_OPTIONAL = {"iscrowd": 0, "crowd": 0, "ignore": 0, "difficult": 0, "area": np.nan}


class _Image(NamedTuple):
    detections: _Arrays
    references: _Arrays


class Accumulator:
    """Takes the lists of dicts that torchvision and torchmetrics use, holding NumPy arrays or torch tensors.

    Args:
        protocol: A protocol's name, or a `Protocol`.
        box_format: How the boxes are written. By default as corners, which is questioned if little matches.
        **options: Anything else that `evaluate` takes, such as `iou`, `classes` or `images`.

    Example:
        >>> accumulator = Accumulator()
        >>> found = {"boxes": [[0, 0, 10, 8]], "labels": [1], "scores": [0.9]}
        >>> accumulator.update([found], [{"boxes": [[0, 0, 10, 10]], "labels": [1]}])
        >>> accumulator.result().metrics["AP75"]
        1.0
    """

    def __init__(
        self, protocol: str | Protocol = "standard", *, box_format: BoxFormat | None = None, **options: Any
    ) -> None:
        self._protocol = protocol if isinstance(protocol, Protocol) else Protocol.named(protocol)
        self._box_format, self._options = Side(box_format).box_format, options
        if unknown := sorted(options.keys() - _OPTIONS):
            similar = get_close_matches(unknown[0], [*_OPTIONS, "box_format"], 1)
            hint = f" Did you mean {similar[0]!r}?" if similar else ""
            raise InputError(f"Accumulator has no option {unknown[0]!r}.{hint}")
        self.reset()

    def __len__(self) -> int:
        return len(self._named) + len(self._unnamed)

    def update(self, predictions: Iterable[Mapping[str, Any]], targets: Iterable[Mapping[str, Any]]) -> None:
        """Add a batch: for each image a prediction and a target. A batch that is refused adds nothing.

        A prediction has `boxes`, `scores` and `labels`. A target has `boxes` and `labels`, and perhaps
        `image_id`, `iscrowd`, `ignore`, `difficult` and `area`. Any other array with one value a box becomes a
        column. An `image_id` may come again only with the same boxes, as a sampler repeats it, and counts once.
        """
        predictions, targets = (list(each) if isinstance(each, Iterable) else [each] for each in (predictions, targets))
        if len(predictions) != len(targets) or not all(isinstance(each, Mapping) for each in (*predictions, *targets)):
            raise InputError("update needs two lists of equal length: a dict of predictions and of targets an image.")
        is_agnostic = self._options.get("class_agnostic", self._protocol.class_agnostic)
        batch = []
        for place, (prediction, target) in enumerate(zip(predictions, targets, strict=True)):
            if "scores" in target and "scores" not in prediction:
                raise InputError("The arguments look swapped: give the predictions first, then the targets.")
            labels = [[] if is_agnostic and "labels" not in each else ["labels"] for each in (prediction, target)]
            detections = _arrays(prediction, (*labels[0], "scores"), f"Prediction {place} of the batch")
            optional = [name for name in _OPTIONAL if name in target]
            references = _arrays(target, (*labels[1], *optional), f"Target {place} of the batch")
            ids = [_image_id(each["image_id"]) for each in (target, prediction) if each.get("image_id") is not None]
            if len(set(map(str, ids))) > 1:
                raise InputError(
                    f"Prediction {place} of the batch is of image {ids[1]!r}, and its target of {ids[0]!r}."
                )
            batch.append((ids[0] if ids else None, _Image(detections, references)))
        self._add(batch, inexact_repeats=0)

    def merge(self, *others: "Accumulator | Iterable[Accumulator]") -> Self:
        """Add the images of other ranks to this accumulator, and return it."""
        ranks = [rank for each in others for rank in one_or_many(each) if rank is not self]
        if strangers := [rank for rank in ranks if not isinstance(rank, Accumulator)]:
            raise InputError(f"merge takes accumulators or lists of them, not {type(strangers[0]).__name__}.")
        if any(
            (rank._protocol, rank._box_format or "xyxy") != (self._protocol, self._box_format or "xyxy")
            for rank in ranks
        ):
            raise InputError("Accumulators must have the same protocol and box format to be merged.")
        everyone: list[Accumulator] = [self, *ranks]
        seen: set[bytes] = set()
        for rank in everyone:
            boxes = {image.references["boxes"].tobytes() for image in rank._unnamed} - {b""}
            if seen & boxes:
                raise InputError(
                    "Two ranks hold the same target, perhaps an image that the sampler repeated. Put image_id "
                    "in each target, so that it counts once."
                )
            seen |= boxes
        # A sampler pads the ranks to one length, so it repeats fewer images than there are ranks.
        images = [pair for rank in ranks for pair in (*rank._named.items(), *((None, i) for i in rank._unnamed))]
        self._add(images, inexact_repeats=len(ranks))
        return self

    def reset(self) -> None:
        """Forget all images, for the next epoch."""
        self._named: dict[int | str, _Image] = {}
        self._unnamed: list[_Image] = []

    def result(self) -> Evaluation:
        """Evaluate all images so far. Without ids, images are numbered from 0 as they came."""
        refuse_if_forked()
        self._refuse_second_epoch()
        named = self._named or dict(enumerate(self._unnamed))
        fits = all(isinstance(key, int) and abs(key) < 2**63 for key in named)
        ids = pl.Series("image", list(named) if fits else list(map(str, named)), pl.Int64 if fits else pl.String)
        references = _source([image.references for image in named.values()], ids, "references")
        detections = _source([image.detections for image in named.values()], ids, "detections")
        box_format = self._box_format if len(references.boxes) or len(detections.boxes) else None
        return evaluate(references, detections, protocol=self._protocol, box_format=box_format, **self._options)

    def _refuse_second_epoch(self) -> None:
        """Without ids, a new epoch shows in that the first few targets come again, with other predictions."""
        visits: dict[bytes, list[int]] = defaultdict(list)
        for place, image in enumerate(self._unnamed):
            if target := image.references["boxes"].tobytes():
                visits[target].append(place)
        first = list(islice(visits.values(), 3))
        # Neighbouring frames of a video may share a target too, so each must return after all have been seen.
        if (
            len(first) > 1
            and all(own[-1] > first[-1][0] for own in first)
            and not all(
                _are_equal(self._unnamed[own[0]].detections, self._unnamed[own[-1]].detections, _ROUNDING)
                for own in first
            )
        ):
            raise InputError(
                f"The first targets have all come again with other predictions. {_RESET} If they are other images "
                "with the same boxes, put an image_id in each target."
            )

    def _add(self, images: list[tuple[int | str | None, _Image]], inexact_repeats: int) -> None:
        """Up to `inexact_repeats` images may come again with nearly the same predictions, as from another batch."""
        named: dict[int | str, _Image] = {}
        for key, image in images:
            first = image if key is None else self._named.get(key) or named.setdefault(key, image)
            if first is image:
                continue
            if not _are_equal(first.references, image.references, 0):
                raise InputError(f"image_id {key!r} came twice with different targets. Give each image its own id.")
            if _are_equal(first.detections, image.detections, _ROUNDING):
                continue
            if (inexact_repeats := inexact_repeats - 1) < 0 or not _share_the_best_box(
                first.detections, image.detections
            ):
                raise InputError(
                    f"image_id {key!r} came twice with different predictions. {_RESET} If they are tiles of one "
                    "picture, give all its boxes in one prediction, or each tile its own id."
                )
        unnamed = [image for key, image in images if key is None]
        if (named or self._named) and (unnamed or self._unnamed):
            raise InputError("Some targets have an image_id and some do not. Give it for all images, or for none.")
        self._named |= named
        self._unnamed += unnamed


def _are_equal(first: _Arrays, second: _Arrays, tolerance: float) -> bool:
    if first["boxes"].shape != second["boxes"].shape:
        return False
    return all(
        np.allclose(first[name], second[name], tolerance, tolerance, equal_nan=True)
        if first[name].dtype.kind == second[name].dtype.kind == "f"
        else np.array_equal(first[name], second[name])
        for name in first.keys() & second.keys() & {"boxes", "labels", "scores", *_OPTIONAL}
        if len(first["boxes"])
    )


def _share_the_best_box(first: _Arrays, second: _Arrays) -> bool:
    """Whether the top detection of each is in the other too, to within a few hundredths."""

    def is_in(ours: _Arrays, theirs: _Arrays) -> bool:
        best = ours["scores"].argmax()
        gaps = abs(theirs["boxes"].astype(float) - (box := ours["boxes"][best])).max(axis=1)
        return bool(((gaps <= 0.02 * abs(box).max()) & (abs(theirs["scores"] - ours["scores"][best]) <= 0.05)).any())

    return min(len(first["boxes"]), len(second["boxes"])) > 0 and is_in(first, second) and is_in(second, first)


def _array(values: Any) -> NDArray[Any]:
    """Copy, because loaders reuse their buffers. A tensor is known by its methods, without importing torch."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (values.float() if "bfloat" in str(values.dtype) else values).numpy()
    array = np.array(values)
    return np.array(array.tolist()) if array.dtype.hasobject else array


def _arrays(entry: Mapping[str, Any], fields: tuple[str, ...], place: str) -> _Arrays:
    try:
        arrays = {name: _array(entry[name]) for name in ("boxes", *fields)}
    except KeyError as error:
        raise InputError(f"{place} has no {error}; it has {listing(entry)}.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{place} does not hold arrays: {error}") from None
    boxes = arrays["boxes"]
    if boxes.size and (boxes.ndim != 2 or boxes.shape[1] != 4 or boxes.dtype.kind not in "fiu"):
        hint = " Rotated boxes are not evaluated." if boxes.shape[-1:] in ((5,), (8,), (2,)) else ""
        raise InputError(
            f"{place}: boxes must be numbers of shape (N, 4), not {boxes.dtype} of shape {boxes.shape}.{hint}"
        )
    for name in fields:
        if arrays[name].dtype.kind not in "fiubUS" and not arrays[name].dtype.hasobject:
            raise InputError(f"{place}: {name} must be numbers or text, not {arrays[name].dtype}.")
        if arrays[name].size != boxes.size // 4:
            raise InputError(f"{place} has {boxes.size // 4} boxes and {arrays[name].size} {name}.")
    for name, value in entry.items():  # Masks and the like are never copied.
        is_column = getattr(value, "shape", None) == (boxes.size // 4,)
        if name not in (*arrays, *_OURS) and (
            is_column or (is_angle(str(name)) and _array(value).size == boxes.size // 4)
        ):
            arrays[str(name)] = _array(value)
    return {name: array.reshape(-1, 4) if name == "boxes" else array.reshape(-1) for name, array in arrays.items()}


def _image_id(value: Any) -> int | str | None:
    if value is None or isinstance(value, int | str):
        return value
    if (isinstance(value, list | tuple) and len(value) != 1) or (array := _array(value)).size != 1:
        raise InputError(f"image_id must be one integer or text, not {value!r:.60}.")
    key = array.item()
    return int(key) if isinstance(key, int | float) and key % 1 == 0 else str(key)


def _source(images: list[_Arrays], ids: pl.Series, role: Role) -> Source:
    origin, listed = f"the accumulated {role}", ids.to_frame() if role == "references" else None
    image, place = expand(np.array([len(arrays["boxes"]) for arrays in images], dtype=np.int64))
    if not (filled := [arrays for arrays in images if len(arrays["boxes"])]):
        return Source(no_boxes(role), origin, images=listed)

    def joined(name: str) -> NDArray[Any]:
        parts = [a[name] if name in a else np.full(len(a["boxes"]), _OPTIONAL[name]) for a in filled]
        if name == "scores" and len({part.dtype for part in parts}) > 1:
            # Widened as a number, a float32 0.7 would fall below the threshold 0.7.
            parts = [part.astype(str).astype(float) if part.dtype.kind == "f" else part for part in parts]
        return np.concatenate(parts)

    names = {"labels": "label", "scores": "score"}
    fields = dict.fromkeys(name for arrays in filled for name in arrays if name != "boxes")
    fields = {name: None for name in fields if name in _OPTIONAL or all(name in arrays for arrays in filled)}
    columns = dict(zip(BOX_COLUMNS, joined("boxes").T, strict=True)) | {
        names.get(name, name): joined(name) for name in fields
    }
    places = {FILE: (f"{origin}, image " + ids.cast(pl.String)).gather(image), LINE: place}
    return Source(
        pl.DataFrame({"image": ids.gather(image), **columns, **places}),
        origin,
        images=listed,
        box_format="xyxy",
        row_name="box",
        file_format="arrays",
    )
