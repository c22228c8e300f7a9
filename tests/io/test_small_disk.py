"""A file system that really fills up, and one that is really read-only."""

import harness

MOUNT_AND_RUN = """
mkdir small fixed &&
mount -t tmpfs -o size=128k none small &&
mount -t tmpfs -o ro none fixed &&
exec "$@"
"""


def test_full_and_read_only_file_systems(tmp_path):
    unshare = [harness.need_program("unshare"), "--map-root-user", "--mount"]
    harness.need(harness.run([*unshare, "true"]).returncode == 0, "user and mount namespaces")
    job = [harness.MPIEXEC, "-n", 3, harness.program("io/small_disk")]
    harness.assert_passed(harness.run([*unshare, "sh", "-c", MOUNT_AND_RUN, "sh", *job], cwd=tmp_path), 3)
