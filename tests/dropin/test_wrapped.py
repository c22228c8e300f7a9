"""A program for Open MPI joins the job with no option whatever starts it, and others come to no harm."""

import shlex
import shutil
import sys
from pathlib import Path

import harness
import other_mpis
import pytest
from launching import lines, mpiexec
from other_mpis import GREET, job, places

DEBIAN_PYTHON = "/usr/bin/python3"
MPI4PY = "from mpi4py import MPI; print(MPI.Get_library_version()[:6], MPI.COMM_WORLD.allreduce(1))"
RMPI = 'library(Rmpi); cat(mpi.comm.size(0), mpi.allreduce(1, comm = 0), "\\n"); mpi.quit()'
SHOW_AUDITOR = 'printf "%s\\n" "${LD_AUDIT-none}"'

# PROGRAM is hidden from mpiexec where it is part of a word.
WRAPPERS = {
    "env": ["env", "A=1", "PROGRAM"],
    "taskset": ["taskset", "ffffffff", "PROGRAM"],
    "shell": ["sh", "-c", "cd /; PROGRAM; true"],
    "its own library path": ["sh", "-c", "LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu exec PROGRAM"],
    "env -i": ["env", "-i", "PROGRAM"],
    "env -i in a shell": ["sh", "-c", "env -iu X -- A=1 sh -c PROGRAM"],
    "python": [sys.executable, "-Sc", "import subprocess; subprocess.run('PROGRAM', close_fds=False)"],
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    names = ["debian-openmpi", "conda-openmpi", "debian-mpich"]
    programs = {name: other_mpis.find(name).build(folder / name, GREET) for name in names}
    conda = other_mpis.find("conda-openmpi")
    runpath = other_mpis.OtherMpi(conda.abi, conda.include, [*conda.link, "-Wl,--enable-new-dtags"])
    return programs | {"runpath": runpath.build(folder / "runpath", GREET)}


def hidden(*command):
    return ["sh", "-c", shlex.join(map(str, command))]


def places_in(*command, **options):
    return places("\n".join(lines(mpiexec("-n", 2, *command, **options))))


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_one_world_behind_a_wrapper(built, wrapper):
    for name in ("debian-openmpi", "conda-openmpi", "runpath"):
        command = [word.replace("PROGRAM", str(built[name])) for word in WRAPPERS[wrapper]]
        assert places_in(*command) == job("Dunlin", 2), name


def test_a_script_on_several_hosts(built, cluster):
    result = cluster.run([harness.MPIEXEC, "-hosts", "node1,node2", *hidden(built["conda-openmpi"])])
    assert places(result.stdout) == job("Dunlin", 2, local=1), result.stderr


def test_fortran_behind_a_script(tmp_path):
    other_mpis.need_drop_ins()
    source = "use mpi\ncall MPI_Init(i)\nn = 1\n"
    source += "call MPI_Allreduce(MPI_IN_PLACE, n, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, i)\n"
    (tmp_path / "sum.f90").write_text(source + "print '(i0)', n\ncall MPI_Finalize(i)\nend\n")
    harness.output_of([harness.need_program("mpifort.openmpi"), "sum.f90"], cwd=tmp_path)
    assert lines(mpiexec("-n", 2, *hidden(tmp_path / "a.out"))) == ["2", "2"]


def test_debians_mpi4py():
    other_mpis.need_drop_ins()
    found = harness.run([harness.need_program(DEBIAN_PYTHON), "-c", "import mpi4py"])
    harness.need(found.returncode == 0, "python3-mpi4py")
    assert lines(mpiexec("-n", 2, DEBIAN_PYTHON, "-c", MPI4PY)) == 2 * ["Dunlin 2"]


def test_pypis_mpi4py(tmp_path):
    """Its wheel takes whichever MPI is called libmpi.so, in the prefix or where the loader looks."""
    other_mpis.need_drop_ins()
    harness.need_program("mpicc.openmpi")
    folder = harness.need_conda("openmpi") / "lib"
    harness.output_of([sys.executable, "-m", "venv", "--without-pip", tmp_path])
    (packages,) = tmp_path.glob("lib/python*/site-packages")
    harness.output_of(
        [sys.executable, "-m", "pip", "install", "--only-binary=:all:", "-t", packages, "mpi4py"]
    )
    python = [tmp_path / "bin/python", "-c", MPI4PY]
    assert lines(mpiexec("-n", 2, *python)) == 2 * ["Dunlin 2"]
    assert lines(mpiexec("-n", 2, "env", f"LD_LIBRARY_PATH={folder}", *python)) == 2 * ["Dunlin 2"]
    (tmp_path / "lib/libmpi.so").symlink_to(folder / "libmpi.so")
    assert lines(mpiexec("-n", 2, *python)) == 2 * ["Dunlin 2"]


def test_rscript():
    """R puts the system's library folder in front of LD_LIBRARY_PATH."""
    other_mpis.need_drop_ins()
    assert lines(mpiexec("-n", 2, harness.need_program("Rscript"), "-e", RMPI)) == 2 * ["2 2 "]


@pytest.mark.parametrize("option", [[], ["--abi", "openmpi"]])
def test_dlopen_of_the_real_file(option):
    other_mpis.need_drop_ins()
    real = (harness.need_conda("openmpi") / "lib/libmpi.so").resolve()
    script = f"""
import ctypes
text = ctypes.create_string_buffer(8192)
ctypes.CDLL('{real}').MPI_Get_library_version(text, ctypes.byref(ctypes.c_int()))
print(text.value[:6].decode())
"""
    assert lines(mpiexec(*option, sys.executable, "-Sc", script)) == ["Dunlin"]


def test_an_mpich_of_its_own_joins_through_env_i(built):
    assert places_in("env", "-i", built["debian-mpich"]) == job("MPICH", 2)


def test_a_rank_and_its_child_behind_a_script(built):
    command = hidden(built["conda-openmpi"], "system", built["debian-openmpi"])
    assert places_in(*command) == sorted(job("Dunlin", 2) + 2 * job("Dunlin", 1))


def test_serial_tools_that_are_linked_with_open_mpi(built, tmp_path):
    source = 'int puts(const char *); int main(void) { return puts("tool") < 0; }'
    link = ["-Wl,--no-as-needed", "-xc", "-", "-xnone"]
    tool = other_mpis.find("conda-openmpi").build(tmp_path / "tool", *link, stdin=source)
    assert lines(mpiexec("-n", 2, *hidden(tool))) == 2 * ["tool"]
    assert places_in("sh", "-c", f"{tool} && {built['debian-openmpi']} && {tool}") == job("Dunlin", 2)


def test_open_mpis_own_tools_keep_their_library(built):
    script = f"{harness.need_program('ompi_info')} | grep -c 'Open MPI:'"
    assert lines(mpiexec("-n", 2, "sh", "-c", script)) == ["1", "1"]
    inner = [harness.need_program("mpirun.openmpi"), "--allow-run-as-root", "--oversubscribe", "-n", 2]
    script = f"[ $PMI_RANK = 1 ] || {shlex.join(map(str, inner))} {built['debian-openmpi']}"
    assert places(harness.output_of([harness.MPIEXEC, "-n", 2, "sh", "-c", script])) == job("Open", 2)


def test_much_static_thread_storage_behind_a_script(tmp_path):
    source = "__thread char cache[200000]; char *get(void) { return cache; }"
    library = ["-shared", "-fPIC", "-ftls-model=initial-exec", "-xc", "-", "-o", tmp_path / "libcache.so"]
    harness.output_of(["cc", *library], stdin=source)
    link = ["-Wl,--no-as-needed", tmp_path / "libcache.so"]
    program = other_mpis.find("conda-openmpi").build(tmp_path / "greet", GREET, *link)
    assert places_in(*hidden(program)) == job("Dunlin", 2)


@pytest.mark.parametrize("runtime", ["apptainer", "valgrind", "qemu-riscv64"])
def test_the_auditor_stays_out_of_containers_and_valgrind(runtime, tmp_path):
    """A shell under the runtime's name stands in for it."""
    other_mpis.need_drop_ins()
    (tmp_path / runtime).symlink_to("/bin/sh")
    assert lines(mpiexec(*hidden("sh", "-c", SHOW_AUDITOR))) == [f"{other_mpis.SUPPLIED}/auto/redirect.so"]
    assert lines(mpiexec(*hidden(tmp_path / runtime, "-c", SHOW_AUDITOR))) == ["none"]


def test_no_auditor_for_another_architecture(tmp_path):
    other_mpis.need_drop_ins()
    compiler, emulator = map(harness.need_program, ["aarch64-linux-gnu-gcc", "qemu-aarch64"])
    harness.output_of([compiler, "-xc", "-", "-o", tmp_path / "arm"], stdin=OLD_PROGRAM)
    command = [emulator, "-L", "/usr/aarch64-linux-gnu", tmp_path / "arm"]
    result = mpiexec(*hidden(*command))
    assert (result.stdout, result.stderr) == ("plain\n", "")
    assert lines(mpiexec("sh", "-c", SHOW_AUDITOR, tmp_path / "arm")) == ["none"]


def test_no_auditor_for_a_32_bit_program(tmp_path):
    """The program needs no library, and its status is the number of its variables that begin with LD_A."""
    other_mpis.need_drop_ins()
    source = """
    .globl _start
    _start: lea 12(%esp), %esi; xor %ebx, %ebx
    next: lodsl; test %eax, %eax; jz end
          cmpl $0x415f444c, (%eax); jne next
          inc %ebx; jmp next
    end: mov $1, %eax; int $0x80
    """
    program = tmp_path / "i386"
    built = harness.run(
        ["cc", "-m32", "-static", "-nostdlib", "-xassembler", "-", "-o", program], stdin=source
    )
    harness.need(built.returncode == 0, "a compiler for 32-bit x86")
    status = harness.run(["env", "LD_AUDIT=x", program]).returncode
    harness.need(status == 1, "a kernel that runs 32-bit programs")
    assert mpiexec(program).returncode == 0
    assert mpiexec("env", program).returncode == 0


@pytest.fixture(params=["this host", "RHEL 8", "RHEL 8 without the tunable"])
def glibc(request, tmp_path):
    """The folder of a glibc, its loader, and the options for building against it."""
    other_mpis.need_drop_ins()
    if request.param == "this host":
        folder = Path(harness.output_of(["cc", "-print-file-name=libc.so.6"]).strip()).resolve().parent
        return folder, next(folder.glob("ld-linux*")), []
    root = next(harness.need_conda("rhel8").glob("*/sysroot"))
    loader = root / "lib64/ld-2.28.so"
    if request.param == "RHEL 8 without the tunable":
        image = loader.read_bytes().replace(b"rtld.optional_static_tls", b"rtld.optional_static_xxx")
        loader = tmp_path / "ld-2.28.so"
        loader.write_bytes(image)
        loader.chmod(0o755)
    return root / "lib64", loader, [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-Wl,-I,{loader}"]


def test_a_program_with_tls_that_loads_no_libc(glibc):
    """libc itself is one."""
    folder, loader, _ = glibc
    result = mpiexec("sh", "-c", f"LD_LIBRARY_PATH={folder} {loader} {folder}/libc.so.6")
    assert "stable release version" in result.stdout, result.stderr


THREADED_PROGRAM = """
#include <pthread.h>
#include <stdio.h>
char *get(void);
__thread int own = 40;
static void *add(void *unused) { printf("%d\\n", own + *get()); return unused; }
int main(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, add, NULL) || pthread_join(thread, NULL);
}
"""


@pytest.mark.parametrize("cache", ["cache[8]", "cache[200000]", "_Alignas(256) cache[8]"])
def test_the_auditor_breaks_no_program_with_tls(glibc, cache, tmp_path):
    folder, loader, options = glibc
    source = f"__thread char {cache} = {{2}}; char *get(void) {{ return cache; }}"
    library = ["-shared", "-fPIC", "-ftls-model=initial-exec", "-o", "libcache.so"]
    harness.output_of(["cc", *options, *library, "-xc", "-"], stdin=source, cwd=tmp_path)
    link = ["-pthread", "-L.", "-lcache", "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]
    harness.output_of(["cc", *options, "-xc", "-", *link], stdin=THREADED_PROGRAM, cwd=tmp_path)
    for command in (f"{tmp_path}/a.out", f"{loader} {tmp_path}/a.out"):
        result = mpiexec("sh", "-c", f"LD_LIBRARY_PATH={folder} {command}")
        assert (result.stdout, result.stderr) == ("42\n", ""), command


OLD_PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#ifdef USES_MPI
#include <mpi.h>
#endif
int main(void)
{
#ifdef USES_MPI
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &(int){0});
    printf("%.6s ", version);
#endif
    puts(getenv("LD_AUDIT") ? "audited" : "plain");
}
"""


@pytest.mark.parametrize(
    ("options", "output"),
    [
        ([], "audited"),
        (["-lm"], "plain"),
        (["-DUSES_MPI", "real/libmpi.so.40", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/real"], "Dunlin plain"),
        (
            ["-DUSES_MPI", "real/libmpi.so.40", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/real"],
            "Dunlin audited",
        ),
        (["./libcache.so"], "plain"),
    ],
    ids=["a wrapper", "it computes", "RUNPATH", "RPATH", "static TLS"],
)
def test_under_the_loader_of_rhel_8(options, output, tmp_path):
    """There an auditor slows calls, so it stays only where it must. Stubs stand in for both MPI libraries,
    which need a later glibc."""
    other_mpis.need_drop_ins()
    root = next(harness.need_conda("rhel8").glob("*/sysroot"))
    compiler = ["cc", f"--sysroot={root}", f"-B{root}/usr/lib64", "-fPIC", "-Wl,--no-as-needed"]
    for folder in ("real", "dunlin/bin", "dunlin/lib/dunlin/auto"):
        (tmp_path / folder).mkdir(parents=True)
    for file in ("bin/mpiexec", "lib/dunlin/auto/redirect.so"):
        shutil.copy(harness.BUILD / file, tmp_path / "dunlin" / file)
    for folder, name in (("real", "Open"), ("dunlin/lib/dunlin/auto", "Dunlin")):
        stub = f'void MPI_Get_library_version(char *text) {{ __builtin_strcpy(text, "{name}"); }}'
        library = ["-shared", "-Wl,-soname,libmpi.so.40", "-o", f"{folder}/libmpi.so.40"]
        harness.output_of([*compiler, *library, "-xc", "-"], stdin=stub, cwd=tmp_path)
    cache = "__thread char cache[200000]; char *get(void) { return cache; }"
    library = ["-shared", "-ftls-model=initial-exec", "-o", "libcache.so"]
    harness.output_of([*compiler, *library, "-xc", "-"], stdin=cache, cwd=tmp_path)
    options = [f"-I{other_mpis.find('conda-openmpi').include}", f"-Wl,-I,{root}/lib64/ld-2.28.so", *options]
    harness.output_of([*compiler, "-xc", "-", "-xnone", *options], stdin=OLD_PROGRAM, cwd=tmp_path)
    command = ["dunlin/bin/mpiexec", "sh", "-c", f"LD_LIBRARY_PATH={root}/lib64 ./a.out"]
    assert lines(harness.run(command, cwd=tmp_path)) == [output]
