"""Gather a validation loop's batches, and evaluate them at the end."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from boxscore.api import evaluate
from boxscore.arrays import expand
from boxscore.errors import InputError, listing, one_or_many
from boxscore.evaluation import Evaluation
from boxscore.formats.json_records import BOX_COLUMNS
from boxscore.formats.source import FILE, LINE, BoxFormat, Role, Source, no_boxes
from boxscore.protocols import Protocol

_Arrays = dict[str, NDArray[Any]]
_OURS = ("image_id", "image", "label", "score")
_OPTIONAL = {"iscrowd": 0, "crowd": 0, "ignore": 0, "difficult": 0, "area": np.nan}


class _Image(NamedTuple):
    detections: _Arrays
    references: _Arrays


class Accumulator:
    """Takes the lists of dicts that torchvision and torchmetrics use, holding NumPy arrays or torch tensors.

    Args:
        protocol: A protocol's name, or a `Protocol`.
        box_format: How the boxes are written.
        **options: Anything else that `evaluate` takes, such as `iou`, `classes` or `images`.
    """

    def __init__(
        self, protocol: str | Protocol = "standard", *, box_format: BoxFormat = "xyxy", **options: Any
    ) -> None:
        self._protocol = protocol if isinstance(protocol, Protocol) else Protocol.named(protocol)
        self._box_format, self._options = box_format, options
        self._named: dict[int | str, _Image] = {}
        self._unnamed: list[_Image] = []

    def __len__(self) -> int:
        return len(self._named) + len(self._unnamed)

    def update(self, predictions: Iterable[Mapping[str, Any]], targets: Iterable[Mapping[str, Any]]) -> None:
        """Add a batch: for each image a prediction and a target. A batch that is refused adds nothing.

        A prediction has `boxes`, `scores` and `labels`. A target has `boxes` and `labels`, and perhaps
        `image_id`, `iscrowd`, `ignore`, `difficult` and `area`. An `image_id` that comes again counts once.
        Any other array with one value a box becomes a column.
        """
        predictions, targets = (list(each) if isinstance(each, Iterable) else [each] for each in (predictions, targets))
        if len(predictions) != len(targets) or not all(isinstance(each, Mapping) for each in (*predictions, *targets)):
            raise InputError("update needs two lists of equal length: a dict of predictions and of targets an image.")
        batch = []
        for place, (prediction, target) in enumerate(zip(predictions, targets, strict=True)):
            if "scores" in target and "scores" not in prediction:
                raise InputError("The arguments look swapped: give the predictions first, then the targets.")
            detections = _arrays(prediction, ("labels", "scores"), f"Prediction {place} of the batch")
            optional = [name for name in _OPTIONAL if name in target]
            references = _arrays(target, ("labels", *optional), f"Target {place} of the batch")
            batch.append(
                (_image_id(target.get("image_id", prediction.get("image_id"))), _Image(detections, references))
            )
        self._add(batch)

    def merge(self, *others: "Accumulator | Iterable[Accumulator]") -> Self:
        """Add the images of other ranks to this accumulator, and return it."""
        ranks = [rank for each in others for rank in one_or_many(each) if rank is not self]
        if strangers := [rank for rank in ranks if not isinstance(rank, Accumulator)]:
            raise InputError(f"merge takes accumulators or lists of them, not {type(strangers[0]).__name__}.")
        if any((rank._protocol, rank._box_format) != (self._protocol, self._box_format) for rank in ranks):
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
        self._add([pair for rank in ranks for pair in (*rank._named.items(), *((None, i) for i in rank._unnamed))])
        return self

    def reset(self) -> None:
        """Forget all images, for the next epoch."""
        self._named, self._unnamed = {}, []

    def result(self) -> Evaluation:
        """Evaluate all images so far. Without ids, images are numbered from 0 as they came."""
        named = self._named or dict(enumerate(self._unnamed))
        fits = all(isinstance(key, int) and abs(key) < 2**63 for key in named)
        ids = pl.Series("image", list(named) if fits else list(map(str, named)), pl.Int64 if fits else pl.String)
        references = _source([image.references for image in named.values()], ids, "references")
        detections = _source([image.detections for image in named.values()], ids, "detections")
        box_format = self._box_format if len(references.boxes) or len(detections.boxes) else None
        return evaluate(references, detections, protocol=self._protocol, box_format=box_format, **self._options)

    def _add(self, images: list[tuple[int | str | None, _Image]]) -> None:
        named: dict[int | str, _Image] = {}
        for key, image in images:
            first = image if key is None else self._named.get(key) or named.setdefault(key, image)
            if first is not image and not all(
                np.array_equal(first.references[n], image.references[n]) for n in ("boxes", "labels")
            ):
                raise InputError(f"image_id {key!r} came twice with different targets. Give each image its own id.")
        unnamed = [image for key, image in images if key is None]
        if (named or self._named) and (unnamed or self._unnamed):
            raise InputError("Some targets have an image_id and some do not. Give it for all images, or for none.")
        self._named |= named
        self._unnamed += unnamed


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
        raise InputError(f"{place}: boxes must be numbers of shape (N, 4), not {boxes.dtype} of shape {boxes.shape}.")
    for name in fields:
        if arrays[name].dtype.kind not in "fiubUS" and not arrays[name].dtype.hasobject:
            raise InputError(f"{place}: {name} must be numbers or text, not {arrays[name].dtype}.")
        if arrays[name].size != boxes.size // 4:
            raise InputError(f"{place} has {boxes.size // 4} boxes and {arrays[name].size} {name}.")
    for name, value in entry.items():  # Masks and the like are never copied.
        if name not in (*arrays, *_OURS) and getattr(value, "shape", None) == (boxes.size // 4,):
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
        pl.DataFrame({"image": ids.gather(image), **columns, **places}), origin, images=listed, row_name="box"
    )
