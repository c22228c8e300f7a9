"""With --abi, the compiler wrappers build against libraries that were built for MPICH or Open MPI."""

import os
import re
from pathlib import Path

import harness
import other_mpis
import pytest

BIN = harness.BUILD / "bin"
FORTRAN = harness.ROOT / "tests/fortran"

HDF5_C = """
#include <hdf5.h>
int main(void)
{
    int rank, size, all[2] = {0};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    hid_t file = H5Fcreate("ranks.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hsize_t length = size, start = rank, one = 1;
    hid_t whole = H5Screate_simple(1, &length, NULL), cell = H5Screate_simple(1, &one, NULL);
    hid_t data = H5Dcreate2(file, "ranks", H5T_NATIVE_INT, whole, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    int value = 10 + rank;
    H5Sselect_hyperslab(whole, H5S_SELECT_SET, &start, NULL, &one, NULL);
    H5Dwrite(data, H5T_NATIVE_INT, cell, whole, transfer, &value);
    H5Fflush(file, H5F_SCOPE_GLOBAL);
    H5Dread(data, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, transfer, all);
    printf("%d\\n", all[size - 1]);
    H5Dclose(data);
    H5Fclose(file);
    return MPI_Finalize();
}
"""

HDF5_FORTRAN = """
use hdf5
use mpi
integer(hid_t) :: access, file
call MPI_Init(ierror)
call MPI_Comm_size(MPI_COMM_WORLD, nranks, ierror)
call h5open_f(ierror)
call h5pcreate_f(H5P_FILE_ACCESS_F, access, ierror)
call h5pset_fapl_mpio_f(access, MPI_COMM_WORLD, MPI_INFO_NULL, ierror)
call h5fcreate_f('empty.h5', H5F_ACC_TRUNC_F, file, ierror, access_prp=access)
call h5fclose_f(file, ierror)
if (ierror == 0) print '(i0)', 9 + nranks
call h5close_f(ierror)
call MPI_Finalize(ierror)
end
"""

# It solves 2 x = 2 (10 + rank). It never calls MPI itself, so a linker may take its libraries for unneeded.
SCALAPACK = """
double precision :: a(2, 2), b(2, 1)
integer :: of_a(9), of_b(9), pivots(4)
call blacs_pinfo(me, n)
call blacs_get(-1, 0, igrid)
call blacs_gridinit(igrid, 'R', n, 1)
call descinit(of_a, n, n, 1, 1, 0, 0, igrid, 2, info)
call descinit(of_b, n, 1, 1, 1, 0, 0, igrid, 2, info)
a = 0
a(1, me + 1) = 2
b = 2 * (10 + me)
call pdgesv(n, 1, a, 1, 1, of_a, pivots, b, 1, 1, of_b, info)
call pdelget('A', ' ', a(1, 1), b, n, 1, of_b)
print '(i0)', nint(a(1, 1))
call blacs_exit(0)
end
"""

CMAKE = """
cmake_minimum_required(VERSION 3.18)
project(Solve Fortran)
find_package(MPI REQUIRED)
add_executable(a.out solve.f90)
target_link_libraries(a.out $ENV{SCALAPACK} MPI::MPI_Fortran)
"""

MANGLED = """
#include <mpi.h>
void takes(MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_File, MPI_Group, MPI_Info, MPI_Message, MPI_Op,
           MPI_Request, MPI_Win, MPI_Status *, MPI_Aint, MPI_Offset, MPI_Count) {}
"""


@pytest.fixture(params=["mpich", "openmpi"])
def abi(request):
    other_mpis.need_drop_ins()
    return request.param


def hdf5_options(abi):
    include = Path(f"/usr/include/hdf5/{abi}")
    harness.need(include.is_dir(), f"libhdf5-{abi}-dev")
    return [f"-I{include}", f"-lhdf5_{abi}"]


def assert_runs_on_dunlin(folder):
    loaded = re.findall(
        r"libmpi\S* => (\S+)", harness.output_of(["env", "-i", "/usr/bin/ldd", folder / "a.out"])
    )
    assert loaded
    assert [path for path in loaded if not path.startswith(f"{other_mpis.SUPPLIED}/")] == []
    assert harness.output_of(["env", "-i", "./a.out"], cwd=folder) == "10\n"
    assert other_mpis.run_on_dunlin(2, folder / "a.out", cwd=folder) == 2 * "11\n"


@pytest.mark.long
@pytest.mark.parametrize(("wrapper", "name"), [("mpicc", "a.c"), ("mpicxx", "a.cc")])
def test_hdf5(abi, tmp_path, wrapper, name):
    (tmp_path / name).write_text(HDF5_C)
    harness.output_of(
        [BIN / wrapper, "--abi", abi, "-MD", "-MF", "headers", name, *hdf5_options(abi)], cwd=tmp_path
    )
    headers = re.findall(r"\S*/mpi[^/ ]*\.h", (tmp_path / "headers").read_text())
    assert set(headers) == {f"{harness.BUILD}/include/dunlin/{abi}/mpi.h"}
    assert_runs_on_dunlin(tmp_path)


@pytest.mark.long
def test_hdf5_in_fortran(abi, tmp_path):
    (tmp_path / "a.f90").write_text(HDF5_FORTRAN)
    options = [f"-lhdf5_{abi}_fortran", *hdf5_options(abi)]
    harness.output_of([BIN / "mpifort", f"--abi={abi}", "a.f90", *options], cwd=tmp_path)
    assert_runs_on_dunlin(tmp_path)


@pytest.mark.parametrize(
    "build",
    [
        "mpifort solve.f90 -Wl,--as-needed $SCALAPACK",
        pytest.param("cmake -G Ninja -B . && ninja", marks=pytest.mark.long),
    ],
    ids=["mpifort", "cmake"],
)
def test_scalapack(abi, tmp_path, build):
    library = next(Path("/usr/lib").glob(f"*/libscalapack-{abi}.so*"), None)
    harness.need(library, f"Debian's ScaLAPACK for {abi}")
    (tmp_path / "solve.f90").write_text(SCALAPACK)
    (tmp_path / "CMakeLists.txt").write_text(CMAKE)
    settings = {"DUNLIN_BUILD_ABI": abi, "SCALAPACK": str(library), "PATH": f"{BIN}:{os.environ['PATH']}"}
    harness.output_of(["sh", "-c", build], env=settings, cwd=tmp_path)
    assert_runs_on_dunlin(tmp_path)


def test_cxx_functions_get_the_same_names(abi):
    real = other_mpis.find(f"debian-{abi}")
    skip = ["-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"]
    names = [
        re.findall(r"_Z5takes\w+", harness.output_of([*command, "-S", "-o-", "-xc++", "-"], stdin=MANGLED))[0]
        for command in ([BIN / "mpicxx", "--abi", abi], ["c++", f"-I{real.include}", *skip])
    ]
    assert names[0] == names[1]


@pytest.mark.parametrize(
    "words",
    [
        "modern.F90",
        *(
            pytest.param(words, marks=pytest.mark.long)
            for words in (
                "sections.f90",
                "classic.F90",
                "classic.F90 -DUSE_MODULE",
                "old.F",
                "old.F -DUSE_MODULE",
            )
        ),
    ],
)
def test_fortran_interfaces(abi, tmp_path, words):
    source, *options = words.split()
    sources = [FORTRAN / "check.f90", FORTRAN / source]
    harness.output_of([BIN / "mpifort", "--abi", abi, *options, *sources], cwd=tmp_path)
    harness.assert_passed(harness.mpiexec(3, tmp_path / "a.out", cwd=tmp_path), 3)


def test_mpif_h_has_the_real_values(abi):
    """MPICH's predefined keyvals are one greater in Fortran; Dunlin's library takes both values."""
    real = "".join(path.read_text() for path in other_mpis.find(f"conda-{abi}").include.glob("mpif*.h"))
    own = (harness.BUILD / f"include/dunlin/{abi}/mpif.h").read_text()
    theirs, ours = (
        dict(re.findall(r"(?i)parameter *\((MPI_\w+) *= *(-?\d+)\)", text)) for text in (real, own)
    )
    shared = [name for name in ours if name in theirs and int(ours[name]) >> 26 != 0x19]
    assert len(shared) > 200
    assert {name: (ours[name], theirs[name]) for name in shared if ours[name] != theirs[name]} == {}


def test_every_declared_function_links(abi):
    """A configure script may take a declaration for proof."""
    header = (harness.BUILD / f"include/dunlin/{abi}/mpi.h").read_text()
    declared = set(re.findall(r"^\w+ (P?MPIX?_\w+)\(", header, re.MULTILINE))
    assert len(declared) > 1000
    assert declared - other_mpis.symbols(other_mpis.SUPPLIED / abi / "libmpi.so").keys() == set()


@pytest.mark.long
def test_folder_with_a_comma(abi, tmp_path):
    prefix = tmp_path / "a, b"
    harness.output_of(["cmake", "--install", harness.BUILD, "--prefix", prefix])
    (tmp_path / "a.c").write_text(
        "#include <mpi.h>\nint main(void) { return MPI_Init(0, 0) || MPI_Finalize(); }"
    )
    harness.output_of([prefix / "bin/mpicc", "--abi", abi, "a.c"], cwd=tmp_path)
    loaded = re.findall(r"libmpi\S* => (.*)/", harness.output_of(["ldd", tmp_path / "a.out"]))
    assert set(loaded) == {f"{prefix}/lib/dunlin/{abi}"}
    harness.output_of([tmp_path / "a.out"])


@pytest.mark.parametrize(
    ("words", "settings"),
    [
        (["--abi", "intel"], {}),
        (["--abi="], {}),
        (["a.c", "--abi"], {}),
        ([], {"DUNLIN_BUILD_ABI": "../mpich"}),
    ],
)
def test_a_wrong_abi_is_named(words, settings):
    result = harness.run([harness.MPICC, *words], env=settings)
    assert result.returncode == 1
    assert f"{next(iter(settings), '--abi')} must be mpich, openmpi or standard" in result.stderr


def test_the_option_wins_over_the_variable():
    words = [harness.MPICC, "--abi", "standard", "-showme:libs"]
    assert harness.output_of(words, env={"DUNLIN_BUILD_ABI": "mpich"}) == "mpi_abi\n"
