"""The greedy walk, which carries 64 settings at once, against one plain loop for each."""

import numpy as np
import pytest

from boxscore.matching import greedy


def plain_walk(detection, reference, reusable, allowed, setting):
    matched, used, taken = set(), set(), []
    for found, true, stays_free, settings in zip(detection, reference, reusable, allowed.tolist(), strict=True):
        takes = bool(settings >> setting & 1) and found not in matched and (stays_free or true not in used)
        if takes:
            matched.add(found)
        if takes and not stays_free:
            used.add(true)
        taken.append(bool(takes))
    return taken


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("references", [2, 40, 2000], ids=["a heap", "overlapping", "apart"])
def test_each_setting_is_a_greedy_matching(references, seed):
    rng = np.random.default_rng(seed)
    detection, reference = np.sort(rng.integers(0, 200, 400)), rng.integers(0, references, 400)
    candidates = detection, reference, rng.random(400) < 0.1, rng.integers(0, 2**64, 400, dtype=np.uint64)
    taken = greedy.match_greedily(*candidates).tolist()
    for setting in range(64):
        assert [bool(bits >> setting & 1) for bits in taken] == plain_walk(*candidates, setting)
    assert greedy._in_rounds(*candidates, most_rounds=999).tolist() == greedy._one_by_one(*candidates).tolist()


def test_an_earlier_detection_takes_its_first_choice_even_if_that_costs_a_match():
    taken = greedy.match_greedily(np.array([0, 0, 1]), np.array([0, 1, 0]), np.zeros(3, bool), np.ones(3, np.uint64))
    assert taken.tolist() == [1, 0, 0]
