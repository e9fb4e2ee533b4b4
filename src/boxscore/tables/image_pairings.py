"""Choose by which of their namings two lists of images are paired."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Integers
from boxscore.errors import InputError, as_options, listing
from boxscore.formats.text import as_integers
from boxscore.tables.file_names import Pairing, stem_numbers
from boxscore.tables.ids import UNKNOWN, pick, pick_places, positions, spelled
from boxscore.tables.image_lists import ImageList, Naming


class Rival(NamedTuple):
    """Another way to find the detections' images, which only the boxes can rule out."""

    by: str
    option: str
    images: Integers  # For each image, where its detections would go instead.


class Attempt(NamedTuple):
    """The pairing of two lists by one naming of each."""

    wanted: Naming
    known: Naming
    pairing: Pairing

    @property
    def found(self) -> int:
        return int(np.count_nonzero((self.pairing.places != UNKNOWN) | self.pairing.in_doubt))

    @property
    def is_complete(self) -> bool:
        return self.found == len(self.pairing.places) and not self.pairing.doubt

    @property
    def by(self) -> str:
        if columns := self.wanted.columns or self.known.columns:
            return " and ".join(columns)
        if self.wanted.is_fallback or self.known.is_fallback:
            return "the file name inside"
        return self.wanted.kind if self.wanted.kind == self.known.kind else "file name"


def pair_lists(wanted: ImageList, known: ImageList, known_apart: Flags | None = None) -> list[Attempt]:
    """Pair two lists under each naming of the one and each of the other, and return the best first."""
    are_apart = (wanted.is_declared, known.is_declared if known_apart is None else known_apart)
    by_id = _places_by_id(wanted, known)
    pairs = list(product(wanted.namings, known.namings))
    frames = [(ours, theirs) for ours, theirs in pairs if ours.kind == theirs.kind == "frame"]
    pairs = frames or [(ours, theirs) for ours, theirs in pairs if "frame" not in (ours.kind, theirs.kind)]
    by_name: list[Attempt] = []
    others: list[Attempt] = []
    for ours, theirs in sorted(pairs, key=_preference) if len(pairs) > 1 else pairs:
        settled = None
        is_only_a_rival = bool(others) and others[0].is_complete and not _are_files(ours, theirs)
        if is_only_a_rival and ours.names.dtype.is_integer():
            theirs = theirs._replace(names=stem_numbers(theirs.names))  # Far quicker than comparing them as text.
        if _are_files(ours, theirs) and by_id is not None:
            settled = _where_both_agree(by_id, ours.names, theirs.names)
        pairing = Pairing(ours.names, theirs.names, are_apart, settled, bool(ours.columns and theirs.columns))
        attempt = Attempt(ours, theirs, pairing)
        (by_name if _are_files(ours, theirs) and attempt.found else others).append(attempt)
        if by_name and attempt.is_complete:
            break

    def ranked(attempts: list[Attempt]) -> list[Attempt]:
        return sorted(
            attempts,
            key=lambda m: (not m.found, m.wanted.is_fallback or m.known.is_fallback, -m.found, bool(m.pairing.doubt)),
        )

    return ranked(by_name) + ranked(others)  # Names on both sides win over ids, however many those would find.


def _are_files(ours: Naming, theirs: Naming) -> bool:
    return ours.kind == theirs.kind == "file name"


def _preference(pair: tuple[Naming, Naming]) -> tuple[bool, bool]:
    """File names first. Then text with text and numbers with numbers: 7 is sooner an id than the file 7.jpg."""
    ours, theirs = (as_integers(naming.names).dtype.is_integer() for naming in pair)
    return not _are_files(*pair), ours != theirs


def _places_by_id(wanted: ImageList, known: ImageList) -> Integers | None:
    """Where each image would stand by its id, if both lists have ids beside file names."""
    ids = [next((each.names for each in side.namings if each.kind == "id"), None) for side in (wanted, known)]
    if ids[0] is None or ids[1] is None or min(len(wanted.namings), len(known.namings)) == 1:
        return None
    return positions(ids[0], ids[1])


def _where_both_agree(by_id: Integers, ours: pl.Series, theirs: pl.Series) -> Integers:
    """An id tells apart two files of one name. It also stands in for a missing name, if all other names agree."""
    same = spelled(ours) == spelled(pick(theirs, by_id))
    agrees = same.fill_null(same.all() and same.any()).to_numpy()
    return np.where(agrees, by_id, UNKNOWN)


def settled_places(attempt: Attempt, wanted: ImageList, known: ImageList) -> Integers:
    """Return the attempt's places, unless they rest on a guess."""
    ours, theirs = attempt.wanted.names, attempt.known.names
    if doubt := attempt.pairing.doubt:
        names = f"{listing(ours.gather(doubt.wanted).unique(maintain_order=True), 3)} of {wanted.origin}"
        names += f" and {listing(theirs.gather(doubt.known).unique(maintain_order=True), 3)} of {known.origin}"
        differ = (
            "stand for more than one image" if doubt.difference == "nothing" else f"differ only in {doubt.difference}"
        )
        advice = "Spell each image one way, and name its folder on both sides where that tells images apart."
        if doubt.difference == "nothing":
            advice = "Give both sides what tells them apart, or drop a column of file names that is about each box."
        advice = about_columns(attempt.wanted, attempt.known) or advice
        raise InputError(f"Cannot tell which image is which: {names} {differ}. {advice}")
    files = [[each.names for each in side.namings if each.kind == "file name"] for side in (wanted, known)]
    if attempt.by == "id" and attempt.found and all(files):
        raise InputError(
            f"The image ids of {wanted.origin} and {known.origin} agree, but no file name does: "
            f"{listing(files[0][0], 3)} against {listing(files[1][0], 3)}. If they are the same images under other "
            f"names, set {as_options({'image_columns': ['image_id']})}."
        )
    return attempt.pairing.places.copy()


def about_columns(ours: Naming, theirs: Naming) -> str | None:
    if not (columns := max(ours.columns, theirs.columns, key=len)):
        return None
    names = " and ".join(map(repr, columns))
    return f"{names} name an image only together. Give both sides these columns or, if one is about each box, drop it."


def find_rivals(best: Attempt, others: Sequence[Attempt], now: Integers, index: Integers, count: int) -> list[Rival]:
    rivals = []
    for other in others:
        instead = pick_places(index, other.pairing.places)
        if other.by != best.by and (moved := (instead != now) & (instead != UNKNOWN) & (now != UNKNOWN)).any():
            images = np.arange(count, dtype=np.uint32)
            images[now[moved]] = instead[moved]
            option = as_options({"image_columns": ["image_id" if other.by == "id" else "file_name"]})
            rivals.append(Rival(other.by, option, images))
    return rivals
