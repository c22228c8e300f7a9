"""Gives MPIs turns at a measurement, and keeps the best figures of each."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mpis import Failure, Mpi, Settings

MOST_ROUNDS = 15

Figures = dict[tuple[str, int], float]  # by a case and its size; less is better
Trial = Callable[[Mpi, Settings], Figures]


@dataclass
class Results:
    best: dict[str, Figures]  # by the MPI's name
    rounds: int = 0

    def record(self, name: str, figures: Figures) -> None:
        for row, figure in figures.items():
            self.best[name][row] = min(figure, self.best[name].get(row, figure))

    @property
    def method(self) -> str:
        return f"the best of {self.rounds} runs, taken in turn" if self.rounds > 1 else "from one run"


@dataclass
class Contest:
    dunlin: Mpi
    peers: list[Mpi]
    effort: float
    most_ranks: int
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def everyone(self) -> list[Mpi]:
        return [self.dunlin, *self.peers]

    def hold(self, mpis: Sequence[Mpi], situation: str, seconds: float, trial: Trial) -> Results:
        """Every MPI gets the same number of rounds: one, and as many more as fit in the time."""
        entries = [(mpi, settings) for mpi in mpis for settings in mpi.situations.get(situation, [])]
        results = Results({mpi.name: {} for mpi, _ in entries})
        start = time.monotonic()
        while True:
            for mpi, settings in list(entries):
                try:
                    results.record(mpi.name, trial(mpi, settings))
                except Failure as failure:
                    if not mpi.is_peer:
                        raise
                    print(f"bench: warning: {mpi.name}: {failure}", file=sys.stderr)
                    entries.remove((mpi, settings))
            results.rounds += 1
            round_seconds = (time.monotonic() - start) / results.rounds
            if results.rounds + 1 > self.effort * min(MOST_ROUNDS, seconds / round_seconds):
                return results

    def timing(self, ranks: int, sample_seconds: float, *arguments: str) -> Trial:
        """The trial that runs bench.c, and gives its medians in microseconds."""
        sample = f"--sample={sample_seconds * min(self.effort, 1)}"

        def trial(mpi: Mpi, settings: Settings) -> Figures:
            output = mpi.launch(settings, ranks, mpi.program("bench"), sample, *arguments)
            version = re.search(rf"(\d+(\.\d+)+).*, {ranks} ranks$", output, re.MULTILINE)
            if not version:
                raise Failure(f"bench printed no heading for {ranks} ranks:\n{output}")
            self.versions[mpi.name.split(",")[0]] = version[1]
            rows = re.findall(r"^([a-z-]+) +(\d+) +([\d.]+) ", output, re.MULTILINE)
            return {(case, int(size)): float(median) for case, size, median in rows}

        return trial
