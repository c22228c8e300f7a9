"""What `pip install` gives."""

import harness
import pytest

PARALLEL_TESTS = """
    import pytest
    from mpi4py import MPI

    @pytest.mark.parallel(2)
    def test_passes():
        assert MPI.COMM_WORLD.allreduce(1) == 2

    @pytest.mark.parallel(2)
    def test_fails():
        assert MPI.COMM_WORLD.allreduce(1) == 3
"""


def test_auditwheel_has_tagged_it_and_added_nothing(prefix):
    (wheel,) = prefix.glob("wheels/*")
    assert wheel.match("dunlin_mpi-*-py3-none-manylinux*.whl")
    assert not list(prefix.glob("lib/*/site-packages/dunlin_mpi.*/*.so*"))


@pytest.mark.parametrize("name", ["mpiexec", "mpirun", "mpicc", "mpicxx", "dunlin"])
def test_commands_are_native(prefix, name):
    assert (prefix / "bin" / name).read_bytes().startswith(b"\x7fELF")


def test_c_and_python_ranks_share_a_job(user, tmp_path):
    (tmp_path / "send.c").write_text("""
        #include <mpi.h>
        int main(void) {
            MPI_Init(0, 0);
            MPI_Send("from C", 6, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            return MPI_Finalize();
        }""")
    receive = """
        from mpi4py import MPI
        text = bytearray(6)
        MPI.COMM_WORLD.Recv(text)
        print(MPI.Get_library_version().split()[0], text.decode())
    """
    assert user("mpicc", "send.c", "-o", "send").stderr == ""
    result = user("mpiexec", "./send", ":", "python", "receive.py", receive=receive)
    assert (result.returncode, result.stdout, result.stderr) == (0, "Dunlin from C\n", "")


def test_a_pool_works_in_plain_python_that_is_not_on_the_path(prefix, tmp_path):
    script = tmp_path / "pool.py"
    script.write_text(
        "from mpi4py.futures import MPIPoolExecutor\n"
        "if __name__ == '__main__':\n"
        "    with MPIPoolExecutor(2) as pool:\n"
        "        print(*pool.map(pow, range(4), [2] * 4))\n"
    )
    assert harness.output_of([prefix / "bin/python", script]) == "0 1 4 9\n"


def test_an_uncaught_exception_ends_the_job(user):
    script = """
        import time
        from mpi4py import MPI
        if MPI.COMM_WORLD.rank == 1:
            print("so far")
            raise ValueError("no good")
        time.sleep(1000)
    """
    result = user("mpiexec", "-n", "3", "python", "script.py", script=script)
    assert (result.returncode, result.stdout) == (1, "so far\n")
    assert 'script.py", line 6' in result.stderr
    assert "ValueError: no good\ndunlin: rank 1 did not catch the ValueError above" in result.stderr


def test_mpi_pytest_forks(user):
    result = user("pytest", "-q", test_two=PARALLEL_TESTS)
    assert result.returncode == 1
    assert "FAILED test_two.py::test_fails" in result.stdout
    assert result.stdout.splitlines()[-1].startswith("1 failed, 1 passed")


def test_mpi_pytest_runs_under_mpiexec(user):
    result = user("mpiexec", "-n", "2", "pytest", "-q", "-m", "parallel[match]", test_two=PARALLEL_TESTS)
    assert result.returncode == 1
    assert result.stdout.count("1 failed, 1 passed") == 2


@pytest.mark.parametrize("command", ["pytest", "mpipytest"])
def test_pytest_isolate_mpi(user, command):
    tests = """
        import pytest

        @pytest.mark.mpi(ranks=2)
        def test_sum(mpi_ranks, comm):
            assert comm.allreduce(1) == mpi_ranks
    """
    result = user(command, test_isolated=tests)
    assert result.returncode == 0, result.stdout
    assert "2 passed" in result.stdout
