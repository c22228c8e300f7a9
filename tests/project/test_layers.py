"""A folder includes only the folders before it, as docs/architecture.md lays them out."""

import re

import harness
import pytest

LIBRARY = [
    *("os", "base", "wire", "boot", "memory", "datatype", "node", "net"),
    *("transport", "transport/shm", "transport/tcp", "transport/fabric"),
    *("transport/ucx", "transport/ucx/module", "transport/ofi", "transport/ofi/module", "engine"),
    *("object", "p2p", "coll/schedule", "coll/shm", "coll/algorithms"),
    *("comm", "topology", "rma", "stream", "io", "dynamic", "fault"),
    *("inspect", "inspect/deadlock", "inspect/check", "inspect/profile", "mpit"),
    *("runtime", "abi", "abi/legacy", "fortran"),
]
MPIEXEC = ["common", "link", "allocation", "placement", "agent", "report", "head", "cli"]
TOOLS = ["abi_loader", *(f"mpiexec/{folder}" for folder in MPIEXEC), "doctor", "dunlin", "mpicc"]
FOR_TOOLS = ["os", "base", "wire"]
TRANSPORTS = ["transport/shm", "transport/tcp", "transport/fabric"]
FABRIC_LIBRARIES = ["transport/ucx", "transport/ofi"]
GENERATED = ["api", "include"]

# The doctor must judge NVIDIA's driver exactly as a job would.
DOCTOR_MAY_INCLUDE = ["memory/cuda_abi.h", "memory/cuda_probe.h"]


def includes(root):
    """Each file's folder, its path, and a header that it includes."""
    for path in sorted((harness.ROOT / root).rglob("*.[ch]")):
        for header in re.findall(r'^#include "([^"]+)"', path.read_text(), re.MULTILINE):
            yield str(path.parent.relative_to(harness.ROOT / root)), path, header


def allowed_for(folder, order):
    allowed = order[: order.index(folder) + 1]
    if folder in TRANSPORTS:
        allowed = [each for each in allowed if each == folder or each not in TRANSPORTS]
    if library := next((each for each in FABRIC_LIBRARIES if folder.startswith(each)), None):
        others = {*TRANSPORTS, *FABRIC_LIBRARIES} - {"transport/fabric", library}
        allowed = [each for each in allowed if not each.startswith(tuple(others))]
    return allowed


@pytest.mark.parametrize(("root", "order"), [("src", LIBRARY), ("tools", FOR_TOOLS + TOOLS)])
def test_includes_follow_the_order_of_layers(root, order):
    wrong = [
        f"{path.relative_to(harness.ROOT)} includes {header}"
        for folder, path, header in includes(root)
        if header.rpartition("/")[0] not in allowed_for(folder, order) + GENERATED
        and not (folder == "doctor" and header in DOCTOR_MAY_INCLUDE)
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(("root", "order"), [("src", LIBRARY), ("tools", TOOLS)])
def test_every_folder_has_its_place_in_the_order(root, order):
    top = harness.ROOT / root
    assert {str(path.parent.relative_to(top)) for path in top.rglob("*.[ch]")} == set(order)


def test_only_the_lowest_layer_makes_calls_that_only_linux_has():
    calls = (
        r"syscall|prctl|memfd_create|eventfd\w*|epoll_\w+|timerfd_\w+|process_vm_\w+|sched_\w+(affinity|cpu)"
    )
    paths = [path for path in (harness.ROOT / "src").rglob("*.[ch]") if path.parent.name != "os"]
    assert not [path for path in paths if re.search(rf"\b({calls})\(", path.read_text())]
