"""The one matcher: take each offer, in order, whose detection and reference are both still free."""

import numpy as np

from boxscore.arrays import Bits, Flags, Integers, sort_rows


def take_in_order(detection: Integers, reference: Integers, reusable: Flags, allowed: Bits) -> Bits:
    """Return, for each offer of a reference to a detection, the settings in which it is taken.

    Offers come in order of preference, grouped by detection. Each bit of `allowed` is one setting (an
    IoU limit within a size range, say), so up to 64 matchings advance together. An offer depends only
    on the previous offer of its detection and the previous offer of its reference. Each round settles
    all offers whose two predecessors are settled, across all images and classes at once, so the rounds
    follow the longest chain of overlapping boxes and not the size of the data or of a group.
    """
    end = len(allowed)  # A spare place that stands for "no next offer" and never becomes ready.
    single_use = np.flatnonzero(~reusable)
    chains = (
        _successors(detection, np.arange(end), end),
        _successors(reference, single_use.take(sort_rows(reference.take(single_use)).rows), end),
    )
    waiting = np.zeros(end + 1, dtype=np.int8)
    for successor in chains:
        waiting[successor] += 1

    taken = np.zeros(end, dtype=np.uint64)
    used = [np.zeros(end + 1, dtype=np.uint64) for _ in chains]
    ready = np.flatnonzero(waiting[:end] == 0)
    while len(ready):
        before = [settings.take(ready) for settings in used]
        taken[ready] = now = allowed.take(ready) & ~(before[0] | before[1])
        released = []
        for successor, settings, earlier in zip(chains, used, before, strict=True):
            following = successor.take(ready)
            settings[following] = earlier | now
            following = following[following != end]
            waiting[following] = left = waiting.take(following) - 1
            released.append(following[left == 0])
        ready = np.concatenate(released)
    return taken


def _successors(owner: Integers, grouped: Integers, end: int) -> Integers:
    """For each offer, the next one with the same owner. `grouped` lists the offers by owner, in order."""
    owners = owner.take(grouped)
    successor = np.full(end, end)
    successor[grouped[:-1]] = np.where(owners[1:] == owners[:-1], grouped[1:], end)
    return successor
