"""Real NFS. node1 is the server, and both hosts are its clients."""

import guest
import harness
import pytest

pytestmark = pytest.mark.guest

EVERYWHERE = ["writes", "sync", "close", "sizes", "names", "folders"]


@pytest.fixture(scope="module")
def hosts():
    with guest.Guests(hosts=2, cpus=1) as guests:
        guests.start_ssh()
        guests.start_nfs()
        yield guests


def run_parts(hosts, name, options, parts, wrapper=()):
    mount = f"/srv/{name}"
    hosts.shell(f"mkdir -p {guest.EXPORT}/{name}")
    for host in hosts.hosts:
        hosts.mount_nfs(mount, options, host)
    folders = [f"{guest.EXPORT}/{name}", f"{mount}/{name}", f"{mount}/{name}"]
    result = hosts.mpiexec(2, *wrapper, harness.program("io/hosts"), *folders, *parts)
    harness.assert_passed(result, 2)


@pytest.mark.parametrize(
    ("name", "options", "atomic"),
    [
        ("v4", "vers=4.2", "atomic"),
        pytest.param("v3", "vers=3", "atomic", marks=pytest.mark.long),
        ("loose", "vers=3,nolock,nocto,actimeo=600", "atomic-is-refused"),
    ],
)
def test_two_clients(hosts, name, options, atomic):
    run_parts(hosts, name, options, [*EVERYWHERE, atomic])


def test_locks_alone_suffice(hosts):
    """The mount poses as an unknown file system that refuses O_DIRECT."""
    run_parts(hosts, "unknown", "vers=4.2", ["writes", "sync", "sizes", "atomic"], ["env", "POSE_AS=1"])


def test_full_server(hosts):
    hosts.shell(f"mount -o remount,size=1m {guest.EXPORT}")
    try:
        run_parts(hosts, "full", "vers=3,local_lock=all", ["atomic-is-refused", "full-server"])
    finally:
        hosts.shell(f"mount -o remount,size=50% {guest.EXPORT}")
