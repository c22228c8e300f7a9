"""What mpicc and mpicxx hand to the compiler, and what they answer."""

import re
import shlex

import harness
import pytest

LIB = harness.BUILD / "lib"
COMPILE = [f"-I{harness.BUILD}/include"]
LINK = [f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lmpi_abi"]


def answer(*arguments, wrapper=harness.MPICC, env=None):
    return shlex.split(harness.output_of([wrapper, *arguments], env=env))


def handed_over(*arguments):
    """printf stands in for the compiler."""
    return harness.output_of([harness.MPICC, *arguments], env={"DUNLIN_CC": r"printf %s\0"}).split("\0")[:-1]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("-show", ["cc", *COMPILE, *LINK]),
        ("--showme", ["cc", *COMPILE, *LINK]),
        ("-compile-info", ["cc", *COMPILE]),
        ("-link-info", ["cc", *COMPILE, *LINK]),
        ("-showme:compile", COMPILE),
        ("--showme:link", LINK),
        ("-showme:command", ["cc"]),
        ("-showme:incdirs", [f"{harness.BUILD}/include"]),
        ("-showme:libdirs", [f"{LIB}"]),
        ("-showme:libs", ["mpi_abi"]),
    ],
)
def test_query(query, expected):
    assert answer(query) == expected


def test_version_is_as_meson_reads_it():
    assert re.search(r"Dunlin \d+\.\d+\.\d+ ", harness.output_of([harness.MPICC, "--showme:version"]))


@pytest.mark.parametrize("query", ["-showme:nothing", "--cray-print-opts=cflags"])
def test_unknown_query_fails(query):
    result = harness.run([harness.MPICC, query])
    assert (result.returncode, result.stdout) == (1, "")
    assert query in result.stderr


def test_arguments_stay_as_typed():
    arguments = ["a b.c", '-DTEXT="$HOME `id` \\n"', "", "*", "it's", "-o", "new\nline"]
    assert handed_over(*arguments) == [*COMPILE, *arguments, *LINK]
    shown = harness.output_of([harness.MPICC, "-show", *arguments], env={"DUNLIN_CC": r"printf %s\0"})
    assert harness.output_of(["sh", "-c", shown]).split("\0")[:-1] == [*COMPILE, *arguments, *LINK]


@pytest.mark.parametrize("arguments", ["-c a.c", "-E a.c", "-MM a.c", "-v", "--version"])
def test_no_library_without_linking(arguments):
    assert handed_over(*arguments.split()) == [*COMPILE, *arguments.split()]


@pytest.mark.parametrize("arguments", ["-MD a.c", "-xc -", "-lmain", "a.o -Xlinker -E"])
def test_library_when_linking(arguments):
    assert handed_over(*arguments.split()) == [*COMPILE, *arguments.split(), *LINK]


def test_choice_of_compiler():
    names = {"OMPI_CC": "third", "MPICH_CC": "second", "DUNLIN_CC": " first  -m64 "}
    assert answer("-showme:command", "-cc=zeroth", env=names) == ["zeroth"]
    while names:
        assert answer("-showme:command", env=names) == names.popitem()[1].split()
    mpicxx = harness.MPICC.with_name("mpicxx")
    assert answer("-showme:command", wrapper=mpicxx, env={"MPICH_CC": "other", "OMPI_CXX": ""}) == ["c++"]
    assert answer("-showme:command", wrapper=mpicxx, env={"MPICH_CXX": "other"}) == ["other"]


def test_missing_compiler_is_named():
    result = harness.run([harness.MPICC, "a.c"], env={"DUNLIN_CC": "no-such-compiler"})
    assert result.returncode == 127
    assert "no-such-compiler" in result.stderr
