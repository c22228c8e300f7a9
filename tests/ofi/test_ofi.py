"""Messages and accesses over libfabric's providers, and how their peers end."""

import errno
import os
import re

import fabrics
import growth
import harness
import ofi
import pytest
import rigs
import ucx

PROBE = harness.program("ucx/probe")
ENDINGS = harness.program("ucx/endings")
ALERT_SLEEPERS = {"DUNLIN_SPIN_TIME": "0", "DUNLIN_WAKEUPS": "strict"}


def variants(*quick, providers=ofi.PROVIDERS):
    """Every provider with every release. CI runs the quick ones."""
    return pytest.mark.parametrize(
        ("release", "provider"),
        [
            pytest.param(release, each, marks=[] if f"{release} {each}" in quick else [pytest.mark.long])
            for release in ofi.RELEASES
            for each in providers
        ],
    )


def on_this_host(ranks, *command, **options):
    return harness.run(rigs.isolated([harness.MPIEXEC, "-n", ranks, *command]), **options)


def assert_conforms(result, remote_access):
    assert re.fullmatch(rf"at most \d+ in flight, {remote_access}\n", result.stderr), result
    result.stderr = ""
    harness.assert_passed(result, 2)


@variants(
    "system tcp", "newest tcp", "newest efa-direct", "newest cxi", providers=[*ofi.SOFTWARE, *ofi.PROFILES]
)
def test_conformance(tmp_path, release, provider):
    program = harness.installed_in(tmp_path, "transport/conformance")
    result = on_this_host(2, program, "ofi", env=ALERT_SLEEPERS | ofi.settings(release, provider))
    assert_conforms(result, "atomics" if provider == "cxi" else "get and put")


@pytest.mark.guest
@pytest.mark.long
@pytest.mark.parametrize("release", ofi.RELEASES)
def test_verbs_is_chosen_where_ucx_cannot_start(rdma_guests, release):
    settings = ofi.settings(release) | {"DUNLIN_TRANSPORTS": "", "UCX_NET_DEVICES": "none"}
    result = rdma_guests.mpiexec(2, harness.program("ucx/carrier"), "ucx", env=settings, timeout=300)
    harness.assert_passed(result, 2)


@pytest.mark.guest
@pytest.mark.long
@pytest.mark.parametrize("release", ofi.RELEASES)
def test_conformance_on_verbs(rdma_guests, release):
    (prefix := rdma_guests.shared / f"ofi-{release}").mkdir()
    program = harness.installed_in(prefix, "transport/conformance")
    settings = ALERT_SLEEPERS | fabrics.on_verbs("ofi", release)
    assert_conforms(rdma_guests.mpiexec(2, program, "ofi", env=settings, timeout=500), "get and put")


@variants("system tcp", "newest rxd", "newest efa", "newest strict", providers=[*ofi.SOFTWARE, *ofi.PROFILES])
def test_remapped_buffers_arrive_whole_and_the_process_is_left_alone(release, provider):
    result = on_this_host(3, PROBE, env=ofi.settings(release, provider))
    harness.assert_passed(result, 3)
    assert not re.search("was replaced|was patched", result.stdout)


@variants("newest efa", "newest cxi", providers=[*ofi.SOFTWARE, *ofi.PROFILES])
def test_a_flush_ends_after_the_puts_have_arrived(tmp_path, release, provider):
    program = harness.installed_in(tmp_path, "ofi/flush")
    harness.assert_passed(on_this_host(1, program, env=ofi.settings(release, provider)), 1)


@pytest.mark.long
def test_a_flood_does_not_pile_up_in_rxm():
    harness.assert_passed(
        on_this_host(2, harness.program("rma/progress"), env=ofi.settings("system", "tcp")), 2
    )


def test_little_locked_memory_only_slows_it():
    settings = ofi.settings("newest", "efa-direct") | {"CHECKER_LOCKED_KIB": "800"}
    harness.assert_passed(on_this_host(3, PROBE, env=settings), 3)


@variants("newest tcp", providers=[*ofi.PROVIDERS, "strict"])
def test_a_waiting_rank_sleeps(release, provider):
    result = on_this_host(2, harness.program("p2p/limits"), "idle", env=ofi.settings(release, provider))
    harness.assert_passed(result, 2)
    assert max(map(int, re.findall(r"processor microseconds (\d+)", result.stdout))) < 30_000


def test_an_error_of_no_operation_is_reported_unless_it_means_that_a_peer_is_gone():
    def run(error):
        settings = ofi.settings("newest", "efa") | {"CHECKER_EVENT": str(error)}
        return on_this_host(2, harness.program("p2p/limits"), "idle", env=settings)

    harness.assert_passed(run(errno.EHOSTUNREACH), 2)
    result = run(errno.ENOBUFS)
    assert result.returncode != 0 and os.strerror(errno.ENOBUFS) in result.stderr


@variants("newest tcp", "newest efa-direct", providers=["tcp", *ofi.CARDS])
def test_a_stopped_peer_holds_up_no_other_and_a_disconnect_frees_the_buffers(tmp_path, release, provider):
    program = harness.installed_in(tmp_path, "ofi/stopped_peer")
    tolerance = ["--with-ft", "ulfm"] if provider == "tcp" else []
    harness.assert_passed(on_this_host(3, *tolerance, program, env=ofi.settings(release, provider)), 3)


@pytest.mark.long
@pytest.mark.parametrize("release", ofi.RELEASES)
def test_a_get_that_never_ends_closes_the_endpoint(tmp_path, release):
    program = harness.installed_in(tmp_path, "ofi/stopped_peer")
    result = on_this_host(3, program, "fatal", env=ofi.settings(release, "tcp"))
    assert "is lost" in result.stderr and "signal" not in result.stderr, result


@variants("newest efa", "newest cxi", providers=ofi.CARDS)
def test_a_card_notices_a_death_when_it_sends(release, provider):
    """Under this wrapper mpiexec sees no death."""
    wrapper = ["sh", "-c", '"$@" || { [ $? = 137 ] && exec sleep 60; exit 1; }', "-"]
    result = on_this_host(
        2, *wrapper, harness.program("ofi/send_to_dead"), env=ofi.settings(release, provider)
    )
    assert re.search(r"MPI_Ssend: rank 1 on \S+ is lost: No route to host", result.stderr), result


@variants("system tcp", "newest efa-direct")
def test_a_peer_may_die_in_the_midst_of_long_messages(cluster, release, provider):
    command = [harness.MPIEXEC, *ucx.DEATH_IN_TRANSFER]
    ucx.assert_survived(cluster.run(command, env=ofi.settings(release, provider)))


@variants("newest tcp", "newest cxi")
def test_a_peer_may_exit_at_a_bad_moment(cluster, tmp_path, release, provider):
    """Software acknowledges only inside MPI, so there a rank cannot exit while its receiver is elsewhere.
    Only a get completes a freed receive."""
    endings = ["linger", "send-and-exit"] + ([] if provider == "rxd" else ["free-receive"])
    for ending in endings + (["answer-and-exit", "send-too-late"] if provider in ofi.CARDS else []):
        words = ["--timeout", 40, ENDINGS, ending, tmp_path]
        harness.assert_passed(cluster.mpiexec(2, *words, env=ofi.settings(release, provider)), 2)


@pytest.fixture
def slow_link(cluster):
    harness.need_program("tc")
    cluster.shell("tc qdisc add dev eth0 root tbf rate 100mbit burst 32k limit 64k", "node2")
    yield cluster
    cluster.shell("tc qdisc del dev eth0 root", "node2")


@variants(providers=ofi.SOFTWARE)
def test_finalizing_loses_nothing_on_a_slow_link(slow_link, release, provider, tmp_path):
    result = slow_link.mpiexec(2, ENDINGS, "send-and-exit", tmp_path, env=ofi.settings(release, provider))
    harness.assert_passed(result, 2)


@variants("newest rxd", providers=ofi.SOFTWARE)
def test_finalizing_ends_when_a_peer_dies(cluster, release, provider):
    """Rxd does not notice, so only mpiexec can tell."""
    words = ["--with-ft", "ulfm", "--timeout", 20, harness.program("ofi/death_in_finalize")]
    result = cluster.mpiexec(2, *words, env=ofi.settings(release, provider))
    assert result.returncode == 0 and "rank 1 on node2 was killed" in result.stderr, result


@variants(providers=["tcp"])
def test_nothing_is_left_waiting_for_a_host_that_fell_silent(release, provider):
    words = ["--with-ft", "ulfm", "--timeout", 60, harness.program("ucx/bereaved")]
    settings = ofi.settings(release, provider) | {"DUNLIN_LINK_TIMEOUT": "3"}
    with rigs.Cluster(["node1", "node2"]) as cluster:
        cluster.start_ssh()
        job = cluster.start([harness.MPIEXEC, "-hosts", "node1:2,node2:1", *words], env=settings)
        assert job.stdout.readline() == "ready\n"
        cluster.cut("node2")
        output, errors = job.communicate()
    assert (job.returncode, output.count("passed")) == (0, 2), output + errors


@pytest.mark.long
@pytest.mark.parametrize(("release", "provider"), [("system", "tcp"), ("newest", "tcp"), ("newest", "efa")])
def test_children_that_have_gone_leave_nothing(cluster, release, provider):
    command = [harness.MPIEXEC, "-hosts", "node1", "-n", 1, harness.program("ucx/spawner"), "node2", 20]
    result = cluster.run(command, env=ofi.settings(release, provider) | growth.EXACT_HEAP)
    harness.assert_passed(result, 1)
    held = [int(amount) for amount in re.findall(r"heap (\d+)", result.stdout)]
    assert min(held[14:]) - max(held[1:6]) < 9 * growth.LIMITS["heap"][0], result.stdout
