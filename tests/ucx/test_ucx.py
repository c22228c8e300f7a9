import os
import re
import shutil

import growth
import harness
import pytest
import rigs
import ucx

PROBE = harness.program("ucx/probe")
CARRIER = harness.program("ucx/carrier")
BEREAVED = harness.program("ucx/bereaved")
SURVIVORS = ["passed on rank 0 of 3", "passed on rank 1 of 3"]
ENDINGS = harness.program("ucx/endings")
# UCX then says which of its transports each new endpoint has.
VERBOSE = {"UCX_LOG_LEVEL": "info", "UCX_LOG_FILE": "stdout"}
# Dunlin turns them off, since an ordinary exit may cause one over tcp.
WARNINGS = {"UCX_LOG_LEVEL": "warn"}
# All that the kernel would show of a RoCE port on eth0, with nothing behind it.
FAKE_DEVICE = """
mount -t tmpfs rig /sys/class
port=/sys/class/infiniband/fake0/ports/1
mkdir -p $port/gid_attrs/ndevs /sys/class/net
echo '4: ACTIVE' > $port/state
echo Ethernet > $port/link_layer
echo eth0 > $port/gid_attrs/ndevs/0
ln -s /sys/devices/virtual/net/* /sys/class/net
"""
DEVICE_FILES = """
mkdir /run/dev
mount --rbind /dev /run/dev
mount -t tmpfs rig /dev
ln -s /run/dev/* /dev
mkdir /dev/infiniband
"""
# An RDMA device reports a send only after its acknowledgement, which the peer's answer can overtake.
LATE_COMPLETIONS = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <ucp/api/ucp.h>
#define REAL(function) ((__typeof__(&function))dlsym(dlopen("libucp.so.0", RTLD_LAZY), #function))
static int polls_to_wait;

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h endpoint, unsigned id, const void *label, size_t label_length,
                                 const void *data, size_t length, const ucp_request_param_t *parameters)
{
    ucp_request_param_t deferred = *parameters;
    deferred.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    polls_to_wait = 100;
    return REAL(ucp_am_send_nbx)(endpoint, id, label, label_length, data, length, &deferred);
}

ucs_status_t ucp_request_check_status(void *request)
{
    return polls_to_wait-- > 0 ? UCS_INPROGRESS : REAL(ucp_request_check_status)(request);
}
"""
# A peer that is about to exit has then done so.
LATE_FLUSH = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>

void *ucp_ep_flush_nbx(void *endpoint, const void *parameters)
{
    __typeof__(&ucp_ep_flush_nbx) real = dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_ep_flush_nbx");
    usleep(60000);
    return real(endpoint, parameters);
}
"""
# As on a fabric that does not lead to the peer, UCX makes an endpoint and nothing arrives.
LOST_MESSAGES = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <ucp/api/ucp.h>
#define REAL(function) ((__typeof__(&function))dlsym(dlopen("libucp.so.0", RTLD_LAZY), #function))

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h endpoint, unsigned id, const void *label, size_t label_length,
                                 const void *data, size_t length, const ucp_request_param_t *parameters)
{
    struct utsname host;
    if (uname(&host) == 0 && strcmp(host.nodename, getenv("MUTE_HOST")) == 0)
        return NULL;
    return REAL(ucp_am_send_nbx)(endpoint, id, label, label_length, data, length, parameters);
}
"""


@pytest.fixture(scope="module")
def cluster():
    ucx.need_module()
    with rigs.Cluster() as hosts:
        hosts.add_network("eth1", "10.1.0.{}/24")
        for host in ("node1", "node2"):
            hosts.shell(FAKE_DEVICE, host)
        hosts.shell(DEVICE_FILES, "node1")
        yield hosts


def endpoints(result):
    return " ".join(re.findall(r"\bam\((.*?)\)", result.stdout))


def preload(source, folder):
    library = folder / "preload.so"
    harness.output_of(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], stdin=source)
    return {"LD_PRELOAD": str(library)}


def on_this_host(ranks, *command, **options):
    return harness.run(rigs.isolated([harness.MPIEXEC, "-n", ranks, *command]), **options)


def on_one_cpu(*command, **options):
    return harness.run(rigs.isolated(ucx.two_ranks_on_one_cpu(*command)), **options)


@pytest.mark.parametrize(("release", "transport"), ucx.VARIANTS)
def test_remapped_buffers_arrive_whole_and_the_process_is_left_alone(release, transport):
    result = on_this_host(3, PROBE, env=ucx.settings(release, transport) | VERBOSE)
    harness.assert_passed(result, 3)
    assert ucx.TRANSPORTS[transport].split(",")[0] in endpoints(result)
    assert ("/ucx/lib/libucp" in result.stdout) == (release == "newest")
    quiet = on_this_host(
        3, PROBE, env=ucx.settings(release, transport) | (WARNINGS if transport != "tcp" else {})
    )
    harness.assert_passed(quiet, 3)
    assert not re.search("was replaced|was patched|UCX ", quiet.stdout)


def test_an_answer_may_come_before_its_question_is_known_to_have_left(tmp_path):
    settings = ucx.settings("system", "posix") | preload(LATE_COMPLETIONS, tmp_path)
    harness.assert_passed(on_this_host(2, PROBE, env=settings), 2)


def test_the_users_own_settings_win():
    result = on_this_host(2, PROBE, env=ucx.settings() | {"UCX_DEBUG_SIGNO": "HUP"})
    assert "the handler of signal 1 was replaced" in result.stdout


def test_a_job_that_does_not_use_ucx_does_not_load_it():
    result = on_this_host(2, PROBE, env={"DUNLIN_TRANSPORTS": "tcp"})
    harness.assert_passed(result, 2)
    assert "libucp" not in result.stdout


@pytest.mark.parametrize("release", ucx.RELEASES)
def test_ranks_in_separate_user_namespaces_share_memory_and_leave_nothing(cluster, release):
    command = [harness.MPIEXEC, "-n", 2, "unshare", "-U", "-r", PROBE]
    result = cluster.run(command, "node3", env=ucx.settings(release) | VERBOSE)
    harness.assert_passed(result, 2)
    assert re.search("posix|sysv", endpoints(result))
    assert cluster.shell("ls /dev/shm", "node3") == ""


def between_hosts(cluster, *command, **options):
    return cluster.run([harness.MPIEXEC, "-hosts", "node1,node2", "-n", 2, *command], **options)


@pytest.mark.parametrize("release", ucx.RELEASES)
def test_a_device_in_name_only_leaves_the_traffic_to_tcp(cluster, release):
    settings = ucx.settings(release) | {"DUNLIN_TRANSPORTS": ""}
    harness.assert_passed(between_hosts(cluster, CARRIER, "tcp", env=settings), 2)


@pytest.mark.parametrize("release", ucx.RELEASES)
@pytest.mark.parametrize(("interfaces", "device"), [("eth1", "eth1"), ("10.77.0.0/24", "eth0")])
def test_ucx_by_name_keeps_to_the_interfaces(cluster, release, interfaces, device):
    result = between_hosts(
        cluster, PROBE, env=ucx.settings(release, "tcp") | VERBOSE | {"DUNLIN_INTERFACES": interfaces}
    )
    harness.assert_passed(result, 2)
    assert set(re.findall(r"tcp/(\w+)", result.stdout)) == {device}


def test_ucxs_own_choice_of_devices_holds_too(cluster):
    settings = ucx.settings() | {"DUNLIN_INTERFACES": "eth1", "UCX_NET_DEVICES": "eth0"}
    assert "have no device in common" in between_hosts(cluster, PROBE, env=settings).stderr


@pytest.mark.parametrize("release", ucx.RELEASES)
def test_a_pair_moves_to_ucx_in_the_midst_of_its_messages(cluster, release):
    settings = ucx.settings(release, "tcp") | {"DUNLIN_TRANSPORTS": "tcp,ucx"}
    harness.assert_passed(between_hosts(cluster, CARRIER, "ucx", env=settings), 2)
    harness.assert_passed(cluster.mpiexec(5, harness.program("p2p/protocols"), env=settings), 5)


@pytest.mark.parametrize("host", ["node1", "node2"])
def test_a_pair_stays_on_tcp_if_ucx_loses_messages_in_one_direction(cluster, tmp_path, host):
    settings = ucx.settings("newest", "tcp") | preload(LOST_MESSAGES, tmp_path)
    settings |= {"DUNLIN_TRANSPORTS": "tcp,ucx", "MUTE_HOST": host}
    harness.assert_passed(between_hosts(cluster, CARRIER, "tcp", env=settings), 2)


def test_a_rank_may_be_stopped_for_longer_than_the_link_timeout(cluster):
    settings = ucx.settings("newest", "tcp") | {"DUNLIN_LINK_TIMEOUT": "3"}
    harness.assert_passed(between_hosts(cluster, CARRIER, "ucx", 4, env=settings), 2)


def test_a_rank_that_allows_only_ucx_does_not_fall_back_to_tcp(cluster):
    ucx_only = ["-n", 1, "-env", "DUNLIN_TRANSPORTS", "shm,ucx", PROBE]
    result = cluster.run([harness.MPIEXEC, "-hosts", "node1,node3", *ucx_only, ":", "-n", 1, PROBE])
    assert result.returncode != 0
    assert re.search("DUNLIN_TRANSPORTS is (unset there and shm,ucx|shm,ucx there and unset)", result.stderr)


@pytest.mark.parametrize(
    ("release", "host"), [("newest", "node1"), *((release, "node2") for release in ucx.ALL_RELEASES)]
)
def test_children_that_have_gone_leave_no_endpoints(cluster, release, host):
    command = [harness.MPIEXEC, "-hosts", "node1", "-n", 1, harness.program("ucx/spawner"), host, 20]
    result = cluster.run(command, env=ucx.settings(release) | growth.EXACT_HEAP)
    harness.assert_passed(result, 1)
    for measure in ("heap", "mapped"):
        held = [int(amount) for amount in re.findall(rf"{measure} (\d+)", result.stdout)]
        # The latest child's connection may or may not have closed yet.
        assert min(held[14:]) - max(held[1:6]) < 9 * growth.UCX_RECORD, result.stdout


@pytest.mark.parametrize("program", [[PROBE, "die"], [ENDINGS, "return-and-die", "."]], ids=["once", "again"])
def test_a_dead_peer_is_an_error(cluster, program):
    # Under this wrapper mpiexec sees no death, so the library has to.
    wrapper = ["sh", "-c", '"$@" || { [ $? = 137 ] && exec sleep 60; exit 1; }', "-", *program]
    command = [harness.MPIEXEC, "--timeout", 20, "-hosts", "node1,node2", "-n", 2, *wrapper]
    result = cluster.run(command, env=ucx.settings())
    assert result.returncode != 0
    assert "rank 1 on node2 is lost: " in result.stderr


@pytest.mark.parametrize("release", ucx.ALL_RELEASES)
def test_a_peer_may_die_in_the_midst_of_long_messages(cluster, release):
    settings = ucx.settings(release, "tcp") | {"UCX_RNDV_THRESH": "1"}
    ucx.assert_survived(cluster.run([harness.MPIEXEC, *ucx.DEATH_IN_TRANSFER], env=settings))


def test_a_copy_that_fails_is_an_error():
    """To UCX, a copy that the kernel refuses is the same as one from a process that has died."""
    result = on_one_cpu(harness.program("p2p/refusal"), env=ucx.settings("newest", "cma"))
    assert re.search(r"rank \d on \S+ is lost: .*\[MPI_ERR_PROC_ABORTED\]", result.stderr), result
    assert "signal" not in result.stderr


def test_a_ucx_that_gets_by_messages_needs_no_copy():
    harness.assert_passed(on_one_cpu(harness.program("p2p/refusal"), env=ucx.settings("system", "cma")), 2)


def test_a_short_message_does_not_overtake_in_a_receive_that_polls():
    result = on_this_host(2, harness.program("ucx/overtaking"), env=ucx.settings("newest", "tcp"))
    harness.assert_passed(result, 2)


@pytest.mark.parametrize("transport", ["tcp", "posix"])
def test_a_waiting_rank_sleeps(transport):
    result = on_this_host(2, harness.program("p2p/limits"), "idle", env=ucx.settings("system", transport))
    harness.assert_passed(result, 2)
    assert max(map(int, re.findall(r"processor microseconds (\d+)", result.stdout))) < 10_000


def test_naming_ucx_where_it_is_missing_is_an_error(tmp_path):
    (tmp_path / "lib").mkdir()
    shutil.copy(harness.LIBRARY, tmp_path / "lib")
    settings = {"DUNLIN_TRANSPORTS": "ucx", "LD_LIBRARY_PATH": str(tmp_path / "lib")}
    result = harness.run([PROBE], env=settings)
    assert result.returncode != 0
    assert "DUNLIN_TRANSPORTS names ucx, but this Dunlin was built without UCX's headers" in result.stderr


def test_a_release_that_is_too_old_is_refused_at_load(tmp_path):
    source = "void ucp_get_version(unsigned *x, unsigned *y, unsigned *z) { *x = 1; *y = 9; *z = 0; }"
    result = harness.run([PROBE], env=ucx.settings() | preload(source, tmp_path))
    assert result.returncode != 0
    assert "UCX is version 1.9.0, but Dunlin needs 1.10 or later" in result.stderr


def test_headers_that_are_too_old_are_refused_at_build(tmp_path):
    header = tmp_path / "ucp/api/ucp.h"
    header.parent.mkdir(parents=True)
    header.write_text("#define UCP_API_MAJOR 1\n#define UCP_API_MINOR 9\n")
    module = harness.ROOT / "src/transport/ucx/module/module.c"
    result = harness.run(["cc", "-c", "-I", tmp_path, "-I", harness.ROOT / "src", module, "-o", os.devnull])
    assert "Dunlin needs UCX 1.10 or later, but these headers are those of 1.9" in result.stderr


@pytest.mark.parametrize(("release", "transport"), ucx.VARIANTS)
def test_sends_to_ranks_that_have_exited_are_cancelled_in_silence(cluster, release, transport):
    launch = cluster.mpiexec if transport == "tcp" else on_this_host
    result = launch(4, harness.program("p2p/departed"), env=ucx.settings(release, transport))
    harness.assert_passed(result, 4)


@pytest.mark.parametrize("release", ucx.RELEASES)
def test_a_send_that_was_received_is_not_cancelled_when_its_receiver_exits(release, tmp_path):
    result = on_this_host(2, ENDINGS, "answer-and-exit", tmp_path, env=ucx.settings(release, "posix"))
    harness.assert_passed(result, 2)


@pytest.mark.parametrize("release", ucx.RELEASES)
@pytest.mark.parametrize("transport", ["posix", "sysv"])
def test_a_rank_may_exit_before_its_shared_memory_is_first_needed(release, transport, tmp_path):
    result = on_this_host(2, ENDINGS, "send-too-late", tmp_path, env=ucx.settings(release, transport))
    harness.assert_passed(result, 2)


@pytest.mark.parametrize("release", ucx.RELEASES)
def test_finalizing_does_not_wait_for_a_rank_that_has_finalized_to_exit(cluster, release, tmp_path):
    result = cluster.mpiexec(
        2, "--timeout", 20, ENDINGS, "linger", tmp_path, env=ucx.settings(release, "tcp")
    )
    harness.assert_passed(result, 2)


@pytest.mark.parametrize("release", ucx.ALL_RELEASES)
def test_a_peer_that_exits_in_order_first_causes_no_complaint(release, tmp_path):
    words = ["--timeout", 20, ENDINGS, "finalize-too-late", tmp_path]
    settings = ucx.settings(release, "tcp") | preload(LATE_FLUSH, tmp_path)
    harness.assert_passed(on_this_host(2, *words, env=settings), 2)


@pytest.mark.parametrize("release", ucx.RELEASES)
def test_finalizing_completes_the_get_of_a_freed_receive(release, tmp_path):
    result = on_one_cpu(ENDINGS, "free-receive", tmp_path, env=ucx.settings(release, "tcp"))
    harness.assert_passed(result, 2)


@pytest.mark.parametrize("release", ucx.RELEASES)
def test_finalizing_loses_nothing_on_a_slow_link(release, tmp_path):
    harness.need_program("tc")
    with rigs.Cluster(["node1", "node2"]) as cluster:
        cluster.shell("tc qdisc add dev eth0 root tbf rate 100mbit burst 32k limit 64k", "node2")
        words = ["--timeout", 20, ENDINGS, "send-and-exit", tmp_path]
        harness.assert_passed(cluster.mpiexec(2, *words, env=ucx.settings(release, "tcp")), 2)


def test_nothing_is_left_waiting_for_a_host_that_fell_silent():
    words = ["--with-ft", "ulfm", "--timeout", 30, BEREAVED]
    settings = ucx.settings("newest", "tcp") | {"DUNLIN_LINK_TIMEOUT": "3"}
    with rigs.Cluster(["node1", "node2"]) as cluster:
        cluster.start_ssh()
        job = cluster.start([harness.MPIEXEC, "-hosts", "node1:2,node2:1", *words], env=settings)
        assert job.stdout.readline() == "ready\n"
        cluster.cut("node2")
        output, errors = job.communicate()
    assert job.returncode == 0, output + errors
    assert sorted(output.splitlines()) == SURVIVORS


@pytest.mark.parametrize("release", ucx.ALL_RELEASES)
@pytest.mark.parametrize("moment", [{}, {"DIE_WHILE_CONNECTING": "1"}], ids=["before", "while"])
def test_a_peer_may_die_as_its_endpoint_is_made(cluster, release, moment):
    words = ["--with-ft", "ulfm", "--timeout", 20, "-hosts", "node1:2,node2:1", BEREAVED, "unmet"]
    settings = ucx.settings(release, "tcp") | {"LD_PRELOAD": str(harness.program("ucx/early_death.so"))}
    result = cluster.run([harness.MPIEXEC, *words], env=settings | moment)
    assert result.returncode == 0, result
    assert sorted(result.stdout.splitlines()) == SURVIVORS, result.stderr
    assert "UCX" not in result.stderr


@pytest.mark.parametrize(
    ("host", "settings", "reason"),
    [
        ("node1", {}, "UCX can use none of the active RDMA ports"),
        ("node1", {"DUNLIN_INTERFACES": "10.77.0.0/24"}, "UCX can use none of the active RDMA ports"),
        ("node1", {"DUNLIN_INTERFACES": "eth1,fake0"}, "UCX can use none of the active RDMA ports"),
        ("node1", {"DUNLIN_INTERFACES": "eth1"}, "DUNLIN_INTERFACES allows no RDMA device"),
        ("node1", {"UCX_NET_DEVICES": "eth0"}, "UCX_NET_DEVICES allows no RDMA port"),
        ("node1", {"DUNLIN_TRANSPORTS": "shm,tcp"}, "DUNLIN_TRANSPORTS leaves out ucx"),
        ("node2", {}, "an RDMA device is listed, but /dev/infiniband is missing"),
    ],
)
def test_the_doctor_says_why_ucx_is_not_used(cluster, host, settings, reason):
    result = cluster.run([harness.DUNLIN, "doctor"], host, env=settings)
    assert re.search(rf"slow +UCX +{reason}.*takes TCP", result.stdout), result.stdout


def test_the_doctor_says_which_hosts_ucx_reaches(cluster, tmp_path):
    settings = ucx.settings("newest", "tcp") | preload(LOST_MESSAGES, tmp_path)
    settings |= {"DUNLIN_TRANSPORTS": "shm,tcp,ucx", "MUTE_HOST": "node3"}
    result = cluster.run([harness.DUNLIN, "doctor", "node1,node2,node3"], env=settings)
    found = re.findall(
        r"slow +fabric +UCX carries the traffic to (\d) of them, and TCP to (\d)", result.stdout
    )
    assert found == [("1", "1"), ("1", "1"), ("0", "2")], result.stdout
