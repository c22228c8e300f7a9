"""A cluster on one machine: hosts, their networks, sshd and schedulers, all in namespaces of its own.

    with rigs.Cluster() as cluster:
        cluster.start_ssh()
        result = cluster.run([harness.MPIEXEC, "-hosts", "node1,node2", program])

Commands run on "login" unless a host is named. Each host has its own network, host name, mounts and /dev/shm;
all share one pid namespace, and see the machine's files. No packet leaves the cluster, and every process in
it ends with it.
"""

import contextlib
import ctypes
import os
import shlex
import socket
import subprocess
from pathlib import Path

import harness

HOSTS = ("node1", "node2", "node3")
LOGIN = "login"
IPV4 = "10.77.0.{}/24"
IPV6 = "fd77::{}/64"
SYSTEM_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"

# Reads its input to the end, so the namespaces cannot outlive the tests.
HEAD = """
mount -t tmpfs rig /run
mount -t sysfs rig /sys
mkdir -p /run/rig/bin /run/rig/pids /run/sshd /run/munge
echo "127.0.0.1 localhost" > /run/rig/hosts
mount --bind /run/rig/hosts /etc/hosts
echo login > /proc/sys/kernel/hostname
ip link set lo up
echo 1 > /run/rig/pids/login
echo ready
cat
"""

HOST = """
mount -t tmpfs rig /dev/shm
mount -t sysfs rig /sys
echo $0 > /proc/sys/kernel/hostname
ip link set lo up
echo $$ > /run/rig/pids/$0
exec sleep infinity >/dev/null 2>&1
"""

# Like ssh, it gives the words to a shell in a fresh environment; unlike ssh, it needs no network.
DIRECT_SSH = """#!/bin/sh
while case $1 in -[oFlpi]) shift ;; -*) ;; *) false ;; esac; do shift; done
read -r pid 2>/dev/null < "/run/rig/pids/$1" || { echo "ssh: no such host: $1" >&2; exit 255; }
shift
[ "$1" = -- ] && shift
exec nsenter -t "$pid" -n -m -u -i env -i HOME="$HOME" PATH=/run/rig/bin:/usr/bin:/bin sh -c "$*"
"""

SSH_CLIENT = """
IdentityFile /run/rig/key
UserKnownHostsFile /run/rig/known_hosts
KexAlgorithms curve25519-sha256
"""

SSH_SERVER = """
HostKey /run/rig/key
AuthorizedKeysFile /run/rig/key.pub
PermitRootLogin prohibit-password
StrictModes no
UsePAM no
PidFile none
MaxStartups 100
SetEnv PATH=/run/rig/bin:/usr/bin:/bin
"""

SLURM = """
ClusterName=rig
SlurmctldHost=login
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=bf_interval=1
MailProg=/bin/true
MpiDefault=none
TmpFS=/dev/shm
StateSaveLocation=/run/rig/slurm
SlurmdSpoolDir=/run/rig/slurm/%n
SlurmctldPidFile=/run/rig/slurm/control.pid
SlurmdPidFile=/run/rig/slurm/%n.pid
NodeName={hosts} CPUs=4 {resources}
PartitionName=all Nodes=ALL Default=YES
"""


# Debian's defaults, moved under /run/rig, with root as a user and a scheduler that does not dawdle.
GRID_ENGINE = r"""
share=/usr/share/gridengine tools=/usr/lib/gridengine
mkdir -p $SGE_ROOT && cd $SGE_ROOT
mkdir -p default/common spool/qmaster/job_scripts spool/spooldb spool/execd
ln -s /var/lib/gridengine/bin /var/lib/gridengine/lib /var/lib/gridengine/utilbin $share/util .
edit="s,/var/spool/gridengine,$SGE_ROOT/spool,; s/sgeadmin/none/; /^min_.id/s/1000/0/"
sed "$edit" $share/default-bootstrap > default/common/bootstrap
sed "$edit; /^load_report_time/s/40/01/" $share/default-configuration > configuration
echo login > default/common/act_qmaster
$tools/spoolinit berkeleydb libspoolb $SGE_ROOT/spool/spooldb init
$tools/spooldefaults configuration configuration
$tools/spooldefaults complexes $share/util/resources/centry
$tools/spooldefaults usersets $share/util/resources/usersets
$tools/spooldefaults managers root
sge_qmaster > qmaster.log 2>&1
until qconf -as login; do sleep 0.02; done
qconf -ah {hosts}
for pe in tight:TRUE loose:FALSE; do
    printf '%s %s\n' pe_name ${{pe%:*}} control_slaves ${{pe#*:}} slots 99 allocation_rule 2 \
        user_lists NONE xuser_lists NONE start_proc_args NONE stop_proc_args NONE qsort_args NONE \
        job_is_first_task TRUE urgency_slots min accounting_summary FALSE > pe
    qconf -Ap pe
done
qconf -sq | sed "s/^qname.*/qname all.q/; s/^hostlist.*/hostlist {hosts}/; s/^slots.*/slots 4/
    s/^pe_list.*/pe_list tight loose/; s/^load_thresholds.*/load_thresholds NONE/
    s,^shell .*,shell /bin/sh,; s,^tmpdir.*,tmpdir /dev/shm," > queue
qconf -Aq queue
qconf -ssconf | sed 's/^schedule_interval.*/schedule_interval 0:0:1/' > scheduling
qconf -Msconf scheduling
"""

# Stand-ins for the commands of schedulers that no distribution packages. Each refuses what the real one
# refuses, and runs no shell. This is how they start a task: task HOST [ENV_ARGUMENT...] PROGRAM...
TASK = """#!/bin/sh
read -r pid < /run/rig/pids/${1%%.*} && shift || exit 255
nsenter -t $pid -n -m -u -i setsid -w env "$@" < /dev/null
"""

# Torque has none. A task gets the job's variables, not the caller's, and its output goes to the job's files.
PBS_TMRSH = """#!/bin/sh
[ "$PBS_ENVIRONMENT" ] && [ "$PBS_JOBID" ] || { echo "pbs_tmrsh: not executing under PBS" >&2; exit 255; }
grep -qxF -- "$1" "$PBS_NODEFILE" || { echo "pbs_tmrsh: host $1 is not a node in job" >&2; exit 255; }
host=$1 && shift
task $host -i PBS_JOBID=$PBS_JOBID PBS_JOBCOOKIE=$(cat /run/rig/cookie) PBS_NODENUM=$host \\
    LAUNCHER=pbs_tmrsh TMPDIR=/dev/shm "$@" >> /run/rig/job.out 2>&1
"""

BLAUNCH = """#!/bin/sh
[ "$LSB_JOBID" ] && [ "$1 $2" = "-n -no-shell" ] || exit 255
host=$3 && shift 3
task $host LAUNCHER=blaunch "$@"
"""

# It answers as flux-core 0.88 does, from /run/rig/R.instance and /run/rig/R.JOBID.
FLUX = """#!/bin/sh
case $* in
"getattr security.owner") echo ${OWNER:-0} ;;
"kvs get resource.R") cat /run/rig/R.instance ;;
"job info $FLUX_JOB_ID R") cat /run/rig/R.$FLUX_JOB_ID ;;
"R decode --short --nodelist --ranks") grep . ;;
"exec --noinput --dir=/ --rank="*) rank=${4#*=} && shift 4 && task node$((rank + 1)) LAUNCHER=flux "$@" ;;
"exec --noinput --dir=/ --jobid=$FLUX_JOB_ID --rank="*)
    host=$(echo $JOB_HOSTS | cut -d' ' -f$((${5#*=} + 1))) && shift 5 && task $host LAUNCHER=flux "$@" ;;
*) exit 1 ;;
esac
"""


def need_namespaces():
    for name in ("unshare", "nsenter", "ip"):
        harness.need_program(name)
    allowed = harness.run(["unshare", "-n", "-m", "-p", "-f", "--mount-proc", "true"]).returncode == 0
    harness.need(allowed, "root, for namespaces")


def isolated(command, loopback=True):
    """The command in a network namespace that has loopback alone, or no interface that is up."""
    need_namespaces()
    setup = f"{harness.need_program('ip')} link set lo up && " if loopback else ""
    return ["unshare", "-n", "sh", "-c", setup + 'exec "$@"', "-", *command]


def child_of(process):
    """The pid of the command that Cluster.start runs, for signals; the process itself is only its nsenter."""
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


class Cluster:
    """Hosts on one network, "eth0", unless `subnet` is None. The `ssh` on the PATH is a fast stand-in."""

    def __init__(self, hosts=HOSTS, subnet=IPV4):
        need_namespaces()
        self.hosts = tuple(hosts)
        self.environment = {"PATH": f"/run/rig/bin:{SYSTEM_PATH}", "SLURM_CONF": "/run/rig/slurm.conf"}
        self.head = subprocess.Popen(
            [
                "unshare",
                "-n",
                "-m",
                "-u",
                "-i",
                "-p",
                "-f",
                "--mount-proc",
                "--kill-child",
                "sh",
                "-ec",
                HEAD,
            ],
            env=os.environ | self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.head.stdout.readline() == b"ready\n"
        self.pid = child_of(self.head)
        self.write("/run/rig/bin/ssh", DIRECT_SSH)
        self.shell("".join(f"unshare -n -m -u -i sh -ec {shlex.quote(HOST)} {host} &\n" for host in hosts))
        self.pids = {host: self.read(f"/run/rig/pids/{host}").strip() for host in (*hosts, LOGIN)}
        if subnet:
            addresses = self.add_network("eth0", subnet)
            names = "".join(f"{address} {host}\n" for host, address in addresses.items())
            self.write("/run/rig/hosts", "127.0.0.1 localhost\n" + names)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.head.communicate(timeout=30)

    def command(self, command, host=LOGIN, cwd=None):
        """The words that run a command on a host."""
        inner = [] if host == LOGIN else ["nsenter", "-t", self.pids[host], "-n", "-m", "-u", "-i"]
        words = ["nsenter", "-t", self.pid, "-n", "-m", "-u", "-i", "-p", *inner]
        return [str(word) for word in (*words, "env", "-C", cwd or Path.cwd(), *command)]

    def run(self, command, host=LOGIN, env=None, cwd=None, **options):
        """As harness.run."""
        return harness.run(self.command(command, host, cwd), env=self.environment | (env or {}), **options)

    def start(self, command, host=LOGIN, env=None, cwd=None):
        """Returns a Popen at once, with pipes of text for all three streams."""
        return subprocess.Popen(
            self.command(command, host, cwd),
            env=os.environ | {"TEST_SEED": harness.SEED} | self.environment | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def shell(self, script, host=LOGIN):
        """Runs a script that must succeed, and returns its output."""
        result = self.run(["sh", "-ec", script], host, timeout=30)
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout

    def mpiexec(self, ranks, *command, **options):
        """Puts two ranks on the first host if there are three or more, and spreads the rest evenly."""
        first = max(2 if ranks >= 3 else 1, -(-ranks // len(self.hosts)))
        return self.run(
            [harness.MPIEXEC, "-hosts", ",".join(self.hosts), "-ppn", first, "-n", ranks, *command], **options
        )

    def read(self, path):
        return Path(f"/proc/{self.pid}/root{path}").read_text()

    def write(self, path, text):
        """Makes an executable file under the cluster's own /run."""
        file = Path(f"/proc/{self.pid}/root{path}")
        file.write_text(text)
        file.chmod(0o755)

    def socket(self, host=LOGIN, family=socket.AF_INET, kind=socket.SOCK_STREAM, protocol=0):
        """A socket for this Python process that lives in the host's network."""
        enter = ctypes.CDLL(None).setns
        there = f"/proc/{self.pid}/root/proc/{self.pids[host]}/ns/net"
        with open("/proc/thread-self/ns/net") as home, open(there) as away:
            assert enter(away.fileno(), 0) == 0
            try:
                made = socket.socket(family, kind, protocol)
            finally:
                assert enter(home.fileno(), 0) == 0
        made.settimeout(30)
        return made

    def processes(self, name):
        """The pids, as the cluster knows them, of its living processes that have this name."""
        found = []
        for file in Path(f"/proc/{self.pid}/root/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                head, _, tail = file.read_text().rpartition(") ")
                if head.partition(" (")[2] == name[:15] and not tail.startswith("Z"):
                    found.append(int(file.parent.name))
        return found

    def signal_host(self, host, number):
        """Sends a signal to every process on a host, but for those that hold the rig up."""
        root = Path(f"/proc/{self.pid}/root/proc")
        network = (root / self.pids[host] / "ns/net").readlink()
        pids = []
        for folder in root.glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (folder / "ns/net").readlink() == network and folder.name not in self.pids.values():
                    pids.append(folder.name)
        self.shell(f"kill -{number:d} {' '.join(pids)} || true")

    def add_network(self, interface, subnet):
        """Joins all hosts by one more interface, and returns their addresses. "{}" is a host's number."""
        script = f"ip link add {interface} type bridge\n"
        addresses = {}
        for number, host in enumerate((*self.hosts, LOGIN), 1):
            address = subnet.format(number)
            addresses[host] = address.partition("/")[0]
            pid, port = self.pids[host], f"{interface}-{host}"
            if host != LOGIN:
                script += f"ip link add {port} up master {interface} type veth peer {interface} netns {pid}\n"
            script += (
                f"nsenter -t {pid} -n ip address add {address} dev {interface} {'nodad' * (':' in address)}\n"
            )
            script += f"nsenter -t {pid} -n ip link set {interface} up\n"
        self.shell(script)
        return addresses

    def cut(self, host, interface="eth0"):
        """From now on the host's packets vanish, and its interface still looks well."""
        self.shell(f"ip link set {interface}-{host} nomaster")

    def mend(self, host, interface="eth0"):
        self.shell(f"ip link set {interface}-{host} master {interface}")
        for each in (*self.hosts, LOGIN):
            self.shell("ip neighbour flush all", each)

    def start_ssh(self):
        """Starts sshd on every host, and makes the `ssh` on the PATH the real one."""
        client, server = harness.need_program("ssh"), harness.need_program("sshd")
        self.write("/run/rig/ssh_config", SSH_CLIENT)
        self.write("/run/rig/sshd_config", SSH_SERVER)
        self.write("/run/rig/bin/ssh", f'#!/bin/sh\nexec {client} -F /run/rig/ssh_config "$@"\n')
        self.shell("ssh-keygen -q -t ed25519 -N '' -f /run/rig/key")
        self.write("/run/rig/known_hosts", "* " + self.read("/run/rig/key.pub"))
        for host in self.hosts:
            self.shell(f"{server} -f /run/rig/sshd_config -E /run/rig/sshd.log", host)
            self.await_condition("ss -Hltn sport = 22 | grep -q .", host)

    def start_slurm(self, settings="", resources=""):
        """After this, srun and salloc work on "login". Each host has four CPUs, and these resources."""
        for name in ("munged", "slurmctld", "slurmd", "srun"):
            harness.need_program(name)
        self.write(
            "/run/rig/slurm.conf", SLURM.format(hosts=",".join(self.hosts), resources=resources) + settings
        )
        self.write("/run/rig/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
        self.shell("""
            cd /run/rig
            mkdir slurm
            (umask 077; head -c 128 /dev/urandom > munge.key)
            munged --force --key-file $PWD/munge.key --log-file $PWD/munge.log --seed-file $PWD/munge.seed
            slurmctld -D > slurm/control.log 2>&1 &
        """)
        self.await_condition("ss -Hltn sport = 6817 | grep -q .")
        for host in self.hosts:
            self.shell(f"slurmd -D -N {host} > /run/rig/slurm/{host}.log 2>&1 &", host)
        self.await_condition(f"[ $(sinfo -h -N -o %T | grep -cx idle) = {len(self.hosts)} ]")

    def start_grid_engine(self):
        """After this, qsub works on "login". The parallel environments take two slots on each host: "tight"
        lets qrsh start tasks, and "loose" does not."""
        for name in ("sge_qmaster", "sge_execd", "qsub"):
            harness.need_program(name)
        self.environment |= {"SGE_ROOT": "/run/rig/sge", "SGE_QMASTER_PORT": "6444", "SGE_EXECD_PORT": "6445"}
        self.shell(GRID_ENGINE.format(hosts=",".join(self.hosts)))
        for host in self.hosts:
            self.shell("sge_execd > /dev/null 2>&1 &", host)

    def imitate_schedulers(self):
        """Puts stand-ins for pbs_tmrsh, blaunch and flux on the PATH. Their tasks have $LAUNCHER set."""
        for name, script in {"task": TASK, "pbs_tmrsh": PBS_TMRSH, "blaunch": BLAUNCH, "flux": FLUX}.items():
            self.write(f"/run/rig/bin/{name}", script)

    def pbs_job(self, nodes):
        """The variables of a PBS job with this node file."""
        cookie = os.urandom(16).hex()
        self.write("/run/rig/cookie", cookie)
        self.write("/run/rig/nodes", nodes)
        job = {"PBS_JOBID": "7.login", "PBS_ENVIRONMENT": "PBS_BATCH", "PBS_NODENUM": "0"}
        return job | {"PBS_NODEFILE": "/run/rig/nodes", "PBS_JOBCOOKIE": cookie}

    def await_condition(self, condition, host=LOGIN):
        self.shell(f"until {condition}; do sleep 0.02; done", host)


@contextlib.contextmanager
def mixed_hosts():
    """Yields a function like harness.mpiexec, under which three ranks use both shared memory and TCP."""
    with Cluster() as cluster:
        yield cluster.mpiexec
