"""These programs spend their time asleep, so all the runs of a module are started together."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

import harness
import pytest
from launching import HOST

SOURCE = harness.ROOT / "tests/deadlock/stuck.c"


@pytest.fixture(scope="module")
def together():
    """Takes functions by name, and gives their futures by name."""
    with ThreadPoolExecutor(max_workers=64) as pool:
        yield lambda runs: {name: pool.submit(run) for name, run in runs.items()}


@pytest.fixture(scope="session")
def stuck(tmp_path_factory):
    """stuck.c, built as a user would."""
    program = tmp_path_factory.mktemp("stuck") / "stuck"
    support = f"-I{harness.ROOT}/tests/support"
    harness.output_of([harness.MPICC, "-D_GNU_SOURCE", "-pthread", "-g", support, SOURCE, "-o", program])
    return program


@pytest.fixture(scope="session")
def plain():
    """Takes out of a report what differs from run to run, and names each location by the call on its line."""

    def name_location(match):
        with contextlib.suppress(IndexError, TypeError):
            line = next(harness.ROOT.glob(f"tests/*/{match[1]}")).read_text().splitlines()[int(match[2]) - 1]
            return " at " + re.search(r"MPI_[A-Z][a-z_]+\(", line)[0] + ")"
        return match[0]

    def convert(text):
        text = re.sub(r" at (stuck\.c|check\.h):(\d+)", name_location, text)
        text = re.sub(r" \(pid \d+\)|, (no long wait )?for \d+(-\d+)? s|, at \d+% CPU", "", text)
        return re.sub(r"/\S*/stuck", "stuck", text).replace(f" on {HOST}", "")

    return convert
