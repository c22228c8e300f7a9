"""Measures Dunlin on a GPU beside plain copies and Open MPI, and says which goals are met."""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import mpis
from mpis import Failure, Mpi


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    copy: str
    least_of_copy: float = 0  # the goals, as ratios of speed
    least_of_open_mpi: float = 0

    @property
    def goal(self) -> str:
        if self.least_of_copy:
            return f"{self.least_of_copy:.2f} of the copy"
        return f"{self.least_of_open_mpi:g} times Open MPI"


# Open MPI is most likely to overrun on the face, so that comes last.
CASES = [
    Case("device", "64 MiB between two ranks on one GPU", "device to device", least_of_copy=0.9),
    Case(
        "pageable", "64 MiB from device to another rank's host memory", "to pinned memory", least_of_copy=0.9
    ),
    Case("pinned", "the same, to pinned memory", "to pinned memory", least_of_copy=0.9),
    Case("latency", "8 bytes, device to device", "out and in again", least_of_copy=1 / 1.2),
    Case("allreduce", "allreduce of 64 MiB", "device to device", least_of_open_mpi=3),
    Case("face", "a face of a 512³ array", "2 MiB, device to device", least_of_open_mpi=10),
]

HEADINGS = [
    "case",
    "Dunlin, µs",
    "copy",
    "µs",
    "speed to copy",
    "Open MPI, µs",
    "speed to Open MPI",
    "goal",
    "verdict",
]


def measure(mpi: Mpi, case: Case, options: list[str]) -> tuple[float, float]:
    """The seconds for the operation and for the copy."""
    output = mpi.launch({}, 2, mpi.program("gpu"), *options, case.name)
    match = re.search(rf"^{case.name} (\S+) (\S+)$", output, re.MULTILINE)
    if not match:
        raise Failure(f"the case {case.name} printed no result")
    return float(match[1]), float(match[2])


def best_of_peers(peers: list[Mpi], case: Case, options: list[str]) -> float | None:
    """One that fails is taken off the list, since each failure may take until the time limit."""
    times = []
    for peer in list(peers):
        try:
            times.append(measure(peer, case, options)[0])
        except Failure as failure:
            print(f"warning: {peer.name} is left out from {case.name} on: {failure}", file=sys.stderr)
            peers.remove(peer)
    return min(times, default=None)


def cells(case: Case, seconds: float, copy: float, other: float | None) -> list[str]:
    if case.least_of_open_mpi and not other:
        verdict = "not judged"
    else:
        allowed = (
            other / case.least_of_open_mpi if other and case.least_of_open_mpi else copy / case.least_of_copy
        )
        verdict = "met" if seconds <= allowed else "MISSED"
    beside_copy = [f"{seconds * 1e6:.1f}", case.copy, f"{copy * 1e6:.1f}", f"{copy / seconds:.2f}"]
    beside_other = [f"{other * 1e6:.1f}", f"{other / seconds:.2f}"] if other else ["–", "–"]
    return [case.title, *beside_copy, *beside_other, case.goal, verdict]


def print_row(row: list[str]) -> None:
    print(f"| {' | '.join(row)} |", flush=True)


def report(dunlin: Mpi, peers: list[Mpi], is_trial: bool) -> None:
    options = ["--small"] if is_trial else []
    if not peers:
        print("There is no Open MPI with CUDA in $MPI_PEERS or on the PATH.\n")
    if is_trial:
        print("This is a trial with small buffers. It checks the data, and gives no times.\n")
    headings = ["case", "Dunlin", "Open MPI"] if is_trial else HEADINGS
    print_row(headings)
    print("|---" * len(headings) + "|")
    for case in CASES:
        seconds, copy = measure(dunlin, case, options)
        other = best_of_peers(peers, case, options)
        print_row(
            [case.name, "right", "right" if other else "–"] if is_trial else cells(case, seconds, copy, other)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="Dunlin's build folder or install")
    parser.add_argument("--trial", action="store_true", help="only try each case, as on the stand-in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            dunlin = mpis.dunlin(options.prefix.resolve(), Path(scratch))
            report(dunlin, mpis.open_mpi_with_cuda(Path(scratch)), options.trial)
        except (Failure, OSError) as failure:
            sys.exit(str(failure))


if __name__ == "__main__":
    main()
