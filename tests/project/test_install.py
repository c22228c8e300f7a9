"""An install works wherever it is moved, for people and for build systems."""

import shlex

import harness
import pytest

HELLO = """
#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("%d of %d\\n", rank, size);
    return MPI_Finalize();
}
"""

PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(Hello C)
find_package(MPI 5.0 REQUIRED)
add_executable(hello hello.c)
target_link_libraries(hello MPI::MPI_C)
"""


@pytest.fixture
def install(tmp_path):
    """Installs, moves the result to a folder of the given name, and leaves hello.c beside that."""

    def moved_to(name):
        harness.output_of(["cmake", "--install", harness.BUILD, "--prefix", tmp_path / "first"])
        (tmp_path / "hello.c").write_text(HELLO)
        return (tmp_path / "first").rename(tmp_path / name)

    return moved_to


def assert_runs_from(prefix, program):
    assert f"=> {prefix}/lib/libmpi_abi.so.1 " in harness.output_of(["env", "-i", "/usr/bin/ldd", program])
    assert harness.output_of(["env", "-i", program]) == "0 of 1\n"
    output = harness.output_of(["env", "-i", prefix / "bin/mpirun", "-n", 2, program])
    assert sorted(output.splitlines()) == ["0 of 2", "1 of 2"]


def test_layout(install):
    prefix = install("moved")
    files = {str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()}
    programs = {f"bin/{name}" for name in ("mpicc", "mpicxx", "mpiexec", "mpirun", "dunlin")}
    assert files >= programs | {"include/mpi.h", "lib/libmpi_abi.so", "lib/libmpi_abi.so.1"}
    assert harness.output_of([prefix / "bin/dunlin", "info"]).startswith("Dunlin ")


@pytest.mark.parametrize("name", ["moved", "with spaces, a comma and 'quotes'"])
def test_moved_install_builds_and_runs(install, tmp_path, name):
    prefix = install(name)
    (tmp_path / "link").symlink_to(prefix / "bin/mpicc")
    harness.output_of([tmp_path / "link", "-c", "hello.c"], cwd=tmp_path)
    harness.output_of([tmp_path / "link", "hello.o", "-o", "hello"], cwd=tmp_path)
    assert_runs_from(prefix, tmp_path / "hello")


def test_shown_command_works_in_a_shell(install, tmp_path):
    prefix = install('a "b" `c` $d')
    command = harness.output_of([prefix / "bin/mpicc", "-show", "hello.c", "-o", "hello"])
    harness.output_of(["sh", "-c", command], cwd=tmp_path)
    assert_runs_from(prefix, tmp_path / "hello")


def test_mpicxx_links_the_language_runtime(install, tmp_path):
    harness.need_program("c++")
    prefix = install("moved")
    (tmp_path / "hello.cc").write_text("#include <iostream>\n" + HELLO)
    harness.output_of([prefix / "bin/mpicxx", "hello.cc", "-o", "hello"], cwd=tmp_path)
    assert_runs_from(prefix, tmp_path / "hello")


def test_cmake_finds_it(install, tmp_path):
    prefix = install("with spaces")
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    script = f"cmake -B out -DMPI_HOME={shlex.quote(str(prefix))} && cmake --build out"
    harness.output_of(["sh", "-c", script], cwd=tmp_path)
    assert_runs_from(prefix, tmp_path / "out/hello")
