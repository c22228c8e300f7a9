"""What `make package` makes works with RHEL 8's C library. The build under test is the one behind it."""

import os
import re
import zipfile
from pathlib import Path

import harness
import pytest

pytestmark = pytest.mark.package

GLIBC = (2, 28)
WORKLOAD = harness.ROOT / "tests/exhaustion/workload.c"
RANK = harness.ROOT / "tests/launcher/rank.c"
# The versions that RHEL 8's libraries define, apart from those of glibc.
OTHER_VERSIONS = {"GFORTRAN_8", "GCC_3.0", "GCC_3.3", "GCC_4.3.0"}
OTHER_VERSIONS |= {f"FABRIC_1.{minor}" for minor in range(7)}  # those of libfabric 1.17
# Each value of DUNLIN_TRANSPORTS for a fabric, and conda-forge's package of its library.
FABRICS = {"ucx": "ucx", "ofi": "libfabric"}


def package(pattern):
    (path,) = Path(os.environ["TEST_PACKAGE_FOLDER"]).resolve().glob(pattern)
    return path


def elf_files(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def numbers(version):
    return tuple(int(part) for part in re.findall(r"\d+", version))


def is_in_rhel8(version):
    return numbers(version) <= GLIBC if re.fullmatch(r"GLIBC_[\d.]+", version) else version in OTHER_VERSIONS


@pytest.fixture(scope="module")
def sysroot():
    setting = re.search(r"^CMAKE_SYSROOT:\w+=(.+)", (harness.BUILD / "CMakeCache.txt").read_text(), re.M)
    harness.need(setting, "packages that were built against a sysroot")
    return Path(setting[1])


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    harness.output_of(["tar", "-xf", package("*.tar.gz"), "-C", folder])
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(package("*.whl")) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture
def build(sysroot, tarball, tmp_path):
    """Compiles a program for RHEL 8 with the tarball's wrapper."""

    def compile_source(source):
        options = [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-I{harness.ROOT}/tests/support"]
        harness.output_of(
            [tarball / "bin/mpicc", "-D_GNU_SOURCE", *options, source, "-o", tmp_path / "a.out"]
        )
        return tmp_path / "a.out"

    return compile_source


@pytest.fixture
def rhel8(sysroot, tarball, tmp_path):
    """Runs a command of the tarball where RHEL 8's libraries are the only ones, apart from `libraries`."""

    def run(command, *words, libraries=(), **env):
        mounts = ["--ro-bind", sysroot / "lib64", "/lib64", "--symlink", "lib64", "/lib"]
        mounts += ["--proc", "/proc", "--dev", "/dev", "--ro-bind", "/sys", "/sys", "--tmpfs", "/tmp"]
        for folder in (tarball, *libraries):
            mounts += ["--ro-bind", folder, folder]
        mounts += ["--bind", tmp_path, tmp_path, "--chdir", tmp_path]
        for name, value in (
            env | {"LD_BIND_NOW": 1, "LD_LIBRARY_PATH": ":".join(map(str, libraries))}
        ).items():
            mounts += ["--setenv", name, value]
        sandbox = [harness.need_program("bwrap"), "--unshare-net", "--die-with-parent", *mounts]
        return harness.run([*sandbox, tarball / "bin" / command, *words])

    return run


@pytest.mark.parametrize("kind", ["tarball", "wheel"])
def test_no_file_needs_a_newer_symbol(kind, request):
    files = elf_files(request.getfixturevalue(kind))
    assert {"mpiexec", "libmpi_abi.so.1", "libmpi.so.12", "libmpi.so.40"} <= {path.name for path in files}
    listings = {path: harness.output_of(["objdump", "-p", path]) for path in files}
    needs = [(path, name) for path in files for name in re.findall(r"0x\w+ 0x\w+ \d+ (\S+)", listings[path])]
    assert needs
    assert [(path, name) for path, name in needs if not is_in_rhel8(name)] == []


def test_installers_accept_the_packages():
    assert numbers(re.search(r"manylinux_(\d+_\d+)", package("*.whl").name)[1]) <= GLIBC
    assert numbers(harness.output_of(["dpkg-deb", "-f", package("*.deb"), "Depends"]).split(">=")[1]) <= GLIBC


def test_the_sysroot_has_cost_no_feature(tarball):
    assert b"libhwloc.so.15" in (tarball / "lib/libmpi_abi.so.1").read_bytes()
    assert (tarball / "include/mpi_f08.mod").exists()


def test_the_sandbox_has_the_old_glibc(rhel8):
    assert "stable release version 2.28" in rhel8("/lib64/libc.so.6").stdout


@pytest.mark.parametrize("transport", ["shm", "tcp", *FABRICS])
def test_every_family_of_calls(rhel8, build, transport):
    libraries = [harness.need_conda(FABRICS[transport]) / "lib"] if transport in FABRICS else []
    settings = {"DUNLIN_TRANSPORTS": transport, "FI_PROVIDER": "tcp"}
    harness.assert_passed(rhel8("mpiexec", "-n", 3, build(WORKLOAD), libraries=libraries, **settings), 3)


@pytest.mark.parametrize("fabric", FABRICS)
def test_a_fabric_whose_library_is_missing_is_explained(rhel8, build, fabric):
    result = rhel8("mpiexec", "-n", 2, build(WORKLOAD), DUNLIN_TRANSPORTS=fabric)
    assert result.returncode != 0
    assert re.search(r"cannot be loaded: lib(ucp|fabric)\.so\.\d: cannot open", result.stderr), result.stderr


@pytest.mark.parametrize("fabric", FABRICS)
def test_the_wheel_uses_the_systems_library_for_a_fabric(wheel, build, fabric):
    assert not [path for path in wheel.rglob("*") if re.match("lib(uc[mpst]|fabric|ibverbs)", path.name)]
    (libraries,) = wheel.glob("*.data/data/lib")
    settings = {"DUNLIN_TRANSPORTS": fabric, "FI_PROVIDER": "tcp", "LD_DEBUG": "files"}
    settings["LD_PRELOAD"] = str(libraries / "libmpi_abi.so.1")
    words = [f"{name}={value}" for name, value in settings.items()]
    result = harness.mpiexec(2, "env", *words, build(WORKLOAD))
    assert (result.returncode, result.stdout.count("passed on rank")) == (0, 2), result.stdout
    modules = re.findall(r"calling init: (\S*libdunlin-\w+\.so)", result.stderr)
    assert {Path(path).resolve() for path in modules} == {libraries / f"dunlin/libdunlin-{fabric}.so"}
    assert re.search(r"calling init: (/usr)?/lib/\S*lib(ucp|fabric)\.so", result.stderr)


def test_the_deb_requires_no_library_for_a_fabric():
    assert harness.output_of(["dpkg-deb", "-f", package("*.deb"), "Depends"]).count("lib") == 1
    contents = harness.output_of(["dpkg-deb", "-c", package("*.deb")])
    assert all(f"libdunlin-{fabric}.so" in contents for fabric in FABRICS)


def test_a_death_is_noticed(rhel8, build):
    result = rhel8("mpiexec", "-n", 2, build(RANK), "raise", 9)
    assert result.returncode == 137 and "killed by signal 9" in result.stderr


def test_every_library_loads(rhel8, tarball):
    """conda-forge's MPICH brings a Fortran runtime that was built for an old glibc."""
    libraries = [harness.need_conda(name) / "lib" for name in ("mpich", *FABRICS.values())]
    for path in elf_files(tarball / "lib"):
        if path.name.startswith("lib"):
            result = rhel8("dunlin", "version", libraries=[path.parent, *libraries], LD_PRELOAD=path)
            assert (result.returncode, result.stderr) == (0, ""), path


@pytest.mark.parametrize(("abi", "is_wrapped"), [("mpich", False), ("openmpi", False), ("openmpi", True)])
def test_a_program_of_another_mpi(rhel8, build, sysroot, tmp_path, abi, is_wrapped):
    """The wrapper hides the program from mpiexec, and gives it RHEL 8's system calls too."""
    wrapper = [build(Path(__file__).with_name("linux_4_18.c"))] if is_wrapped else []
    prefix, program = harness.need_conda(abi), tmp_path / "other"
    options = [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-I{harness.ROOT}/tests/support"]
    options += [f"-I{prefix}/include", f"-L{prefix}/lib", "-Wl,--allow-shlib-undefined"]
    harness.output_of(
        ["cc", "-D_GNU_SOURCE", harness.ROOT / "tests/dropin/greet.c", *options, "-lmpi", "-o", program]
    )
    result = rhel8("mpiexec", "-n", 2, *wrapper, program)
    harness.assert_passed(result, 2)
    assert result.stdout.count("Dunlin") == 2


@pytest.mark.parametrize("name", ["classic.F90", "modern.F90", "sections.f90"])
def test_gfortran_8_can_use_the_modules(tarball, tmp_path, name):
    """That compiler passes an array of components as a temporary, which no nonblocking call can use."""
    (compiler,) = harness.need_conda("gfortran8").glob("bin/*-conda-linux-gnu-gfortran")
    sources = harness.ROOT / "tests/fortran"
    (tmp_path / name).write_text((sources / name).read_text().replace("call test_components()", ""))
    words = [
        f"-fc={compiler}",
        "-DUSE_MODULE",
        "-O2",
        "-Wl,--allow-shlib-undefined",
        sources / "check.f90",
        name,
    ]
    harness.output_of([tarball / "bin/mpifort", *words], cwd=tmp_path)
    harness.assert_passed(harness.run([tarball / "bin/mpiexec", "-n", 2, tmp_path / "a.out"]), 2)


def test_the_doctor_runs_its_job(rhel8):
    assert "The trial job ran on 1 host" in rhel8("dunlin", "doctor").stdout
