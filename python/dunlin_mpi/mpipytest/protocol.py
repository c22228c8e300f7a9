"""What a session and the ranks of its job say to each other, pickled, over a socket in a private folder.

A rank connects and gets a `Plan`. It collects, and answers `Ready`. For each `Run` it then sends any number
of `Report`s and `Warned`s, and one `Done` or `Exit`. `None` in place of a `Run` ends it.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import pytest

# Files of the folder. Their names end with a rank's process id.
STREAMS = {"stdout": 1, "stderr": 2}
STACK = "stack"
COVERAGE = "coverage"

Key = tuple[str, str]


def add_options(parser: pytest.Parser) -> None:
    """The ranks read the same command line as the session."""
    group = parser.getgroup("mpipytest")
    group.addoption("--mpiexec", default="mpiexec", metavar="COMMAND", help="the launcher, with any options")
    group.addoption(
        "--grace",
        type=float,
        default=3,
        metavar="SECONDS",
        help="how long the other ranks may go on after a test has failed on some (default: 3)",
    )


@contextlib.contextmanager
def socket_address(folder: str) -> Iterator[str]:
    """The folder's own path may be longer than a socket's address can be."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/socket"
    finally:
        os.close(descriptor)


def key_of(item: pytest.Item) -> Key:
    """Node ids alone can be equal for files outside the root folder."""
    return str(item.path), item.nodeid


def coverage_of(config: pytest.Config) -> Any:
    """pytest-cov's `Coverage` object, if it is measuring."""
    controller = getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None)
    return controller and controller.cov


class Plan(NamedTuple):
    arguments: list[str]
    tests: list[Key]
    captures: bool
    measures_coverage: bool


class Ready(NamedTuple):
    rank: int
    size: int
    pid: int
    missing: list[Key]
    problems: list[dict[str, Any]]  # the reports of collectors that failed or skipped


class Run(NamedTuple):
    test: Key
    following: Key | None


class Report(NamedTuple):
    data: dict[str, Any]


class Warned(NamedTuple):
    category: str
    text: str
    filename: str
    line: int


class Done(NamedTuple):
    test: Key
    size: int
    has_unread_messages: bool


class Exit(NamedTuple):
    """A test called `pytest.exit`."""

    reason: str
    status: int | None
