"""A rank's script runs several MPI programs, one after another."""

import sys

import harness
import other_mpis
import pytest
from launching import HOST, RANK, complaint, lines, mpiexec

PROGRAM = harness.program("launcher/in_turn")


def script(text, program=PROGRAM):
    return ["sh", "-c", text, program]


def worlds(names, size):
    return sorted([f"{name} {size}" for name in names] * size)


@pytest.mark.parametrize(("size", "transport"), [(1, "shm"), (3, "shm"), (3, "tcp")])
def test_each_round_is_a_world(size, transport):
    rounds = script("$0 a && $0 b session && $0 c session && env -i $0 d && $0 e")
    assert lines(mpiexec("-n", size, *rounds, env={"DUNLIN_TRANSPORTS": transport})) == worlds("abcde", size)


def test_a_wrapper_that_closes_descriptors():
    text = "import subprocess, sys; [subprocess.run([sys.argv[1], name], check=True) for name in 'ab']"
    result = mpiexec("-n", 2, sys.executable, "-Sc", text, PROGRAM)
    assert "close_fds=False" in result.stderr if result.returncode else lines(result) == worlds("ab", 2)


def test_a_rank_runs_ahead(tmp_path):
    """Rank 1 starts its first program only after rank 0 has finished its own."""
    ahead = script("$0 a session; touch done; $0 b")
    behind = script("until [ -e done ]; do sleep 0.01; done; $0 a session; $0 b")
    assert lines(mpiexec(*ahead, ":", *behind, cwd=tmp_path)) == worlds("ab", 2)


@pytest.mark.parametrize("tolerance", ["no", "ulfm"])
def test_a_rank_that_runs_fewer_programs_is_an_error(tolerance):
    result = mpiexec("--with-ft", tolerance, *script("$0 a; $0 b; $0 c"), ":", *script("$0 a; $0 b"))
    expected = f"rank 1 on {HOST} ended without running MPI program number 3, which rank 0 has started"
    assert complaint(result, 1).startswith(expected)


def test_a_script_cannot_hide_a_failure_by_going_on():
    result = mpiexec("-n", 2, *script(f"{RANK} exit 0 >/dev/null; $0 b"))
    assert complaint(result, 1).endswith("after one that did not call MPI_Finalize")
    assert result.stdout == ""


def test_one_rank_may_run_a_program_alone():
    alone = "[ $PMI_RANK = 1 ] || DUNLIN_SINGLETONS=alone $0 b"
    rounds = script(f"{alone}; $0 a; {alone}; $0 c")
    assert lines(mpiexec("-n", 2, *rounds)) == sorted([*worlds("ac", 2), "b 1", "b 1"])


def test_a_rank_whose_program_died_joins_the_next_one():
    result = mpiexec("--with-ft", "ulfm", "-n", 3, *script("$0 a die; $0 b survive"))
    assert (result.returncode, sorted(result.stdout.splitlines())) == (0, worlds("a", 2) + worlds("b", 3))


def test_a_rank_that_died_stays_dead():
    result = mpiexec("--with-ft", "ulfm", "-n", 3, *script("$0 a die && $0 b survive && $0 c survive"))
    assert (result.returncode, sorted(result.stdout.splitlines())) == (0, worlds("abc", 2))


def test_each_program_is_checked_by_itself():
    result = mpiexec("--check", "-n", 2, *script("$0 a; $0 b survive; $0 c"))
    assert result.returncode == 0
    assert [line for line in result.stderr.splitlines() if line.startswith("mpiexec")] == [
        "mpiexec: the check found 0 errors and 0 warnings",
        "mpiexec: the check of program 2 found 0 errors and 1 warning",
        "mpiexec: the check of program 3 found 0 errors and 0 warnings",
    ]


def test_only_the_first_program_of_a_spawned_rank_has_parents():
    greet = harness.program("dropin/greet")
    result = mpiexec(greet, "spawn", *script("$0 && $0", greet))
    assert lines(result).count("Dunlin 0/1, 1 here") == 3


@pytest.mark.long
def test_a_deadlock_in_a_later_program():
    result = mpiexec("-n", 2, *script("$0 a; $0 b hang"))
    assert result.returncode == 1 and "deadlock: every rank waits" in result.stderr


@pytest.mark.long
def test_a_deadlock_with_a_rank_that_has_gone_on():
    result = mpiexec(*script("$0 a hang"), ":", *script("$0 a session; $0 b"))
    assert result.returncode != 0 and "starting its next program" in result.stderr, result.stderr


@pytest.mark.long
def test_a_slow_rank_is_no_deadlock():
    assert lines(mpiexec("-n", 2, *script("$0 a; sleep $((PMI_RANK * 4)); $0 b"))) == worlds("ab", 2)


@pytest.mark.long
def test_many_programs_on_several_hosts(cluster):
    rounds = script("ulimit -n 250; for round in $(seq 100); do $0 a || exit; done")
    assert lines(cluster.mpiexec(5, *rounds)) == worlds("a" * 100, 5)


@pytest.mark.long
@pytest.mark.parametrize("name", ["debian-openmpi", "conda-openmpi", "debian-mpich", "conda-mpich"])
def test_programs_of_other_abis(tmp_path, name):
    other = other_mpis.find(name)
    rounds = script("$0 && $0 && $0", other.build(tmp_path / "greet", other_mpis.GREET))
    found = lines(mpiexec("--abi", other.abi, "-n", 2, *rounds))
    assert [line for line in found if "here" in line] == sorted(
        ["Dunlin 0/2, 2 here", "Dunlin 1/2, 2 here"] * 3
    )
