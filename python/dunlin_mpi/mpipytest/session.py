"""The plugin of the session that the user started. It replaces pytest's loop over the tests."""

from __future__ import annotations

import contextlib
import copy
import os
import re
import shlex
import shutil
import sys
import sysconfig
import warnings
from collections import Counter, deque
from typing import Any

import pytest

from .folding import Failure, fold, has_raised, make_report, name_ranks
from .job import Job, Result
from .protocol import Key, Warned, add_options, key_of

SIZE_MARKER = re.compile(r"parallel\[(-?\d+)\]")  # mpi-pytest gives every test one


def size_of(item: pytest.Item) -> int:
    sizes = [int(match[1]) for mark in item.iter_markers() if (match := SIZE_MARKER.fullmatch(mark.name))]
    if not sizes:
        raise pytest.UsageError(f"mpipytest needs the plugin mpi-pytest, which has not marked {item.nodeid}")
    if sizes[0] < 1:
        raise pytest.UsageError(f"{item.nodeid} asks for {sizes[0]} ranks")
    return sizes[0]


def find_launcher(config: pytest.Config) -> list[str]:
    """The environment's own comes first, so that it need not be activated."""
    program, *options = shlex.split(config.getoption("mpiexec")) or ["mpiexec"]
    path = shutil.which(program, path=sysconfig.get_path("scripts")) or shutil.which(program)
    if not path:
        raise pytest.UsageError(f"mpipytest cannot find the program {program}")
    return [os.path.abspath(path), *options]


def is_in_step(result: Result) -> bool:
    """Whether nothing suggests that the test has left messages or half a collective for the next one."""
    endings = {tuple((each.when, each.outcome) for each in own) for own in result.reports.values()}
    has_failed = any(has_raised(each) for own in result.reports.values() for each in own)
    return not (has_failed and (len(endings) > 1 or result.has_unread_messages))


def recreate(warned: Warned) -> warnings.WarningMessage:
    category = type(warned.category, (Warning,), {})
    return warnings.WarningMessage(category(warned.text), category, warned.filename, warned.line)


class Distributor:
    def __init__(self) -> None:
        self.reported: Counter[Key] = Counter()
        self.tests: Counter[int] = Counter()  # that ran, by the size of their world
        self.jobs = 0

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        add_options(parser)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Any:
        if config.getoption("usepdb", False) or config.getoption("trace", False):
            raise pytest.UsageError("mpipytest's ranks have no terminal for a debugger")
        config.option.numprocesses = 0  # pytest-xdist's -n, which a project's addopts may hold
        return (yield)

    def pytest_sessionstart(self) -> None:
        from mpi4py import MPI

        if MPI.COMM_WORLD.size > 1:
            raise pytest.UsageError("mpipytest starts its own jobs; run it without mpiexec")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        config = session.config
        if config.option.collectonly or (
            session.testsfailed and not config.option.continue_on_collection_errors
        ):
            return None
        launcher = find_launcher(config)
        queues: dict[int, deque[pytest.Item]] = {}
        for item in session.items:
            queues.setdefault(size_of(item), deque()).append(item)
        # The serial pass is last, since suites use it to compare what their parallel tests wrote.
        for size, queue in sorted(queues.items(), key=lambda entry: (entry[0] == 1, entry[0])):
            while queue:
                self.jobs += 1
                with contextlib.closing(Job(config, launcher, size, [key_of(item) for item in queue])) as job:
                    self.use_job(job, queue)
        if self.reported != Counter(map(key_of, session.items)):
            raise RuntimeError("mpipytest did not report each selected test exactly once")
        return True

    def use_job(self, job: Job, queue: deque[pytest.Item]) -> None:
        """Takes at least one test off the queue, and goes on for as long as the job is sound."""
        trouble = job.start()
        for item in list(queue):
            not_run = report_not_run(job, item, trouble)
            if not_run:
                queue.remove(item)
                item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
                self.report(job, item, [not_run, make_report(item, "teardown")])
        while queue and self.run_test(job, queue.popleft(), queue[0] if queue else None):
            pass

    def run_test(self, job: Job, item: pytest.Item, following: pytest.Item | None) -> bool:
        """Returns whether the job is there for the following test."""
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        sys.stdout.flush()
        result = job.run(key_of(item), key_of(following) if following else None)
        self.tests[job.size] += 1
        is_sound = not result.breakdown and is_in_step(result)
        reports = fold(item, result.reports, result.breakdown)
        goes_on = is_sound and following is not None
        trouble = "" if goes_on else job.finish(is_sound)
        if trouble and not reports[-1].failed:
            reports[-1] = make_report(item, "teardown", Failure([("At the end:", trouble)], trouble))
        output = job.take_output()
        for report in reports:
            report.sections += output
        for warned in dict.fromkeys(result.warnings):
            details = {"warning_message": recreate(warned), "nodeid": item.nodeid, "location": None}
            item.ihook.pytest_warning_recorded.call_historic(kwargs={"when": "runtest", **details})
        self.report(job, item, reports)
        return goes_on

    def report(self, job: Job, item: pytest.Item, reports: list[pytest.TestReport]) -> None:
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        self.reported[key_of(item)] += 1
        session = item.session
        if session.shouldfail or session.shouldstop:
            job.finish(is_sound=False)  # fixtures of wider scopes are still to be torn down
        if session.shouldfail:
            raise session.Failed(session.shouldfail)
        if session.shouldstop:
            raise session.Interrupted(session.shouldstop)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.tests and terminalreporter.verbosity >= 0:
            by_size = sorted(self.tests.items())
            counts = ", ".join(f"{tests} on {plural(size, 'rank')}" for size, tests in by_size)
            terminalreporter.write_line(f"mpipytest ran {counts}, each once, in {plural(self.jobs, 'job')}")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' if count != 1 else ''}"


def report_not_run(job: Job, item: pytest.Item, trouble: str) -> pytest.TestReport | None:
    """The report of a test that the job cannot run."""
    if trouble:
        return make_report(item, "setup", trouble)
    lacking = sorted(ready for ready in job.ranks.values() if key_of(item) in ready.missing)
    if not lacking:
        return None
    problems = [
        job.deserialize(copy.deepcopy(problem))
        for problem in lacking[0].problems
        if item.nodeid.startswith(problem["nodeid"])
    ]
    if problems and problems[0].skipped and len(lacking) == job.size:
        report = make_report(item, "setup")
        report.outcome, report.longrepr = "skipped", tuple(problems[0].longrepr)
        return report
    ranks = name_ranks([ready.rank for ready in lacking])
    cause = problems[0].longrepr if problems else "A test's id must be the same in every process."
    return make_report(item, "setup", f"This test was not collected on {ranks} of {job.size}.\n{cause}")
