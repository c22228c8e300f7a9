"""Makes tests of the C programs.

Each line "run: RANKS... [NAME=VALUE...]" in a program's opening comment runs it on those numbers of
ranks, with those settings. A program without such a line is there for a Python test to use.
"""

import contextlib
import functools
import os
import re
import zlib

import fabrics
import gpu
import guest
import harness
import pytest
import rigs

MIXED_HOSTS = pytest.StashKey()
RDMA_GUESTS = pytest.StashKey()
MOST_RANKS_IN_GUESTS = 4
GUEST_SECONDS = 500


def pytest_addoption(parser):
    parser.addoption("--mixed-hosts", action="store_true", help="spread each C program over several hosts")
    parser.addoption("--ucx", action="store_true", help="run each C program over one variant of UCX")
    parser.addoption("--ofi", action="store_true", help="the same for libfabric; with --ucx, they take turns")
    parser.addoption("--verbs", action="store_true", help="with either: run each once, between two guests")
    parser.addoption("--gpu", action="store_true", help="put each C program's buffers on the stand-in GPU")
    parser.addoption("--guest", action="store_true", help="run just the tests that boot a QEMU guest")
    parser.addoption("--long", action="store_true", help="also run the tests that CI has no time for")
    parser.addoption("--package", action="store_true", help="run just the tests of what `make package` made")


def shared_rig(config, key, make):
    """It is set up at the first call, and lasts to the end."""
    if key not in config.stash:
        rig = contextlib.ExitStack()
        config.add_cleanup(rig.close)
        config.stash[key] = rig.enter_context(make())
    return config.stash[key]


@contextlib.contextmanager
def boot_rdma_guests():
    with guest.Guests(hosts=2) as guests:
        guests.start_soft_roce()
        guests.start_ssh()
        yield guests


@pytest.fixture
def rdma_guests(request):
    """Two guests with Soft-RoCE and ssh. All tests share them, so each must leave them as they were."""
    return shared_rig(request.config, RDMA_GUESTS, boot_rdma_guests)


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
        # Whichever test comes first also fetches the kernel and boots the guests.
        if item.get_closest_marker("guest"):
            item.add_marker(pytest.mark.timeout(GUEST_SECONDS + 100), append=False)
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


def runs_of(source):
    for line in re.findall(r"^[ /]\* run: (.*?)(?: \*/)?$", source, re.MULTILINE):
        settings = [word for word in line.split() if "=" in word]
        yield from ((int(word), settings) for word in line.split() if "=" not in word)


class ProgramFile(pytest.File):
    def collect(self):
        source = self.path.read_text()
        self.fabric_variants = [
            (name, release, way)
            for name, library in fabrics.LIBRARIES.items()
            if self.config.getoption(name)
            for release, way in library.VARIANTS
            if f" * not over UCX's {way}: " not in source
        ]
        self.buffer_choices = ["all"] if " * with all buffers on the device: " in source else ["all", "some"]
        limits = [
            int(limit)
            for option, words in (
                ("ucx", "over a fabric"),
                ("ofi", "over a fabric"),
                ("gpu", "with device buffers"),
            )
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
        runs = [(min([ranks, *limits]), settings) for ranks, settings in runs_of(source)]
        if self.config.getoption("verbs"):
            self.add_marker(pytest.mark.timeout(GUEST_SECONDS + 100))
            runs = [(min(ranks, MOST_RANKS_IN_GUESTS), settings) for ranks, settings in runs if ranks > 1][:1]
        for ranks, settings in runs:
            name = " ".join([f"{ranks} ranks", *settings])
            yield ProgramRun.from_parent(self, name=name, ranks=ranks, settings=settings)


class ProgramRun(pytest.Item):
    def __init__(self, *, ranks, settings, **arguments):
        super().__init__(**arguments)
        self.ranks = ranks
        self.settings = dict(setting.split("=", 1) for setting in settings)

    def network(self, choice):
        """A function like harness.mpiexec, and the settings for it."""
        settings, spans_hosts = self.settings, self.config.getoption("mixed_hosts")
        if variants := self.parent.fabric_variants:
            name, release, way = variants[choice % len(variants)]
            if self.config.getoption("verbs"):
                release = release if (name, release) in fabrics.ON_VERBS else "newest"
                print(f"over the {release} {name} and verbs")
                guests = shared_rig(self.config, RDMA_GUESTS, boot_rdma_guests)
                settings = settings | fabrics.on_verbs(name, release) | {"TMPDIR": str(guests.shared)}
                return functools.partial(guests.mpiexec, timeout=GUEST_SECONDS), settings
            print(f"over the {release} {name} and its {way}")
            settings = fabrics.LIBRARIES[name].settings(release, way) | settings
            spans_hosts = name == "ofi" or way == "tcp"
        if spans_hosts:
            return shared_rig(self.config, MIXED_HOSTS, rigs.mixed_hosts), settings
        return harness.mpiexec, settings

    def runtest(self):
        program = harness.program(f"{self.path.parent.name}/{self.path.stem}")
        choice = zlib.crc32(self.nodeid.encode()) + int(harness.SEED)
        launch, settings = self.network(choice)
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
        result = launch(self.ranks, *command, env=settings)
        harness.assert_passed(result, self.ranks)

    def repr_failure(self, excinfo):
        return excinfo.exconly()

    def reportinfo(self):
        return self.path, 0, f"{self.path.parent.name}/{self.path.name}, {self.name}"
