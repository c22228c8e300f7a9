"""One rank of a job: a pytest session that prints nothing and runs the tests that it is told to."""

from __future__ import annotations

import faulthandler
import io
import os
import signal
import sys
import warnings
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

import pytest

from . import protocol
from .protocol import Done, Exit, Key, Plan, Ready, Report, Warned

# Selecting, stopping and reporting are for the session that the user started.
OVERRIDES = {
    "keyword": "",
    "markexpr": "",
    "maxfail": 0,
    "lf": False,
    "stepwise": False,
    "stepwise_skip": False,
    "cacheclear": False,
    "xmlpath": None,
    "htmlpath": None,
    "report_log": None,
    "numprocesses": 0,
}
LAUNCHER_VARIABLES = ("PMI_", "OMPI_COMM_WORLD_", "MPI_LOCAL", "MPIEXEC_JOB_SIZE")


class Rank:
    def __init__(self, folder: Path, session: Connection, plan: Plan) -> None:
        self.folder = folder
        self.session = session
        self.plan = plan
        files = {Path(path) for path, _ in plan.tests}
        self.paths = files.union(*(file.parents for file in files))
        self.items: dict[Key, pytest.Item] = {}
        self.problems: list[dict[str, Any]] = []

    def own_file(self, name: str) -> int:
        return os.open(self.folder / f"{name}-{os.getpid()}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def serialize(self, report: pytest.TestReport | pytest.CollectReport) -> dict[str, Any]:
        data: dict[str, Any] = self.config.hook.pytest_report_to_serializable(
            config=self.config, report=report
        )
        data["user_properties"] = [(name, str(value)) for name, value in data.get("user_properties", ())]
        return data

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        protocol.add_options(parser)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Any:
        self.config = config
        vars(config.option).update(OVERRIDES)
        if config.option.basetemp:  # each session empties its own
            os.makedirs(config.option.basetemp, exist_ok=True)
            config.option.basetemp = os.path.join(config.option.basetemp, str(os.getpid()))
        if self.plan.measures_coverage:
            options = config.pluginmanager.get_plugin("_cov").options  # type: ignore[union-attr]
            options.cov_report, options.cov_fail_under = {}, None
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        for name in ("lfplugin", "nfplugin"):
            config.pluginmanager.set_blocked(name)
        # Assertions are explained with the terminal reporter's help, so it must stay.
        config.get_terminal_writer()._file = io.StringIO()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        from mpi4py import MPI  # no sooner, since a conftest.py may set mpi4py.rc

        self.world = MPI.COMM_WORLD
        self.private = self.world.Dup()
        if self.world.size == 1:  # serial tests may start jobs, and some plugins refuse to within one
            for name in [name for name in os.environ if name.startswith(LAUNCHER_VARIABLES)]:
                del os.environ[name]

        # Unlike what pytest captures, these files outlive a crash.
        for name, descriptor in protocol.STREAMS.items():
            os.dup2(self.own_file(name) if self.plan.captures else 1, descriptor)
        stack = self.own_file(protocol.STACK)
        faulthandler.enable(stack, all_threads=False)
        faulthandler.register(signal.SIGTERM, stack, all_threads=False, chain=True)

    def pytest_internalerror(self, excrepr: object) -> None:
        print(excrepr, file=sys.stderr)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return None if collection_path in self.paths else True

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.items[protocol.key_of(item)] = item

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.problems.append(self.serialize(report))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool:
        missing = [test for test in self.plan.tests if test not in self.items]
        self.session.send(Ready(self.world.rank, self.world.size, os.getpid(), missing, self.problems))
        while order := self.session.recv():
            item = self.items[order.test]
            try:
                self.config.hook.pytest_runtest_protocol(item=item, nextitem=self.items.get(order.following))
            except pytest.exit.Exception as request:
                self.session.send(Exit(request.msg, request.returncode))
                raise
            self.save_coverage()
            # Waiting here, not on the socket, lets mpiexec see a deadlock with ranks still in the test.
            self.private.Barrier()
            has_unread_messages = self.world.Iprobe()
            self.session.send(Done(protocol.key_of(item), self.world.size, has_unread_messages))
        return True

    def save_coverage(self) -> None:
        """The job may be ended at any time."""
        if self.plan.measures_coverage:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # that nothing has been measured yet
                protocol.coverage_of(self.config).save()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            self.save_coverage()
        sys.stdout.flush()
        self.session.send(Report(self.serialize(report)))

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest":
            warning = warning_message
            self.session.send(
                Warned(warning.category.__name__, str(warning.message), warning.filename, warning.lineno)
            )


def main(folder: str) -> None:
    with protocol.socket_address(folder) as address:
        session = Client(address)
    plan: Plan = session.recv()
    if plan.measures_coverage:
        os.environ["COVERAGE_FILE"] = os.path.join(folder, f"{protocol.COVERAGE}-{os.getpid()}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    arguments = list(plan.arguments)
    arguments.insert(arguments.index("--") if "--" in arguments else len(arguments), "--capture=no")
    status = pytest.main(arguments, plugins=[Rank(Path(folder), session, plan)])
    if status in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
        sys.exit(status)
