"""The MPIs to measure: where each is, the settings that suit it, and how to build and start a job."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
JOB_SECONDS = 120
GPU_JOB_SECONDS = 45  # for Open MPI, which may copy a strided array value by value
OPEN_MPI_UCX = {
    "OMPI_MCA_pml": "ucx",
    "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any",
    "UCX_NET_DEVICES": "lo",
}

Settings = dict[str, str]


class Failure(Exception):
    """A command did not do its work."""


def output_of(command: Sequence[str | Path], settings: Settings | None = None) -> str:
    """A launcher that overruns gets SIGTERM, on which it ends its ranks. A timer sends that, since
    subprocess's own time limit polls for the exit, which would add a millisecond to a short job."""
    words = [str(word) for word in command]
    with subprocess.Popen(
        words,
        env=os.environ | (settings or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        timer = threading.Timer(JOB_SECONDS, process.terminate)
        timer.start()
        try:
            output, errors = process.communicate()
            if timer.finished.is_set():
                raise Failure(f"`{' '.join(words)}` took more than {JOB_SECONDS} s")
        finally:
            timer.cancel()
    if process.returncode != 0:
        raise Failure(f"`{' '.join(words)}` ended with status {process.returncode}\n{errors[-1000:]}")
    return output


@dataclass
class Mpi:
    name: str
    folder: Path  # for its programs
    compiler: list[str]
    libraries: list[str]
    launcher: list[str]
    # For each situation that it can run in, the settings to try. The best result counts.
    situations: dict[str, list[Settings]]
    always: Settings = field(default_factory=dict)
    is_peer: bool = True

    def program(self, name: str) -> Path:
        path = self.folder / name
        if not path.exists():
            self.folder.mkdir(exist_ok=True)
            output_of([*self.compiler, "-O2", "-pthread", SOURCES / f"{name}.c", "-o", path, *self.libraries])
        return path

    def launch(self, settings: Settings, ranks: int, program: Path, *arguments: str) -> str:
        return output_of([*self.launcher, "-n", str(ranks), program, *arguments], self.always | settings)


def dunlin(prefix: Path, scratch: Path) -> Mpi:
    situations: dict[str, list[Settings]] = {name: [{}] for name in ("host", "threads", "crowded", "start")}
    situations["tcp"] = [{"DUNLIN_TRANSPORTS": "tcp"}]
    compiler, launcher = str(prefix / "bin/mpicc"), str(prefix / "bin/mpiexec")
    return Mpi("Dunlin", scratch / "dunlin", [compiler], ["-ldl"], [launcher], situations, is_peer=False)


def sandboxed(mpi: Mpi) -> Mpi:
    return replace(mpi, name=f"{mpi.name}, sandbox", launcher=[str(mpi.program("sandbox")), *mpi.launcher])


def installed(name: str, prefix: Path, header: Path, library: str, scratch: Path) -> Mpi:
    """conda-forge's wrappers want conda's compiler, so the system's is called directly."""
    libraries = [f"{prefix}/lib/{library}", f"-Wl,-rpath,{prefix}/lib"]
    compiler = ["cc", "-I", str(header.parent)]
    return Mpi(name, scratch / prefix.name, compiler, libraries, [f"{prefix}/bin/mpiexec"], {})


def tune_mpich(mpi: Mpi) -> list[Mpi]:
    pinned = {"HYDRA_BINDING": "core"}
    channels = {"MPIR_CVAR_CH4_NUM_VCIS": "2"}
    mpi.always = {"UCX_NET_DEVICES": "lo", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
    mpi.situations = {
        "host": [pinned],
        "threads": [pinned, channels],
        "tcp": [pinned | {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi"}],
        "start": [{}],
    }
    return [mpi]


def tune_open_mpi(mpi: Mpi) -> list[Mpi]:
    """It pins two ranks by itself, and yields by itself when it has more ranks than cores."""
    mpi.launcher += ["--allow-run-as-root", "--oversubscribe"]
    yielding = {"OMPI_MCA_mpi_yield_when_idle": "1"}
    unpinned = {"PRTE_MCA_hwloc_default_binding_policy": "none"}
    shared: dict[str, list[Settings]] = {
        "host": [{}],
        "threads": [yielding, yielding | unpinned],
        "crowded": [{}],
    }
    tcp = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    own = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm", "OMPI_MCA_osc": "^ucx"}
    return [
        replace(mpi, always=own, situations=shared | {"tcp": [tcp], "start": [{}]}),
        replace(mpi, name=f"{mpi.name}, UCX", always=OPEN_MPI_UCX, situations=shared),
    ]


def tune_intel_mpi(mpi: Mpi) -> list[Mpi]:
    """It pins its ranks by itself."""
    prefix = Path(mpi.launcher[0]).parents[1]
    yielding = {"I_MPI_THREAD_YIELD": "2", "I_MPI_SPIN_COUNT": "1"}
    mpi.always = {
        "I_MPI_ROOT": str(prefix),
        "I_MPI_FABRICS": "shm",
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": f"{prefix}/lib",
        "FI_PROVIDER_PATH": f"{prefix}/lib",
    }
    mpi.situations = {
        "host": [{}],
        "threads": [{}, yielding],
        "crowded": [yielding],
        "tcp": [{"I_MPI_FABRICS": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}],
        "start": [{}],
    }
    return [mpi]


def peers_folder() -> Path:
    return Path(os.environ.get("MPI_PEERS", Path.home() / ".cache/mpi-peers")).resolve()


def peers(scratch: Path) -> list[Mpi]:
    """Intel's run-time package has no header, but it has MPICH's ABI."""
    root = peers_folder()
    found = []
    for name, folder, header_folder, library, tune in (
        ("MPICH", "mpich", "mpich", "libmpi.so", tune_mpich),
        ("Open MPI", "openmpi", "openmpi", "libmpi.so", tune_open_mpi),
        ("Intel MPI", "impi", "mpich", "libmpi.so.12", tune_intel_mpi),
    ):
        header = root / header_folder / "include/mpi.h"
        if header.exists() and (root / folder / "bin/mpiexec").exists():
            found += tune(installed(name, root / folder, header, library, scratch))
    return found


def tune_for_cuda(ompi_info: Path, facts: dict[str, str], scratch: Path) -> list[Mpi]:
    """conda-forge's has CUDA turned off by default. Debian's mpiexec may be another MPI's."""
    mpiexec = shutil.which("mpiexec.openmpi", path=ompi_info.parent) or ompi_info.with_name("mpiexec")
    launcher = ["timeout", str(GPU_JOB_SECONDS), str(mpiexec), "--allow-run-as-root", "--oversubscribe"]
    compiler, folder = ["cc", "-I", facts["path:incdir"]], facts["path:libdir"]
    libraries = [f"{folder}/libmpi.so", f"-Wl,-rpath,{folder}", "-ldl"]
    mpi = Mpi("Open MPI", scratch / "openmpi", compiler, libraries, launcher, {})
    cuda = {"OMPI_MCA_opal_cuda_support": "1"}
    own = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "^tcp,ofi,uct,usnic,openib"}
    return [replace(mpi, always=cuda | own), replace(mpi, name="Open MPI, UCX", always=cuda | OPEN_MPI_UCX)]


def open_mpi_with_cuda(scratch: Path) -> list[Mpi]:
    """The first that was built with CUDA, of the one on the PATH and the one in $MPI_PEERS."""
    for command in filter(None, map(shutil.which, ["ompi_info", f"{peers_folder()}/openmpi/bin/ompi_info"])):
        try:
            lines = output_of([command, "--parsable", "--all"]).splitlines()
        except Failure as failure:
            print(f"warning: {failure}", file=sys.stderr)
            continue
        facts = dict(line.rsplit(":", 1) for line in lines if ":" in line)
        if facts.get("mca:mpi:base:param:mpi_built_with_cuda_support:value") == "true":
            return tune_for_cuda(Path(command), facts, scratch)
    return []
