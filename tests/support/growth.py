"""Tells a leak from a cache.

A cache or a pool grows when a round needs more than any before it, which becomes ever rarer: the second half
of a job sees a few such rises, however long the job is. A leak, however small, makes them at a steady rate.
"""

from itertools import accumulate

KIB, MIB = 1 << 10, 1 << 20
LEAST_SAMPLES = 60
MOST_RISES = 16

# Without its caches for each thread, malloc counts exactly what is in use, and can give back all the rest.
EXACT_HEAP = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1"}

# The most bytes that UCX itself keeps for each peer that it has ever had.
UCX_RECORD = 256

# For each measure: the least that counts as a rise, and how far the job's last quarter may lie above its
# first. The library may keep 32 MiB of work space for collectives, and 8 MiB of staging for a communicator.
LIMITS = {
    "heap": (64, 48 * MIB),
    "resident": (128 * KIB, 48 * MIB),
    "shared": (128 * KIB, 32 * MIB),
    "mapped": (4 * KIB, 32 * MIB),
    "descriptors": (1, 0),
}


def rises(measure, samples):
    """How often, in the second half, the amount went up and never came down again."""
    floors = list(accumulate(reversed(samples[len(samples) // 2 :]), min))
    count, level = 0, floors[-1]
    for floor in reversed(floors):
        if floor >= level + LIMITS[measure][0]:
            count, level = count + 1, floor
    return count


def gain(samples):
    quarter = len(samples) // 4
    return min(samples[-quarter:]) - min(samples[quarter // 2 : quarter])


def is_flat(measure, samples):
    return rises(measure, samples) <= MOST_RISES and gain(samples) <= LIMITS[measure][1]
