"""The drop-in ABIs are those of MPICH's and Open MPI's real headers and libraries.

A few of the test programs are also built with those headers. DROP_IN_PROGRAMS='*/*' builds them all.
"""

import os
import re

import harness
import other_mpis
import pytest

TYPES = (
    "Aint Offset Count Fint Status Comm Datatype Errhandler File Group Info Message Op Request Session Win"
)
PROGRAMS = os.environ.get("DROP_IN_PROGRAMS", "p2p/requests comm/attributes mpit/variables dropin/legacy")

# Dunlin has the newest releases' values. Debian's MPICH has no 16-byte integers, and its Open MPI no CUDA.
CHANGED_SINCE = {"MPI_VERSION", "MPI_SUBVERSION", "MPI_INTEGER16", "MPIX_CUDA_AWARE_SUPPORT"}

# Names outside MPI 5.0 that need nothing of the library, or that it has under an MPIX_ or a standard name.
NEEDLESS = re.compile(
    r"MPI_(CXX_COMPLEX|ERR_PROC_FAILED.*|ERR_REVOKED|FT|INFO_KEY_.*|AINT_FMT_.*|T_.*_INVALID|.*_KEY_MAX"
    r"|CONVERSION_FN_NULL)"
)
LEFT_OUT = re.compile(r"P?MPI_(2COMPLEX|2DOUBLE_COMPLEX|Session_set_info)|MPIX_Threadcomm_init")


@pytest.fixture(params=other_mpis.NAMES)
def other(request):
    return other_mpis.find(request.param)


def unexplained(names):
    return [name for name in names if not NEEDLESS.fullmatch(name) and not LEFT_OUT.fullmatch(name)]


def own_header(other):
    return (harness.BUILD / f"generated-{other.abi}/include/mpi.h").read_text()


def real_header(other):
    source = "#include <mpi.h>\n" + "#include <mpi-ext.h>\n" * (other.abi == "openmpi")
    return harness.output_of(
        ["cc", "-E", "-P", "-dD", f"-I{other.include}", "-xc", "-"], stdin=source
    ), source


def constants(text):
    """Macros with a value, and enumerators; not the names that Open MPI defines in order to refuse them."""
    macros = re.findall(r"^#define (MPIX?_[A-Z0-9_]+) (?!.*(?:REMOVED|_Static_assert))\S", text, re.MULTILINE)
    enumerations = " ".join(re.findall(r"\benum\b[^;{]*\{([^}]*)\}", text))
    return {
        *macros,
        *re.findall(r"\bMPI_[A-Z0-9_]+\b(?<!_T)", enumerations),
    }  # MPICH numbers its functions too


def own_library(other):
    folder = other_mpis.SUPPLIED / other.abi
    return [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lmpi"]


def differences(other, expressions, folder):
    """Both headers go into one program, since Open MPI's handles are addresses."""
    body = "".join(f"*values++ = (long)({each});\n" for each in expressions)
    for name, header in {"own": own_header(other), "real": real_header(other)[1]}.items():
        (folder / f"{name}.c").write_text(
            f"#include <stddef.h>\n{header}\nvoid {name}(long *values) {{{body}}}"
        )
    (folder / "main.c").write_text(f"""
        #include <stdio.h>
        void own(long *), real(long *);
        int main(void) {{
            long ours[{len(expressions)}], theirs[{len(expressions)}];
            own(ours), real(theirs);
            for (int i = 0; i < {len(expressions)}; i++) printf("%ld:%ld\\n", ours[i], theirs[i]);
        }}""")
    sources = ["own.c", "real.c", "main.c"]
    harness.output_of(["cc", "-w", f"-I{other.include}", *sources, *own_library(other)], cwd=folder)
    pairs = [line.split(":") for line in harness.output_of([folder / "a.out"]).split()]
    return {name: pair for name, pair in zip(expressions, pairs, strict=True) if pair[0] != pair[1]}


def test_constants_and_layouts(other, tmp_path):
    real = real_header(other)[0]
    names = sorted(constants(own_header(other)) & constants(real) - CHANGED_SINCE)
    assert len(names) > 280
    types = [f"MPI_{name}" for name in TYPES.split() if f"MPI_{name};" in real]
    expressions = names + [f"{measure}({name})" for name in types for measure in ("sizeof", "_Alignof")]
    expressions += [f"offsetof(MPI_Status, MPI_{field})" for field in ("SOURCE", "TAG", "ERROR")]
    assert differences(other, expressions, tmp_path) == {}


def test_no_constant_is_missing(other):
    standard = {name for name in constants(real_header(other)[0]) if name.startswith("MPI_")}
    assert unexplained(standard - constants(own_header(other))) == []


def test_exports(other, tmp_path):
    program = other.build(
        tmp_path / "a", "-xc", "-", "-xnone", "-Wl,--no-as-needed", stdin="int main(void) {}"
    )
    theirs = other_mpis.symbols(re.search(r"libmpi\S* => (\S+)", harness.output_of(["ldd", program]))[1])
    ours = other_mpis.symbols(other_mpis.SUPPLIED / other.abi / "libmpi.so")
    declared = set(re.findall(r"\b(P?MPI_\w+|MPIX_\w+_init)\s*\(", real_header(other)[0]))
    assert unexplained(declared & theirs.keys() - ours.keys()) == []
    objects = [name for name in ours if name.startswith("ompi_") and name in theirs]
    assert {name: ours[name] for name in objects} == {name: theirs[name] for name in objects}
    assert ("ompi_mpi_comm_self" in ours) == ("MPI_Send_c" not in ours) == (other.abi == "openmpi")


def test_fortran_constants(other, tmp_path):
    """The library's own answers are held against the real mpif.h."""
    text = "".join(path.read_text() for path in other.include.glob("mpif*.h"))
    values = {
        name: int(value) for name, value in re.findall(r"(?i)parameter *\((MPI_\w+) *= *(-?\d+)\)", text)
    }
    handles = re.findall(
        r"^#define (\w+) \(\(MPI_(Comm|Datatype|Errhandler|File|Group|Info|Message|Op|Request|Win)\)",
        own_header(other),
        re.MULTILINE,
    )
    handles = [(name, kind.replace("Datatype", "Type")) for name, kind in handles if name in values]
    assert len(handles) > 60
    body = "".join(f'printf("%d\\n", MPI_{kind}_c2f({name}));\n' for name, kind in handles)
    source = f"#include <stdio.h>\n{own_header(other)}\nint main(void) {{{body}}}"
    harness.output_of(["cc", "-xc", "-", *own_library(other)], stdin=source, cwd=tmp_path)
    answers = map(int, harness.output_of([tmp_path / "a.out"]).split())
    assert {
        name: (answer, values[name])
        for (name, _), answer in zip(handles, answers, strict=True)
        if answer != values[name]
    } == {}


def completed_header(other):
    """The real header, followed by our declarations of the names that it does not have yet."""
    real, source = real_header(other)
    known = set(re.findall(r"\w+", real))
    for declaration in re.findall(
        r"^(?:#define .*|(?:typedef (?!struct [^;]*\{)|extern _|\w+ P?MPI)[^;]*;)",
        own_header(other),
        re.MULTILINE,
    ):
        name = re.search(r"(?<=#define )\w+|\b(?!__|visibility)\w+(?=[(\[;])", declaration)[0]
        if name not in known:
            source += f"{declaration}\n"
        if re.fullmatch(r"PMPI_\w+_c", name) and name[1:] not in known:
            source += f"#define {name[1:]} {name}\n"
    return source.replace(")ompi_", ")&ompi_")  # the real header may declare the object, as no array


def runnable_programs():
    for pattern in PROGRAMS.split():
        for path in sorted((harness.ROOT / "tests").glob(f"{pattern}.c")):
            text = path.read_text()
            run = re.search(r"^[ /]\* run: (.*?)(?: \*/)?$", text, re.MULTILINE)
            if run and " * sources:" not in text:
                yield pytest.param(path, run[1].split(), id=f"{path.parent.name}/{path.stem}")


@pytest.mark.parametrize("name", ["conda-mpich", "conda-openmpi"])
@pytest.mark.parametrize(("path", "run"), list(runnable_programs()))
def test_program_with_the_real_header(name, path, run, tmp_path):
    other = other_mpis.find(name)
    (tmp_path / "completed.h").write_text(completed_header(other))
    options = [
        "-w",
        "-D_GNU_SOURCE",
        "-include",
        tmp_path / "completed.h",
        f"-I{harness.ROOT}/tests/support",
        f"-idirafter{harness.BUILD}/include",
    ]
    harness.output_of(["cc", *options, f"-I{other.include}", path, *own_library(other), "-lm"], cwd=tmp_path)
    ranks = max(int(word) for word in run if "=" not in word)
    settings = dict(word.split("=", 1) for word in run if "=" in word)
    harness.assert_passed(harness.mpiexec(ranks, tmp_path / "a.out", env=settings), ranks)
