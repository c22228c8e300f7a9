"""The source locations in reports, for each way of storing debug information, and with an old libdw."""

import os
import re
import shutil
import socket
from pathlib import Path

import harness
import pytest

SOURCE = Path(__file__).with_name("located.c")
LINE = "located.c:" + str(SOURCE.read_text().partition("MPI_Type_contiguous")[0].count("\n") + 1)
FUNCTION = "main() in located"


@pytest.fixture(params=["system", "0.176"])
def libdw(request):
    """The environment that selects it. 0.176 is what RHEL 8.1 has."""
    if request.param == "system":
        return {}
    return {"LD_LIBRARY_PATH": str(harness.need_conda("elfutils176") / "lib")}


def build(folder, options, compiler="gcc"):
    program = folder / "located"
    flags = harness.output_of([harness.MPICC, "-show"]).split()[1:]
    support = f"-I{harness.ROOT}/tests/support"
    command = [harness.need_program(compiler), "-D_GNU_SOURCE", support, *options.split(), SOURCE]
    harness.output_of([*command, "-o", program, *flags], cwd=folder)
    return program


def separate(program, debug_file):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    harness.output_of(["objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug_file])
    harness.output_of(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", program])


def location(program, environment, wrapper=()):
    result = harness.run([*wrapper, harness.MPIEXEC, "-n", 1, "--check", program], env=environment)
    assert result.returncode == 0, result.stderr
    return re.search(r"from MPI_Type_contiguous at (.*) was never freed", result.stderr)[1]


@pytest.mark.parametrize(
    ("compiler", "options", "expected"),
    [
        ("gcc", "-g -gz", LINE),
        ("gcc", "-gdwarf-4 -O2 -no-pie", LINE),
        ("gcc", "-g -gsplit-dwarf", LINE),
        ("clang", "-g", LINE),
        ("gcc", "-g0", FUNCTION),
        ("gcc", "-s", "located"),
    ],
)
def test_the_location_is_as_exact_as_the_program_allows(tmp_path, libdw, compiler, options, expected):
    assert location(build(tmp_path, options, compiler), libdw) == expected


@pytest.mark.parametrize("name", ["located.debug", ".debug/located.debug"])
def test_a_linked_debug_file(tmp_path, libdw, name):
    program = build(tmp_path, "-g")
    separate(program, tmp_path / name)
    assert location(program, libdw) == LINE


def test_the_debug_file_of_another_build_is_ignored(tmp_path):
    program = build(tmp_path, "-g")
    separate(program, tmp_path / "located.debug")
    (tmp_path / "other").mkdir()
    shutil.copy(build(tmp_path / "other", "-g -Dleaked=other"), tmp_path / "located.debug")
    assert location(program, {}) == "located"


def test_a_debug_file_by_build_id(tmp_path, libdw):
    harness.need(os.geteuid() == 0 and Path("/usr/lib/debug").is_dir(), "root, and /usr/lib/debug")
    program = build(tmp_path, "-g -Wl,--build-id=0x0123456789abcdef")
    separate(program, tmp_path / "debug/.build-id/01/23456789abcdef.debug")
    mount = ["unshare", "-m", "sh", "-ec", 'mount --bind "$0" /usr/lib/debug; exec "$@"', tmp_path / "debug"]
    assert location(program, libdw, mount) == LINE


def test_no_debuginfod_server_is_asked(tmp_path):
    program = build(tmp_path, "-s -Wl,--build-id")
    with socket.create_server(("127.0.0.1", 0)) as server:
        environment = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}",
            "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
            "DEBUGINFOD_TIMEOUT": "1",
            "no_proxy": "*",
        }
        assert location(program, environment) == "located"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(("options", "expected"), [("-g", "located"), ("-g -rdynamic", FUNCTION)])
def test_without_libdw(tmp_path, options, expected):
    program = build(tmp_path, options)
    (tmp_path / "libdw.so.1").touch()
    assert location(program, {"LD_LIBRARY_PATH": str(tmp_path)}) == expected


def test_our_declarations_are_those_of_the_real_headers():
    harness.need(Path("/usr/include/elfutils/libdwfl.h").exists(), "libdw's headers")
    fields = ["find_elf", "find_debuginfo", "section_address", "debuginfo_path"]
    facts = [
        f"offsetof(struct libdw_callbacks, {name}) == offsetof(Dwfl_Callbacks, {name})" for name in fields
    ]
    facts.append("sizeof(struct libdw_callbacks) == sizeof(Dwfl_Callbacks)")
    facts.append("_Generic(((Dwfl_Callbacks *)0)->find_debuginfo, libdw_find_debuginfo *: 1)")
    source = """
        #include <elfutils/libdwfl.h>
        #include <stddef.h>
        #include <zlib.h>
        #define LIBDW_UNIT Dwarf_Die
        #define LIBDW_CALLBACKS Dwfl_Callbacks
        #include "inspect/libdw_abi.h"
        #define REDECLARE(result, name, parameters) result name parameters;
        LIBDW_FUNCTIONS(REDECLARE)
    """ + "".join(f'_Static_assert({fact}, "");\n' for fact in facts)
    harness.output_of(["cc", "-fsyntax-only", f"-I{harness.ROOT}/src", "-xc", "-"], stdin=source)
