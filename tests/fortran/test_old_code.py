"""Programs that were written for MPI 1 build as they are, and are told what replaces the removed calls."""

import os
import re
import shutil
from pathlib import Path

import harness
import pytest
from fortran_builds import MPIFORT

HERE = Path(__file__).parent
SOURCES = [HERE / "check.f90", HERE / "old.F"]
SUCCESSORS = {
    "MPI_Address": "MPI_Get_address",
    "MPI_Errhandler_create": "MPI_Comm_create_errhandler",
    "MPI_Errhandler_get": "MPI_Comm_get_errhandler",
    "MPI_Errhandler_set": "MPI_Comm_set_errhandler",
    "MPI_Type_extent": "MPI_Type_get_extent",
    "MPI_Type_hindexed": "MPI_Type_create_hindexed",
    "MPI_Type_hvector": "MPI_Type_create_hvector",
    "MPI_Type_lb": "MPI_Type_get_extent",
    "MPI_Type_struct": "MPI_Type_create_struct",
    "MPI_Type_ub": "MPI_Type_get_extent",
}
C_SUCCESSORS = SUCCESSORS | {
    "MPI_Handler_function": "MPI_Comm_errhandler_function",
    "MPI_LB": "MPI_Type_create_resized",
    "MPI_UB": "MPI_Type_create_resized",
    **{f"MPI_COMBINER_{name}_INTEGER": f"MPI_COMBINER_{name}" for name in ("HVECTOR", "HINDEXED", "STRUCT")},
}

PROJECTS = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(Old Fortran)
        find_package(MPI REQUIRED)
        add_executable(old check.f90 old.F)
        target_link_libraries(old MPI::MPI_Fortran)""",
    "meson.build": """project('old', 'fortran')
        executable('old', 'check.f90', 'old.F', dependencies: dependency('mpi', language: 'fortran'))""",
}
BUILDS = {
    "cmake": "cmake -G Ninja -B . && ninja",
    "meson": "PKG_CONFIG_LIBDIR=/nowhere meson setup out && ninja -C out && mv out/old .",
    "pkg-config": "$FC check.f90 old.F -o old $(pkg-config --cflags --libs dunlin-fort) $LDFLAGS",
    "mpifort": "mpifort check.f90 old.F -o old $LDFLAGS",
}


@pytest.mark.parametrize("compiler", ["cc", "clang", "c++"])
def test_c_compiler_names_each_successor(compiler):
    uses = "".join(
        f"{name} *handler;\n" if "function" in name else f"(void){name};\n" for name in C_SUCCESSORS
    )
    language = "-xc++" if "+" in compiler else "-xc"
    command = [harness.MPICC, f"-cc={harness.need_program(compiler)}", "-fsyntax-only", language, "-"]
    result = harness.run(command, stdin=f"#include <mpi.h>\nvoid use(void) {{\n{uses}}}", env={"LC_ALL": "C"})
    assert result.returncode == 0, result.stderr
    warnings = re.findall(r"warning: .*?(MPI_\w+?)(?:_type)?[('].*removed it; use (\w+)", result.stderr)
    assert dict(warnings) == C_SUCCESSORS


@pytest.mark.parametrize(
    "options", [[], pytest.param(["-DUSE_MODULE"], marks=pytest.mark.long)], ids=["mpif.h", "module"]
)
def test_fortran_linker_names_each_successor(tmp_path, options):
    harness.need_program("gfortran")
    result = harness.run([MPIFORT, *options, *SOURCES], cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert dict(re.findall(r"warning: MPI 3.0 removed (\w+); use (\w+)", result.stderr)) == SUCCESSORS
    harness.assert_passed(harness.mpiexec(3, tmp_path / "a.out"), 3)


@pytest.mark.parametrize(
    ("system", "version"),
    [
        ("mpifort", 8),
        pytest.param("pkg-config", 8, marks=pytest.mark.long),
        ("pkg-config", None),
        pytest.param("cmake", None, marks=pytest.mark.long),
        pytest.param("cmake", 8, marks=pytest.mark.long),
        pytest.param("meson", None, marks=pytest.mark.long),
    ],
)
def test_buffers_of_different_types(tmp_path, system, version):
    """gfortran 10 needs an option that gfortran 8 refuses."""
    compiler = harness.need_program("gfortran")
    if version:
        (compiler,) = map(
            str, harness.need_conda(f"gfortran{version}").glob("bin/*-conda-linux-gnu-gfortran")
        )
    for source in SOURCES:
        shutil.copy(source, tmp_path)
    for name, text in PROJECTS.items():
        (tmp_path / name).write_text(text)
    settings = {"FC": compiler, "DUNLIN_FC": compiler, "LDFLAGS": "-Wl,--allow-shlib-undefined"}
    settings["PATH"] = f"{harness.BUILD}/bin:{os.environ['PATH']}"
    settings["PKG_CONFIG_PATH"] = f"{harness.BUILD}/lib/pkgconfig"
    harness.output_of(["sh", "-c", BUILDS[system]], env=settings, cwd=tmp_path)
    harness.assert_passed(harness.mpiexec(2, tmp_path / "old"), 2)
