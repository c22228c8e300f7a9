"""What dunlin doctor says of the links between hosts, and of large clusters."""

import itertools
import re

import fabrics
import harness
import ofi
import pytest
import rigs
import ucx

OK, ABSENT, SLOW, BROKEN = range(4)
WORKS, WORKS_WITH_WINDOWS, FAILS_WINDOWS, FAILS_LONG_MESSAGES, FAILS, CORRUPTS = range(6)
SPEED = r"[\d.]+ us, [\d.]+ GB/s"
IMPATIENT = {"DUNLIN_LINK_TIMEOUT": "3"}


def doctor(cluster, *arguments, env=None):
    """Its status and its output, with single spaces."""
    command = [harness.DUNLIN, "doctor", *arguments]
    result = cluster.run(command, env={"SLURM_CONF": "/none"} | (env or {}))
    return result.returncode, re.sub(" +", " ", result.stdout)


def links(output):
    return dict(re.findall(r"^ \w+ link (\S+ - \S+): (.*)", output, re.MULTILINE))


def with_fault(name):
    return {"LD_PRELOAD": str(harness.program("inspect/faulty_host.so")), "FAULT": name}


def over_ucx():
    return ucx.settings("system", "tcp") | {"DUNLIN_TRANSPORTS": "shm,ucx"}


def test_each_link_has_its_transport_device_and_speed(cluster):
    status, output = doctor(cluster, "--hosts", "node1,node2,node3")
    assert (status, list(links(output))) == (0, ["node1 - node2", "node1 - node3", "node2 - node3"])
    for text in links(output).values():
        assert re.fullmatch(f"tcp on eth0; {SPEED}; messages arrive intact", text)


def test_it_takes_a_host_file_and_tells_of_encryption(cluster, tmp_path):
    hosts = tmp_path / "hosts"
    hosts.write_bytes(b"# two of them\r\nnode1 slots=8\r\nnode3:1\r\n")
    _, output = doctor(cluster, "--all", "-f", hosts, "--tag-output", env={"DUNLIN_ENCRYPT": "on"})
    assert links(output)["node1 - node3"].startswith("tcp on eth0 (encrypted); ")


def test_on_a_fabric_it_tries_windows_too(cluster):
    settings = ofi.settings("system", "tcp") | {"DUNLIN_TRANSPORTS": "shm,ofi"}
    status, output = doctor(cluster, "--hosts=node1,node2", env=settings)
    expected = f"ofi on eth0; {SPEED}; messages, puts, gets and atomics arrive intact"
    assert status == 0 and re.fullmatch(expected, links(output)["node1 - node2"])
    assert " absent UCX DUNLIN_TRANSPORTS leaves out ucx\n ok libfabric starts on eth0\n" in output


def test_it_does_not_leave_out_a_host_in_silence(cluster):
    status, output = doctor(cluster, "node1,node2", "--map-by", "node")
    assert status == 1 and " broken start rank 1 is on node2, not here;" in output
    assert doctor(cluster, "--hosts") == (2, "")


def test_it_finds_a_changed_byte(cluster):
    status, output = doctor(cluster, "node1,node2", env=with_fault("changes a message"))
    assert (status, links(output)) == (1, {"node1 - node2": "tcp on eth0; data arrives changed"})
    assert output.splitlines()[-1].startswith("The trial job ran on 2 hosts")


def test_it_finds_a_faulty_put(cluster):
    status, output = doctor(cluster, "node1,node2", env=over_ucx() | with_fault("cuts a put short"))
    assert status == 1 and links(output)["node1 - node2"].endswith("data arrives changed")


def test_it_survives_a_crash(cluster):
    status, output = doctor(cluster, "node1,node2", env=with_fault("crashes"))
    assert status == 1 and " broken routes the transport hangs or crashes as it calls rank 0\n" in output


@pytest.mark.long
def test_it_does_not_wait_for_a_message_that_never_comes(cluster):
    status, output = doctor(cluster, "node1,node2,node3", env=IMPATIENT | with_fault("loses a message"))
    lost = {pair for pair, text in links(output).items() if text.endswith("long messages do not arrive")}
    assert (status, lost) == (1, {"node1 - node2", "node2 - node3"})
    assert links(output)["node1 - node3"].endswith("messages arrive intact")


@pytest.mark.long
def test_it_does_not_wait_for_a_call_that_never_returns(cluster):
    status, output = doctor(cluster, "node1,node2", env=IMPATIENT | over_ucx() | with_fault("hangs in a put"))
    assert status == 1 and re.search(r"broken routes one-sided operations on node\d hang", output)


@pytest.mark.long
def test_a_host_that_is_cut_off_among_many():
    with rigs.Cluster(hosts=[f"node{number}" for number in range(1, 21)]) as cluster:
        cluster.cut("node7")
        status, output = doctor(cluster, "--hosts", ",".join(cluster.hosts))
    assert status == 1 and len(output.splitlines()) < 90
    assert " broken host node7 - node[1-6,8-20]: messages do not arrive\n" in output
    assert output.startswith("node[1-20]\n ok single copy")
    assert " ok transports tcp on eth0 leads to 18 of the other hosts\n" in output


@pytest.mark.guest
@pytest.mark.long
@pytest.mark.parametrize("library", fabrics.LIBRARIES)
def test_over_verbs(rdma_guests, library):
    status, output = doctor(rdma_guests, "--hosts", "node1,node2", env=fabrics.on_verbs(library, "system"))
    expected = rf"{library} on rxe0\S*; {SPEED}; messages, puts, gets and atomics arrive intact"
    assert status == 0 and re.fullmatch(expected, links(output)["node1 - node2"]), output


def report(names, findings=lambda host: [], link=lambda first, second: None, *, everything=False):
    """The report on made-up records. `link` gives a state, microseconds, GB/s and a way, or None."""
    records = [("host", host, len(names), name) for host, name in enumerate(names)]
    records += [("finding", host, *each) for host in range(len(names)) for each in findings(host)]
    for ends in itertools.permutations(range(len(names)), 2):
        if result := link(*sorted(ends)):
            records.append(("link", *ends, *result))
    text = "".join("\t".join(map(str, record)) + "\n" for record in records)
    command = [harness.program("inspect/doctor_report"), *["all"] * everything]
    return re.sub(" +", " ", harness.output_of(command, stdin=text)).splitlines()


def nodes(count):
    return [f"n{number:03}" for number in range(count)]


def test_hundreds_of_hosts_take_a_few_lines():
    def findings(host):
        limit = (
            (SLOW, "locked memory", "is 8 MiB") if host in (7, 8, 99) else (OK, "locked memory", "is free")
        )
        return [(OK, "CPUs", "all 64"), (OK, "network", f"ib0 10.0.0.{host}"), limit]

    def link(first, second):
        if 200 in (first, second):
            return FAILS, 0, 0, ""
        if (first + second) % 19:
            return None
        if (first, second) == (1, 18):
            return WORKS, 30, 1, "tcp on ib0 (encrypted)"
        return WORKS_WITH_WINDOWS, 1.5, 12 if 50 in (first, second) else 24, f"ucx on mlx5_{first % 2}:1"

    assert report(nodes(300), findings, link) == [
        "n[000-299]",
        " ok CPUs all 64",
        " ok network ib0 10.0.0.0 (on n000, for example)",
        "n[000-006,009-098,100-299]",
        " ok locked memory is free",
        "n[007-008,099]",
        " slow locked memory is 8 MiB",
        "between the hosts",
        " ok links 2343 timed over ucx, with a median of 1.5 us and 24.00 GB/s;"
        " messages, puts, gets and atomics arrive intact",
        " ok links 1 timed over tcp (encrypted), with a median of 30.0 us and 1.00 GB/s;"
        " messages arrive intact",
        " slow link n001 - n018: tcp on ib0 (encrypted); 30.0 us, 1.00 GB/s; messages arrive intact",
        " broken host n200 - n[000-199,201-299]: messages do not arrive",
        " slow host n050 gets 1.5 us and 12.00 GB/s at best, where most get 1.5 us and 24.00 GB/s; check its"
        " card, its cable and its load",
    ]
    assert len(report(nodes(300), findings, link, everything=True)) == 300 * 4 + 1 + 2344 + 299 + 1


def test_one_slow_host_of_three_is_told_from_its_partners():
    lines = report(nodes(3), link=lambda first, _: (WORKS, 9 if first == 0 else 2, 10, "tcp"))
    assert [line.split()[2] for line in lines if line.startswith(" slow host")] == ["n000"]


def test_a_cluster_in_two_halves_stays_short():
    lines = report(nodes(60), link=lambda first, second: (FAILS * (first < 30 <= second), 2, 10, "tcp"))
    assert len(lines) == 13 and lines[-1] == " broken links and 600 more, which --all lists"


def test_names_of_all_shapes():
    names = ["a9.x", "a10.x", "a11.y", "login", "r1n09", "r1n10", "r2n1", "b1-ib", "b3-ib", "c1", "c02"]
    assert (
        report(names, lambda _: [(OK, "ssh", "runs")])[0]
        == "a[9-10].x,a11.y,login,r1n[09-10],r2n1,b[1,3]-ib,c[1,02]"
    )
