"""Which library, provider, card and port a rank takes. Cards are faked by sysfs and the checking layer."""

import re
import shutil

import gpu
import harness
import ofi
import pytest
import rigs

SYSFS = """
mount -t tmpfs rig /sys/class
mkdir /sys/class/net
mount -t tmpfs rig /run
mkdir /run/dev
mount --rbind /dev /run/dev
mount -t tmpfs rig /dev
ln -s /run/dev/* /dev
mkdir /dev/infiniband
rdma() {
    folder=/sys/class/infiniband/$1
    mkdir -p $folder/ports/1 $folder/device
    echo "${4:-4: ACTIVE}" > $folder/ports/1/state
    ln -s ../../../bus/pci/drivers/$2 $folder/device/driver
    echo $3 > $folder/device/local_cpulist
}
slingshot() {
    mkdir -p /sys/class/cxi/$1/device/net/$2
    echo $3 > /sys/class/cxi/$1/device/local_cpulist
}
"""
NEAR, FAR = "0-4095", "8191"
EFA = f"rdma rdmap16s27 efa {NEAR}"
SLINGSHOT = f"slingshot cxi0 hsn0 {NEAR}"
UNNAMED = {"DUNLIN_TRANSPORTS": ""}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return harness.installed_in(tmp_path_factory.mktemp("prefix"), "ofi/port")


@pytest.fixture
def run(program):
    def run_with(devices, settings, ranks=1, arguments=()):
        """Only the ranks get the settings, so the commands that set the scene run without a preload."""
        script = f'{SYSFS}\n{devices}\nexec "$@"'
        words = [f"{name}={value}" for name, value in settings.items()]
        job = [harness.MPIEXEC, "-n", ranks, "env", *words, program, *arguments]
        result = harness.run(rigs.isolated(["unshare", "-m", "sh", "-ec", script, "-", *job]))
        if result.returncode == 0 and "LD_DEBUG" not in settings:
            harness.assert_passed(result, ranks)
        return result.stdout + result.stderr

    return run_with


def behind(profile, cards):
    return ofi.settings("newest", profile) | UNNAMED | {"CHECKER_CARDS": cards}


def cards_in(output):
    return [card for _, card in sorted(re.findall(r"rank (\d) uses ofi: .*; on ([\w-]+)", output))]


@pytest.mark.parametrize(
    ("devices", "profile", "card", "description"),
    [
        (EFA, "efa", "rdmap16s27-rdm", "efa, .*-rdm, offloaded\n"),
        (EFA, "efa-direct", "rdmap16s27-rdm", "efa-direct, .*-rdm, offloaded\n"),
        (EFA, "efa-old", "rdmap16s27-rdm", "efa, .*-rdm\n"),
        (SLINGSHOT, "cxi", "cxi0", "cxi, .*cxi0, offloaded, with atomics\n"),
    ],
    ids=["efa", "efa-direct", "efa-old", "cxi"],
)
def test_a_card_that_needs_libfabric_gets_it_unasked(run, devices, profile, card, description):
    output = run(f"{devices}; rdma mlx5_0 mlx5_core {NEAR}", behind(profile, card))
    assert re.match(f"rank 0 uses ofi: {description}", output), output


def test_libfabric_is_tried_before_ucx_on_omni_path_and_after_it_on_other_cards(run):
    settings = ofi.settings("newest") | UNNAMED | {"LD_DEBUG": "files"}
    for driver, order in ("hfi1", ["ofi", "ucx"]), ("mlx5_core", ["ucx", "ofi"]):
        output = run(f"rdma card0 {driver} {NEAR}", settings)
        assert re.findall(r"libdunlin-(\w+).so \[0\];  dynamically loaded", output) == order


def test_a_host_without_cards_loads_nothing(run):
    output = run("", ofi.settings() | UNNAMED | {"LD_DEBUG": "files"})
    assert "passed" in output and "libfabric" not in output


@pytest.mark.parametrize("wish", [{}, {"FI_PROVIDER": "tcp"}], ids=["any", "tcp"])
def test_a_provider_in_software_is_never_chosen_unasked(run, wish):
    output = run(EFA, ofi.settings("newest") | UNNAMED | wish)
    assert "ofi fails: libfabric has no provider for this host's cards" in output and "uses" not in output


@pytest.mark.parametrize(
    ("devices", "settings", "reason"),
    [
        (f"{EFA} '1: DOWN'", {}, "no port of an RDMA device is active"),
        (EFA, {"DUNLIN_INTERFACES": "lo"}, "DUNLIN_INTERFACES allows no RDMA device"),
        (SLINGSHOT, {"DUNLIN_INTERFACES": "lo"}, "DUNLIN_INTERFACES allows no Slingshot card"),
        (SLINGSHOT, {"CHECKER_REFUSES": "1"}, "provider cxi cannot be used: it cannot open the device"),
        (SLINGSHOT, {"CHECKER_LOCKED_KIB": "64"}, "`ulimit -l` may be too low"),
    ],
    ids=["down", "efa-forbidden", "cxi-forbidden", "refused", "locked"],
)
def test_it_says_why_a_card_is_not_used(run, devices, settings, reason):
    output = run(devices, behind("cxi", "cxi0") | settings)
    assert re.search(f"ofi fails: .*{reason}", output) and "uses ofi" not in output, output


@pytest.mark.parametrize(("device", "monitor"), [("null", "disabled"), ("kdreg2", "kdreg2")])
def test_slingshot_has_libfabrics_cache_only_with_its_drivers_monitor(run, device, monitor):
    settings = behind("cxi", "cxi0") | {"CHECKER_MONITOR": monitor}
    assert cards_in(run(f"{SLINGSHOT}; touch /dev/{device}", settings)) == ["cxi0"]


def test_ranks_share_out_the_nearest_cards(run):
    efas = "; ".join(f"rdma efa_{n} efa {cpus}" for n, cpus in (("1", FAR), ("10", NEAR), ("11", NEAR)))
    output = run(efas, behind("efa", "efa_1-rdm,efa_10-rdm,efa_11-rdm"), ranks=3)
    assert cards_in(output) == ["efa_10-rdm", "efa_11-rdm", "efa_10-rdm"]
    output = run(f"slingshot cxi0 hsn0 {FAR}; slingshot cxi1 hsn1 {NEAR}", behind("cxi", "cxi0,cxi1"))
    assert cards_in(output) == ["cxi1"]


@pytest.mark.parametrize("name", ["cxi1", "hsn1"])
def test_the_interfaces_hold_for_cards(run, name):
    devices = f"{SLINGSHOT}; slingshot cxi1 hsn1 {FAR}"
    output = run(devices, behind("cxi", "cxi0,cxi1") | {"DUNLIN_INTERFACES": f"lo,{name}"})
    assert cards_in(output) == ["cxi1"]


def test_the_interfaces_hold_for_sockets(run):
    devices = "; ".join(
        f"ip link add eth{n} type veth peer end{n}; ip address add 10.{n}.0.1/24 dev eth{n}; "
        f"ip link set eth{n} up; ip link set end{n} up"
        for n in (0, 1)
    )
    settings = ofi.settings("newest", "tcp")
    for allowed, device in ("", "eth0"), ("eth1", "eth1"), ("10.1.0.0/24", "eth1"), ("lo", "lo"):
        assert cards_in(run(devices, settings | {"DUNLIN_INTERFACES": allowed})) == [device]
    output = run(devices, settings | {"DUNLIN_INTERFACES": "eth1", "FI_TCP_IFACE": "eth0"})
    assert "DUNLIN_INTERFACES allows none of its devices" in output


@pytest.mark.parametrize("provider", ["tcp", "tcp;ofi_rxm", "udp;ofi_rxd", "sockets"])
def test_the_users_provider_wins(run, provider):
    output = run("", ofi.settings("newest") | {"FI_PROVIDER": provider})
    assert f"uses ofi: {provider}, " in output and "offloaded" not in output


def test_a_provider_that_does_not_exist_is_an_error(run):
    output = run("", ofi.settings("newest") | {"FI_PROVIDER": "tpc"})
    assert re.search("names ofi, but libfabric has no provider .* within FI_PROVIDER=tpc; fi_info", output)


def test_what_a_provider_does_to_the_process_is_undone(run):
    assert "uses ofi" in run("", ofi.settings("newest", "efa") | {"CHECKER_MEDDLES": "1"})


@pytest.mark.parametrize(
    ("devices", "profile", "number", "way"),
    [
        (SLINGSHOT, "cxi", 1, "not staged"),
        (EFA, "efa-direct", 0, "not staged"),
        (EFA, "efa-direct", 1, "staged"),  # its provider would make a context on the first GPU
        (EFA, "efa-old", 0, "staged"),
    ],
    ids=["cxi", "efa", "efa-second-gpu", "efa-old"],
)
def test_device_memory_goes_to_a_card_that_takes_it(run, devices, profile, number, way):
    output = run(devices, gpu.added_to(ofi.settings("newest", profile)), ranks=2, arguments=[number])
    assert re.findall(".*staged", output) == [way, way], output


def test_naming_libfabric_where_it_is_missing_is_an_error(tmp_path):
    (tmp_path / "lib").mkdir()
    result = harness.run([shutil.copy(harness.program("ofi/port"), tmp_path / "lib")], env=ofi.settings())
    assert (
        "DUNLIN_TRANSPORTS names ofi, but this Dunlin was built without libfabric's headers" in result.stderr
    )


def test_a_release_that_is_too_old_is_refused(run, tmp_path):
    source = "unsigned fi_version(void) { return 1 << 16 | 16; }"
    harness.output_of(["cc", "-shared", "-xc", "-", "-o", tmp_path / "old.so"], stdin=source)
    output = run("", ofi.settings("newest") | {"LD_PRELOAD": tmp_path / "old.so"})
    assert "libfabric is version 1.16, but Dunlin needs 1.17 or later" in output


@pytest.mark.parametrize(("release", "provider"), [("system", "tcp"), ("newest", "tcp"), ("newest", "rxd")])
def test_sockets_keep_to_the_ports(cluster, release, provider):
    """The firewall lets through only what comes from or goes to the range."""
    words = [harness.MPIEXEC, "-hosts", "node1:2,node2:1", harness.program("ucx/probe")]
    settings = ofi.settings(release, provider)
    rule = "sport 32768-60999 dport 32768-60999 prohibit"
    cluster.shell(f"ip rule add {rule}", "node1")
    result = cluster.run(words, env=settings | {"DUNLIN_PORTS": "20000-20010"})
    cluster.shell(f"ip rule del {rule}", "node1")
    harness.assert_passed(result, 3)


def test_a_full_range_of_ports_is_an_error(run):
    output = run("", ofi.settings("newest", "tcp") | {"DUNLIN_PORTS": "20000-20002"}, ranks=3)
    assert re.search("free port in DUNLIN_PORTS", output), output
