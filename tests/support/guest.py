"""Emulated machines with a kernel of their own, for what namespaces cannot give: NFS, RDMA, an old Linux.

    with guest.Guests(hosts=2) as guests:
        guests.start_ssh()
        result = guests.run([harness.MPIEXEC, "-hosts", "node1,node2", program])

Commands run as root, on node1 unless a host is named. A guest sees this machine's files as they were when it
first looked, and its writes to them are thrown away. Only the folder `shared` is live in both directions. The
guests are joined by one cable, "eth0", and reach no other network. They show whether a thing is right, never
how fast it is.

A boot takes seconds, so the tests of a file share their guests. Such tests carry the marker `guest`.
"""

import contextlib
import fcntl
import itertools
import os
import select
import shlex
import shutil
import socket
import subprocess
import tempfile
import zlib
from pathlib import Path

import harness

SUITES = {"current": "trixie", "old": "bullseye"}  # Linux 6.12 and 5.10
HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "dunlin-guest"
SYSTEM_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
BOOT_SECONDS = 200
EXPORT = "/srv/export"

# Without the first, UCX 1.13 drops Soft-RoCE's datagrams and hangs. Short queues make it start sooner.
SOFT_ROCE_SETTINGS = {
    "UCX_UD_VERBS_ETH_DGID_CHECK": "n",
    "UCX_IB_RX_QUEUE_LEN": "128",
    "UCX_IB_RX_BUFS_GROW": "128",
    "UCX_IB_TX_BUFS_GROW": "128",
}

SSH = """#!/bin/sh
exec /usr/bin/ssh -F /dev/null -i /run/key -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null \\
    -oLogLevel=error -oKexAlgorithms=curve25519-sha256 "$@"
"""

# The server has no clients from before a restart to wait for, so its grace periods are ended at once.
NFS_SERVER = f"""
mkdir -p {EXPORT} /var/lib/nfs/v4recovery
mount -t tmpfs export {EXPORT}
mount -t nfsd nfsd /proc/fs/nfsd
exportfs -i -o rw,fsid=0,no_root_squash,insecure,no_subtree_check 192.0.2.0/24:{EXPORT}
rpc.mountd
rpc.nfsd 4
echo Y > /proc/fs/nfsd/v4_end_grace
echo Y > /proc/fs/lockd/nlm_end_grace
"""


def unpacked_kernel(kernel):
    """The folder of a kernel, which is fetched at the first need and again when its script changes."""
    script = HERE / "guest_kernel.sh"
    folder = CACHE / f"{SUITES[kernel]}-{zlib.crc32(script.read_bytes()):08x}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{SUITES[kernel]}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            for name in ("apt-get", "depmod", "xz"):
                harness.need_program(name)
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                draft = Path(scratch, "kernel")
                draft.mkdir()
                harness.output_of([script, SUITES[kernel], draft], env={"PATH": SYSTEM_PATH}, timeout=600)
                draft.rename(folder)
    return folder


class Guests:
    """One or two machines, node1 and node2. `kernel` is a key of SUITES, and `memory` is in MiB."""

    def __init__(self, hosts=1, kernel="current", cpus=2, memory=1024):
        for name in ("qemu-system-x86_64", "cpio", "modprobe", "ip"):
            harness.need_program(name)
        self.hosts = ("node1", "node2")[:hosts]
        self.environment = {"PATH": f"/run/bin:{SYSTEM_PATH}", "TEST_SEED": harness.SEED}
        self.kernel = unpacked_kernel(kernel)
        self.numbers = itertools.count()
        with contextlib.ExitStack() as cleanup:
            self.shared = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="guest"))).resolve()
            self.files = self.shared / ".rig"
            self.files.mkdir()
            cable = [cleanup.enter_context(end) for end in socket.socketpair()]
            self.emulators = {}
            for host, end in zip(self.hosts, cable):
                self.emulators[host] = cleanup.enter_context(self.boot(host, end, cpus, memory))
                cleanup.callback(self.emulators[host].kill)
            for host in self.hosts:
                self.await_status(host, BOOT_SECONDS)
            self.cleanup = cleanup.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def make_initrd(self, host):
        folder = shutil.copytree(self.kernel / "initramfs", self.files / f"{host}.initramfs")
        shutil.copy(HERE / "guest_init.sh", folder / "init")
        settings = {"NODE": host[-1], "KERNEL": self.kernel.resolve(), "SHARED": self.shared}
        (folder / "settings").write_text("".join(f"{k}={shlex.quote(str(v))}\n" for k, v in settings.items()))
        harness.output_of(["sh", "-c", f"find . | cpio -o -H newc --quiet > ../{host}.initrd"], cwd=folder)
        return self.files / f"{host}.initrd"

    def boot(self, host, cable, cpus, memory):
        """One thread runs all CPUs: with several, QEMU 7.2 can crash a kernel that patches its own code."""
        command = ["setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64", "-M", "q35", "-cpu", "Nehalem"]
        command += ["-accel", "tcg,thread=single", "-smp", cpus, "-m", memory]
        command += ["-nodefaults", "-display", "none", "-no-reboot"]
        command += ["-serial", f"file:{self.files}/{host}.console", "-serial", "stdio"]
        command += ["-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap"]
        command += ["-virtfs", f"local,path={self.shared},mount_tag=shared,security_model=none"]
        command += ["-kernel", self.kernel / "vmlinuz", "-initrd", self.make_initrd(host)]
        command += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"]
        if len(self.hosts) == 2:
            command += ["-netdev", f"socket,id=cable,fd={cable.fileno()}"]
            command += ["-device", f"virtio-net-pci,netdev=cable,romfile=,mac=52:54:00:00:00:0{host[-1]}"]
        with open(self.files / f"{host}.log", "w") as log:
            return subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                pass_fds=[cable.fileno()],
            )

    def await_status(self, host, seconds):
        """A guest that is late is ended, since its answer would be taken for that of the next command."""
        emulator = self.emulators[host]
        line = b""
        try:
            if select.select([emulator.stdout], [], [], seconds)[0]:
                line = emulator.stdout.readline()
        finally:
            if not line:
                emulator.kill()
        if not line:
            logs = [path.read_text(errors="replace")[-3000:] for path in self.files.glob(f"{host}.[cl]o*")]
            raise AssertionError("\n".join([f"{host} does not answer", *logs]))
        return int(line)

    def run(self, command, host="node1", env=None, stdin="", timeout=100, cwd=None):
        """As harness.run, but `env` adds to `environment` alone, and a late command ends with status 137."""
        settings = [f"{name}={value}" for name, value in (self.environment | (env or {})).items()]
        words = ["env", "-C", cwd or Path.cwd(), *settings, "timeout", "-s", "KILL", timeout, *command]
        script = self.files / str(next(self.numbers))
        script.write_text(f"exec {shlex.join(str(word) for word in words)}\n")
        script.with_suffix(".in").write_text(stdin)
        self.emulators[host].stdin.write(f"{script.name}\n".encode())
        status = self.await_status(host, timeout + 15)
        streams = [script.with_suffix(suffix).read_text(errors="replace") for suffix in (".out", ".err")]
        return subprocess.CompletedProcess(command, status, *streams)

    def shell(self, script, host="node1"):
        """Runs a script that must succeed, and returns its output."""
        result = self.run(["sh", "-ec", script], host)
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout

    def mpiexec(self, ranks, *command, **options):
        """Spreads the ranks evenly. Two hosts need start_ssh."""
        hosts = ["-hosts", ",".join(self.hosts), "-ppn", -(-ranks // 2)] if len(self.hosts) == 2 else []
        return self.run([harness.MPIEXEC, *hosts, "-n", ranks, *command], **options)

    def start_ssh(self):
        """After this, `ssh node2` works on node1. Its commands get `environment`, as it is now."""
        server = harness.need_program("sshd")
        key = self.files / "key"
        harness.output_of([harness.need_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key])
        settings = " ".join(f'"{name}={value}"' for name, value in self.environment.items())
        options = ["AuthorizedKeysFile /run/key.pub", "StrictModes no", "UsePAM no", f"SetEnv {settings}"]
        (self.files / "sshd_config").write_text("\n".join(options) + "\n")
        for host in self.hosts:
            self.shell(f"cp {key} {key}.pub /run; printf %s {shlex.quote(SSH)} > /run/bin/ssh", host)
            # bash would run this machine's .bashrc for each command, which can take a minute here.
            self.shell("chmod +x /run/bin/ssh; mkdir /run/sshd; rm -f /root/.bashrc", host)
        self.shell(
            f"""{server} -f {self.files}/sshd_config -h /run/key
            until ss -Hltn sport = 22 | grep -q .; do sleep 0.1; done""",
            self.hosts[-1],
        )

    def start_soft_roce(self):
        """Gives every host the RDMA device rxe0 on eth0, and `environment` what UCX needs to use it."""
        harness.need_program("rdma")
        self.environment |= SOFT_ROCE_SETTINGS
        for host in self.hosts:
            self.shell(
                "modprobe -a crc32_generic rdma_rxe rdma_ucm; rdma link add rxe0 type rxe netdev eth0", host
            )

    def start_nfs(self):
        """Exports a tmpfs, which is EXPORT on node1, by versions 3 and 4."""
        for name in ("rpcbind", "rpc.statd", "rpc.mountd", "rpc.nfsd", "exportfs", "mount.nfs"):
            harness.need_program(name)
        for host in self.hosts:
            self.shell("mkdir -p /run/rpcbind; rpcbind; rpc.statd --no-notify", host)
        self.shell(NFS_SERVER)
        # The mounts of one host are one client, which the server would trust with a delegation.
        if len(self.hosts) == 1:
            self.shell("echo 0 > /proc/sys/fs/leases-enable")

    def mount_nfs(self, folder, options="vers=4.2", host="node1"):
        """Each mount has caches of its own, so two on one host behave like two hosts."""
        path = EXPORT if "vers=3" in options else "/"
        self.shell(f"mkdir -p {folder}; mount -t nfs -o nosharecache,{options} node1:{path} {folder}", host)
