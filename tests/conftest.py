"""Makes tests of the C programs.

Each line "run: RANKS... [NAME=VALUE...]" in a program's opening comment runs it on those numbers of
ranks, with those settings. A program without such a line is there for a Python test to use.
"""

import contextlib
import os
import re
import zlib

import gpu
import harness
import pytest
import rigs
import ucx

LAUNCH = pytest.StashKey()


def pytest_addoption(parser):
    parser.addoption("--mixed-hosts", action="store_true", help="spread each C program over several hosts")
    parser.addoption("--ucx", action="store_true", help="run each C program over one variant of UCX")
    parser.addoption("--gpu", action="store_true", help="put each C program's buffers on the stand-in GPU")
    parser.addoption("--guest", action="store_true", help="run just the tests that boot a QEMU guest")
    parser.addoption("--long", action="store_true", help="also run the tests that CI has no time for")
    parser.addoption("--package", action="store_true", help="run just the tests of what `make package` made")


def on_mixed_hosts(config):
    """A function that starts a program there. Hosts are set up at the first call, and last to the end."""
    if LAUNCH not in config.stash:
        hosts = contextlib.ExitStack()
        config.add_cleanup(hosts.close)
        config.stash[LAUNCH] = hosts.enter_context(rigs.mixed_hosts())
    return config.stash[LAUNCH]


@pytest.fixture(scope="module")
def cluster():
    """Hosts that the tests of one file share."""
    with rigs.Cluster() as hosts:
        yield hosts


def pytest_report_header():
    return f"build: {harness.BUILD}, TEST_SEED={harness.SEED}"


def pytest_collection_modifyitems(config, items):
    """Tests marked `guest` or `package` run with that option, and others without, whatever -m and -k choose.
    Those marked `long` need their option too.

    By far the longest file starts first, so that the others run beside it.
    """
    chosen = {True: [], False: []}
    for item in items:
        fits = [
            bool(item.get_closest_marker(name)) == config.getoption(name) for name in ("guest", "package")
        ]
        fits.append(config.getoption("long") or not item.get_closest_marker("long"))
        chosen[all(fits)].append(item)
    config.hook.pytest_deselected(items=chosen[False])
    items[:] = chosen[True]
    items.sort(key=lambda item: item.path.name != "test_mpi4py.py")


def pytest_collect_file(parent, file_path):
    return ProgramFile.from_parent(parent, path=file_path) if file_path.suffix == ".c" else None


def why_not_on_device(path, source):
    if path.parent.name == "gpu":
        return "it places its own buffers"
    if re.search(r"^ \* (sources|internals): ", source, re.MULTILINE):
        return "it does not call the shared library"
    reason = re.search(r" \* not with device buffers: (.*)", source)
    return reason and reason[1]


class ProgramFile(pytest.File):
    def collect(self):
        source = self.path.read_text()
        self.ucx_variants = [each for each in ucx.VARIANTS if f" * not over UCX's {each[1]}: " not in source]
        self.buffer_choices = ["all"] if " * with all buffers on the device: " in source else ["all", "some"]
        limits = [
            int(limit)
            for option, words in (("ucx", "over UCX"), ("gpu", "with device buffers"))
            if self.config.getoption(option)
            for limit in re.findall(rf" \* {words} at most (\d+) ranks: ", source)
        ]
        self.add_marker("program")
        if harness.EMULATED and (reason := re.search(r" \* not under qemu: (.*)", source)):
            self.add_marker(pytest.mark.skip(reason=reason[1]))
        if self.config.getoption("gpu") and (reason := why_not_on_device(self.path, source)):
            self.add_marker(pytest.mark.skip(reason=reason))
        if "MPI_THREAD_MULTIPLE" in source:
            self.add_marker("threaded")
        for line in re.findall(r"^[ /]\* run: (.*?)(?: \*/)?$", source, re.MULTILINE):
            settings = [word for word in line.split() if "=" in word]
            for ranks in (int(word) for word in line.split() if "=" not in word):
                ranks = min([ranks, *limits])
                name = " ".join([f"{ranks} ranks", *settings])
                yield ProgramRun.from_parent(self, name=name, ranks=ranks, settings=settings)


class ProgramRun(pytest.Item):
    def __init__(self, *, ranks, settings, **arguments):
        super().__init__(**arguments)
        self.ranks = ranks
        self.settings = dict(setting.split("=", 1) for setting in settings)

    def runtest(self):
        program = harness.program(f"{self.path.parent.name}/{self.path.stem}")
        settings, spans_hosts = self.settings, self.config.getoption("mixed_hosts")
        choice = zlib.crc32(self.nodeid.encode()) + int(harness.SEED)
        if self.config.getoption("ucx"):
            variants = self.parent.ucx_variants
            release, transport = variants[choice % len(variants)]
            print(f"over the {release} UCX and its {transport} transport")
            settings, spans_hosts = ucx.settings(release, transport) | settings, transport == "tcp"
        if self.path.parent.name == "gpu":
            if gpu.REAL and any(name.startswith("STAND_IN_") for name in settings):
                pytest.skip("its settings are for the stand-in")
            settings = gpu.added_to(settings)
        command = [program]
        if self.config.getoption("gpu"):
            choices = self.parent.buffer_choices
            buffers = os.environ.get("TEST_GPU_BUFFERS", choices[choice % len(choices)])
            print(f"with {buffers} of its buffers on the device")
            command = gpu.with_device_buffers(program, buffers)
        launch = on_mixed_hosts(self.config) if spans_hosts else harness.mpiexec
        result = launch(self.ranks, *command, env=settings)
        harness.assert_passed(result, self.ranks)

    def repr_failure(self, excinfo):
        return excinfo.exconly()

    def reportinfo(self):
        return self.path, 0, f"{self.path.parent.name}/{self.path.name}, {self.name}"
