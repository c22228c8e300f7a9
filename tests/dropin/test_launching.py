"""mpiexec gives Dunlin to programs built for another MPI, and PMI-1 to those that keep their own."""

import random
import re
import shlex
import sys

import harness
import other_mpis
import pytest
from launching import complaint, lines, mpiexec
from other_mpis import GREET, SUPPLIED, job, places, run_on_dunlin

NATIVE = harness.program("dropin/greet")

# The name that Intel's compiler gives MPI_COMM_WORLD of mpi_f08.
INTEL_F08_PROGRAM = """
extern int mpi_f08_compile_constants_mp_mpi_comm_world_ __attribute__((weak));
int MPI_Finalize(void);
int main(void) { return &mpi_f08_compile_constants_mp_mpi_comm_world_ && MPI_Finalize(); }
"""

OLDER_FORTRAN = """
program older
  {}
  integer :: error, rank, ranks, total, status(MPI_STATUS_SIZE)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Sendrecv(rank, 1, MPI_INTEGER, 1 - rank, 5, total, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, &
                    MPI_COMM_WORLD, status, error)
  call MPI_Sendrecv_replace(total, 1, MPI_INTEGER, 1 - rank, 6, 1 - rank, 6, MPI_COMM_WORLD, &
                            MPI_STATUS_IGNORE, error)
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  print '(4i2)', ranks, status(MPI_SOURCE), status(MPI_TAG), total
  call MPI_Finalize(error)
end
"""

# It sends each argument as it is, and prints the reply to each that ends a line.
PMI_CLIENT = """
import os, sys
server = open(int(os.environ["PMI_FD"]), "r+b", buffering=0)
for text in sys.argv[1:]:
    server.write(text.encode())
    if text.endswith("\\n"):
        print(server.readline().decode(), end="", flush=True)
"""
INIT = "cmd=init pmi_version=1 pmi_subversion=1\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    return {name: other_mpis.find(name).build(folder / name, GREET) for name in other_mpis.NAMES}


def pmi_client(*requests):
    return [sys.executable, "-Sc", PMI_CLIENT, *requests]


@pytest.mark.parametrize("name", other_mpis.NAMES)
def test_the_abi_is_seen(built, name):
    assert places(run_on_dunlin(2, built[name])) == job("Dunlin", 2)


def test_every_abi_in_one_job(built):
    others = [word for program in built.values() for word in (":", program)]
    assert places(run_on_dunlin(1, NATIVE, *others)) == job("Dunlin", 5)


def test_a_program_for_mpichs_standard_abi(tmp_path):
    mpich = other_mpis.find("conda-mpich")
    options = [f"-I{harness.BUILD}/include", f"-I{harness.ROOT}/tests/support", *mpich.link[:-1], "-lmpi_abi"]
    harness.output_of(["cc", GREET, "-o", tmp_path / "greet", *options])
    assert places(run_on_dunlin(2, tmp_path / "greet")) == job("Dunlin", 2)


@pytest.mark.parametrize("name", ["conda-openmpi", "debian-mpich"])
@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
def test_the_need_of_a_library_is_seen(name, tags, tmp_path):
    (tmp_path / "lib").mkdir()
    other_mpis.find(name).build(tmp_path / "lib/libinner.so", "-shared", "-fPIC", "-Dmain=inner", GREET)
    link = ["-Llib", "-linner", f"-Wl,{tags},--allow-shlib-undefined,-rpath,$ORIGIN/lib"]
    source = "int inner(int, char **); int main(int count, char **words) { return inner(count, words); }"
    harness.output_of(["cc", "-xc", "-", "-o", "outer", *link], stdin=source, cwd=tmp_path)
    assert places(run_on_dunlin(2, tmp_path / "outer")) == job("Dunlin", 2)


@pytest.mark.parametrize("name", other_mpis.NAMES)
def test_the_option_and_the_settings_reach_through_wrappers(built, name):
    abi = name.split("-")[1]
    assert places(run_on_dunlin(2, "--abi", abi, "env", built[name])) == job("Dunlin", 2)
    script = f'eval "$({harness.DUNLIN} env {abi})" && exec "$0"'
    assert places(harness.output_of(["sh", "-c", script, built[name]])) == job("Dunlin", 1)


def test_a_full_path_to_dlopen_is_redirected():
    real = harness.need_conda("mpich") / "lib/libmpi.so.12"
    script = f"import ctypes; ctypes.CDLL('{real}').MPI_Abi_get_version"
    run_on_dunlin(1, "--abi", "mpich", sys.executable, "-Sc", script)


def test_a_library_with_much_static_thread_storage_still_loads(tmp_path):
    source = "__thread char cache[3000]; char *get(void) { return cache; }"
    library = ["-shared", "-fPIC", "-ftls-model=initial-exec", "-xc", "-", "-o", tmp_path / "libcache.so"]
    harness.output_of(["cc", *library], stdin=source)
    program = other_mpis.find("conda-mpich").build(
        tmp_path / "greet", GREET, "-Wl,--no-as-needed", tmp_path / "libcache.so"
    )
    assert places(run_on_dunlin(1, program)) == job("Dunlin", 1)


def test_the_settings_work_under_srun(built, cluster):
    cluster.start_slurm()
    script = f'eval "$({harness.DUNLIN} env openmpi)" && srun --mpi=pmi2 -N 2 -n 2 "$0"'
    result = cluster.run(["sh", "-c", script, built["conda-openmpi"]])
    assert places(result.stdout) == job("Dunlin", 2, local=1), result.stderr


def test_other_programs_are_left_alone(built):
    show = "env | grep -E '^(LD_|GLIBC_)'; true"
    clean = ["env", "-i", "PATH=/usr/bin:/bin", harness.MPIEXEC]
    assert harness.output_of([*clean, "--abi", "none", "sh", "-c", show]) == ""
    assert "LD_" not in harness.output_of([*clean, "taskset", "ffffffff", NATIVE, "system", show])
    assert "LD_" not in harness.output_of([*clean, NATIVE, "system", show])
    assert f"\nLD_LIBRARY_PATH={SUPPLIED}/mpich\n" in harness.output_of(
        [*clean, built["debian-mpich"], "system", show]
    )


def test_children_of_a_rank_load_only_what_they_ask_for(built):
    script = f"! grep libmpi /proc/self/maps && {shlex.quote(str(NATIVE))}"
    output = run_on_dunlin(2, built["conda-mpich"], "system", script)
    assert places(output) == sorted(job("Dunlin", 2) + 2 * job("Dunlin", 1))


def test_a_wrapped_rank_and_its_child_ignore_pmi():
    output = harness.output_of([harness.MPIEXEC, "-n", 2, "env", NATIVE, "system", NATIVE])
    assert places(output) == sorted(job("Dunlin", 2) + 2 * job("Dunlin", 1))


def test_spawned_children(built):
    two_jobs = 2 * job("Dunlin", 1)
    assert places(run_on_dunlin(1, NATIVE, "spawn", built["conda-openmpi"])) == two_jobs
    assert places(run_on_dunlin(1, built["conda-mpich"], "spawn", NATIVE)) == two_jobs
    assert places(run_on_dunlin(1, built["debian-mpich"], "spawn", "env", built["conda-mpich"])) == two_jobs
    alone = [built["debian-openmpi"], "spawn", built["conda-mpich"]]
    assert places(harness.output_of(alone, env={"LD_LIBRARY_PATH": f"{SUPPLIED}/openmpi"})) == two_jobs


def test_each_host_supplies(built, cluster):
    programs = ["-n", 2, built["conda-mpich"], ":", "-n", 2, built["debian-openmpi"]]
    result = cluster.run([harness.MPIEXEC, "-hosts", "node1,node2", *programs])
    assert places(result.stdout) == job("Dunlin", 4, local=2), result.stderr


@pytest.mark.parametrize("abi", ["mpich", "openmpi"])
@pytest.mark.parametrize("interface", ["include 'mpif.h'", "use mpi"])
def test_fortran(abi, interface, tmp_path):
    (tmp_path / "older.f90").write_text(OLDER_FORTRAN.format(interface))
    wrapper = harness.need_program(f"mpifort.{abi}")
    harness.output_of([wrapper, "-Wl,--no-as-needed", "older.f90"], cwd=tmp_path)
    assert sorted(run_on_dunlin(2, tmp_path / "a.out").splitlines()) == [" 2 0 5 1", " 2 1 5 1"]


@pytest.mark.parametrize("abi", ["mpich", "openmpi"])
def test_what_dunlin_lacks_is_named(abi, tmp_path):
    other_mpis.need_drop_ins()
    program = other_mpis.find(f"debian-{abi}").build(
        tmp_path / "new", "-xc", "-", "-xnone", stdin=INTEL_F08_PROGRAM
    )
    assert f"{program} uses the mpi_f08 module of a compiler other" in complaint(mpiexec(program), 126)
    (tmp_path / "old.cc").write_text("#include <mpi.h>\nint main() { return MPI::COMM_WORLD.Get_rank(); }")
    harness.output_of([harness.need_program(f"mpicxx.{abi}"), "old.cc"], cwd=tmp_path)
    assert "uses the C++ bindings" in complaint(mpiexec(tmp_path / "a.out"), 126)


def test_a_wrong_abi_is_named():
    assert "mpich, openmpi or standard" in complaint(mpiexec("--abi", "intel", "true"), 2)
    result = harness.run([harness.DUNLIN, "env", "../mpich"])
    assert (result.returncode, result.stdout) == (2, "")


def test_damaged_libraries_do_no_harm(tmp_path):
    """The program is never loaded, since its interpreter is missing; its needs are read all the same."""
    generator = random.Random(harness.SEED)
    link = ["-Wl,--no-as-needed,-z,noseparate-code,-z,norelro,-s", "-nostartfiles", "-xc", "-"]
    harness.output_of(["cc", "-shared", *link, "-o", "libx.so"], stdin="int x;", cwd=tmp_path)
    sound = (tmp_path / "libx.so").read_bytes()
    names = [tmp_path / f"lib{index}.so" for index in range(200)]
    for name in names:
        name.write_bytes(sound)
    options = [*link, "-xnone", *names, "-Wl,-e,0,--dynamic-linker=/nowhere"]
    harness.output_of(["cc", *options], stdin="int y;", cwd=tmp_path)
    for name in names:
        damaged = bytearray(sound[: generator.choice([len(sound), generator.randrange(1, len(sound))])])
        for _ in range(40):
            damaged[generator.randrange(len(damaged))] = generator.choice([0, 1, 0x7F, 0xFF])
        name.write_bytes(damaged)
    assert "cannot run" in complaint(mpiexec(tmp_path / "a.out"), 127)


@pytest.mark.parametrize("name", ["conda-mpich", "debian-mpich"])
def test_an_mpich_of_its_own_starts_by_pmi(built, name):
    assert places("\n".join(lines(mpiexec("-n", 2, "env", built[name], "names")))) == job("MPICH", 2)


def test_pmi_across_hosts(built, cluster):
    """MPICH is held to plain TCP: over UCX it can hang between these hosts, which share a kernel."""
    options = ["-hosts", "node1:2,node2:2", "--map-by", "node", "-n", 4, "--abi", "none"]
    over_tcp = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}
    result = cluster.run([harness.MPIEXEC, *options, built["conda-mpich"]], env=over_tcp)
    assert (result.returncode, places(result.stdout)) == (0, job("MPICH", 4, local=2)), result.stderr


def test_pmi_abort(built):
    result = mpiexec("-n", 2, "--abi", "none", built["conda-mpich"], "abort")
    assert result.returncode == 42
    assert result.stderr.endswith("aborted the job with code 42\n")


def test_dunlin_and_another_mpich_are_refused_in_one_job():
    assert "cannot reach the others" in complaint(
        mpiexec(NATIVE, ":", *pmi_client(INIT, "cmd=barrier_in\n")), 1
    )


def test_pmi_conversation():
    spawn = "mcmd=spawn\nnprocs=1\nexecname=x\ntotspawns=2\nendcmd\n"
    conversation = [
        ("cmd=init pmi_version=2\n", "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=-1"),
        (INIT, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0"),
        ("cmd=get_univ", None),
        ("erse_size\n", "cmd=universe_size rc=0 size=9"),
        ("cmd=put kvsname=k key=a value=two words=%s\n", "cmd=put_result rc=0"),
        ("cmd=get kvsname=k key=a\n", "cmd=get_result rc=0 value=two words=%s"),
        ("cmd=get kvsname=k key=ab\n", "cmd=get_result rc=-1 msg=not_found"),
        ("cmd=get key=PMI_process_mapping\n", "cmd=get_result rc=0 value=(vector,(0,1,1))"),
        (2 * spawn, "cmd=spawn_result rc=-1 msg=spawning_needs_the_Dunlin_library"),
        ("cmd=finalize\n", "cmd=finalize_ack rc=0"),
    ]
    result = mpiexec("-usize", 9, *pmi_client(*(request for request, _ in conversation)))
    assert (result.returncode, result.stdout.splitlines()) == (
        0,
        [reply for _, reply in conversation if reply],
    )


def test_the_name_of_the_store_has_64_bits():
    """MPICH names shared memory after it, so jobs on one host must not draw the same."""
    result = mpiexec(*pmi_client(INIT, "cmd=get_my_kvsname\n", "cmd=finalize\n"))
    assert re.search(r"kvsname=dunlin_[0-9a-f]{16}\n", result.stdout)


@pytest.mark.parametrize(
    ("request_text", "cause"),
    [(INIT, "without calling MPI_Finalize"), ("cmd=dance\n", "not one of PMI-1"), ("x" * 5000, "too long")],
    ids=["no finalize", "unknown", "long"],
)
def test_pmi_mistakes(request_text, cause):
    assert cause in complaint(mpiexec(*pmi_client(request_text)), 1)
