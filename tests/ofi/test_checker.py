"""The checking layer catches what it is there for."""

import signal

import harness
import ofi
import pytest
import rigs


def offend(profile, mistake):
    command = rigs.isolated([harness.program("ofi/offender"), mistake])
    return harness.run(command, env=ofi.settings("newest", profile))


@pytest.mark.parametrize(
    ("profile", "mistake", "liberties"),
    [
        ("efa", "none", "reordered, delivered"),
        ("efa-direct", "none", "reordered, delivered"),
        ("cxi", "none", "in order, delivered"),
        ("efa", "early", "reordered, early"),
        ("cxi", "early", "in order, early"),
    ],
)
def test_it_takes_the_providers_liberties(profile, mistake, liberties):
    result = offend(profile, mistake)
    assert (result.returncode, result.stdout, result.stderr) == (0, liberties + "\n", "")


@pytest.mark.parametrize(
    ("profile", "mistake", "complaint"),
    [
        ("efa-direct", "no context", "an operation has no context"),
        ("efa-direct", "context reused", "a context has changed"),
        ("efa-direct", "no descriptor", "FI_MR_LOCAL"),
        ("efa-direct", "short region", "not within its descriptor's region"),
        ("efa-direct", "long message", "longer than the provider allows"),
        ("efa-direct", "long injection", "longer than inject_size"),
        ("efa-direct", "short queue", "can overrun"),
        ("efa-direct", "delivery", "has no FI_DELIVERY_COMPLETE"),
        ("efa", "wrong base", "starts at its virtual address"),
        ("efa", "buffer reused", "buffer of a send has changed"),
        ("efa", "region closed", "closed while an operation uses it"),
        ("efa", "address removed", "removed while it has operations"),
        ("efa", "read-only", "not registered for this access"),
        ("efa", "no event queue", "an error aborts"),
        ("cxi", "default mode", "descriptors would be ignored"),
        ("cxi", "wrong base", "starts at zero"),
        ("cxi", "not bound", "enabled before it is bound"),
        ("cxi", "not enabled", "a region is not enabled"),
        ("cxi", "long key", "longer than mr_key_size"),
    ],
)
def test_a_breach_aborts(profile, mistake, complaint):
    result = offend(profile, mistake)
    assert result.returncode == -signal.SIGABRT and complaint in result.stderr, result


def test_a_program_that_does_not_offer_a_mode_finds_no_provider():
    assert offend("efa-direct", "mode").stdout.startswith("fi_getinfo(")
