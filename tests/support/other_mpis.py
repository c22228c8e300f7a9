"""The real MPICH and Open MPI, of conda-forge and of Debian, and programs built for them."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import harness

SUPPLIED = harness.BUILD / "lib/dunlin"
GREET = harness.ROOT / "tests/dropin/greet.c"
NAMES = ["conda-mpich", "conda-openmpi", "debian-mpich", "debian-openmpi"]


@dataclass(frozen=True)
class OtherMpi:
    abi: str
    include: Path
    link: list

    def build(self, program, *arguments, compiler="cc", stdin=""):
        folders = [f"-I{self.include}", f"-I{harness.ROOT}/tests/support"]
        harness.output_of([compiler, *arguments, *folders, "-o", program, *self.link], stdin=stdin)
        return program


def need_drop_ins():
    harness.need((SUPPLIED / "mpich").is_dir(), "a build with DUNLIN_DROP_INS")


def find(name):
    """conda-forge's is linked as its own packages are, with a DT_RPATH."""
    need_drop_ins()
    source, abi = name.split("-")
    if source == "conda":
        prefix = harness.need_conda(abi)
        link = [f"-L{prefix}/lib", f"-Wl,--disable-new-dtags,--allow-shlib-undefined,-rpath,{prefix}/lib"]
        return OtherMpi(abi, prefix / "include", [*link, "-lmpi"])
    words = harness.output_of([harness.need_program(f"mpicc.{abi}"), "-show", "a.c"]).split()
    include = next(word[2:] for word in words if word.startswith("-I"))
    return OtherMpi(abi, Path(include), [word for word in words if word.startswith(("-L", "-l"))])


def symbols(*libraries):
    """Each exported name, with its size if it is data."""
    rows = map(str.split, harness.output_of(["nm", "-DS", "--defined-only", *libraries]).splitlines())
    return {row[-1]: int(row[1], 16) if len(row) == 4 and row[2] in "BDRV" else 0 for row in rows if row}


def places(output):
    """The lines in which the ranks of GREET say who they are."""
    return sorted(line for line in output.splitlines() if line.endswith(" here"))


def job(library, size, local=None):
    return [f"{library} {rank}/{size}, {local or size} here" for rank in range(size)]


def run_on_dunlin(ranks, *command, **options):
    """The output of a job that must succeed with Dunlin's MPI libraries in every rank, and no others."""
    need_drop_ins()
    with tempfile.TemporaryDirectory() as folder:
        trace = ["-genv", "LD_DEBUG", "libs", "-genv", "LD_DEBUG_OUTPUT", f"{folder}/trace"]
        output = harness.output_of([harness.MPIEXEC, *trace, "-n", ranks, *command], **options)
        traces = [path.read_text(errors="replace") for path in Path(folder).iterdir()]
    loaded = [re.findall(r"calling init: (.*/libmpi[^/]*)\n", trace) for trace in traces]
    assert sum(map(bool, loaded)) >= ranks
    assert [path for paths in loaded for path in paths if not path.startswith(f"{harness.BUILD}/lib/")] == []
    return output
