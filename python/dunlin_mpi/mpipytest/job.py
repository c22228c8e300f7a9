"""A running job, as the session sees it. It explains any way in which the ranks fail."""

from __future__ import annotations

import contextlib
import itertools
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import pytest

from . import protocol
from .folding import Reports, by_ranks, has_raised, name_ranks
from .protocol import Done, Exit, Key, Plan, Ready, Report, Run, Warned

POLL_INTERVAL = 0.05  # seconds between checks that mpiexec still runs
EXIT_TIMEOUT = 5  # seconds that a job gets to end once it should

# Unlike `python -m`, and like the pytest command, this keeps the working directory off the module path.
RANK_PROGRAM = "import sys; sys.path[:1] = filter(None, sys.path[:1]); from {} import main; main(sys.argv[1])"

# mpiexec ends a job that is certainly deadlocked. Where ranks have other, idle threads, it only says this.
SUSPECTED_DEADLOCK = "possible deadlock:"

FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')
RUNNER_FILE = re.compile(r"/(_pytest|pluggy|mpipytest)/|/pytest_mpi/plugin\.py")


class Broken(Exception):
    """The job cannot go on. The text, if any, adds to what mpiexec says."""


@dataclass
class Result:
    """What came of one test."""

    reports: Reports
    warnings: list[Warned] = field(default_factory=list)
    has_unread_messages: bool = False
    breakdown: str = ""


class Tail:
    """Reads what has been added to a file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0

    def read(self) -> str:
        if not self.path.exists():
            return ""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            added = file.read()
        self.offset += len(added)
        return added.decode(errors="replace")


class Job:
    def __init__(self, config: pytest.Config, launcher: list[str], size: int, tests: list[Key]) -> None:
        self.config = config
        self.size = size
        self.coverage = protocol.coverage_of(config)
        captures = config.getoption("capture") != "no"
        self.plan = Plan(list(config.invocation_params.args), tests, captures, bool(self.coverage))
        self.connections: list[Connection] = []
        self.ranks: dict[Connection, Ready] = {}
        self.tails: dict[tuple[str, int], Tail] = {}
        self.deadline: tuple[float, str] | None = None

        self.folder = Path(tempfile.mkdtemp(prefix="mpipytest-"))
        self.listener = socket.socket(socket.AF_UNIX)
        with protocol.socket_address(str(self.folder)) as address:
            self.listener.bind(address)
        self.listener.listen(size)
        self.log = self.folder / "log"
        self.log_tail = Tail(self.log)
        self.unread_log = ""
        program = RANK_PROGRAM.format(f"{__package__}.rank")
        self.command = [*launcher, "-n", str(size), sys.executable, "-c", program, str(self.folder)]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=config.invocation_params.dir,
                stdin=subprocess.DEVNULL,
                stdout=log if captures else None,
                stderr=log,
            )

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def start(self) -> str:
        """Waits until all ranks have collected. Returns why they did not."""
        try:
            for connection, ready in itertools.islice(self._messages(), self.size):
                if ready.size != self.size:
                    raise Broken(
                        f"A rank's world has the size {ready.size}, not {self.size}: "
                        f"{shlex.quote(self.command[0])} does not belong to the MPI that mpi4py loads."
                    )
                self.ranks[connection] = ready
                for stream in protocol.STREAMS:
                    self.tails[stream, ready.rank] = Tail(self.folder / f"{stream}-{ready.pid}")
        except Broken as cause:
            breakdown = self._break_down(cause)
            output = "".join(Tail(file).read() for file in sorted(self.folder.glob("std*")))
            return f"The job ended before its first test.\n{breakdown}\n{output}".rstrip()
        self.take_output()
        return ""

    def run(self, test: Key, following: Key | None) -> Result:
        result = Result({rank: [] for rank in range(self.size)})
        self._send_all(Run(test, following))
        done: set[int] = set()
        try:
            for connection, message in self._messages():
                rank = self.ranks[connection].rank
                if isinstance(message, Report):
                    result.reports[rank].append(self.deserialize(message.data))
                    self._watch_stragglers(result.reports)
                elif isinstance(message, Warned):
                    result.warnings.append(message)
                elif isinstance(message, Exit):
                    pytest.exit(message.reason, message.status)
                elif not isinstance(message, Done) or message[:2] != (test, self.size) or rank in done:
                    raise Broken(f"Rank {rank} was to run {test[1]} once, but answered {message}.")
                else:
                    result.has_unread_messages |= message.has_unread_messages
                    done.add(rank)
                    if len(done) == self.size:
                        break
        except Broken as cause:
            result.breakdown = self._break_down(cause)
        self.deadline = None
        return result

    def finish(self, is_sound: bool) -> str:
        """Lets the ranks end. Returns what went wrong, unless the job was known to be unsound."""
        self._send_all(None)
        if not is_sound:
            self.deadline = time.monotonic() + EXIT_TIMEOUT, ""
        with contextlib.suppress(Broken):
            for _ in self._messages():
                pass
        if is_sound and self.process.poll() != 0:
            return f"The job failed after its last test.\n{self._break_down(Broken())}"
        self._stop()
        return ""

    def close(self) -> None:
        self._stop()
        for connection in self.connections:
            connection.close()
        self.listener.close()
        # pytest-cov combines the files that are named after its own.
        for file in self.folder.glob(f"{protocol.COVERAGE}-*"):
            if not file.name.endswith("-journal"):
                data_file = self.config.invocation_params.dir / self.coverage.config.data_file
                shutil.move(file, f"{data_file}.{file.name}")
        shutil.rmtree(self.folder)

    def deserialize(self, data: dict[str, Any]) -> Any:
        return self.config.hook.pytest_report_from_serializable(config=self.config, data=data)

    def take_output(self) -> list[tuple[str, str]]:
        """What the ranks and mpiexec wrote since the last call, as sections of a report."""
        sections = []
        for stream in protocol.STREAMS:
            texts = {rank: tail.read() for (name, rank), tail in self.tails.items() if name == stream}
            sections += [(f"Captured {stream} on {ranks}", text) for ranks, text in by_ranks(texts) if text]
        logged = self._take_log()
        return [*sections, ("Captured stderr of mpiexec", logged)] if logged else sections

    def _take_log(self) -> str:
        logged, self.unread_log = self.unread_log + self.log_tail.read(), ""
        return logged

    def _send_all(self, message: Run | None) -> None:
        for connection in self.connections:
            with contextlib.suppress(OSError):  # its end will be noticed
                connection.send(message)

    def _watch_stragglers(self, reports: Reports) -> None:
        failed = [rank for rank in reports if any(map(has_raised, reports[rank]))]
        self.deadline = None
        if 0 < len(failed) < self.size:
            grace = self.config.getoption("grace")
            others = name_ranks([rank for rank in reports if rank not in failed])
            reason = (
                f"The test failed on {name_ranks(failed)}, and {grace:g} s later had not ended on {others}."
            )
            self.deadline = time.monotonic() + grace, reason

    def _messages(self) -> Iterator[tuple[Connection, Any]]:
        """Ends only by raising `Broken`, after all that was sent has been read."""
        while True:
            was_running = self.is_running
            sources = wait([self.listener, *self.connections], POLL_INTERVAL if was_running else 0)
            for source in sources:
                if not isinstance(source, Connection):
                    self._accept()
                    continue
                try:
                    yield source, source.recv()
                except (EOFError, OSError):
                    self._lose(source)
            if not sources:
                self._check(was_running)

    def _accept(self) -> None:
        connection = Connection(self.listener.accept()[0].detach())
        self.connections.append(connection)
        with contextlib.suppress(OSError):
            connection.send(self.plan)

    def _lose(self, connection: Connection) -> None:
        self.connections.remove(connection)
        connection.close()
        if not self.connections:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(POLL_INTERVAL)

    def _check(self, was_running: bool) -> None:
        self.unread_log += self.log_tail.read()
        if not was_running or SUSPECTED_DEADLOCK in self.unread_log:
            raise Broken
        if self.deadline and time.monotonic() > self.deadline[0]:
            raise Broken(self.deadline[1])

    def _stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(EXIT_TIMEOUT)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def _break_down(self, cause: Broken) -> str:
        """Ends the job, and tells why and where the ranks were."""
        logged = self._take_log().strip()
        status = self.process.poll()
        self._stop()
        self._take_log()  # discards mpiexec's report of this stop
        lines = [str(cause), logged] if str(cause) or logged else [f"mpiexec ended with the status {status}."]
        stacks = {ready.rank: self._stack_of(ready.pid) for ready in self.ranks.values()}
        lines += [f"{ranks.capitalize()} stopped at:\n{stack}" for ranks, stack in by_ranks(stacks) if stack]
        return "\n".join(filter(None, lines))

    def _stack_of(self, pid: int) -> str:
        """The frames of the test's own code in the stack that a rank wrote as it died, outermost first."""
        frames = FRAME.findall(Tail(self.folder / f"{protocol.STACK}-{pid}").read())
        own = list(itertools.takewhile(lambda frame: not RUNNER_FILE.search(frame[0]), frames))
        here = f"{self.config.invocation_params.dir}/"
        return "\n".join(
            f"  {file.removeprefix(here)}:{line}: in {name}" for file, line, name in reversed(own)
        )
