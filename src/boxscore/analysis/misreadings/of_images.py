"""Other readings of which image a detection is on."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from boxscore.analysis.misreadings import fitting
from boxscore.analysis.misreadings.candidate import FEW, SEVERAL, SOME, Candidate, Sides
from boxscore.analysis.misreadings.of_boxes import box_formats, resized_frames
from boxscore.analysis.misreadings.sample import Sample
from boxscore.basics.arrays import Integers, flagged
from boxscore.errors import as_options
from boxscore.formats.text import as_integers
from boxscore.tables.ids import UNKNOWN, first_rows, pick_places, positions, spelled


def other_keys(sample: Sample) -> Iterator[Candidate]:
    """Neighbouring frames of a video are alike, so a reading that the inputs allow need not be far better."""
    for rival in sample.built.images.rivals:
        message = (
            f"More boxes match if the detections' image ids are joined by {rival.by} rather than by "
            f"{sample.built.images.by}, which gives other images. Set {rival.option}."
        )
        yield Candidate(message, *_on_images(sample, rival.images), FEW, 1.25)


def fewer_columns(sample: Sample) -> Iterator[Candidate]:
    """A column that was taken for a camera or a file may be about each box, and split every image."""
    sides, index = [side.boxes.images for side in sample.built.linked], np.arange(len(sample.dataset.images))
    if min(len(keys.columns) for keys in sides) == 1:
        return
    places = np.concatenate(sample.built.images.places)
    names = pl.concat([spelled(keys.distinct["image"]) for keys in sides]).filter(places != UNKNOWN)
    places = places[places != UNKNOWN]
    index[places] = places.take(first_rows(names.to_frame()))
    if (is_moved := index != np.arange(len(index))).any():
        is_merged = flagged(index[is_moved], len(index)).take(index)
        detections = sample.detections_on(is_merged)
        is_sampled = flagged(index.take(detections["image_index"].to_numpy()), len(index)).take(index)
        now = pl.concat(sample.references_on(is_sampled)), detections
        merged = pl.lit(pl.Series("image_index", index, pl.UInt32)).gather(pl.col("image_index"))
        main = sides[0].columns["image"]
        message = f"Far more boxes match if {main!r} alone names an image. Set {as_options({'image_columns': [main]})}."
        yield Candidate(message, now, (now[0].with_columns(merged), now[1].with_columns(merged)), FEW, 2)


def numberings(sample: Sample) -> Iterator[Candidate]:
    """The detections' image ids may be off by one, or count the places in a list of the images."""
    images, listed = sample.dataset.images, sample.built.linked[0].boxes.source.images
    ids, here = as_integers(images["image"]), np.arange(len(images))
    numbers = ids.cast(pl.Int64, strict=False) if ids.dtype.is_integer() else pl.Series(here)
    moves = {f"are {word} by one": positions(numbers + step, numbers) for word, step in (("low", 1), ("high", -1))}
    orders: dict[str, Integers] = {"in order of id": np.flatnonzero(~sample.built.images.is_new)}
    if listed is not None:
        orders["in the order of the references' list"] = positions(listed["image"], images["image"])
    if "file" in images and images["file"].dtype == pl.String:
        orders["in order of file name"] = images["file"].arg_sort(nulls_last=True).to_numpy()
    for words, order in orders.items() if ids.dtype.is_integer() else ():
        for first in (0, 1):
            moves[f"count from {first} {words}"] = pick_places(order, positions(numbers - first, pl.Series(here)))
    # Several numberings may come to the same. Each is tried once, under the first words for it.
    distinct = {move.tobytes(): (words, move) for words, move in reversed(moves.items())}
    for words, move in distinct.values():
        message = (
            "Almost nothing matches, but the detections fit other images: the two sides seem to number their "
            f"images differently, as if the detections' image ids {words}. Give each image one id on both sides."
        )
        now, instead = _on_images(sample, move)
        yield Candidate(message, now, instead, SOME, is_fitted=True)
        if words.endswith("by one"):  # Two slips together hide each other.
            for each in (*box_formats(moved := sample.with_boxes(*instead)), *resized_frames(moved)):
                yield each._replace(
                    message=f"{message} The boxes seem misread too.", now=now, least=SEVERAL, is_fitted=True
                )


def other_names(sample: Sample) -> Iterator[Candidate]:
    """Where much matches, only the images that one side alone has can be each other under two names."""
    join, count = sample.built.images, len(sample.dataset.images)
    ours, theirs = np.ones((2, count), dtype=bool)
    if not sample.little_matches:
        true, found = (flagged(places[places != UNKNOWN], count) for places in join.places)
        if not (join.is_new.any() and (theirs := true & ~found).any()):
            return
        # A name of the usual pattern is just a picture without objects, though in a video it fits its neighbours.
        if (names := sample.dataset.images["image"]).dtype != pl.String:
            return
        patterns = names.str.replace_all("[0-9]+", "0")
        ours = join.is_new & ~patterns.is_in(patterns.filter(true & found).implode()).to_numpy()
    if not ours.any():
        return
    probes = fitting.detections_to_look_up(sample.detections_on(ours))
    fits = fitting.images_that_fit(sample.references_on(theirs), probes) if len(probes) else {}
    fits = {found: true for found, true in fits.items() if found != true}
    if 2 * len(fits) <= probes["image_index"].n_unique():
        return
    found, true = (sample.dataset.images["image"][index] for index in next(iter(fits.items())))
    message = (
        f"Detections fit other images than their own: those of {found!r} lie on the references of {true!r}. The two "
        "sides seem to name or number their images differently. Give each image one name on both sides."
    )
    references = pl.concat(sample.references_on(flagged(np.array([*fits, *fits.values()]), count)))
    instead = probes.with_columns(pl.col("image_index").replace(fits))
    yield Candidate(message, (references, probes), (references, instead), max(FEW, len(probes) // 2), is_fitted=True)


def _on_images(sample: Sample, move: Integers) -> tuple[Sides, Sides]:
    """The detections that `move` takes to another image, where they are and where they would be."""
    detections = sample.detections_on((move != np.arange(len(move))) & (move != UNKNOWN))
    here = detections["image_index"].to_numpy()
    references = pl.concat(sample.references_on(flagged(np.append(here, move.take(here)), len(move))))
    instead = detections.with_columns(image_index=pl.Series(move.take(here), dtype=pl.UInt32))
    return (references, detections), (references, instead)
