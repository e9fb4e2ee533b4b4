"""What a false positive weighs in a slice of the references.

A false positive has no reference, so it belongs to no such slice. Charging every slice with all of them would make a
rare slice look weak. So each slice bears them in proportion to its share of the class's references, after Hoiem et al.,
"Diagnosing error in object detectors" (2012). The slices' false positives then add up to the whole's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boxscore.basics.arrays import Floats, Integers
from boxscore.basics.sorting import KeyCounts, added_up, count_keys
from boxscore.engine.ranked_detections import curve_groups
from boxscore.engine.run import Run
from boxscore.matching import Matcher, Scope


def shares(references: Integers, image_slice: Integers) -> Floats:
    """From the references by value, size range and curve to each value's share. `image_slice` is by curve.

    A class without references is shared as all the references of its slice of images are, or else as all the run's.
    """
    by_images = np.zeros((*references.shape[:2], image_slice.max(initial=0) + 1))
    np.add.at(by_images.T, image_slice, references.T)
    found = np.full(references.shape, 1 / len(references))
    for counts in (references.sum(axis=2, keepdims=True), by_images[..., image_slice], references):
        whole = counts.sum(axis=0)
        found = np.where(whole > 0, counts / np.maximum(whole, 1), found)
    return found


class CurveShares(NamedTuple):
    """One scope's share of each curve in which it has references."""

    own: KeyCounts
    whole: KeyCounts

    def at(self, curves: Integers) -> Floats:
        return self.own.at(curves) / self.whole.at(curves)


def curve_shares(run: Run, scopes: Sequence[Scope], image_slice: Integers | None) -> dict[Scope, CurveShares]:
    """The shares of those scopes that are slices of the references. AP needs no others."""
    sliced = [scope for scope in scopes if scope.values]
    needed = list(dict.fromkeys([*sliced, *(scope.whole for scope in sliced)]))

    def count(matcher: Matcher) -> list[KeyCounts]:
        image, label = (matcher.dataset.references[name].to_numpy() for name in ("image_index", "class_index"))
        curve = curve_groups(image, label, image_slice, len(matcher.dataset.classes))
        return [count_keys(curve.compress(matcher.counted(scope))) for scope in needed]

    totals = dict(zip(needed, map(added_up, zip(*run.each(count), strict=True)), strict=True)) if sliced else {}
    return {scope: CurveShares(totals[scope], totals[scope.whole]) for scope in sliced}
