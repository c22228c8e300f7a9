"""TLS between hosts: when it is used, what the wire shows, and what happens if it cannot be had."""

import contextlib
import random
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import harness
import pytest
import rigs

SCENARIO = harness.program("network/scenario")
IN_MESSAGE, IN_OUTPUT, IN_ENVIRONMENT = (
    b"marker in a message",
    b"marker in the output",
    b"marker in a variable",
)
ON = {"DUNLIN_ENCRYPT": "on"}
ON_ONE_HOST = ON | {"DUNLIN_TRANSPORTS": "tcp"}
SO_RCVBUFFORCE, ALL_PROTOCOLS = 33, socket.htons(3)

# "login" is the router of all but the last.
NETWORKS = {
    "public": ("203.0.113.{}/32", "203.0.113.0/24"),
    "public6": ("2001:db8:{}::1/64", "2001:db8::/32"),
    "cgnat": ("100.64.{}.1/24", "100.64.0.0/10"),
    "private": ("172.31.{}.1/24", "172.31.0.0/16"),
    "private6": ("fd01:{}::1/64", "fd01::/16"),
    "attached": ("198.51.100.{}/24", None),
}


@pytest.fixture(scope="module")
def cluster():
    with rigs.Cluster(hosts=("node1", "node2"), subnet=None) as cluster:
        cluster.imitate_schedulers()
        cluster.shell("""
            cd /proc/sys/net
            echo 1 | tee ipv4/ip_forward ipv6/conf/all/forwarding
            echo 0 | tee ipv4/conf/all/send_redirects ipv4/conf/default/send_redirects
            mkdir /run/rig/no-openssl && cd /run/rig/no-openssl && touch libssl.so.3 libssl.so.1.1
        """)
        for host in (*cluster.hosts, rigs.LOGIN):
            cluster.shell("echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad", host)
        for name, (subnet, whole) in NETWORKS.items():
            router = cluster.add_network(name, subnet)[rigs.LOGIN]
            if whole:
                cluster.shell(f"ip route add {whole} dev {name}")
                for host in cluster.hosts:
                    cluster.shell(f"ip route add {whole} via {router} dev {name} onlink", host)
        yield cluster


@contextlib.contextmanager
def recording(cluster):
    """Yields bytes that, after the block, hold all packets that node2 has sent or received."""
    seen = bytearray()
    with cluster.socket("node2", socket.AF_PACKET, socket.SOCK_RAW, ALL_PROTOCOLS) as tap:
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 26)
        tap.setblocking(False)
        yield seen
        with contextlib.suppress(BlockingIOError):
            while True:
                seen += tap.recv(1 << 17)


@contextlib.contextmanager
def faulty_router(cluster, rule):
    harness.need_program("nft")
    cluster.shell(
        f"nft 'table inet fault {{ chain forward {{ type filter hook forward priority 0; {rule}; }}; }}'"
    )
    try:
        yield
    finally:
        cluster.shell("nft delete table inet fault")


def run(cluster, *command, network="public", env=None, nodes="node1\nnode2\n", **options):
    """Under PBS, where the agent's link is a TCP connection of mpiexec's own."""
    settings = cluster.pbs_job(nodes) | {"DUNLIN_INTERFACES": network} | (env or {})
    return cluster.run([harness.MPIEXEC, "--timeout", 60, *command], "node1", env=settings, **options)


def run_pair(cluster, first, second, network="public"):
    """Over ssh, with variables for each of two ranks."""
    ranks = [["env", *variables.split(), SCENARIO, "marker"] for variables in (first, second)]
    command = [harness.MPIEXEC, "--timeout", 60, "-hosts", "node1,node2", *ranks[0], ":", *ranks[1]]
    return cluster.run(command, env={"DUNLIN_INTERFACES": network})


@pytest.mark.parametrize(
    ("network", "setting", "is_encrypted"),
    [
        ("public", "", True),
        ("public6", "auto", True),
        ("cgnat", "", True),
        ("private", "", False),
        ("private6", "", False),
        ("attached", "", False),
        ("private", "on", True),
        ("public", "off", False),
    ],
)
def test_what_the_wire_shows(cluster, network, setting, is_encrypted):
    env = {"DUNLIN_ENCRYPT": setting, "MARKER": IN_ENVIRONMENT.decode()}
    with recording(cluster) as seen:
        result = run(cluster, SCENARIO, "marker", network=network, env=env)
    harness.assert_passed(result, 2)
    assert IN_OUTPUT.decode() in result.stdout and len(seen) > 100_000
    assert [marker in seen for marker in (IN_MESSAGE, IN_OUTPUT, IN_ENVIRONMENT)] == 3 * [not is_encrypted]


@pytest.mark.parametrize("variables", [("DUNLIN_ENCRYPT=on", ""), ("", "DUNLIN_ENCRYPT=on")])
def test_the_wish_of_one_end_is_enough(cluster, variables):
    with recording(cluster) as seen:
        harness.assert_passed(run_pair(cluster, *variables, "private"), 2)
    assert len(seen) > 100_000 and IN_MESSAGE not in seen


def test_where_it_is_due_and_cannot_be_had_the_job_says_why(cluster):
    lack = "LD_LIBRARY_PATH=/run/rig/no-openssl"
    unloadable = r"but OpenSSL 3 or 1.1.1 cannot be loaded (there|\(.*libssl.so.3: )"
    cases = {
        ("DUNLIN_ENCRYPT=on", "DUNLIN_ENCRYPT=off", "private"): "is on t?here, but DUNLIN_ENCRYPT is off",
        ("DUNLIN_ENCRYPT=off", "", "public"): "neither private nor .*, but DUNLIN_ENCRYPT is off",
        ("", lack, "public"): f"neither private nor .*, {unloadable}",
        (lack, "DUNLIN_ENCRYPT=on", "private"): f"is on t?here, {unloadable}",
    }
    with recording(cluster) as seen, ThreadPoolExecutor(len(cases)) as pool:
        results = list(pool.map(lambda case: run_pair(cluster, *case), cases))
    for result, reason in zip(results, cases.values(), strict=True):
        assert result.returncode != 0
        assert re.search(rf"on node\d cannot be reached: encryption is due, as .*{reason}", result.stderr)
    assert seen and IN_MESSAGE not in seen
    harness.assert_passed(run_pair(cluster, lack, lack, "private"), 2)


def test_mpiexec_says_which_end_of_a_link_lacks_openssl(cluster):
    result = run(cluster, "true", env={"LD_LIBRARY_PATH": "/run/rig/no-openssl"})
    assert result.returncode == 1
    assert re.search(
        "on node2 is lost: encryption is due, .*OpenSSL 3 or 1.1.1 cannot be loaded", result.stderr
    )
    cluster.shell("mkdir /run/rig/bare")
    cluster.write(
        "/run/rig/bare/pbs_tmrsh", rigs.PBS_TMRSH.replace("LAUNCHER=", "LD_LIBRARY_PATH=$BARE LAUNCHER=")
    )
    env = {"BARE": "/run/rig/no-openssl", "PATH": f"/run/rig/bare:{cluster.environment['PATH']}"}
    result = run(cluster, "true", env=env)
    assert result.returncode == 1
    assert re.search("on node2 is lost: encryption is due .*it needs OpenSSL", result.stderr)


def test_changed_data_is_an_error(cluster):
    """The first packet that is long holds the first message, or the output."""
    with faulty_router(cluster, "ip saddr 203.0.113.2 ip length > 1400 @th,2400,32 set 0x55555555"):
        unnoticed = run_pair(cluster, "DUNLIN_ENCRYPT=off", "DUNLIN_ENCRYPT=off")
        message = run_pair(cluster, "", "")
        output = run(cluster, "head", "-c", 100_000, "/dev/zero", nodes="node2\n")
    assert "memcmp" in unnoticed.stderr
    for result in (message, output):
        assert result.returncode != 0
        assert re.search(
            r"on node\d is lost: .*encrypted connection has failed: .*bad record mac", result.stderr
        )
    assert not output.stdout.strip("\0")


@pytest.mark.long
def test_a_changed_wish_does_not_turn_it_off(cluster):
    """A greeting has 224 bytes after 52 of headers, and its eleventh is the wish."""
    with recording(cluster) as seen, faulty_router(cluster, "ip length 276 @th,336,8 set 0"):
        result = run_pair(cluster, "", "")
    assert result.returncode != 0 and "refused the connection" in result.stderr
    assert seen and IN_MESSAGE not in seen


def test_input_output_and_status_through_an_encrypted_link(cluster):
    data = random.Random(harness.SEED).randbytes(3_000_000)
    result = run(cluster, "sh", "-c", "cat; exit 3", nodes="node2\n", stdin=data)
    assert (result.returncode, result.stdout == data) == (3, True)


@pytest.mark.sanitize
def test_a_send_that_has_returned_has_left_the_process(tmp_path):
    """The sockets have less room than a record needs."""
    narrow = 'echo 4096 4096 4096 > /proc/sys/net/ipv4/tcp_wmem && ip link set lo mtu 1500 && exec "$@"'
    command = ["sh", "-c", narrow, "-", harness.MPIEXEC, "--timeout", 60, "-n", 2, SCENARIO, "hand-over"]
    env = ON_ONE_HOST | {"PATH": rigs.SYSTEM_PATH}
    harness.assert_passed(harness.run(rigs.isolated(command), env=env, cwd=tmp_path), 2)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("name", "ranks"),
    [
        ("p2p/protocols", 2),
        pytest.param("p2p/threads", 2, marks=pytest.mark.long),
        ("p2p/departed", 4),
        ("dynamic/spawn", 1),
    ],
)
def test_programs_miss_no_wake_up(name, ranks):
    env = ON_ONE_HOST | {"DUNLIN_SPIN_TIME": "0", "DUNLIN_WAKEUPS": "strict"}
    harness.assert_passed(harness.mpiexec(ranks, harness.program(name), env=env), ranks)


def openssl_settings(release, folder):
    if release == "3":
        return {}
    (folder / "libssl.so.3").touch()
    return {"LD_LIBRARY_PATH": f"{folder}:{harness.need_conda('openssl111')}/lib"}


@pytest.mark.sanitize
@pytest.mark.parametrize("release", ["3", "1.1.1"])
def test_both_ends_in_one_process(release, tmp_path):
    harness.output_of([harness.program("network/tls")], env=openssl_settings(release, tmp_path))


def test_two_releases_of_openssl_work_together(tmp_path):
    old = ["-env", *openssl_settings("1.1.1", tmp_path).popitem()]
    traffic = harness.program("network/traffic")
    harness.assert_passed(harness.mpiexec(1, traffic, ":", *old, traffic, env=ON_ONE_HOST), 2)


@pytest.mark.parametrize("preload", ["portability/small_stack.so", "network/other_openssl.so"])
def test_a_small_stack_and_another_openssl_do_no_harm(preload):
    command = ["env", f"LD_PRELOAD={harness.program(preload)}", SCENARIO, "marker"]
    harness.assert_passed(harness.mpiexec(2, *command, env=ON_ONE_HOST), 2)


@pytest.mark.long
def test_a_connection_after_openssl_has_shut_down_is_an_error():
    result = harness.mpiexec(5, harness.program("network/own_openssl"), env=ON_ONE_HOST)
    assert result.returncode != 0 and "the program has shut OpenSSL down" in result.stderr


def test_the_declarations_are_those_of_openssl():
    header = (harness.ROOT / "src/base/openssl_abi.h").read_text()
    constants = re.findall(r"^    (\w+) = (\w+),", header, re.MULTILINE)
    source = "#include <openssl/err.h>\n#include <openssl/ssl.h>\n" + re.sub(r"(?s)enum \{.*?\};", "", header)
    source += (
        "#define REDECLARE(result, name, parameters) result name parameters;\nOPENSSL_FUNCTIONS(REDECLARE)\n"
    )
    source += "".join(f'_Static_assert({name} == {value}, "{name}");\n' for name, value in constants)
    assert constants
    harness.output_of(["cc", "-fsyntax-only", "-xc", "-"], stdin=source.replace("#pragma once", ""))


def test_no_fabric_is_used_with_encryption(cluster):
    env = ON | {"UCX_TLS": "tcp", "FI_PROVIDER": "tcp"}
    with recording(cluster) as seen:
        result = run(
            cluster, SCENARIO, "marker", env=env | {"DUNLIN_TRANSPORTS": "ucx,ofi,tcp"}, network="attached"
        )
    harness.assert_passed(result, 2)
    assert len(seen) > 100_000 and IN_MESSAGE not in seen
    result = run(cluster, SCENARIO, "marker", env=env | {"DUNLIN_TRANSPORTS": "shm,ucx"})
    assert result.returncode != 0
    assert "DUNLIN_TRANSPORTS names ucx, but DUNLIN_ENCRYPT is on, and only TCP is encrypted" in result.stderr
