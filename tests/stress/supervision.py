"""Runs one job of stress.c: stops and continues its ranks, notices a hang, and collects what it holds."""

import contextlib
import os
import random
import subprocess
import time
from collections import defaultdict

import growth
import harness
import processes

PROGRAM = harness.program("stress/stress")
TICK = 0.02
# Ticks are counted, not timed, so a machine that is paused or overloaded uses up few of them.
HANG_TICKS = 4000


class Failure(Exception):
    pass


class Supervisor:
    """`enter` makes a command run where the job's mpiexec does."""

    def __init__(self, command, settings, seed, enter=list, kept_per_child=0):
        self.kept_per_child = kept_per_child
        self.enter = enter
        self.random = random.Random(seed)
        self.process = subprocess.Popen(
            enter([str(word) for word in command]),
            env=os.environ | growth.EXACT_HEAP | settings | {"TEST_SEED": str(seed)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        os.set_blocking(self.process.stdout.fileno(), False)
        self.unfinished = b""
        self.remarks = []
        self.samples = defaultdict(list)
        self.round = 0
        self.stops = 0

    def launchers(self):
        """mpiexec, and then its agents."""
        return processes.running(harness.MPIEXEC, self.process.pid)

    def record(self, holder, usage):
        for measure, amount in usage.items():
            self.samples[holder, measure].append(amount)

    def read(self):
        *lines, self.unfinished = (self.unfinished + (self.process.stdout.read() or b"")).split(b"\n")
        for line in (line.decode(errors="replace") for line in lines):
            words = line.split()
            if words[:1] == ["round"]:
                self.round = max(self.round, int(words[1]))
                usage = dict(zip(words[4::2], map(int, words[5::2])))
                usage["heap"] -= self.kept_per_child * usage.pop("children")
                self.record(f"rank {words[3]}", usage)
            else:
                self.remarks.append(line)

    def measure_launchers(self):
        for pid in self.launchers():
            with contextlib.suppress(OSError, StopIteration):
                self.record(f"mpiexec {pid}", processes.usage_of(pid))

    def stop_some_ranks(self):
        """A long stop outlasts the half second after which waiting ranks look for a deadlock."""
        ranks = processes.running(PROGRAM, self.process.pid)
        seconds = (
            self.random.uniform(0.6, 3) if self.random.random() < 0.002 else self.random.expovariate(200)
        )
        with contextlib.ExitStack() as stack:
            for pid in self.random.sample(ranks, min(len(ranks), self.random.choice((1, 1, 2)))):
                stack.enter_context(processes.stopped(pid, PROGRAM, self.process.pid))
                self.stops += 1
            time.sleep(seconds)

    def describe_hang(self):
        command = [harness.DUNLIN, "status", processes.status_of(self.launchers()[0], "NSpid")[-1]]
        status = harness.run(self.enter(command))
        return f"no round ended in {HANG_TICKS} ticks of the driver\n{status.stdout}{status.stderr}"

    def watch(self, seconds):
        """Stops come only just after progress, since a signal could rescue a rank that missed a wake-up."""
        end = time.monotonic() + seconds
        idle_ticks = 0
        while self.process.poll() is None:
            time.sleep(TICK)
            before = self.round
            self.read()
            idle_ticks = idle_ticks + 1 if self.round == before else 0
            if idle_ticks == HANG_TICKS:
                raise Failure(self.describe_hang())
            if idle_ticks == 0:
                self.measure_launchers()
                self.stop_some_ranks()
            if time.monotonic() > end:
                self.process.stdin.close()

    def check_ending(self, ranks):
        expected = sorted(f"passed on rank {rank} of {ranks}" for rank in range(ranks))
        if self.process.returncode != 0 or sorted(self.remarks) != expected or self.unfinished:
            raise Failure(f"mpiexec ended with status {self.process.returncode}")

    def judged(self):
        return [
            (*key, samples) for key, samples in self.samples.items() if len(samples) >= growth.LEAST_SAMPLES
        ]

    def check_growth(self):
        leaks = [
            f"{holder}: {measure} keeps growing: {samples[len(samples) // 8 :: len(samples) // 8]}"
            for holder, measure, samples in self.judged()
            if not growth.is_flat(measure, samples)
        ]
        if leaks:
            raise Failure("\n".join(leaks))

    def run(self, ranks, seconds):
        try:
            self.watch(seconds)
        finally:
            # Its agents then kill the ranks. In a cluster this is only nsenter, and the cluster's end does.
            self.process.kill()
            self.process.wait()
            self.read()
        self.check_ending(ranks)
        self.check_growth()

    def summary(self):
        """The worst of all processes."""
        judged = self.judged()
        heap, descriptors = (
            max(growth.gain(samples) for _, measure, samples in judged if measure == wanted)
            for wanted in ("heap", "descriptors")
        )
        rises = max(growth.rises(measure, samples) for _, measure, samples in judged)
        return (
            f"{self.round} rounds, {self.stops} stops; heap {heap // growth.KIB:+} KiB, "
            f"descriptors {descriptors:+}, {rises} of {growth.MOST_RISES} late rises"
        )
