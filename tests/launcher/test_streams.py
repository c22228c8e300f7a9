"""Standard input and output."""

import os
import pty
import random
import signal
import subprocess
import sys
import termios

import harness
import pytest
from launching import complaint, lines, mpiexec, read_until, running

pytestmark = pytest.mark.sanitize


def python(script):
    return [sys.executable, "-Sc", f"import os, sys\nrank = os.environ['PMI_RANK']\n{script}"]


def shell(script, *words):
    """Runs a script in which "$@" is mpiexec with these words."""
    return harness.run(["bash", "-c", f"set -o pipefail; {script}", "-", harness.MPIEXEC, *words])


@pytest.mark.parametrize("size", [0, 1, 20_000_000])
def test_rank_0_alone_gets_the_input_and_bytes_pass_unchanged(size):
    data = random.Random(harness.SEED).randbytes(size)
    result = mpiexec("-n", 3, "cat", stdin=data)
    assert (result.returncode, result.stderr, result.stdout == data) == (0, b"", True)


def test_input_that_no_rank_reads_is_left_alone():
    assert lines(shell('echo kept | { "$@"; cat; }', "-n", 2, "true")) == ["kept"]


def test_closed_streams_are_harmless():
    assert shell('"$@" <&- >&- 2>&-', "-n", 2, "sh", "-c", "cat; echo a; echo b >&2").returncode == 0


def test_the_two_outputs_stay_apart_or_keep_their_order():
    words = ["sh", "-c", "for n in 1 2 3; do echo out $n; echo error $n >&2; done"]
    result = mpiexec(*words)
    assert (result.stdout, result.stderr) == ("out 1\nout 2\nout 3\n", "error 1\nerror 2\nerror 3\n")
    assert shell('"$@" 2>&1', *words).stdout == "".join(f"out {n}\nerror {n}\n" for n in (1, 2, 3))


@pytest.mark.parametrize(("piece", "pieces", "count"), [(1, 50, 200), (1000, 9, 100), (100_000, 10, 3)])
def test_lines_never_mix(piece, pieces, count):
    script = f"""
for _ in range({count}):
    for _ in range({pieces}):
        os.write(1, rank.encode() * {piece})
    os.write(1, b"\\n")
"""
    expected = [str(rank) * piece * pieces for rank in range(4) for _ in range(count)]
    assert lines(mpiexec("-n", 4, *python(script))) == expected


def test_unfinished_last_lines_are_kept_apart():
    assert mpiexec("printf", "end").stdout == "end"
    assert mpiexec("-n", 3, "printf", "end").stdout == "end\nend\nend"


@pytest.mark.parametrize("option", ["-l", "-prepend-rank"])
def test_tags(option):
    result = mpiexec(option, "-n", 2, "sh", "-c", r"printf 'a\nb'; printf 'c\n'; echo d >&2")
    assert sorted(result.stdout.splitlines()) == ["[0] a", "[0] bc", "[1] a", "[1] bc"]
    assert sorted(result.stderr.splitlines()) == ["[0] d", "[1] d"]


def test_a_prompt_shows_at_once_and_holds_nobody_up_for_ever(tmp_path):
    os.mkfifo(tmp_path / "go")
    asking = ["sh", "-c", 'printf "name? "; read name; echo "hello $name"']
    with running(*asking, ":", "cat", tmp_path / "go") as job:
        assert read_until(job.stdout, b"? ") == b"name? "
        (tmp_path / "go").write_text("news\n")
        assert read_until(job.stdout, b"news\n") == b"\nnews\n"
        assert job.communicate(b"you\n") == (b"hello you\n", b"")


def test_a_line_that_stdio_cut_waits_for_its_end(tmp_path):
    os.mkfifo(tmp_path / "go")
    cutting = python("os.write(1, b'x' * 4090 + b'\\nfirst'); input(); print(' half')")
    with running(*cutting, ":", "cat", tmp_path / "go") as job:
        assert read_until(job.stdout, b"\n").endswith(b"x\n")
        (tmp_path / "go").write_text("news\n")
        assert read_until(job.stdout, b"\n") == b"news\n"
        assert job.communicate(b"\n") == (b"first half\n", b"")


def test_on_a_terminal_ranks_see_a_terminal():
    master, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (30, 100))
    script = (
        "print(rank, *map(os.isatty, range(3)), *os.get_terminal_size(1), sys.stdin.readline().strip(), '.')"
    )
    with running("-n", 2, *python(script), stdin=terminal, stdout=terminal, stderr=terminal) as job:
        assert read_until(master, b".\r\n") == b"1 False True True 100 30  .\r\n"
        os.write(master, b"typed\n")
        assert read_until(master, b".\r\n") == b"typed\r\n0 True True True 100 30 typed .\r\n"
        assert job.wait() == 0
    os.close(master)
    os.close(terminal)


def test_a_job_in_the_background_leaves_the_keyboard_to_the_shell():
    master, terminal = pty.openpty()
    script = '"$@" & read line; echo "shell $line."; fg >/dev/null'
    rank = ["sh", "-c", 'echo ready.; read line; echo "rank $line."']
    command = ["setsid", "-cw", "bash", "-mc", script, "-", harness.MPIEXEC, *rank]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as session:
        read_until(master, b"ready.")
        for reader in (b"shell", b"rank"):
            os.write(master, b"typed\n")
            assert reader + b" typed." in read_until(master, b"typed.")
    assert session.returncode == 0
    os.close(master)
    os.close(terminal)


def test_output_survives_a_failure_and_a_slow_reader():
    with running(
        "-n", 2, "sh", "-c", "[ $PMI_RANK = 0 ] || exit 0; seq 100000; echo done >&2; exit 3"
    ) as job:
        read_until(job.stderr, b"done")
        assert job.communicate()[0].decode().split() == [str(n) for n in range(1, 100001)]
        assert job.returncode == 3


def test_output_of_a_wrappers_helper_is_not_lost():
    assert lines(mpiexec("-n", 2, "bash", "-c", "exec > >(sort); echo b; echo a")) == ["a", "a", "b", "b"]


def test_a_reader_that_never_reads_does_not_keep_mpiexec_from_ending():
    with running("-n", 2, "yes") as job:
        read_until(job.stdout, b"y")
        job.send_signal(signal.SIGTERM)
        assert job.wait(30) == 128 + signal.SIGTERM


def test_a_closed_pipe_ends_the_job_quietly():
    result = shell('"$@" | head -1', "-n", 2, "yes")
    assert (result.returncode, result.stdout, result.stderr) == (128 + signal.SIGPIPE, "y\n", "")


def test_a_full_disk_is_an_error():
    assert "No space left" in complaint(shell('"$@" > /dev/full', "echo", "lost"), 1)
