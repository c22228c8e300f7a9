"""Each rank in a rootless container of its own, under an mpiexec that is not root either."""

import os
import shutil
import tempfile
from pathlib import Path

import harness
import other_mpis
import pytest
import rigs
from launching import RANK

USER = 4321

# The user gets a name, and sees the build and Apptainer wherever they are.
AS_USER = f"""
mount --bind passwd /etc/passwd
mount --bind group /etc/group
mount --bind "$0" apptainer
exec setpriv --reuid {USER} --regid {USER} --clear-groups env HOME="$PWD/home" "$@"
"""


@pytest.fixture(scope="module")
def folder():
    rigs.need_namespaces()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for inner in (
            "usr",
            "etc",
            "tmp",
            "var/tmp",
            "proc",
            "sys",
            "dev",
            "home",
            ".singularity.d/env",
            "job",
        ):
            (folder / "image" / inner).mkdir(parents=True)
        for link in ("bin", "lib", "lib64", "sbin"):
            (folder / "image" / link).symlink_to(f"usr/{link}")
        for file in ("passwd", "group", "hosts", "resolv.conf", "localtime"):
            (folder / "image/etc" / file).touch()
        (folder / "image/.singularity.d/env/99-base.sh").touch()  # Apptainer sets variables after it
        for inner in ("home", "apptainer", "job"):
            (folder / inner).mkdir()
        for file in (harness.MPIEXEC, harness.LIBRARY, RANK):
            shutil.copy(file, folder / "job")
        (folder / "passwd").write_text(
            f"root:x:0:0::/root:/bin/sh\nuser:x:{USER}:{USER}::{folder}/home:/bin/sh\n"
        )
        (folder / "group").write_text(f"root:x:0:\nuser:x:{USER}:\n")
        for each in (folder, folder / "home"):
            os.chown(each, USER, USER)
        yield folder


def run_as_user(folder, apptainer, ranks, *command):
    as_user = ["unshare", "-n", "-m", "sh", "-ec", f"ip link set lo up; {AS_USER}", apptainer]
    return harness.run([*as_user, "job/mpiexec", "-n", ranks, *command], cwd=folder)


def run_contained(folder, container, job, apptainer="apptainer"):
    """The ranks' test checks that they all share memory."""
    program = ["env", f"LD_LIBRARY_PATH={job}", f"{job}/rank", "exchange"]
    harness.assert_passed(run_as_user(folder, apptainer, 4, *container, *program), 4)


@pytest.mark.parametrize("mode", ["", "--ipc", "--cleanenv", "--containall", "--pid", "--sharens"])
def test_apptainer(folder, mode):
    prefix = harness.need_conda("apptainer")
    container = ["apptainer/bin/apptainer", "-s", "exec", *mode.split(), "-B", "/usr,job:/job", "image"]
    run_contained(folder, container, "/job", prefix)


def run_own_mpi(folder, name, mode):
    """The image has Debian's MPI libraries, with their settings."""
    other_mpis.find(name).build(folder / "job" / name, other_mpis.GREET)
    container = ["apptainer/bin/apptainer", "-q", "exec", *mode.split(), "-B", "/usr,/etc,job:/job", "image"]
    return run_as_user(folder, harness.need_conda("apptainer"), 2, *container, f"/job/{name}")


@pytest.mark.parametrize("mode", ["--sharens", "--sharens --cleanenv"])
def test_a_container_with_its_own_mpich_joins(folder, mode):
    result = run_own_mpi(folder, "debian-mpich", mode)
    assert (result.returncode, result.stderr) == (0, "")
    assert other_mpis.places(result.stdout) == other_mpis.job("MPICH", 2)


@pytest.mark.parametrize("mode", ["", "--cleanenv", "--containall"])
def test_a_container_with_its_own_open_mpi_fails_the_job(folder, mode):
    result = run_own_mpi(folder, "debian-openmpi", mode)
    assert (result.returncode, result.stdout) == (1, "")
    assert "runs Open MPI's own library" in result.stderr.splitlines()[-1]


def test_bubblewrap(folder):
    bubblewrap = [harness.need_program("bwrap"), "--unshare-all", "--clearenv", "--new-session"]
    mounts = "--ro-bind image / --ro-bind /usr /usr --ro-bind job /job --proc /proc"
    run_contained(folder, [*bubblewrap, *mounts.split()], "/job")


def test_unshare(folder):
    run_contained(folder, ["unshare", "-U", "-r", "-p", "-f", "-i", "-m", "-n"], folder / "job")
