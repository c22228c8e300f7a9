"""The registration cache: against a provider that holds pages, in whole jobs, and over verbs."""

import os
import re

import fabrics
import gpu
import guest
import harness
import pytest
import ucx

CACHE = harness.program("registration/cache")
EXCHANGES = harness.program("registration/exchanges")
WATCHED = [
    *("reuse", "untouched", "read_only", "files", "transparent_huge_pages", "several_mappings"),
    *("unmapped", "mapped_over", "discarded", "moved", "break_lowered", "system_v", "many_events", "forked"),
    *("reused_before_the_event", "reused_while_the_event_is_read", "threads", "the_thread"),
    *("another_userfaultfd", "many_buffers", "refusing_provider", "alloc_mem_freed_wrongly"),
]


def take(*steps, run=harness.run, env=None):
    result = run([CACHE, *steps], env=env)
    harness.assert_passed(result, 1)
    return result.stdout


def need_userfaultfd(*surroundings):
    harness.need("obstacle: none" in take(*surroundings, "obstacle"), "userfaultfd with write protection")


def assert_counts(result):
    """A rank registers the two halves of its buffer, and a window may register its memory too."""
    harness.assert_passed(result, 2)
    counts = {way: int(count) for way, count in re.findall(r"^([a-z ]+): (\d+)$", result.stdout, re.M)}
    assert counts.pop("window") <= 3
    assert counts == {"first": 2, "same": 0, "changing": 12, "shared": 12, "persistent collective": 12}


@pytest.mark.parametrize("step", WATCHED)
def test_a_registration_is_reused_only_while_its_pages_are_the_buffers(step):
    need_userfaultfd()
    take(step)


@pytest.mark.parametrize("step", ["unmapped", "the_thread", "lock_limit"])
def test_it_needs_no_privileges(step):
    need_userfaultfd("unprivileged")
    take("unprivileged", step)


@pytest.mark.parametrize(
    ("surroundings", "obstacle"), [("container", "seccomp"), ("linux_4_18", "lacks write protection")]
)
def test_without_userfaultfd_only_memory_of_known_life_is_cached(surroundings, obstacle):
    harness.need(os.geteuid() == 0 or surroundings == "container", "root")
    need_userfaultfd()
    assert obstacle in take(surroundings, "obstacle", "uncached", "alloc_mem", "persistent")


def test_it_can_be_turned_off():
    take("uncached", env={"DUNLIN_REGISTRATION_CACHE": "off"})


@gpu.only_on_stand_in
def test_device_memory_is_known_by_its_buffer_id():
    take("gpu", env=gpu.stand_in_settings())


def test_a_thousand_exchanges_of_one_buffer_register_it_once():
    need_userfaultfd()
    assert_counts(harness.run(ucx.two_ranks_on_one_cpu(EXCHANGES, 1000), env=ucx.settings("system", "cma")))


@pytest.mark.guest
@pytest.mark.long
@pytest.mark.parametrize("kernel", guest.SUITES)
def test_other_kernels_report_the_same(kernel):
    with guest.Guests(kernel=kernel) as machine:
        machine.shell("echo 4 > /proc/sys/vm/nr_hugepages")
        for step in WATCHED + ["huge_pages"] * (kernel == "current"):
            take(step, run=machine.run)


@pytest.mark.guest
@pytest.mark.long
@pytest.mark.parametrize("library", fabrics.LIBRARIES)
def test_verbs_deliver_no_old_data(rdma_guests, library):
    assert_counts(rdma_guests.mpiexec(2, EXCHANGES, 10, env=fabrics.on_verbs(library, "system")))
