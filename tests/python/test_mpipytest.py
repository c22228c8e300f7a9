"""mpipytest, on suites that pass and on suites that go wrong in every way."""

import json
import re
import textwrap
from xml.etree import ElementTree

import pytest

PRELUDE = """
import ctypes, os, threading, time, warnings
import pytest
from mpi4py import MPI
from pytest import mark

world = MPI.COMM_WORLD

def note(name):
    with open("ran", "a") as file:
        file.write(f"{name} {world.rank}/{world.size}\\n")
"""

SIZES = """
    def test_serial(): note("serial")

    @mark.parallel([1, 2])
    def test_both(): note("both")

    class TestGroup:
        @mark.parallel
        @mark.slow
        def test_default(self): note("default")

    @mark.parallel(2)
    def test_pair(): note("pair")
"""


@pytest.fixture
def mpipytest(user, tmp_path):
    """Runs a suite. The result also has the closing line's `counts`, and JUnit's texts in `cases`."""

    def run(source, *options, **modules):
        (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = slow\n")
        suite = PRELUDE + textwrap.dedent(source)
        result = user(
            "mpipytest", "--junitxml=report.xml", "--grace=60", *options, test_suite=suite, **modules
        )
        print(result.stdout, result.stderr)
        closing = re.search(r"^=+ (.*) in [\d.]+s.* =+\n\Z", result.stdout, re.MULTILINE)
        result.counts = closing and closing[1]
        if closing:
            cases = ElementTree.parse(tmp_path / "report.xml").iter("testcase")
            result.cases = {case.get("name"): "".join(case.itertext()) for case in cases}
        return result

    return run


def ran(folder):
    return sorted((folder / "ran").read_text().splitlines())


def test_each_test_runs_once_on_its_world(mpipytest, tmp_path):
    result = mpipytest(SIZES)
    assert (result.returncode, result.counts, result.stderr) == (0, "5 passed", "")
    assert "2 on 1 rank, 2 on 2 ranks, 1 on 3 ranks, each once, in 3 jobs" in result.stdout
    assert "[100%]" in result.stdout
    assert (tmp_path / "ran").read_text().splitlines()[-2:] == ["serial 0/1", "both 0/1"]
    assert ran(tmp_path) == [
        *("both 0/1", "both 0/2", "both 1/2", "default 0/3", "default 1/3", "default 2/3"),
        *("pair 0/2", "pair 1/2", "serial 0/1"),
    ]


def test_selection(mpipytest, tmp_path):
    result = mpipytest(SIZES, "-k", "pair or default", "-m", "not slow")
    assert (result.returncode, result.counts) == (0, "1 passed, 4 deselected")
    assert ran(tmp_path) == ["pair 0/2", "pair 1/2"]


@pytest.mark.parametrize(
    ("source", "options", "status"),
    [(SIZES, ["-k", "nothing"], 5), ("import absent", [], 2), (SIZES, ["--mpiexec=absent"], 4)],
    ids=["no tests", "collection error", "usage error"],
)
def test_exit_codes(mpipytest, source, options, status):
    assert mpipytest(source, *options).returncode == status


def test_failures_are_folded(mpipytest):
    result = mpipytest("""
        pytestmark = mark.parallel(4)

        def test_everywhere():
            print("same")
            assert object() is None

        def test_skipped(): pytest.skip("not today")

        def test_warns(): warnings.warn("look out")

        @mark.xfail(strict=True)
        def test_expected_on_one(): assert world.rank

        def test_differently():
            print("rank", world.rank)
            value = {0: "a", 1: "b", 2: "a", 3: "right"}[world.rank]
            assert value == "right"
    """)
    assert (result.returncode, result.counts) == (1, "2 failed, 1 passed, 1 skipped, 1 xfailed, 1 warning")
    assert re.findall("On (.*):", result.cases["test_everywhere"]) == ["ranks 0-3 of 4"]
    assert re.findall("On (.*):", result.cases["test_differently"]) == ["ranks 0, 2 of 4", "rank 1 of 4"]
    assert "test_differently - ranks 0, 2: AssertionError: assert 'a' == 'right'" in result.stdout
    assert re.search("Captured stdout on ranks 0-3 -+\nsame\n", result.stdout)
    assert re.search("Captured stdout on rank 3 -+\nrank 3\n", result.stdout)
    assert "UserWarning: look out" in result.stdout


def test_a_broken_job_costs_one_test(mpipytest, tmp_path):
    source = """
        pytestmark = mark.parallel(2)

        def test_leaves_one_waiting():
            assert world.rank == 0, "too soon"
            time.sleep(1000)

        def test_crashes():
            if world.rank:
                print("last words")
                ctypes.string_at(0)
            world.recv()

        def test_aborts():
            world.Abort(7) if world.rank else world.recv()

        def test_deadlocks():
            world.recv(source=1 - world.rank)

        def test_leaves_a_message():
            world.send("stale", 1 - world.rank)
            assert False

        def test_last():
            assert world.sendrecv("fresh", 1 - world.rank) == "fresh"
            note("last")
    """
    result = mpipytest(source, "--grace=0.5")
    assert (result.returncode, result.counts) == (1, "5 failed, 1 passed")
    assert ran(tmp_path) == ["last 0/2", "last 1/2"]
    waiting = result.cases["test_leaves_one_waiting"]
    assert "On rank 1 of 2" in waiting and "AssertionError: too soon" in waiting
    assert re.search(r"Rank 0 stopped at:\n  test_suite.py:\d+: in test_leaves_one_waiting", waiting)
    assert re.search("rank 1 .* signal 11.*in string_at", result.cases["test_crashes"], re.DOTALL)
    assert "last words" in result.stdout
    assert "MPI_Abort" in result.cases["test_aborts"]
    assert "deadlock: every rank waits" in result.cases["test_deadlocks"]


def test_a_deadlock_beside_idle_threads(mpipytest):
    result = mpipytest("""
        @mark.parallel(2)
        def test_deadlocks():
            threading.Thread(target=threading.Event().wait, daemon=True).start()
            world.recv()
    """)
    assert result.counts == "1 failed"
    assert "possible deadlock" in result.cases["test_deadlocks"]


def test_stopping_at_the_first_failure_tears_down(mpipytest, tmp_path):
    source = """
        pytestmark = mark.parallel(2)

        @pytest.fixture(scope="session")
        def lasting():
            yield
            note("torn down")

        def test_first(lasting): assert False

        def test_second(): note("second")
    """
    result = mpipytest(source, "-x")
    assert (result.returncode, result.counts) == (1, "1 failed")
    assert ran(tmp_path) == ["torn down 0/2", "torn down 1/2"]


def test_nothing_is_lost_silently(mpipytest):
    result = mpipytest("""
        import atexit
        if world.size == 3:
            os._exit(9)

        def test_fails_at_exit(): atexit.register(os._exit, 3)

        @mark.parallel(2)
        @mark.parametrize("pid", [os.getpid()], ids=lambda pid: f"pid{pid}")
        def test_unstable_id(pid): pass

        @mark.parallel(3)
        def test_never_starts(): pass
    """)
    assert (result.returncode, result.counts) == (1, "1 passed, 3 errors")
    assert "The job failed after its last test" in result.cases["test_fails_at_exit"]
    assert "not collected on ranks 0-1 of 2" in result.stdout
    assert "The job ended before its first test" in result.cases["test_never_starts"]


def test_a_launcher_of_another_mpi_is_noticed(mpipytest, tmp_path):
    launcher = tmp_path / "alone"
    launcher.write_text('#!/bin/sh\nshift 2\nexec "$@"\n')
    launcher.chmod(0o755)
    result = mpipytest(SIZES, "-k", "pair", f"--mpiexec={launcher}")
    assert result.returncode == 1
    assert "world has the size 1, not 2" in result.cases["test_pair"]


def test_coverage_has_every_rank_even_of_a_job_that_crashed(mpipytest, tmp_path):
    subject = """\
        def pick(rank):
            if rank == 0:
                return "first"
            if rank == 1:
                return "second"
            return "unreached"
    """
    source = """
        import subject
        pytestmark = mark.parallel(2)

        def test_pick(): assert subject.pick(world.rank)

        def test_crashes(): os.abort()
    """
    result = mpipytest(source, "--cov=subject", "--cov-report=json", subject=subject)
    assert result.counts == "1 failed, 1 passed"
    assert json.loads((tmp_path / "coverage.json").read_text())["files"]["subject.py"]["missing_lines"] == [6]
    assert [file.name for file in tmp_path.glob(".coverage*")] == [".coverage"]
