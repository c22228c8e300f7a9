"""Makes one test's reports from those of its ranks, and says what several ranks have in common only once."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from types import SimpleNamespace
from typing import Any, Literal

import pytest

Reports = dict[int, list[pytest.TestReport]]
Phase = Literal["setup", "call", "teardown"]

PHASES = ("setup", "call", "teardown")
ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]+")


def name_ranks(ranks: list[int]) -> str:
    """As in "rank 1" and "ranks 0-2, 5"."""
    runs = [
        [rank for _, rank in run] for _, run in itertools.groupby(enumerate(ranks), lambda at: at[1] - at[0])
    ]
    words = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ("ranks " if len(ranks) > 1 else "rank ") + ", ".join(words)


def by_ranks(values: dict[int, Any]) -> list[tuple[str, Any]]:
    """One of each set of values that read alike, but for objects' addresses, with the ranks that have it."""
    groups: dict[str, list[int]] = {}
    for rank in sorted(values):
        groups.setdefault(ADDRESS.sub("", str(values[rank])), []).append(rank)
    return [(name_ranks(ranks), values[ranks[0]]) for ranks in groups.values()]


def is_expected_failure(report: pytest.TestReport) -> bool:
    return report.skipped and hasattr(report, "wasxfail")


def has_raised(report: pytest.TestReport) -> bool:
    """Whether the rank left a phase early. It goes on after a subtest, whose report is of another class."""
    return type(report) is pytest.TestReport and (report.failed or is_expected_failure(report))


class Failure:
    """A report's `longrepr`: headings, each above a traceback or a text."""

    def __init__(self, parts: list[tuple[str, Any]], summary: str) -> None:
        self.parts = parts
        self.reprcrash = Crash(message=summary)

    def toterminal(self, writer: Any) -> None:
        for heading, body in self.parts:
            writer.line(f"\n{heading}", bold=True, red=True)
            if hasattr(body, "toterminal"):
                body.toterminal(writer)
            else:
                writer.line(str(body))

    def __str__(self) -> str:
        return "\n\n".join(f"{heading}\n{body}" for heading, body in self.parts)


class Crash(SimpleNamespace):
    """What pytest takes a failure's one-line forms from."""

    def __str__(self) -> str:
        return str(self.message)


def failure_of(longreprs: dict[int, Any], size: int) -> Any:
    groups = by_ranks(longreprs)
    ranks, first = groups[0]
    if size == 1:
        return first
    message = first.reprcrash.message if getattr(first, "reprcrash", None) else str(first)
    return Failure([(f"On {ranks} of {size}:", body) for ranks, body in groups], f"{ranks}: {message}")


def make_report(item: pytest.Item, when: Phase, failure: Any = None) -> pytest.TestReport:
    keywords: dict[str, Literal[1]] = dict.fromkeys(item.keywords, 1)
    outcome: Literal["failed", "passed"] = "failed" if failure else "passed"
    return pytest.TestReport(item.nodeid, item.location, keywords, outcome, failure, when)


def fold_step(reports: dict[int, pytest.TestReport], size: int) -> pytest.TestReport:
    """A failure on any rank counts, then an expected one. A test is skipped only if no rank ran it."""
    failed = {rank: report for rank, report in reports.items() if report.failed}
    expected = [report for report in reports.values() if is_expected_failure(report)]
    if expected:
        failed = {rank: each for rank, each in failed.items() if not str(each.longrepr).startswith("[XPASS")}
    passed = [report for report in reports.values() if report.passed]
    folded = [*failed.values(), *expected, *passed, *reports.values()][0]
    if failed:
        folded.longrepr = failure_of({rank: report.longrepr for rank, report in failed.items()}, size)
    folded.duration = max(report.duration for report in reports.values())
    sections = {rank: dict(report.sections) for rank, report in reports.items()}
    folded.sections = [
        (f"{title} on {ranks}", text)
        for title in dict.fromkeys(itertools.chain(*sections.values()))
        for ranks, text in by_ranks({rank: own[title] for rank, own in sections.items() if title in own})
    ]
    return folded


def fold(item: pytest.Item, reports: Reports, breakdown: str) -> list[pytest.TestReport]:
    """The last report is always that of the teardown."""
    steps: dict[tuple[Any, ...], dict[int, pytest.TestReport]] = {}
    for rank, own in reports.items():
        repeats: Counter[tuple[Any, ...]] = Counter()
        for report in own:
            step = report.when, report.head_line, report.outcome == "rerun"  # type: ignore[comparison-overlap]
            repeats[step] += 1
            steps.setdefault((*step, repeats[step]), {})[rank] = report
    early = {
        rank for rank, own in reports.items() for each in own if each.when != "teardown" and has_raised(each)
    }
    folded = [fold_step(step, len(reports)) for step in steps.values()]
    folded.sort(key=lambda report: PHASES.index(report.when))

    # Where only some ranks left the test early, the others' later troubles follow from that.
    if breakdown or 0 < len(early) < len(reports):
        folded = [report for report in folded if report.when != "teardown"]
    if any(report.when == "setup" and has_raised(report) for report in folded):
        folded = [report for report in folded if report.when != "call"]
    if breakdown:
        folded = add_breakdown(item, folded, breakdown)
    if folded[-1].when != "teardown":
        folded.append(make_report(item, "teardown"))
    return folded


def add_breakdown(
    item: pytest.Item, folded: list[pytest.TestReport], breakdown: str
) -> list[pytest.TestReport]:
    part = "The job ended:", breakdown
    cause = next(filter(has_raised, folded), None)
    if cause is None:
        failure: Any = Failure([part], breakdown.splitlines()[0])
        subtests = [report for report in folded if type(report) is not pytest.TestReport]
        return [make_report(item, "setup"), *subtests, make_report(item, "call", failure)]
    longrepr: Any = cause.longrepr
    if isinstance(longrepr, Failure):
        longrepr.parts.append(part)
    else:
        cause.sections.append(part)
    return folded
