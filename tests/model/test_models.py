"""Spin finds no fault in any model, and finds one when any of its safeguards is taken out."""

import re
import shutil
from pathlib import Path

import harness
import pytest

FOLDER = Path(__file__).parent
MODELS = ["ring", "full_ring", "hot_ring", "cold_rings", "shared_word", "threads", "shm_barrier"]

BAD_READ = "assertion violated"
HANG = "invalid end state"

# What is missing: the model, the fault that follows, and the text to replace in the model or its includes.
MUTATIONS = {
    "clearing": ("ring", BAD_READ, "store(WRITER, FIRST_WORD(line_of(next)), 0)", "skip"),
    "stamp release": ("ring", BAD_READ, "release(WRITER);", ""),
    "stamp acquire": ("ring", BAD_READ, "acquire(READER);", ""),
    "position release": ("ring", BAD_READ, "release(READER);", ""),
    "position fence": ("full_ring", HANG, "full_fence(READER);", ""),
    "sleeper fence": ("hot_ring", HANG, "full_fence(SLEEPER); /* between", "/*"),
    "cooling fence": ("hot_ring", HANG, "full_fence(RECEIVER);", ""),
    "grace period": ("hot_ring", HANG, "COOLING && is_grace_over;", "COOLING;"),
    "timeout": ("hot_ring", HANG, "sleep(heat != COLD)", "sleep(false)"),
    "look at a cold ring": ("hot_ring", HANG, "doorbell_ring(RECEIVER, 1)", "skip"),
    "mark release": ("cold_rings", HANG, "release(cpu); memory[word] =", "memory[word] ="),
    "waker fence": ("shared_word", HANG, "full_fence(cpu);", ""),
    "single conclusion": ("shm_barrier", BAD_READ, "open == number -> conclude", "true -> conclude"),
    "older outcomes": ("shm_barrier", BAD_READ, "outcomes >> (open - number - 1)", "outcomes"),
    "successor": ("threads", HANG, "unpark(successor)", "skip"),
    "waking the sleeper": ("threads", HANG, "is_over[sleeper] -> is_announced = false", "is_over[sleeper]"),
}


@pytest.fixture
def folder(tmp_path):
    for path in FOLDER.glob("*.pml"):
        shutil.copy(path, tmp_path)
    return tmp_path


def search(folder, model):
    """The verifier's report on every state that the model can reach, or on those up to its first error."""
    harness.output_of([harness.need_program("spin"), "-a", f"{model}.pml"], cwd=folder)
    harness.output_of(["cc", "-w", "-DSAFETY", "-DNOREDUCE", "-o", "pan", "pan.c"], cwd=folder)
    report = harness.output_of([folder / "pan", "-n", "-m200000", "-w20"], cwd=folder)
    assert "max search depth too small" not in report
    return report


@pytest.mark.parametrize("model", MODELS)
def test_model_holds(folder, model):
    report = search(folder, model)
    assert "errors: 0\n" in report and "Search not completed" not in report, report


@pytest.mark.parametrize("missing", MUTATIONS)
def test_model_fails_without(folder, missing):
    model, fault, old, new = MUTATIONS[missing]
    main = folder / f"{model}.pml"
    files = [main, *(folder / name for name in re.findall(r'#include "(.*)"', main.read_text()))]
    assert sum(path.read_text().count(old) for path in files) == 1
    for path in files:
        path.write_text(path.read_text().replace(old, new))
    report = search(folder, model)
    assert f"pan:1: {fault}" in report, report
