"""mpipytest: pytest, with one MPI job for each number of ranks that mpi-pytest's `parallel` markers ask for.

The process that the user starts is an ordinary pytest session, which collects, selects and reports. In place
of running a test (`session`), it has the ranks of a job (`job`) run it (`rank`), and folds their reports
into one (`folding`). They talk over a socket (`protocol`), not MPI, so that a broken job can still report.
"""

import signal
import sys
from importlib.util import find_spec

USAGE_ERROR = 4


def main() -> int:
    if not all(find_spec(module) for module in ("pytest", "pytest_mpi", "mpi4py")):
        print("mpipytest: needs pytest, mpi-pytest and mpi4py; run: pip install mpi-pytest", file=sys.stderr)
        return USAGE_ERROR

    import pytest

    from .session import Distributor

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the job is ended too
    return pytest.main(sys.argv[1:], plugins=[Distributor()])
