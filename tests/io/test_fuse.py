"""A FUSE file system, mounted twice, with the kernel's own caches in between."""

import os

import harness
import pytest

MOUNT_AND_RUN = """
mkdir server even odd &&
"$CLIENT" server even $OPTIONS &&
"$CLIENT" server odd $OPTIONS &&
"$@"
"""

UNKNOWN = "1"
BEEGFS = "0x19830326"  # like it, a mount without writeback has exact writes and stale reads

# The mount's options, the type that it poses as, and the parts of hosts.c.
CASES = [
    ("", None, "writes sync close sizes names atomic-is-refused"),
    ("shared-locks", None, "writes sync close sizes atomic"),
    ("no-locks", None, "writes sync atomic-is-refused"),
    ("writeback", None, "writes hidden-growth"),
    ("aligned", None, "failure-reaches-all"),
    ("full", None, "full-server"),
    ("shared-locks", UNKNOWN, "writes sync close sizes atomic"),
    ("", UNKNOWN, "writes-are-refused"),
    ("no-locks", UNKNOWN, "writes-are-refused"),
    ("", BEEGFS, "writes sync close sizes atomic-is-refused"),
    ("shared-locks", BEEGFS, "atomic"),
]


@pytest.mark.parametrize(("options", "pose", "parts"), CASES)
def test_two_mounts(tmp_path, options, pose, parts):
    harness.need(os.geteuid() == 0 and os.path.exists("/dev/fuse"), "root and /dev/fuse")
    unshare = [harness.need_program("unshare"), "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    job = [harness.MPIEXEC, "-n", 2, harness.program("io/hosts"), "server", "even", "odd"]
    settings = {"CLIENT": str(harness.program("io/fuse_client")), "OPTIONS": options}
    result = harness.run(
        [*unshare, "sh", "-c", MOUNT_AND_RUN, "sh", *job, *parts.split()],
        env=settings | ({"POSE_AS": pose} if pose else {}),
        cwd=tmp_path,
    )
    harness.assert_passed(result, 2)
