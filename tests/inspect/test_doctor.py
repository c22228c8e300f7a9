"""dunlin doctor. Each host is one of a rig's, so the machine's own set-up plays no part."""

import os
import re

import harness
import pytest
import rigs

DOCTOR = [harness.DUNLIN, "doctor"]
SUBJECTS = [
    "single copy",
    "messages",
    "CPUs",
    "descriptors",
    "network",
    "ssh",
    "Slurm",
    "PMIx",
    "libdw",
    "OpenSSL",
    "GPU",
    "UCX",
    "libfabric",
    "locked memory",
    "registrations",
]


def findings(output):
    """For each host, the verdict and the sentence on each subject."""
    hosts = {}
    for host, lines in re.findall(r"^(\S+)\n((?:  .*\n)+)", output, re.MULTILINE):
        rows = re.findall(r"  (\w+) +(single copy|locked memory|\w+) +(.*)", lines)
        hosts[host] = {subject: (verdict, sentence) for verdict, subject, sentence in rows}
    return hosts


def test_one_host(cluster):
    result = cluster.run(DOCTOR)
    assert (result.returncode, result.stderr) == (0, "")
    found = findings(result.stdout)["login"]
    assert list(found) == SUBJECTS
    assert found["single copy"] == ("ok", "works: one rank read another's memory")
    assert found["network"] == ("ok", "eth0 10.77.0.4")
    assert found["Slurm"] == ("absent", "is not set up here")
    assert found["libdw"][0] == "ok"
    assert re.search(r"\nThe trial job ran on 1 host in [\d.]+ s: 0 broken, \d slow.\n$", result.stdout)


@pytest.mark.parametrize(("encrypt", "verdict"), [("auto", "absent"), ("on", "broken")])
def test_a_host_without_libdw_and_openssl(cluster, tmp_path, encrypt, verdict):
    for name in ("libdw.so.1", "libssl.so.3", "libssl.so.1.1"):
        (tmp_path / name).touch()
    result = cluster.run(DOCTOR, env={"LD_LIBRARY_PATH": str(tmp_path), "DUNLIN_ENCRYPT": encrypt})
    found = findings(result.stdout)["login"]
    assert (found["libdw"][0], found["OpenSSL"][0]) == ("absent", verdict)


def test_it_says_what_is_slow_and_why(cluster):
    cramped = ["prlimit", "--nofile=512:512", "taskset", "-c", min(os.sched_getaffinity(0))]
    found = findings(cluster.run([*cramped, *DOCTOR], env={"DUNLIN_SINGLE_COPY": "OFF"}).stdout)["login"]
    assert found["single copy"][1].startswith("is turned off by DUNLIN_SINGLE_COPY, so long messages")
    assert found["descriptors"][1].startswith("a process may have only 512")
    assert found["single copy"][0] == found["descriptors"][0] == "slow"
    assert os.cpu_count() == 1 or f"allows 1 of the {os.cpu_count()}, so more ranks" in found["CPUs"][1]


@pytest.mark.parametrize("share", [0.5, os.cpu_count() - 0.5])
def test_a_quota_is_told_exactly(cluster, share, tmp_path):
    harness.need(len(os.sched_getaffinity(0)) == os.cpu_count(), "an affinity mask with all CPUs")
    (tmp_path / "cpu").mkdir()
    (tmp_path / "cpu.max").write_text(f"{share * 100000:.0f} 100000\n")
    (tmp_path / "cpu/cpu.cfs_quota_us").write_text(f"{share * 100000:.0f}\n")
    (tmp_path / "cpu/cpu.cfs_period_us").write_text("100000\n")
    limited = ["unshare", "-m", "sh", "-ec", 'mount --bind . /sys/fs/cgroup; exec "$@"', "-"]
    verdict, sentence = findings(cluster.run([*limited, *DOCTOR], cwd=tmp_path).stdout)["login"]["CPUs"]
    assert verdict == "slow"
    assert f"quota allows the time of {share} of the {os.cpu_count()}," in sentence


def test_it_asks_slurm(cluster):
    cluster.write("/run/rig/bin/srun", "#!/bin/sh\necho 'srun: fatal: bad configuration'; exit 1\n")
    result = cluster.run(DOCTOR, env={"SLURM_CONF": "/dev/null"})
    expected = ("broken", "srun --mpi=list fails: srun: fatal: bad configuration")
    assert (result.returncode, findings(result.stdout)["login"]["Slurm"]) == (1, expected)


def test_several_hosts(cluster):
    result = cluster.run([*DOCTOR, "node1,node2,node3"], env={"SLURM_CONF": "/none"})
    assert (result.returncode, result.stderr) == (0, "")
    hosts = findings(result.stdout)
    assert list(hosts) == ["node1", "node2", "node3"]
    for found in hosts.values():
        assert found["routes"][1].startswith("reach 2 of 2 other hosts; the slowest is node")


def test_a_host_that_cannot_be_started(cluster):
    result = cluster.run([*DOCTOR, "node1,nowhere"])
    assert result.returncode == 1
    assert "ssh: no such host: nowhere" in result.stderr
    assert "The trial job failed, for the reason that mpiexec gave above." in result.stdout


def test_the_real_ssh_and_slurm():
    with rigs.Cluster(hosts=("node1", "node2")) as cluster:

        def on_each_host(subject, *command):
            result = cluster.run(command)
            assert (result.returncode, result.stderr) == (0, ""), result.stdout
            return {host: found[subject] for host, found in findings(result.stdout).items()}

        cluster.start_slurm()
        usable = ("ok", "use mpiexec in an allocation, or srun --mpi=pmi2")
        assert on_each_host("Slurm", "salloc", "-Q", "-N", 2, *DOCTOR) == {"node1": usable, "node2": usable}

        cluster.start_ssh()
        routes = on_each_host("routes", *DOCTOR, "node1,node2")
        assert routes["node1"][1].startswith("reach 1 of 1 other hosts; the slowest is node2")

        cluster.shell("scontrol shutdown slurmctld")
        cluster.await_condition("! ss -Hltn sport = 6817 | grep -q .")
        result = cluster.run(DOCTOR)
    down = ("broken", "no controller answers scontrol ping, so srun can start nothing")
    assert (result.returncode, findings(result.stdout)["login"]["Slurm"]) == (1, down)


def test_a_dead_route():
    with rigs.Cluster(hosts=("node1", "node2")) as cluster:
        cluster.shell("ip route flush dev eth0", "node1")
        cluster.shell("ip route flush dev eth0", "node2")
        result = cluster.run([*DOCTOR, "node1,node2"], env={"DUNLIN_LINK_TIMEOUT": "3"})
    verdict, sentence = findings(result.stdout)["node1"]["routes"]
    assert (result.returncode, verdict) == (1, "broken")
    assert sentence.startswith("rank 2 on node2 cannot be reached")


def test_limits_count_on_a_host_with_an_rdma_device(cluster):
    script = 'mount -t tmpfs rig /sys/class; mkdir -p /sys/class/infiniband/$1; shift; exec "$@"'
    limited = ["prlimit", "--memlock=65536:1048576", "setpriv", "--bounding-set=-ipc_lock", *DOCTOR]

    def examine(device):
        command = ["unshare", "-m", "sh", "-ec", script, "-", device, *limited]
        return findings(cluster.run(command, env={"DUNLIN_REGISTRATION_CACHE": "off"}).stdout)["login"]

    found = examine("fake0")
    assert found["locked memory"][1].startswith("ulimit -l allows only 1 MiB, so RDMA may not start")
    assert found["registrations"][1] == "are not cached, since DUNLIN_REGISTRATION_CACHE is off"
    assert {found[subject][0] for subject in ("UCX", "locked memory", "registrations")} == {"slow"}
    assert examine("")["locked memory"] == ("ok", "ulimit -l allows 0.0625 MiB; only RDMA needs more")
