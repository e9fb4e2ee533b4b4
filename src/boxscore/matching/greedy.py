"""The one matcher: take each candidate pair, in order, whose detection and reference are both still free.

Step 2 of docs/how-map-works.md does the same in a few plain lines.
"""

from collections import defaultdict

import numpy as np

from boxscore.basics.arrays import Bits, Flags, Integers
from boxscore.basics.sorting import sort_rows

_CANDIDATES_PER_ROUND = 200  # The plain loop over this many candidates costs about three of the smallest rounds.


def match_greedily(detection: Integers, reference: Integers, reusable: Flags, allowed: Bits) -> Bits:
    """Return, for each candidate pair of a detection and a reference, the settings in which it is taken.

    Candidates come in order of preference, grouped by detection. Each bit of `allowed` is one setting (an
    IoU limit within a size range, say), so up to 64 matchings advance together.

    There are two walks, because each is many times slower than the other somewhere. Rounds suit boxes that lie
    apart. In a heap or a long chain of boxes, each candidate waits for the last, and the plain loop is quicker.
    """
    taken = _in_rounds(detection, reference, reusable, allowed, most_rounds=50 + len(allowed) // _CANDIDATES_PER_ROUND)
    return _one_by_one(detection, reference, reusable, allowed) if taken is None else taken


def _one_by_one(detection: Integers, reference: Integers, reusable: Flags, allowed: Bits) -> Bits:
    """The definition of greedy matching."""
    matched: dict[int, int] = defaultdict(int)  # By detection: the settings in which it has a reference.
    used: dict[int, int] = defaultdict(int)  # By reference: the settings in which it is gone.
    taken = []
    candidates = zip(*(column.tolist() for column in (detection, reference, reusable, allowed)), strict=True)
    for found, true, stays_free, settings in candidates:
        settings &= ~matched[found]
        if settings and not stays_free:
            settings &= ~used[true]
            used[true] |= settings
        if settings:
            matched[found] |= settings
        taken.append(settings)
    return np.array(taken, dtype=np.uint64)


def _in_rounds(
    detection: Integers, reference: Integers, reusable: Flags, allowed: Bits, most_rounds: int
) -> Bits | None:
    """What `_one_by_one` gives, or None if that takes too many rounds.

    A candidate depends only on the previous candidate of its detection and on that of its reference. Each round
    settles all candidates whose two predecessors are settled, across all images and classes at once, so the rounds
    follow the longest chain of overlapping boxes and not the size of the data or of a group.
    """
    end = len(allowed)  # A spare place that stands for "no next candidate" and never becomes ready.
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
    for _ in range(most_rounds):
        if not len(ready):
            return taken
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
    return None


def _successors(owner: Integers, grouped: Integers, end: int) -> Integers:
    """For each candidate, the next one with the same owner. `grouped` lists the candidates by owner, in order."""
    owners = owner.take(grouped)
    successor = np.full(end, end)
    successor[grouped[:-1]] = np.where(owners[1:] == owners[:-1], grouped[1:], end)
    return successor
