"""A cluster whose hosts are hwloc's synthetic machines, on which any launcher can start and bind real ranks.

Each host's sysfs shows its machine, HWLOC_SYNTHETIC describes it too, and launcher/many_cpus.so stands in for
the kernel's affinity calls.
"""

import contextlib
import functools
import os
import re
import shlex
import signal
from pathlib import Path
from xml.etree import ElementTree

import harness
import rigs

# Two sockets of two NUMA nodes with four cores each. As on x86, core N has the CPUs N and N + 16.
SMT = "package:2 l3:2 [numa] l2:4 l1:1 core:1 pu:2(indexes=2*16:1*2)"
# Three sockets of two cores, whose CPUs are numbered across the sockets.
ALTERNATING = "package:3 [numa] l3:1 l2:2 l1:1 core:1 pu:1(indexes=2*3:1*2)"
# Two sockets of 96 cores, with twelve L3 caches each.
HUGE = "package:2 [numa] l3:12 l2:8 l1:1 core:1 pu:2(indexes=2*192:1*2)"

MACHINES = {"login": SMT, "node1": SMT, "node2": SMT, "gpu": SMT, "odd": ALTERNATING, "huge": HUGE}
CACHES = {"L1Cache": (0, 1), "L2Cache": (2, 2), "L3Cache": (3, 3)}  # the index in sysfs, and the level

# Prints the job's size, the rank, its host, and its CPUs unless it is unbound.
WHERE = """#!/bin/sh
read -r host < /proc/sys/kernel/hostname
[ ! -e /run/rig/affinity/$$ ] || read -r cpus < /run/rig/affinity/$$
echo "place ${OMPI_COMM_WORLD_SIZE:-$PMI_SIZE} ${OMPI_COMM_WORLD_RANK:-$PMI_RANK} $host $cpus"
"""


def cpus_of(element):
    words = element.get("cpuset").split(",")
    bits = int("".join(word.removeprefix("0x").zfill(8) for word in words), 16)
    return [cpu for cpu in range(bits.bit_length()) if bits >> cpu & 1]


def ranges(cpus):
    """As in "0-3,8"."""
    firsts = [cpu for cpu in sorted(cpus) if cpu - 1 not in cpus]
    lasts = [cpu for cpu in sorted(cpus) if cpu + 1 not in cpus]
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))


def abbreviated(cpus, host):
    """Gives "*" for all of the host's CPUs, and "c" before the numbers of whole cores of SMT."""
    cores = {cpu for cpu in cpus if cpu < 16}
    if not cpus or ranges(cpus) == sysfs_of(MACHINES[host])["cpu/online"]:
        return "*"
    if MACHINES[host] == SMT and cpus == cores | {core + 16 for core in cores}:
        return f"c{ranges(cores)}"
    return ranges(cpus)


def notation(places, previous=rigs.LOGIN):
    """The ranks' hosts and CPUs as launcher/maps.txt writes them."""
    words = []
    for host, cpus in places:
        words += [f"{host}:"] * (host != previous) + [abbreviated(cpus, host)]
        previous = host
    return " ".join(words)


def read_places(output):
    """Each rank's host and CPUs, as soon as all ranks have printed them."""
    places = {}
    for line in output:
        if line.startswith("place "):
            size, rank, host, *cpus = line.split()[1:]
            places[int(rank)] = (host, {int(cpu) for cpu in cpus})
            if len(places) == int(size):
                break
    return [places[rank] for rank in range(len(places))]


@functools.cache
def sysfs_of(machine):
    """The files of /sys/devices/system that describe it."""
    lstopo = harness.need_conda("mpich") / "bin/lstopo-no-graphics"
    root = ElementTree.fromstring(harness.output_of([lstopo, "-i", machine, "--of", "xml", "-"]))
    files = {}
    for element in root.iter("object"):
        kind, cpus = element.get("type"), cpus_of(element)
        listed = ranges(cpus)
        if kind == "Machine":
            files |= dict.fromkeys(("cpu/online", "cpu/possible", "cpu/present"), listed)
        elif kind == "NUMANode":
            files[f"node/node{element.get('os_index')}/cpulist"] = listed
            files["node/online"] = ranges(range(int(element.get("os_index")) + 1))
        for folder in (f"cpu/cpu{cpu}" for cpu in cpus):
            if kind in ("Package", "Core"):
                files[f"{folder}/topology/{'core' if kind == 'Package' else 'thread'}_siblings_list"] = listed
            elif kind in CACHES:
                files[f"{folder}/cache/index{CACHES[kind][0]}/level"] = CACHES[kind][1]
                files[f"{folder}/cache/index{CACHES[kind][0]}/shared_cpu_list"] = listed
    return files


class Machines(rigs.Cluster):
    def __init__(self):
        super().__init__([host for host in MACHINES if host != rigs.LOGIN])
        self.preload = harness.program("launcher/many_cpus.so")
        self.shell("mkdir /run/rig/affinity /run/rig/machines; mount -t tmpfs rig /dev/shm")
        self.write("/run/rig/bin/where", WHERE)
        for host, machine in MACHINES.items():
            folder = f"/run/rig/machines/{list(MACHINES.values()).index(machine)}"
            self.write_all(folder, sysfs_of(machine))
            self.shell(f"mount --bind {folder} /sys/devices/system", host)
            self.write(f"/run/rig/machines/{host}", f'#!/bin/sh\nexec env {self.variables(host)} "$@"\n')
        ssh = rigs.DIRECT_SSH.replace("\nshift\n", "\nhost=$1 && shift\n")
        self.write("/run/rig/bin/ssh", ssh.replace(' sh -c "$*"', ' /run/rig/machines/$host sh -c "$*"'))

    def variables(self, host):
        return shlex.join(
            [
                f"HWLOC_SYNTHETIC={MACHINES[host]}",
                "HWLOC_THISSYSTEM=1",
                "TMPDIR=/dev/shm",
                f"LD_PRELOAD={self.preload}",
                "ASAN_OPTIONS=verify_asan_link_order=0",
            ]
        )

    def write_all(self, folder, files):
        top = Path(f"/proc/{self.pid}/root{folder}")
        for name, text in () if top.exists() else files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(f"{text}\n")

    def prepare(self, line, launcher, host=rigs.LOGIN, allowed=None):
        """Unbinds all processes, and gives the command for a line that may start with variables."""
        for file in Path(f"/proc/{self.pid}/root/run/rig/affinity").iterdir():
            file.unlink()
        words = shlex.split(line)
        first = next(index for index, word in enumerate(words) if not re.match(r"\w+=", word))
        narrowing = ["taskset", "-c", allowed] if allowed else []
        return [f"/run/rig/machines/{host}", *words[:first], *narrowing, *launcher, *words[first:]]

    def launch(self, line, launcher=(harness.MPIEXEC,), host=rigs.LOGIN, allowed=None, env=None):
        return self.run(self.prepare(line, launcher, host, allowed), host, env, cwd="/run/rig")

    def places(self, line, **options):
        result = self.launch(f"{line} where", **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return read_places(result.stdout.splitlines())

    def map_of(self, line, **options):
        return notation(self.places(line, **options), options.get("host", rigs.LOGIN))

    def map_of_other(self, launcher, line):
        """Ends the launcher once the map is known, since Open MPI 5 may hang after such short ranks."""
        command = ["timeout", "-k", 1, 60, *self.prepare(f"{line} where", launcher)]
        with self.start(command, cwd="/run/rig") as job:
            places = read_places(job.stdout)
            with contextlib.suppress(ValueError, ProcessLookupError):
                os.kill(rigs.child_of(job), signal.SIGTERM)
            return notation(places) or job.stderr.read()
