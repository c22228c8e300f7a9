"""Ends the job when an exception ends one rank.

Left alone, that rank would wait in MPI_Finalize while the others wait for its messages. Every Python
process of a job loads this module as it starts, so it imports nothing that is not loaded anyway.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType

INTERRUPTED = 130


def install() -> None:
    print_exception = sys.excepthook
    process = os.getpid()

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        print_exception(kind, error, traceback)
        is_interactive = sys.flags.inspect or hasattr(sys, "ps1")
        if os.getpid() == process and not is_interactive:
            end_job(kind)

    sys.excepthook = hook


def end_job(kind: type[BaseException]) -> None:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not mpi.Is_initialized() or mpi.Is_finalized():
        return
    world = mpi.COMM_WORLD
    is_alone = world.size == 1 and mpi.Comm.Get_parent() == mpi.COMM_NULL
    if is_alone or not mpi.Get_library_version().startswith("Dunlin"):
        return
    try:
        sys.stderr.write(
            f"dunlin: rank {world.rank} did not catch the {kind.__name__} above; "
            "ending the job, since other ranks could wait for it for ever\n"
        )
        sys.stderr.flush()
        sys.stdout.flush()
    finally:
        world.Abort(INTERRUPTED if issubclass(kind, KeyboardInterrupt) else 1)
