"""The judgement behind "memory and descriptors stay flat"."""

import random
from itertools import accumulate

import growth
import harness
import pytest


@pytest.mark.parametrize("rounds", [growth.LEAST_SAMPLES, 100_000])
def test_a_cache_is_flat_and_a_leak_is_not(rounds):
    needs = random.Random(harness.SEED).choices(range(32 * growth.MIB), k=rounds)
    cache = list(accumulate(needs, max))
    assert growth.is_flat("heap", cache), f"TEST_SEED={harness.SEED}"
    assert not growth.is_flat("heap", [held + 64 * number for number, held in enumerate(cache)])


def test_a_long_job_shows_a_rare_leak():
    assert not growth.is_flat("heap", [32 * (number // 100) for number in range(10_000)])


def test_one_great_rise_is_not_flat():
    assert not growth.is_flat("resident", [0] * 50 + [100 * growth.MIB] * 50)


def test_a_descriptor_may_be_held_for_a_while_but_not_for_good():
    assert growth.is_flat("descriptors", [9] * 50 + [10] * 20 + [9] * 28 + [11] * 2)
    assert not growth.is_flat("descriptors", [9] * 50 + [10] * 50)
