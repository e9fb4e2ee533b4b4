"""Pair two lists of image names one to one, where tools and people have spelled some of them otherwise.

Names are compared in ever looser forms. A pair is made only where a form leaves one name on each side. Where it
leaves more, nothing is guessed: the doubt is handed back, for the caller to refuse.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Integers
from boxscore.formats.pictures import PICTURE_SUFFIXES
from boxscore.tables.ids import UNKNOWN, exact_codes, spelled

_OTHER_ENDINGS = ("jfif", "dcm", "nii", "npy", "pdf", "txt", "xml", "json", "mp4", "avi", "mov", "mkv")
_ENDING = r"\.(?:{})".format("|".join([*(suffix[1:] for suffix in PICTURE_SUFFIXES), *_OTHER_ENDINGS]))
# Label Studio puts eight hex digits before a name, and Roboflow its ending and a hash after it.
_ADDED_BY_EXPORT = rf"(^|/)[0-9a-f]{{8}}(?:-|__)([^/]+)$|_{_ENDING[2:]}\.rf\.[0-9a-z]+(?:{_ENDING})?$"

Form = tuple[str, pl.Series, pl.Series]  # What it disregards, and the wanted and the known names in that form.


class Doubt(NamedTuple):
    """Names that agree but for `difference`, and do not pair off."""

    difference: str
    wanted: Integers
    known: Integers


class Pairing:
    """`places` says where each wanted name stands among the known ones, or holds `UNKNOWN`.

    Args:
        are_apart: For each side, or each of its names, whether it is known to be an image of its own, as in a
            list of images. In a table of boxes it may instead be another spelling of a name that is paired.
        settled: Pairs that other evidence has made already.
        need_a_folder: What looks like the last folder is a camera or a video, and must agree.
    """

    def __init__(
        self,
        wanted: pl.Series,
        known: pl.Series,
        are_apart: tuple[Flags | bool, Flags | bool] = (True, True),
        settled: Integers | None = None,
        need_a_folder: bool = False,
    ) -> None:
        self.places = np.full(len(wanted), UNKNOWN) if settled is None else settled.copy()
        self.doubt: Doubt | None = None
        self.in_doubt = np.zeros(len(wanted), dtype=bool)
        self._is_free = np.bincount(self.places[self.places != UNKNOWN], minlength=len(known)) == 0
        self._may_be_twins = [np.logical_not(flags) for flags in are_apart]
        self._least_depth = 2 if need_a_folder else 1
        for form in self._forms(wanted, known) if len(wanted) and len(known) else ():
            self._pair(*form)
            is_open = (self.places == UNKNOWN) & ~self.in_doubt
            twins = (is_open & self._may_be_twins[0]).any() or (self._is_free & self._may_be_twins[1]).any()
            if not (twins or (is_open.any() and self._is_free.any())):
                break

    def _forms(self, wanted: pl.Series, known: pl.Series) -> Iterator[Form]:
        if wanted.dtype == known.dtype and known.dtype.is_integer():
            yield "nothing", wanted, known
            return
        wanted, known = spelled(wanted), spelled(known)
        yield "nothing", wanted, known
        wanted, known = _without_case(wanted), _without_case(known)
        yield "letter case", wanted, known
        # The labels of x.webp.jpg are in x.webp.txt, so one side may lack just one of two endings.
        if wanted.str.contains(f"{_ENDING}{_ENDING}$").any() or known.str.contains(f"{_ENDING}{_ENDING}$").any():
            yield "endings", wanted.str.replace(f"{_ENDING}$", ""), known
            yield "endings", wanted, known.str.replace(f"{_ENDING}$", "")
        loose = _loose(wanted), _loose(known)
        variants: list[Form] = [("endings, leading zeros or punctuation", *loose)]
        # Only one side at a time: on both, dates such as 20240101-gate and 20240102-gate would agree.
        if wanted.str.contains(_ADDED_BY_EXPORT).any():
            variants.append(("what an export added", _loose(wanted.str.replace(_ADDED_BY_EXPORT, "$1$2")), loose[1]))
        if known.str.contains(_ADDED_BY_EXPORT).any():
            variants.append(("what an export added", loose[0], _loose(known.str.replace(_ADDED_BY_EXPORT, "$1$2"))))
        yield from variants
        folders = [names.str.count_matches("/", literal=True).drop_nulls().to_numpy() for names in loose]
        depths = [int(counts.max(initial=0)) for counts in folders]
        if any((counts != max(depths)).any() for counts in folders):
            # Ultralytics saves the predictions for a/1.jpg as a_1.txt.
            yield "folders", loose[0].str.replace_all("/", "_"), loose[1].str.replace_all("/", "_")
            for (_, ours, theirs), depth in product(variants, range(max(depths), 0, -1)):
                if depth <= depths[0]:  # One path is the end of the other.
                    yield "folders", last_parts(ours, depth), theirs
                if depth <= depths[1]:
                    yield "folders", ours, last_parts(theirs, depth)
        for _, ours, theirs in variants:
            yield from self._under_other_roots(ours, theirs, min(depths))

    def _under_other_roots(self, wanted: pl.Series, known: pl.Series, deepest: int) -> Iterator[Form]:
        """/data/day/1 is /mnt/day/1. But once two paths have agreed on a folder, folders tell images apart."""
        for depth in range(deepest, self._least_depth - 1, -1):
            if self._pair_with_folders(wanted, known):
                return
            yield "folders", last_parts(wanted, depth), last_parts(known, depth)
            if depth > 1 and (pair := self._pair_with_folders(wanted, known)):
                ours, theirs = (path.rsplit("/", depth)[0] + "/" for path in pair)
                yield "folders", wanted.str.strip_prefix(ours), known.str.strip_prefix(theirs)

    def _pair_with_folders(self, wanted: pl.Series, known: pl.Series) -> tuple[str, str] | None:
        rows = np.flatnonzero(self.places != UNKNOWN)
        ours, theirs = wanted.gather(rows), known.gather(self.places[rows])
        both = (ours.str.contains("/", literal=True) & theirs.str.contains("/", literal=True)).arg_true()
        return (ours[both[0]], theirs[both[0]]) if len(both) else None

    def _pair(self, difference: str, wanted: pl.Series, known: pl.Series) -> None:
        """Group the names that are equal in this form, and settle each group."""
        ours, theirs = exact_codes(wanted, known)
        groups = int(max(ours.max(), theirs.max())) + 1

        def count(codes: Integers, chosen: Flags) -> Integers:
            return np.bincount(codes[chosen], minlength=groups)

        is_open = (self.places == UNKNOWN) & ~self.in_doubt
        open_wanted, open_known = count(ours, is_open), count(theirs, self._is_free)
        pairs = count(ours, (self.places != UNKNOWN) & (theirs.take(self.places, mode="clip") == ours))
        is_sure = (open_wanted == 1) & (open_known == 1) & (pairs == 0)
        if difference == "letter case" and (pairs > 1).any():  # Both sides mind case, as with base-64 ids.
            for side, codes in enumerate((ours, theirs)):
                self._may_be_twins[side] = self._may_be_twins[side] & (pairs.take(codes) == 0)
        # A name left over beside one pair may be another spelling of it. Two pairs show that such names differ.
        twins = count(ours, is_open & self._may_be_twins[0]) + count(theirs, self._is_free & self._may_be_twins[1])
        is_doubtful = ((open_wanted > 0) & (open_known > 0) & ~is_sure) | ((pairs == 1) & (twins > 0))

        partner = np.empty(groups, dtype=np.uint32)
        partner[theirs[self._is_free]] = np.flatnonzero(self._is_free)
        rows = np.flatnonzero(is_open & is_sure.take(ours))
        self.places[rows] = partner.take(ours.take(rows))
        self._is_free[self.places[rows]] = False
        self.in_doubt |= is_open & is_doubtful.take(ours)
        if self.doubt is None and is_doubtful.any():
            group = is_doubtful.argmax()
            self.doubt = Doubt(difference, np.flatnonzero(ours == group), np.flatnonzero(theirs == group))


def without_case(names: pl.Series) -> pl.Series:
    """Names as Windows compares them."""
    return _without_case(spelled(names))


def _without_case(names: pl.Series) -> pl.Series:
    return names.str.to_lowercase().str.replace_all("\\", "/", literal=True).str.strip_prefix("./")


def loosely(names: pl.Series) -> pl.Series:
    return _loose(without_case(names))


def stem_numbers(names: pl.Series) -> pl.Series:
    """The number that each file is named by, or null."""
    return names.cast(pl.String).str.extract(r"(?:^|[/\\])([0-9]+)(?:\.[^/\\]*)?$").cast(pl.Int64, strict=False)


def last_parts(paths: pl.Series, count: int) -> pl.Series:
    """The end of each path: its name and so many parts in all, or fewer if it has no more."""
    return paths.str.split("/").list.tail(count).list.join("/")


def _loose(names: pl.Series) -> pl.Series:
    """Without endings and leading zeros, and with one kind of gap. The zeros of 1.05 are not leading."""
    if names.str.contains("[^ -~]").any():
        names = names.str.normalize("NFKC")
    names = names.str.replace_all(f"(?:{_ENDING}|[ .)])+(/|$)", "$1").str.replace_all("(?:[ ()_-]|%20)+", "_")
    return names.str.replace_all(r"(^|[^0-9.])0+([0-9])", "$1$2")
