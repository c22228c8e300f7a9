"""Build systems find a Dunlin that was unpacked anywhere, and the .deb installs and leaves cleanly."""

import os
import re
import shutil

import harness
import other_mpis
import pytest
import rigs

C_SOURCE = """
#include <mpi.h>
#include <stdio.h>
int main(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_library_version(version, &length);
    printf("%.6s %d\\n", version, size);
    return MPI_Finalize();
}
"""

FORTRAN_SOURCE = """
use mpi_f08
character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
integer :: length, ranks
call MPI_Init()
call MPI_Comm_size(MPI_COMM_WORLD, ranks)
call MPI_Get_library_version(version, length)
print '(a6, i2)', version, ranks
call MPI_Finalize()
end
"""

CMAKE = """
cmake_minimum_required(VERSION 3.18)
project(Hello C CXX Fortran)
find_package(MPI 5.0 REQUIRED)
if(NOT (MPI_Fortran_HAVE_F77_HEADER AND MPI_Fortran_HAVE_F90_MODULE AND MPI_Fortran_HAVE_F08_MODULE))
    message(FATAL_ERROR "A Fortran interface is missing.")
endif()
add_executable(c hello.c)
target_link_libraries(c MPI::MPI_C)
add_executable(cxx hello.cc)
target_link_libraries(cxx MPI::MPI_CXX)
add_executable(fortran hello.f90)
target_link_libraries(fortran MPI::MPI_Fortran)
file(WRITE out/launcher ${MPIEXEC_EXECUTABLE})
"""

MESON = """
project('hello', 'c', 'cpp', 'fortran')
foreach each : [['c', 'c', 'c'], ['cxx', 'cc', 'cpp'], ['fortran', 'f90', 'fortran']]
  executable(each[0], 'hello.' + each[1], dependencies: dependency('mpi', language: each[2]))
endforeach
"""

AUTOCONF = """
AC_INIT([hello], [1])
AC_PROG_CC([mpicc])
AC_PROG_CXX([mpicxx])
AC_PROG_FC([mpifort])
AC_CHECK_FUNC([MPI_Isend_c], [], [AC_MSG_ERROR([no C library])])
AC_LANG([C++])
AC_CHECK_HEADER([mpi.h], [], [AC_MSG_ERROR([no header])], [/**/])
AC_LANG([Fortran])
AC_CHECK_FUNC([MPI_Init], [], [AC_MSG_ERROR([no Fortran library])])
AC_CONFIG_FILES([compile])
AC_OUTPUT
"""

BUILDS = {
    "cmake": "cmake -G Ninja -B out && ninja -C out && test $(cat out/launcher) = $(command -v mpiexec)",
    # Meson prefers an Open MPI that pkg-config knows to any wrapper.
    "meson": "PKG_CONFIG_LIBDIR=/nowhere meson setup out && ninja -C out",
    "autoconf": "autoconf && ./configure && mkdir out && sh -e compile",
    "pkg-config": """mkdir out && cc hello.c -o out/c $(pkg-config --cflags --libs dunlin) &&
        c++ hello.cc -o out/cxx $(pkg-config --cflags --libs mpi-cxx) &&
        gfortran hello.f90 -o out/fortran $(pkg-config --cflags --libs dunlin-fort)""",
}

# The system's folders get a layer that ends with the namespace. The checkout and the build are hidden.
INSTALL_DEB = """
mount -t tmpfs none layers
for folder in etc opt usr var; do
    mkdir layers/$folder layers/$folder.work
    mount -t overlay none -o lowerdir=/$folder,upperdir=layers/$folder,workdir=layers/$folder.work /$folder
done
mount -t tmpfs none "$1"
[ ! -d "$2" ] || mount -t tmpfs none "$2"
before=$(readlink -f /usr/bin/mpicc)
dpkg -i --no-triggers dunlin.deb >/dev/null
test "$(readlink -f /usr/bin/mpicc)" = "$before"
update-alternatives --quiet --set mpi /opt/dunlin/bin/mpicc
update-alternatives --quiet --set mpirun /opt/dunlin/bin/mpirun
mpicc hello.c -o c && mpiexec -n 2 ./c
mpifort hello.f90 -o fortran && mpiexec -n 2 ./fortran
mpicc.openmpi hello.c -o other && mpirun -n 2 ./other
dunlin version >/dev/null
man mpiexec | grep -q Dunlin
cat /usr/share/zsh/vendor-completions/_dunlin /usr/share/modules/modulefiles/dunlin/* >/dev/null
dpkg --purge --no-triggers dunlin >/dev/null 2>&1
test ! -e /opt/dunlin -a "$(readlink -f /usr/bin/mpicc)" = "$before"
"""


@pytest.fixture(scope="module")
def packages():
    other_mpis.need_drop_ins()
    harness.need_program("gfortran")
    return harness.output_of([harness.ROOT / "packaging/make-packages", harness.BUILD]).split("\n")


@pytest.fixture(scope="module")
def prefix(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    harness.output_of(["tar", "-xf", packages[0], "-C", folder])
    return next(folder.iterdir())


@pytest.fixture
def project(tmp_path):
    files = {"hello.c": C_SOURCE, "hello.cc": C_SOURCE, "hello.f90": FORTRAN_SOURCE}
    files |= {"CMakeLists.txt": CMAKE, "meson.build": MESON, "configure.ac": AUTOCONF}
    files["compile.in"] = "@CC@ hello.c -o out/c\n@CXX@ hello.cc -o out/cxx\n@FC@ hello.f90 -o out/fortran\n"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize("system", BUILDS)
def test_build_system(system, prefix, project):
    harness.need_program(system)
    settings = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    harness.output_of(["sh", "-c", BUILDS[system]], env=settings, cwd=project)
    for program in (project / "out" / name for name in ("c", "cxx", "fortran")):
        assert f"=> {prefix}/lib/" in harness.output_of(["ldd", program])
        assert harness.output_of([prefix / "bin/mpiexec", "-n", 2, program]) == 2 * "Dunlin 2\n"


def test_drop_ins_work_from_a_folder_with_an_odd_name(prefix, project):
    moved = shutil.copytree(prefix, project / "it's a $folder", symlinks=True)
    program = other_mpis.find("conda-mpich").build(project / "other", project / "hello.c")
    assert harness.output_of([moved / "bin/mpiexec", "-n", 2, program]) == 2 * "Dunlin 2\n"
    script = 'eval "$("$0" env mpich)" && "$1"'
    assert harness.output_of(["sh", "-c", script, moved / "bin/dunlin", program]) == "Dunlin 1\n"


def test_nothing_shadows_a_system_library(prefix):
    names = {path.name.split(".")[0] for path in (prefix / "lib").glob("lib*")}
    assert names == {"libmpi_abi", "libmpifort_abi"}


def test_deb(packages, project):
    rigs.need_namespaces()
    harness.need_program("mpicc.openmpi")
    shutil.copy(packages[1], project / "dunlin.deb")
    (project / "layers").mkdir()
    command = ["unshare", "-m", "sh", "-ec", INSTALL_DEB, "-", harness.ROOT, harness.BUILD]
    assert harness.output_of(command, cwd=project, env={"PATH": "/usr/bin:/usr/sbin"}) == 6 * "Dunlin 2\n"


def manual(prefix, command):
    result = harness.run([harness.need_program("man"), "--warnings", "-M", prefix / "share/man", command])
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_every_command_has_a_complete_manual_page(prefix):
    pages = {command.name: manual(prefix, command.name) for command in (prefix / "bin").iterdir()}
    assert [name for name, page in pages.items() if name not in page] == []
    options = re.findall(r"(?<= )--?[a-zA-Z][a-z-]*", harness.output_of([harness.MPIEXEC, "--help"]))
    assert [option for option in options if option not in pages["mpiexec"]] == []
    commands = re.findall(r"^  (\w+)", harness.output_of([harness.DUNLIN, "help"]), re.MULTILINE)
    assert [
        name for name in commands if not re.search(rf"^ {{7}}{name}\b", pages["dunlin"], re.MULTILINE)
    ] == []


def test_completion_and_module_file_are_packed(prefix):
    for pattern in (
        "bash-completion/completions/mpirun",
        "zsh/site-functions/_dunlin",
        "modulefiles/dunlin/*",
    ):
        assert next((prefix / "share").glob(pattern)).read_text().startswith("#")
