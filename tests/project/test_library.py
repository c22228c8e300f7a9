"""What the library shows to the dynamic loader, and what it asks of it."""

import re

import harness


def symbols(*options):
    listing = harness.output_of(["nm", "-D", *options, harness.LIBRARY])
    return {line.split()[-1] for line in listing.splitlines()}


def readelf(option):
    return harness.output_of(["readelf", "-W", option, harness.LIBRARY])


def functions(header):
    return set(re.findall(r"^\w+ (P?MPIX?_\w+)\(", header.read_text(), re.MULTILINE))


def test_exports_are_the_functions_of_the_header():
    assert symbols("--defined-only") == functions(harness.BUILD / "include/mpi.h")


def test_every_function_has_a_profiling_twin():
    exported = symbols("--defined-only")
    plain = {name for name in exported if name.startswith("MPI")}
    assert exported - plain == {f"P{name}" for name in plain}


def test_needs_libc_alone():
    dynamic = readelf("--dynamic")
    assert "soname: [libmpi_abi.so.1]" in dynamic
    needed = re.findall(r"\(NEEDED\).*\[(.*?)\.so", dynamic)
    # Older releases of glibc keep threads and dlopen in files of their own.
    assert [name for name in needed if not re.fullmatch("libpthread|libdl|ld-linux.*", name)] == ["libc"]
    assert not re.search("RPATH|RUNPATH|TEXTREL", dynamic)


def test_never_calls_its_own_exports():
    """So a profiler sees the program's calls alone, and the loader has no MPI name to look up."""
    assert "MPI_" not in readelf("--relocs")


def test_installs_no_signal_handler():
    """One file puts back the handlers that libfabric's providers replace."""
    setters = re.compile(r"\b(signal|sigaction)\(")
    sources = (harness.ROOT / "src").rglob("*.[ch]")
    assert [path.name for path in sources if setters.search(path.read_text())] == ["process_state.c"]


def test_stack_is_not_executable():
    assert re.search(r"GNU_STACK.* RW +0x", readelf("--segments"))


def test_every_function_of_the_standard_is_exported():
    oracle = harness.need_conda("mpich") / "include/mpi_abi.h"
    standard = {name for name in functions(oracle) if "MPIX_" not in name}
    assert len(standard) == 2 * 662
    assert standard - symbols("--defined-only") == set()
