"""The processes below one that the driver started. No other is ever looked at or signalled."""

import contextlib
import os
import signal
from pathlib import Path


def children_of(pid):
    found = []
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                found += map(int, (task / "children").read_text().split())
    return found


def running(program, ancestor):
    """The descendants that run a program, each before its own."""
    found = []
    for child in children_of(ancestor):
        found += running(program, child)
    with contextlib.suppress(OSError):
        if Path(f"/proc/{ancestor}/exe").samefile(program):
            found.insert(0, ancestor)
    return found


def status_of(pid, field):
    """The words of a line in /proc/PID/status."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1:] for line in lines if line.startswith(f"{field}:"))


def usage_of(pid):
    resident = int(status_of(pid, "RssAnon")[0]) * 1024
    return {"resident": resident, "descriptors": len(os.listdir(f"/proc/{pid}/fd"))}


@contextlib.contextmanager
def stopped(pid, program, ancestor):
    """A spawned rank may end at any time, so a pidfd keeps the signals from whoever gets its pid next."""
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(ProcessLookupError):
            handle = os.pidfd_open(pid)
            undo.callback(os.close, handle)
            if pid in running(program, ancestor):
                signal.pidfd_send_signal(handle, signal.SIGSTOP)
                undo.enter_context(contextlib.suppress(ProcessLookupError))
                undo.callback(signal.pidfd_send_signal, handle, signal.SIGCONT)
        yield
