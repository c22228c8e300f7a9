"""What each generated section of docs/performance.md measures, and how it reads."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import plot
from contest import Contest, Figures, Results
from mpis import Mpi, Settings, sandboxed

CORES = len(os.sched_getaffinity(0))
MOST_RANKS_FOR_PEERS = 32


@dataclass
class Section:
    paragraphs: list[str]
    plots: dict[str, str] = field(default_factory=dict)  # by their paths from the page


def number(value: float | None) -> str:
    """At least three significant digits, and no exponent."""
    if not value:
        return "–"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def best_of_peers(contest: Contest, results: Results) -> Figures:
    merged = Results({"peers": {}})
    for peer in contest.peers:
        merged.record("peers", results.best.get(peer.name, {}))
    return merged.best["peers"]


def comparison(contest: Contest, results: Results, where: str) -> list[str]:
    theirs = best_of_peers(contest, results)
    rows = []
    for row, ours in results.best[contest.dunlin.name].items():
        times = [number(figures.get(row)) for figures in results.best.values()]
        rows.append([row[0], f"{row[1]:,}", *times, f"{theirs[row] / ours:.2f}" if theirs else "–"])
    return [
        f"Microseconds for one operation {where}: the median of nine samples, {results.method}.",
        table(["case", "bytes", *results.best, "best other / Dunlin"], rows),
    ]


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{CORES} CPUs ({model[1] if model else os.uname().machine})"


def host(contest: Contest) -> Section:
    confined = sandboxed(contest.dunlin)
    results = contest.hold([contest.dunlin, confined, *contest.peers], "host", 40, contest.timing(2, 0.002))
    paragraphs = comparison(contest, results, "on 2 ranks")
    if theirs := best_of_peers(contest, results):
        ratio, (case, size) = max((results.best[confined.name][row] / theirs[row], row) for row in theirs)
        paragraphs.append(
            f"In the sandbox, Dunlin takes at most {ratio:.2f} times as long as the best other does "
            f"outside it ({case}, {plot.size_name(size)})."
        )
    versions = ", ".join(f"{name} {version}" for name, version in contest.versions.items())
    return Section([*paragraphs, f"Measured on {machine()} with {versions}."])


def worst_doubling(times: dict[int, float]) -> list[str]:
    ratio, size = max((times[2 * size] / times[size], size) for size in times if 2 * size in times)
    return [f"{ratio:.2f}", f"{plot.size_name(size)} to {plot.size_name(2 * size)}"]


def sweep(contest: Contest) -> Section:
    cases = [f"latency:{1 << power}" for power in range(27)]
    results = contest.hold(contest.everyone, "host", 55, contest.timing(2, 0.001, *cases))
    times = {
        name: {size: figure for (_, size), figure in figures.items()}
        for name, figures in results.best.items()
        if figures
    }
    rates = {name: {size: size / curve[size] / 1000 for size in curve} for name, curve in times.items()}
    doublings = ([name, *worst_doubling(curve)] for name, curve in times.items())
    plots = {
        "plots/latency.svg": plot.draw("Microseconds from one rank to another (less is better)", times, True),
        "plots/bandwidth.svg": plot.draw("GB/s from one rank to another (more is better)", rates, False),
    }
    paragraphs = [
        f"Half of a round trip between 2 ranks, at each power of two: {results.method}.",
        *(f"![{Path(path).stem} against the size of a message]({path})" for path in plots),
        "The most that doubling a message multiplies its time by:",
        table(["MPI", "factor", "where"], doublings),
    ]
    return Section(paragraphs, plots)


def threads(contest: Contest) -> Section:
    single = contest.timing(2, 0.002, "latency:8")
    multiple = contest.timing(2, 0.002, "--multiple", "latency:8")

    def both_levels(mpi: Mpi, settings: Settings) -> Figures:
        return single(mpi, settings) | {("multiple", 8): multiple(mpi, settings)["latency", 8]}

    latencies = contest.hold(contest.everyone, "host", 20, both_levels)
    streams = contest.hold(contest.everyone, "threads", 20, contest.timing(2, 0.02, "--multiple", "threads"))
    columns = []
    for name, figures in latencies.best.items():
        plain, locked = figures.get(("latency", 8)), figures.get(("multiple", 8))
        message = streams.best[name].get(("threads", 8))
        columns.append(
            map(number, [plain, locked, plain and locked and locked / plain, message and 1 / message])
        )
    labels = [
        "latency with `MPI_THREAD_SINGLE`, µs",
        "latency with `MPI_THREAD_MULTIPLE`, µs",
        "the second over the first",
        "two threads a rank, million messages a second",
    ]
    caption = f"Messages of 8 bytes. The latencies are {latencies.method}; the rates are {streams.method}."
    return Section([caption, table(["", *latencies.best], zip(labels, *columns))])


def crowded(contest: Contest) -> Section:
    ranks = min(4 * CORES, contest.most_ranks)
    cases = [
        "barrier",
        "allreduce:8",
        "allreduce:1048576",
        "bcast:8",
        "ring:8192",
        f"alltoall:{16384 * ranks}",
    ]
    results = contest.hold(contest.everyone, "crowded", 20, contest.timing(ranks, 0.004, *cases))
    return Section(comparison(contest, results, f"on {ranks} ranks and {CORES} CPUs"))


def tcp(contest: Contest) -> Section:
    cases = ["latency:8", "latency:65536", "stream:8", "stream:1048576"]
    results = contest.hold(contest.everyone, "tcp", 20, contest.timing(2, 0.004, *cases))
    return Section(comparison(contest, results, "on 2 ranks, over the loopback interface"))


def start(contest: Contest) -> Section:
    counts = [ranks for ranks in (2, 32, 256, 1024) if ranks <= contest.most_ranks]

    def trial(mpi: Mpi, settings: Settings) -> Figures:
        program = mpi.program("start")
        figures = {}
        for ranks in counts:
            if ranks <= MOST_RANKS_FOR_PEERS or not mpi.is_peer:
                kib = mpi.launch(settings, ranks, program, "memory").split()[-1]
                figures["MiB for each rank", ranks] = int(kib) / 1024
                began = time.perf_counter()
                mpi.launch(settings, ranks, program)
                figures["milliseconds", ranks] = 1000 * (time.perf_counter() - began)
        return figures

    results = contest.hold(contest.everyone, "start", 30, trial)
    rows = (
        [unit, f"{ranks:,}", *(number(figures.get((unit, ranks))) for figures in results.best.values())]
        for unit in ("milliseconds", "MiB for each rank")
        for ranks in counts
    )
    caption = f"The time of the whole command, and the ranks' mean proportional set size: {results.method}."
    return Section([caption, table(["", "ranks", *results.best], rows)])


SECTIONS: dict[str, Callable[[Contest], Section]] = {
    section.__name__: section for section in (host, sweep, threads, crowded, tcp, start)
}
