"""Helpers for the tests of mpiexec."""

import contextlib
import os
import select
import subprocess
import time
from pathlib import Path

import harness

RANK = harness.program("launcher/rank")
HOST = os.uname().nodename


def mpiexec(*words, **options):
    return harness.run([harness.MPIEXEC, *words], **options)


def lines(result):
    """The sorted output of a run that must have succeeded in silence."""
    assert (result.returncode, result.stderr) == (0, "")
    return sorted(result.stdout.splitlines())


def complaint(result, status):
    """The one line that a failed run printed."""
    assert (result.returncode, result.stderr.count("\n")) == (status, 1), result.stderr
    assert result.stderr.startswith("mpiexec: ")
    return result.stderr.removeprefix("mpiexec: ").rstrip()


@contextlib.contextmanager
def running(*words, **options):
    """An mpiexec in a session of its own, with unbuffered pipes."""
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [str(word) for word in (harness.MPIEXEC, *words)]
    with subprocess.Popen(command, bufsize=0, start_new_session=True, **streams | options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(descriptor, text, count=1):
    """Reads until the text has come so many times."""
    seen = b""
    while seen.count(text) < count:
        assert select.select([descriptor], [], [], 30)[0], seen
        more = os.read(descriptor if isinstance(descriptor, int) else descriptor.fileno(), 65536)
        assert more, seen
        seen += more
    return seen


def state_of(pid):
    """The letter that ps shows; "Z" also for a process that is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
