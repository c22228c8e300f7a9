"""The table in docs/limits.md: what is within a limit works, and what is beyond it is refused at once."""

import harness
import pytest
from launching import complaint, lines

HOSTS = 131072


def mpiexec(*words):
    """Nothing here may take long or much, whatever numbers it is given."""
    limits = [harness.need_program("prlimit"), "--cpu=10", f"--as={512 << 20}", "--nofile=1000"]
    return harness.run([*limits, harness.MPIEXEC, *words])


@pytest.mark.parametrize(
    ("words", "status", "expected"),
    [
        (["-n", 2**24 + 1], 2, "-n needs a number from 1 to 16777216"),
        (["-n", 2**24, "true", ":", "-n", 1], 2, "a job can have at most 16777216 ranks"),
        (["-n", 2**24], 2, "16777216 ranks on one host need more than the 1000 descriptors"),
        (["-n", 600], 1, "mpiexec needs over 1199 descriptors here, and may have 1000"),
        (["-f", "/dev/zero"], 2, "cannot read /dev/zero: it is longer than 64 MiB"),
        (["-configfile", "/dev/zero"], 2, "cannot read /dev/zero: it is longer than 64 MiB"),
        (["-host", "x" * 256], 2, "is not a host name"),
    ],
)
def test_beyond_a_limit(words, status, expected):
    assert expected in complaint(mpiexec(*words, "echo", "started"), status)


@pytest.mark.parametrize("options", [[], ["-ppn", 2], ["--map-by", "node"]])
def test_the_longest_host_file(options, tmp_path):
    file = tmp_path / "hosts"
    file.write_text("localhost\n" + "".join(f"node{number:06}\n" for number in range(1, HOSTS)))
    assert lines(mpiexec("-f", file, *options, "--ssh", "false", "-n", 1, "echo", "started")) == ["started"]
    file.write_text(file.read_text() + "another\n")
    refusal = complaint(mpiexec("-f", file, *options, "-n", 1, "true"), 2)
    assert refusal.endswith(f"line {HOSTS + 1}: there are more than {HOSTS} hosts")
