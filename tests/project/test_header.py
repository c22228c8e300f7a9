"""mpi.h is the standard ABI's header, in every dialect. MPICH's mpi_abi.h is the oracle."""

import re

import harness
import pytest

HEADER = harness.BUILD / "include/mpi.h"
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-Wno-deprecated-declarations"]
CONSTANT = re.compile(r"^(?:#define (?=\w+ +\S)| +(?=\w+ *=))(MPI_[A-Z0-9_]+)\b", re.MULTILINE)
TYPES = "Aint Offset Count Status Comm Datatype Errhandler File Group Info Message Op Request Session Win"
TOOL_TYPES = (
    "enum cvar_handle pvar_handle pvar_session event_registration event_instance cb_safety source_order"
)


@pytest.fixture(scope="module")
def oracle():
    return harness.need_conda("mpich") / "include/mpi_abi.h"


def constants(header):
    return set(CONSTANT.findall(header.read_text()))


def evaluate(header, expressions, folder):
    lines = "".join(f'printf("%lld\\n", (long long)(intptr_t)({each}));\n' for each in expressions)
    source = f"#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{lines}}}"
    harness.output_of(["cc", "-include", header, "-x", "c", "-", "-o", folder / "values"], stdin=source)
    return dict(zip(expressions, harness.output_of([folder / "values"]).split(), strict=True))


def test_constants_match_the_oracle(oracle, tmp_path):
    names = sorted(constants(oracle))
    assert len(names) > 350
    expressions = names + [f"sizeof {name}" for name in names]
    assert evaluate(HEADER, expressions, tmp_path) == evaluate(oracle, expressions, tmp_path)


def test_extensions_avoid_the_handles_that_the_forum_reserves(tmp_path):
    names = re.findall(r"^#define (MPIX_\w+) \(\(MPI_\w+\)", HEADER.read_text(), re.MULTILINE)
    assert "MPIX_BFLOAT16" in names
    values = evaluate(HEADER, names, tmp_path)
    assert [name for name in names if 0 < int(values[name]) < 4096] == []


def test_layouts_match_the_oracle(oracle, tmp_path):
    types = [f"MPI_{name}" for name in TYPES.split()] + [f"MPI_T_{name}" for name in TOOL_TYPES.split()]
    expressions = [f"{measure}({name})" for name in types for measure in ("sizeof", "_Alignof")]
    expressions += [f"offsetof(MPI_Status, MPI_{field})" for field in ("SOURCE", "TAG", "ERROR", "internal")]
    assert evaluate(HEADER, expressions, tmp_path) == evaluate(oracle, expressions, tmp_path)


def test_signatures_match_the_oracle(oracle):
    """C lets a function or a typedef be declared again, but only with the same type."""
    declaration = r"^(?:\w+ P?MPI_\w+\(.*\)|typedef \w+ \(MPI_.*\)|typedef struct \w+\* \w+);"
    declarations = re.findall(declaration, oracle.read_text(), re.MULTILINE)
    assert len(declarations) > 2 * 662
    command = ["cc", "-std=c11", "-fsyntax-only", "-include", HEADER, "-x", "c", "-"]
    harness.output_of(command, stdin="\n".join(declarations))


@pytest.mark.parametrize("standard", ["c89", "c99", "c17", "c++98", "c++20"])
def test_header_suits_every_dialect(standard):
    compiler, language = (harness.need_program("c++"), "c++") if "+" in standard else ("cc", "c")
    uses = "".join(f"(void)({name});\n" for name in sorted(constants(HEADER)))
    source = f"#include <mpi.h>\n#include <mpi.h>\nint main(void) {{\n{uses}return MPI_SUCCESS;\n}}\n"
    options = [f"-std={standard}", *STRICT, "-fsyntax-only", f"-I{HEADER.parent}"]
    harness.output_of([compiler, *options, "-x", language, "-"], stdin=source)
