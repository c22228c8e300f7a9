"""A new environment outside the checkout, with the wheel of the build under test and PyPI's mpi4py."""

import fcntl
import os
import sys
import textwrap

import harness
import pytest

PACKAGES = ["mpi4py", "mpi-pytest", "pytest-isolate-mpi", "pytest-cov", "auditwheel", "patchelf"]


def activated(prefix):
    return {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "COLUMNS": "200"}


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    harness.need((harness.BUILD / "lib/dunlin/mpich").is_dir(), "the drop-in libraries")
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    prefix = shared / "environment"
    pip = [prefix / "bin/pip", "install", "-q", "--only-binary=:all:"]
    with open(shared / "environment.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin/mpipytest").exists():
            harness.output_of([sys.executable, "-m", "venv", prefix])
            harness.output_of([*pip, *PACKAGES])
            make_wheel = [harness.ROOT / "packaging/make-wheel", harness.BUILD, prefix / "wheels"]
            harness.output_of(make_wheel, env=activated(prefix))
            harness.output_of([*pip, *prefix.glob("wheels/*.whl")])
    return prefix


@pytest.fixture
def user(prefix, tmp_path):
    """Writes the given Python files into an empty folder, and runs a command there as a user would."""
    temporary = tmp_path / ("too-long-for-a-socket" * 6)
    temporary.mkdir()

    def run(*command, **modules):
        for name, source in modules.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        return harness.run(command, env=activated(prefix) | {"TMPDIR": str(temporary)}, cwd=tmp_path)

    return run
