"""Which processes become ranks, and what they need for it."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import harness
import pytest
import rigs
from launching import RANK, complaint, lines, mpiexec, read_until


def worlds(result):
    return [line.split()[0] for line in lines(result)]


def test_status_names_the_job_of_a_program_that_started_its_own_mpiexec():
    command = [harness.program("launcher/spawner"), "wait"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as parent:
        read_until(parent.stdout, b"\n", 4)
        (head,) = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split()
        heading = harness.output_of([harness.DUNLIN, "status", head]).splitlines()[0]
        parent.communicate(timeout=100)
    assert heading.endswith(" s: (a program that started its own mpiexec)")


def test_a_lone_process_starts_nothing_and_sets_nothing():
    assert worlds(harness.run([RANK])) == ["0/1"]
    script = "env | grep -E '^(PMI_|OMPI_|MPIEXEC_|MPI_LOCAL)'; cat /proc/$PPID/task/*/children; echo $$"
    children, shell = harness.output_of([RANK, "system", script]).split()
    assert children == shell


@pytest.mark.parametrize(
    "wrapper",
    [
        ["sh", "-c", 'exec 3</dev/null 9</dev/null; "$0"; true'],
        ["env", "-i"],
        ["timeout", "100", "setsid", "-w"],
    ],
)
def test_wrappers(wrapper):
    assert worlds(mpiexec("-n", 2, *wrapper, RANK)) == ["0/2", "1/2"]


def test_a_wrapper_that_closes_descriptors_never_makes_lone_ranks():
    script = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
    result = mpiexec("-n", 2, sys.executable, "-Sc", script, RANK)
    if result.returncode == 0:
        assert worlds(result) == ["0/2", "1/2"]
    else:
        assert "close_fds=False" in result.stderr


@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; true', "-"]])
def test_a_program_that_a_rank_starts_is_a_job_of_its_own(wrapper):
    assert worlds(mpiexec("-n", 2, *wrapper, RANK, "system", shlex.quote(str(RANK)))) == ["0/1", "0/1"]


def test_mpiexec_works_from_inside_an_mpi_process():
    inner = shlex.join(map(str, [harness.MPIEXEC, "-n", 2, RANK]))
    assert worlds(harness.run([RANK, "system", inner])) == ["0/2", "1/2"]
    assert worlds(mpiexec("-n", 2, RANK, "system", inner)) == ["0/2", "0/2", "1/2", "1/2"]


def test_settings_reach_a_rank_whose_environment_was_wiped():
    command = ["-genv", "DUNLIN_SPIN_TIME", 7, "env", "-i", RANK, "system", "env"]
    found = lines(mpiexec(*command, env={"DUNLIN_WAKEUPS": "strict"}))
    assert {"DUNLIN_SPIN_TIME=7", "DUNLIN_WAKEUPS=strict"} <= set(found)


def test_ranks_get_the_callers_signal_state_limits_and_descriptors():
    show = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; cat <&7"
    # A shell ignores SIGINT for what it runs in the background, but ranks must always get it.
    setup = [
        "env",
        "--default-signal=INT",
        "sh",
        "-c",
        'ulimit -Sn 300; trap "" HUP; exec "$@" 7</proc/sys/kernel/ostype',
        "-",
    ]
    direct = harness.output_of([*setup, "bash", "-c", show])
    assert harness.output_of([*setup, harness.MPIEXEC, "bash", "-c", show]) == direct


def test_1024_ranks_within_the_usual_descriptor_limits():
    setup = ["sh", "-c", 'ulimit -n 4096; ulimit -Sn 1024; exec "$@"', "-"]
    result = harness.run([*setup, harness.MPIEXEC, "-n", 1024, "printenv", "PMI_RANK"])
    assert lines(result) == sorted(str(rank) for rank in range(1024))


def test_too_few_descriptors():
    result = harness.run(
        ["sh", "-c", 'ulimit -n 256; exec "$@"', "-", harness.MPIEXEC, "-n", 200, "sleep", 100]
    )
    assert "raise `ulimit -Hn`" in complaint(result, 1)


def test_one_machine_needs_no_network_and_no_writable_folder():
    rigs.need_namespaces()
    script = """
        for folder in /dev/shm /var/tmp /run; do mount -t tmpfs -o ro none $folder; done
        mount --bind /tmp /tmp; mount -o remount,bind,ro /tmp
        echo no-such-name > /proc/sys/kernel/hostname
        exec "$@"
    """
    command = [
        "unshare",
        "-n",
        "-m",
        "-u",
        "sh",
        "-ec",
        script,
        "-",
        harness.MPIEXEC,
        "-n",
        3,
        RANK,
        "exchange",
    ]
    harness.assert_passed(harness.run(command), 3)


def test_one_machine_opens_no_network_socket_and_creates_no_file():
    trace = [harness.need_program("strace"), "-f", "-qq", "-e", "trace=socket,connect,bind,openat,mkdir"]
    result = harness.run([*trace, harness.MPIEXEC, "-n", 2, RANK])
    assert result.returncode == 0
    found = re.findall(r".*(?:socket\(|connect\(|bind\(|mkdir\(|O_CREAT|/etc/hosts|hwloc).*", result.stderr)
    assert [line for line in found if not re.search(r'socket\(AF_UNIX|@"dunlin-(job|agent)/', line)] == []


@pytest.mark.parametrize(
    ("groups", "files", "cpus"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000"}, 1),
        ("0::/a", {"a/cpu.max": "150000 100000"}, 2),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/a\n0::/",
            {"cpu/cpu.cfs_quota_us": "1000", "cpu/cpu.cfs_period_us": "1000"},
            1,
        ),
        ("2:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, 2),
    ],
)
def test_cpus_are_counted_within_the_affinity_mask_and_the_quota(tmp_path, groups, files, cpus):
    rigs.need_namespaces()
    harness.need({0, 1} <= os.sched_getaffinity(0), "CPUs 0 and 1")
    for name, text in (files | {"groups": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    script = 'mount --bind . /sys/fs/cgroup; mount --bind groups /proc/$$/cgroup; exec taskset -c 0,1 "$@"'
    command = ["unshare", "-m", "sh", "-ec", script, "-", harness.MPIEXEC, RANK]
    assert harness.output_of(command, cwd=tmp_path).endswith(f" universe={cpus}\n")


def test_the_numbers_of_jobs_start_again_after_their_limit():
    numbers = harness.output_of([harness.program("launcher/job_numbers")]).split()
    assert numbers == ["2147483646", "2147483647", "2", "3"]
