"""Which images are alike, as the frames of a video are. Intervals and promises must count such images together."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.analysis.residuals import finding_residual, image_counts
from boxscore.basics.arrays import Floats, Integers, columns_of, inverse, places_in_runs, run_starts
from boxscore.basics.sorting import sort_rows
from boxscore.engine.run import Run
from boxscore.formats.columns import FILE_NAMES, FRAMES, IMAGE_IDS, plain
from boxscore.matching import Matcher
from boxscore.metrics.slices import Slicing
from boxscore.tables.groups import Names, column_names, group_numbers, image_clusters
from boxscore.tables.ids import UNKNOWN, pick, spelled
from boxscore.tables.keys import SOURCE_FILE, is_among

FEWEST_CLUSTERS = 5  # With fewer, nothing can be said of how they vary.
_A_VIDEO = re.compile(
    r"(?:video|vid|clip|sequence|seq|recording|drive|flight|episode|patient)(?:id|name|path|file|index|idx|number|num|no)?"
)
_FEWEST_RUNS, _MOST_STRATA = 8, 12
_BEYOND_CHANCE = 3.5  # Standard errors. Independent images pass this in about one data set of a thousand.
# A block's length, in correlation lengths. Its ends separate correlated images, which hides about 1/15 of the variance.
_RUN_IN_SPANS = 5


class Clusters(NamedTuple):
    numbers: Integers  # By image.
    columns: tuple[str, ...] = ()  # The columns that made them, if any did.
    run_length: int = 1  # Otherwise, how many neighbouring images make one.
    too_few: tuple[str, ...] = ()  # Columns that would have made them, had they more values.

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self.numbers.max()) + 1 if len(self.numbers) else 0

    @property
    def unit(self) -> str:
        return "cluster" if self.columns else "run" if self.run_length > 1 else "image"

    def __str__(self) -> str:
        counted = f"{self.count:,} {self.unit}{'' if self.count == 1 else 's'}"
        if self.columns:
            return f"{counted} by {', '.join(self.columns)}"
        return f"{counted} of about {self.run_length:,} neighbouring images" if self.run_length > 1 else counted


def find_clusters(slicing: Slicing, cluster: Names) -> Clusters:
    """The clusters that the user has named, or else those that the input shows, or else runs of alike neighbours.

    They depend on the slices of the images, because a slice that is one video cannot be judged by whole videos.
    """
    run = slicing.run
    if cluster is not None:
        names = [] if "image" in (given := column_names(cluster, "cluster")) else given
        return Clusters(image_clusters(images_with(run, names), names), tuple(names))

    def find() -> Clusters:
        shown = list(_shown_by_input(run, slicing.image_slice))
        enough = next((each for each in shown if each.count >= FEWEST_CLUSTERS), None)
        return enough or _of_neighbours(run, slicing.image_slice)._replace(too_few=shown[0].columns if shown else ())

    return run.remembered(("clusters", *(column.key for column in slicing.columns if column.home == "images")), find)


def images_with(run: Run, names: Sequence[str]) -> pl.DataFrame:
    """The images, with those of these columns that only the boxes have, if each image has one value."""
    images = run.lists.images
    for side in ("reference_columns", "detection_columns"):
        for name in names:
            if (
                name in getattr(run.lists, side)
                and name not in images
                and (found := _by_image(run, side, name)) is not None
            ):
                images = images.hstack([found])
    return images


def _shown_by_input(run: Run, image_slice: Integers | None) -> Iterator[Clusters]:
    lists = run.lists
    naming = _groups_in_names(run)
    videos = [name for name in lists.images.columns if _A_VIDEO.fullmatch(plain(name)) or name == SOURCE_FILE]
    # Where the images' names begin with a camera and a video, each camera may number its videos anew.
    choices = [naming if name in naming else [name] for name in videos] + ([naming] if naming else [])
    candidates = [columns_of(lists.images, names) for names in choices]
    for side in ("reference_columns", "detection_columns"):
        names = [name for name in getattr(lists, side).columns if _A_VIDEO.fullmatch(plain(name))]
        candidates += [column.to_frame() for name in names if (column := _by_image(run, side, name)) is not None]
    for keys in candidates:
        if any(kind.is_nested() or kind == pl.Object for kind in keys.dtypes):
            continue
        # An image without a value stands alone.
        is_alone = np.logical_and.reduce([column.is_null().to_numpy() for column in keys])
        numbers = np.where(is_alone, len(keys) + np.arange(len(keys)), group_numbers(keys, len(keys))[1])
        clusters = Clusters(np.unique(numbers, return_inverse=True)[1], tuple(keys.columns))
        slices = np.zeros(len(keys), dtype=np.int64) if image_slice is None else image_slice.astype(np.int64)
        is_one_a_slice = len(np.unique(slices * len(keys) + clusters.numbers)) == len(np.unique(slices))
        if clusters.count < len(keys) and not is_one_a_slice:
            yield clusters


def _groups_in_names(run: Run) -> list[str]:
    """The columns that name the images together, without the one that tells apart the images of a group."""
    images, reading = run.lists.images, run.lists.reading
    parts = [] if reading is None else list(reading.image_columns)
    own = [name for kind in (FRAMES, FILE_NAMES, IMAGE_IDS) for name in parts if is_among(name, kind)] or parts[-1:]
    return [name for name in parts if name != own[0] and name in images.columns]


def _by_image(run: Run, side: str, name: str) -> pl.Series | None:
    """A column of the boxes as one of the images, if no image has two values."""
    table = pl.concat(run.each(partial(_values_by_image, side=side, name=name)))
    if table["image_index"].is_duplicated().any():
        return None
    rows = np.full(len(run.lists.images), UNKNOWN)
    rows[table["image_index"].to_numpy()] = np.arange(len(table))
    return pick(table["value"], rows).alias(name)


def _values_by_image(matcher: Matcher, side: str, name: str) -> pl.DataFrame:
    boxes = getattr(matcher.dataset, side.replace("_columns", "s"))
    table = pl.DataFrame({"image_index": boxes["image_index"], "value": getattr(matcher.dataset, side)[name]})
    return table.drop_nulls().unique()


def _of_neighbours(run: Run, image_slice: Integers | None) -> Clusters:
    """Runs of neighbours if their errors are correlated, in the order of the images' names or of their files'."""
    images = run.lists.images
    best = Clusters(np.arange(len(images)))
    if len(images) < 2 * _FEWEST_RUNS:
        return best
    counts = image_counts(run)
    errors = counts.select(finding=finding_residual(), fp="fp")
    by_image = (np.bincount(counts["image_index"].to_numpy(), each.to_numpy(), len(images)) for each in errors)
    slices = np.zeros(len(images), dtype=np.uint32) if image_slice is None else image_slice
    series = [_within_strata(each.astype(float), images, slices) for each in by_image]
    for name in ("image", "file"):
        if name == "image" or images.schema.get(name) == pl.String:
            order = _natural_order(images[name])
            length = round(_RUN_IN_SPANS * max(_span(each[order]) for each in series))
            if length > 1 and (runs := _runs(order, slices, length)).run_length > best.run_length:
                best = runs
    return best


def _runs(order: Integers, slices: Integers, length: int) -> Clusters:
    """Cut each slice into runs of about this length, or into shorter ones if that would give it too few to judge."""
    places, slices = sort_rows(slices.take(order))
    sizes = np.bincount(slices)
    runs = np.maximum(sizes // length, np.minimum(sizes, _FEWEST_RUNS))
    in_slice = places_in_runs(run_starts(slices)) * runs.take(slices) // sizes.take(slices)
    numbers = (np.cumsum(runs) - runs).take(slices) + in_slice
    return Clusters(numbers.take(inverse(order.take(places))), run_length=math.ceil(len(order) / runs.sum()))


def _within_strata(errors: Floats, images: pl.DataFrame, slices: Integers) -> Floats:
    """Take out the mean of each kind of image. Night images listed after day images are not thereby correlated."""
    strata = [slices]
    for column in images:
        if not (column.dtype.is_nested() or column.dtype == pl.Object) and column.alias("").n_unique() <= _MOST_STRATA:
            strata.append(group_numbers(pl.DataFrame({"value": column}), len(column))[1])
    for stratum in strata:
        errors -= (np.bincount(stratum, errors) / np.bincount(stratum)).take(stratum)
    return errors


def _natural_order(names: pl.Series) -> Integers:
    """As people count: frame_2 comes before frame_10."""
    if names.dtype.is_integer():
        return names.arg_sort().to_numpy()
    padded = spelled(names).str.replace_all(r"\d+", "0" * 12 + "$0").str.replace_all(r"0*(\d{12})", "$1")
    return padded.to_frame("name").select(pl.arg_sort_by("name", maintain_order=True)).to_series().to_numpy()


def _span(errors: Floats) -> float:
    """About how many images in a row err alike, or 0 if neighbours are no more alike than chance would make them."""
    products = errors[1:] * errors[:-1]
    if products.sum() <= _BEYOND_CHANCE * np.sqrt(products @ products) + 1e-9:
        return 0
    # In videos of m frames, the covariance falls in a line from lag 1 to lag m, and so sums to m / 2 times its first.
    spectrum = np.fft.rfft(errors, 2 * len(errors))
    covariances = np.fft.irfft(spectrum * spectrum.conj())[1 : len(errors)]
    is_still_alike = np.logical_and.accumulate(covariances > 0.1 * covariances[0])
    return float(2 * covariances[is_still_alike].sum() / covariances[0])
