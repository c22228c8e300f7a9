"""Where ranks run: real ranks on synthetic machines, beside Open MPI's, MPICH's and Intel MPI's launchers."""

import os
import re
import signal
import textwrap

import harness
import machines
import pytest
from launching import complaint, lines, mpiexec
from rigs import child_of

FILES = {
    "ranks": "rank 0=node1 slot=1:0-2\nrank 1=node2 slot=0:0,1\nrank 2=node1 slot=1-2\n",
    "physical": "rank 0=node1 slot=17\nrank 1=node1 slot=8\n",
    "windows": "\ufeff# saved by Notepad\r\nrank 1 = odd\tslot=1:1\r\n\r\nrank 0=login  # not bound\r\n",
    "sequence": "node2\nnode1\nnode2\nnode2\n",
    "bare": "odd\nnode1\n",
    "pair": "node1\nnode2\n",
    "second": "node2 slots=2\n",
    "lost": "node1\nnowhere\n",
    "limited": "node1 slots=1 max_slots=2\nnode2 slots=1 max_slots=3\n",
    "gap": "rank 0=login slot=0\nrank 2=login slot=1\n",
    "twice": "rank 0=login slot=0\nrank 0=login slot=1\n",
    "threads": "rank 0=login slot=0:1:1\n",
    "beyond": "rank 0=login slot=2:0\n",
}
FILES["relative"] = FILES["ranks"] + "rank 3=+n1 slot=1:*\n"
FILES["unions"] = FILES["relative"] + "rank 4=node1 slot=0:3;1:4\n"

# By their bus, with the CPUs of their NUMA node. The job may not open the one with the minor number 9.
GPUS = {
    "0000:1b:00.0": (3, "12-15,28-31"),
    "0000:2b:00.0": (9, "0-3,16-19"),
    "0000:3b:00.0": (0, "4-7,20-23"),
    "0000:4b:00.0": (1, "8-11,24-27"),
    "0000:5b:00.0": (2, "4-7,20-23"),
}

ROWS = [
    [column.strip() for column in row.split("|")]
    for row in (harness.ROOT / "tests/launcher/maps.txt").read_text().splitlines()
    if row and not row.startswith("#")
]


@pytest.fixture(scope="module")
def hosts():
    harness.need(not harness.EMULATED, "a native build, for a preloaded library")
    with machines.Machines() as cluster:
        for name, text in FILES.items():
            cluster.write(f"/run/rig/{name}", text)
        yield cluster


@pytest.fixture(scope="module")
def gpu_host(hosts):
    for bus, (minor, cpus) in GPUS.items():
        information = f"Model: \t\t NVIDIA H100\nGPU UUID: \t GPU-{minor}abc-def\nDevice Minor: \t {minor}"
        hosts.write_all(f"/run/rig/driver/nvidia/gpus/{bus}", {"information": information})
        hosts.write_all(f"/run/rig/pci/devices/{bus}", {"local_cpulist": cpus})
    script = """cd /run/rig; mkdir dev dev/shm; cp -a /dev/null /dev/urandom dev
        touch dev/nvidia0 dev/nvidia1 dev/nvidia2 dev/nvidia3
        mount --bind driver /proc/driver; mount --bind pci /sys/bus/pci; mount --bind dev /dev"""
    hosts.shell(script, "gpu")
    return "gpu"


def rows_of(result):
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


def sampled(rows, step):
    """The others run with --long."""
    return [
        pytest.param(*row, marks=[pytest.mark.long] * (index % step > 0)) for index, row in enumerate(rows)
    ]


@pytest.mark.parametrize(("line", "expected"), sampled([row[1:] for row in ROWS], 8))
def test_the_map_is_the_other_launchers(hosts, line, expected):
    assert hosts.map_of(line) == expected


def other_launcher(letter):
    if letter == "4":
        # Its daemons crash when they put a synthetic topology in shared memory.
        return [
            harness.need_program("mpirun.openmpi"),
            "--allow-run-as-root",
            "--mca",
            "rtc_hwloc_vmhole",
            "none",
        ]
    if letter == "5":
        return [harness.need_conda("openmpi") / "bin/mpirun", "--allow-run-as-root"]
    if letter == "H":
        return [harness.need_conda("mpich") / "bin/mpiexec"]
    return ["env", f"I_MPI_ROOT={harness.need_conda('impi')}", harness.need_conda("impi") / "bin/mpiexec"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("letter", "line", "expected"), [(letter, *row[1:]) for row in ROWS for letter in row[0]]
)
def test_the_other_launchers_give_the_recorded_map(hosts, letter, line, expected):
    assert hosts.map_of_other(other_launcher(letter), line) == expected


def dry_map(hosts, line):
    places = {}
    for row in rows_of(hosts.launch(f"{line} where", [harness.MPIEXEC, "--dry-run"])):
        if heading := re.match(r"(\w+): ", row):
            host = heading[1]
        elif rank := re.match(r"  rank (\d+): CPUs? (\S+)", row):
            bounds = [[int(number) for number in part.split("-")] for part in rank[2].split(",")]
            places[int(rank[1])] = (host, {cpu for each in bounds for cpu in range(each[0], each[-1] + 1)})
    return machines.notation([places[rank] for rank in range(len(places))])


@pytest.mark.long
@pytest.mark.parametrize(("line", "expected"), [row[1:] for row in ROWS])
def test_a_dry_run_shows_the_map_of_a_real_one(hosts, line, expected):
    assert dry_map(hosts, line) == expected


LSF = "LSB_JOBID=1 'LSB_MCPU_HOSTS=node1 2 node2 2' --bind-to core"
OMP = "-genv I_MPI_PIN_DOMAIN omp -genv OMP_NUM_THREADS 1"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"{LSF} -n 1 --host node1 a : -n 3", "node1: c0 c1 node2: c0 c1"),
        (f"{LSF} -n 4 -H node1:2,node2:2 a : -n 1", "node1: c0 c1 node2: c0 c1 node1: c2"),
        (f"{LSF} -n 1 -hosts node1 a : -n 3", "node1: c0 c1 c2 c3"),
        (f"{LSF} -n 1 a : --hostfile second", "node1: c0 node2: c0 c1"),
        ("--default-hostfile pair --bind-to core -H node2 a : -n 2", "node2: c0 node1: c0 c1"),
        ("HYDRA_HOST_FILE=pair --bind-to core -n 1 a : --hostfile second", "node1: c0 node2: c0 c1"),
        ("--bind-to core -n 1 -H node2 a : -n 2", "node2: c0 c1 c2"),
        ("--bind-to core -n 1 a : --hostfile second -n 1", "node2: c0 c1"),
        (f"{OMP} -host node1 a : -host node2 -env OMP_NUM_THREADS 4", "node1: 0 node2: c0-1"),
        (f"{OMP} -n 2 a : -n 2 -env OMP_NUM_THREADS 4", "2 10 c0-1 c8-9"),
        ("-n 1 --map-by slot:PE=2 a : -n 1 --oversubscribe --map-by slot:pe=2", "c0-1 c2-3"),
        ("-ppn 2 --bind-to core -n 1 a : -N 2 -n 1", "c0 c1"),
    ],
)
def test_what_belongs_to_one_program(hosts, line, expected):
    assert dry_map(hosts, line) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--hostfile pair -n 4 --map-by socket:PE=5", "node1: c0-4 c8-12 node2: c0-4 c8-12"),
        ("-n 3 --map-by socket:PE=5", "c0-4 c5-9 c10-14"),
        ("--map-by numa:PE=8", "c0-7 c8-15"),
        ("-n 2 --map-by ppr:1:numa:PE=8:overload-allowed", "c0-3 c4-7"),
        ("-n 2 --map-by slot:PE=8 --bind-to core:no-overload", "c0-7 c8-15"),
        ("-n 4 --map-by socket --use-hwthread-cpus", "c0-7 c8-15 c0-7 c8-15"),
        ("OMPI_MCA_hwloc_base_use_hwthreads_as_cpus=1 -n 3 --map-by socket", "c0-7 c8-15 c0-7"),
    ],
)
def test_ranks_of_several_cpus(hosts, line, expected):
    assert dry_map(hosts, line) == expected


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("--map-by ppr:1:numa:PE=8", "PE=8 asks for more than the 4 cores that a rank's NUMA node has"),
        ("--map-by slot:PE=17", "PE=17 asks for more than the 16 cores that a rank's host has"),
        ("-n 17 --bind-to core:no-overload", "17 ranks would share CPUs"),
        ("-n 3 --map-by ppr:3:numa:PE=2 --bind-to core:no-overload", "3 ranks would share CPUs"),
    ],
)
def test_too_few_cpus(hosts, line, text):
    assert text in complaint(hosts.launch(f"--dry-run {line} true"), 2)


def test_a_given_universe_size_spares_the_hosts_that_get_no_rank(hosts):
    assert dry_map(hosts, "--hostfile lost -n 1 --universe-size 4") == "node1: *"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("--map-by slot:PE=8", "--map-by slot:PE=1"),
        ("--map-by slot:PE=8", "--map-by slot"),
        ("--map-by slot:PE=8", "--cpus-per-proc 2"),
        ("--bind-to core", "--bind-to-none"),
        ("-N 1", "-ppn 4"),
        ("--rank-by slot", "--rank-by node"),
        ("--cpu-set 0", "--cpu-set 1"),
        ("--rankfile a", "--rankfile b"),
        ("-binding domain=core", "-binding domain=numa"),
        ("-g 1", "-g 2"),
    ],
)
def test_programs_cannot_differ_in_placement(first, second):
    message = complaint(mpiexec(*first.split(), "true", ":", *second.split(), "true"), 2)
    assert message.startswith(f"{second.split()[0]}: the programs of a job share one placement")


@pytest.mark.parametrize(
    ("host", "allowed", "ranks", "expected"),
    [
        ("login", None, 1, "*"),
        ("login", None, 3, "c0-4 c5-9 c10-15"),
        ("login", None, 6, "c0-3 c4-5 c6-7 c8-11 c12-13 c14-15"),
        ("login", "0-2,16-18", 4, "c0 c1 2 18"),
        ("login", "1,3,9,12,17,19", 2, "c1,3 9,12"),
        ("login", "1,9", 3, "* * *"),
        ("odd", None, 3, "0,3 1,4 2,5"),
        ("odd", None, 7, "* * * * * * *"),
        ("huge", None, 2, "0-95,192-287 96-191,288-383"),
        ("huge", None, 3, "0-63,192-255 64-127,256-319 128-191,320-383"),
    ],
)
def test_the_default_divides_the_allowed_cpus(hosts, host, allowed, ranks, expected):
    assert hosts.map_of(f"-n {ranks}", host=host, allowed=allowed) == expected


@pytest.mark.long
@pytest.mark.parametrize("ranks", [2, 4, 5, 6, 7, 10, 12, 24, 25, 48, 100, 191, 192, 193, 300, 384])
def test_shares_are_disjoint_complete_and_no_smaller_than_even_ones(hosts, ranks):
    shares = [cpus for _, cpus in hosts.places(f"-n {ranks}", host="huge")]
    assert sorted(cpu for share in shares for cpu in share) == list(range(384))
    assert min(map(len, shares)) >= (192 // ranks * 2 or 1)
    if ranks % 2 == 0:
        assert all(len({cpu % 192 // 96 for cpu in share}) == 1 for share in shares)
    # A start reads only part of the topology, and a dry run all of it.
    shown = re.findall(
        r"rank \d+: CPUs? (\S+)", hosts.launch(f"--dry-run -n {ranks} true", host="huge").stdout
    )
    assert shown == [machines.ranges(share) for share in shares]


@pytest.mark.parametrize(("options", "files"), [("-n 2", 2), ("-n 2 --bind-to none", 0)])
def test_a_small_job_reads_few_files_on_a_large_host(hosts, options, files):
    tracer = [harness.need_program("strace"), "-f", "-e", "trace=openat", harness.MPIEXEC]
    result = hosts.launch(f"{options} true", tracer, host="huge", env={"LSAN_OPTIONS": "detect_leaks=0"})
    assert len(re.findall(r"/sys/devices/system/(cpu/cpu|node)", result.stderr)) == files


def real_cpus(*words, prefix=()):
    harness.need({0, 1} <= os.sched_getaffinity(0), "CPUs 0 and 1")
    command = [*prefix, "taskset", "-c", "0,1", harness.MPIEXEC, "-l", *words]
    return [
        line.split()[-1]
        for line in lines(harness.run([*command, "grep", "Cpus_allowed_list", "/proc/self/status"]))
    ]


def test_the_kernel_binds_the_ranks():
    assert real_cpus("-n", 2) == ["0", "1"]
    assert real_cpus("-n", 2, "--bind-to", "none") == ["0-1", "0-1"]
    assert real_cpus("-n", 3, "-bind-to", "user:1,0") == ["1", "0", "0-1"]
    assert real_cpus("-n", 2, harness.MPIEXEC, "-n", 2) == ["0", "0", "1", "1"]


def test_a_sandbox_that_forbids_binding_fails_only_a_job_that_asks_for_it():
    harness.need(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    forbid = ["-e", "trace=sched_setaffinity", "-e", "inject=sched_setaffinity:error=EPERM"]
    command = [harness.need_program("strace"), "-f", "-o", "/dev/null", *forbid, harness.MPIEXEC, "-n", 2]
    settings = {"LSAN_OPTIONS": "detect_leaks=0"}
    assert lines(harness.run([*command, "true"], settings)) == []
    assert "not permitted" in harness.run([*command, "--bind-to", "hwthread", "true"], settings).stderr


@pytest.mark.parametrize(
    ("line", "expected"),
    sampled(
        [
            ("-H node1,odd --map-by ppr:1:socket", "node1: c0-7 c8-15 odd: 0,3 1,4 2,5"),
            ("-H odd:1,node1:1 --map-by ppr:1:socket -n 4 --bind-to core", "odd: 0 1 2 node1: c0"),
            ("--rankfile windows", "* odd: 4"),
            ("--rankfile threads", "17"),
            ("--hostfile limited -n 5 --bind-to core", "node1: c0 node2: c0 node1: c1 node2: c1 c2"),
            ("--map-by seq:file=sequence --bind-to core", "node2: c0 node1: c0 node2: c1 c2"),
            ("-H node1,node1,node2 --map-by node --bind-to core", "node1: c0 node2: c0 node1: c1"),
            ("-N 2 --map-by socket", "c0-7 c8-15"),
            ("-n 2 --map-by core:PE=2", "c0-1 c2-3"),
            ("-n 2 --cpu-set 2-5 --map-by slot:PE=2", "c2-3 c4-5"),
            ("-n 3 --cpu-list 9,3,2 --bind-to cpu-list:ordered", "c9 c3 c2"),
            ("-n 2 --map-by socket --bind-to none", "* *"),
            ("-n 2 --map-by L3:pe=1", "c0 c4"),
            ("HYDRA_BINDING=socket OMPI_MCA_rmaps_base_n_pernode=3 -ppn 2 --bind-to core", "c0 c1"),
            ("I_MPI_PIN_DOMAIN=socket -n 2 --bind-to core", "c0 c1"),
            ("I_MPI_PIN_DOMAIN=[3,0xc0,F00] -n 4", "0-1 6-7 8-11 0-1"),
            ("I_MPI_PIN_DOMAIN=4:platform -n 2", "0-3 4-7"),
            ("I_MPI_PIN_DOMAIN=4:scatter -n 2", "0,4,8,12 1,5,9,13"),
            ("I_MPI_PIN_DOMAIN=core I_MPI_PIN_ORDER=range -hosts odd -n 4", "odd: 0 1 2 3"),
            ("I_MPI_PIN_PROCESSOR_LIST=4,-1 -n 2", "4 *"),
            ("I_MPI_PIN_PROCESSOR_LIST=allcores:map=scatter -n 4", "0 8 4 12"),
            ("I_MPI_PERHOST=allcores -hosts odd,node2 -n 7", "odd: 0 3 1 4 2 5 node2: *"),
            ("-binding 'domain=core;order=compact' -n 2", "c0 c1"),
        ],
        2,
    ),
)
def test_lines_that_have_only_a_manual_to_go_by(hosts, line, expected):
    assert hosts.map_of(line) == expected


def test_a_socket_with_few_allowed_cores_is_passed_over_once_it_is_full(hosts):
    assert hosts.map_of("-n 4 --map-by socket --bind-to core", allowed="7-11") == "7 8 9 10"


def test_a_scheduler_wins_over_the_variable_for_ranks_per_host(hosts):
    line = "LSB_JOBID=1 'LSB_MCPU_HOSTS=node1 2' I_MPI_PERHOST=4 --ssh ssh"
    assert len(hosts.places(line)) == 2
    assert len(hosts.places(f"I_MPI_JOB_RESPECT_PROCESS_PLACEMENT=off {line}")) == 4


def test_the_drawing_is_the_manuals(hosts):
    example = re.search(
        r"    \$ mpiexec (.*)\n((?:    .*\n)+)", (harness.ROOT / "docs/placement.md").read_text()
    )
    result = hosts.launch(example[1])
    assert (result.returncode, result.stdout, result.stderr) == (0, textwrap.dedent(example[2]), "")


def test_a_drawing_shows_shared_cores_and_fits_its_width(hosts):
    assert "rank 0/1   *   .   . |" in hosts.launch("--dry-run -n 4 -bind-to user:0,16,1,1+17 true").stdout
    rows = rows_of(hosts.launch("--dry-run -n 24 true", host="huge"))
    assert max(map(len, rows)) <= 100
    assert [int(word) for row in rows if " core " in row for word in row.split("core")[1].split()] == [
        *range(192)
    ]


def test_the_map_is_shown_before_the_job_and_needs_only_its_hosts(hosts):
    assert rows_of(hosts.launch("--display-map -H odd:2,nowhere -n 1 echo a : -n 1 true")) == [
        "odd: 2 ranks; 3 sockets, 3 NUMA nodes, 6 cores, 6 CPUs",
        "  rank 0: CPUs 0-1,3 (sockets 0-1, cores 0-2), runs echo",
        "  rank 1: CPUs 2,4-5 (sockets 1-2, cores 3-5), runs true",
        "a",
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-n 1", ["0-3,16-19", "4-7,20-23", "8-11,24-27", "12-15,28-31"]),
        ("-n 2", ["0-31"] * 4),
        ("-n 2 --bind-to core", ["2,18", "3,19", "4,20", "5,21"]),
        ("--map-by ppr:1:socket", ["0-31"] * 4),
        ("-n 1 -bind-to user:3", ["0-31"] * 4),
    ],
)
def test_children_keep_off_the_cpus_of_their_parents(hosts, options, expected):
    result = hosts.launch(f"--report-bindings {options} {harness.program('launcher/spawner')}")
    assert result.returncode == 0, result.stderr
    assert (
        re.findall(r"mpiexec: rank \d of the spawned \S+ on login has CPUs (\S+)", result.stderr) == expected
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--gpu-bind closest -n 4", "3:PCI_BUS_ID 1:PCI_BUS_ID 2:PCI_BUS_ID 0:PCI_BUS_ID"),
        ("CUDA_VISIBLE_DEVICES=0,GPU-2a --gpu-bind closest -n 4", "GPU-2a: GPU-2a: 0: 0:"),
        ("-x CUDA_VISIBLE_DEVICES=2,0 --gpu-bind closest -n 2 --bind-to core", "2: 0:"),
        ("-gpus-per-proc 2 -n 2", "0,1:PCI_BUS_ID 2,3:PCI_BUS_ID"),
    ],
)
def test_gpus(hosts, gpu_host, options, expected):
    result = hosts.launch(
        f"{options} -l sh -c 'echo $CUDA_VISIBLE_DEVICES:$CUDA_DEVICE_ORDER'", host=gpu_host
    )
    assert [line.split()[1] for line in lines(result)] == expected.split()
    shown = re.findall(r"GPUs? (\S+)", hosts.launch(f"{options} --dry-run true", host=gpu_host).stdout)
    assert shown == [word.partition(":")[0] for word in expected.split()]


@pytest.mark.parametrize(
    ("line", "text"),
    sampled(
        [
            ("--map-by ppr:2:socket -n 5", "2 for each socket makes 4 ranks, which is fewer than the 5"),
            ("--nolocal", "may not run on this host, and there is no other"),
            ("--nooversubscribe -H node1:2 -n 3", "the hosts may get 2 ranks"),
            ("--hostfile limited -n 6", "the hosts may get 5 ranks"),
            ("-bind-to user:40", "the job may use the CPUs 0-31, so it cannot have 40"),
            ("--rankfile beyond", "16 cores on 2 sockets, numbered from 0, so it cannot have 2:0"),
            ("--dry-run --cpu-set 16", "cannot place the ranks on login: the job may use 16 cores"),
            ("--rankfile gap", "gap: rank 1 has no line"),
            ("--rankfile twice", "twice: line 2: rank 0 has a line already"),
            ("--rankfile bare", "bare: line 1: write rank N=HOST slot=CORES"),
            ("--rankfile threads -n 2", "the rank file has no line for rank 1"),
            ("-rankmap 0,1", "rank 1 is to run on host 1"),
            ("CUDA_VISIBLE_DEVICES= --gpu-bind closest", "the job may use 0 here"),
        ],
        2,
    ),
)
def test_maps_that_cannot_be(hosts, line, text):
    result = hosts.launch(f"{line} echo started")
    assert text in complaint(result, 2)
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("--map-by socket:PE=0", "write PE=N"),
        ("--map-by socket:wide", '"wide" is none of PE=N'),
        ("--map-by slot:4", '"4" is none of PE=N'),
        ("--map-by s", '"s" is none of'),
        ("--map-by ppr:1:socket,2:node", "several patterns"),
        ("--map-by rankfile", "needs the file"),
        ("--map-by dist:span", "use --bind-to numa"),
        ("-bind-to gpu1", "--gpu-bind closest"),
        ("-bind-to user:0,,1", "write each rank's CPUs"),
        ("--cpu-set 3-1", "needs numbers of cores"),
        ("-rankmap (vector,(0,2))", "write the positions of hosts"),
        ("-membind interleave:0", "numactl"),
        ("--mca rmaps_base_mapping_policy wide", '--mca rmaps_base_mapping_policy: "wide"'),
        ("-genv I_MPI_PIN_DOMAIN [", "hexadecimal masks"),
        ("-genv I_MPI_PIN_DOMAIN wide", 'I_MPI_PIN_DOMAIN: "wide" is none of'),
        ("-genv I_MPI_PIN_PROCESSOR_LIST 1,", "needs numbers of CPUs"),
        ("-genv I_MPI_PIN_PROCESSOR_LIST all:shift=2", "write the CPUs out"),
        ("-genv I_MPI_OFFLOAD_DEVICES 0", "--gpu-bind closest"),
    ],
)
def test_mistakes(words, text):
    assert text in complaint(mpiexec(*words.split(), "true"), 2)


def test_a_host_that_is_lost_before_it_reports_its_topology(hosts):
    message = complaint(hosts.launch("-H node1,nowhere --map-by ppr:1:socket echo started"), 1)
    assert message.startswith("nowhere is lost: ")
    assert "no such host" in message


@pytest.mark.parametrize(
    ("options", "number", "status"),
    [
        ([], signal.SIGINT, 130),
        ([], signal.SIGTERM, 143),
        pytest.param(["--timeout=1"], 0, 124, marks=pytest.mark.long),
    ],
)
def test_a_job_can_be_ended_while_it_waits_for_a_topology(hosts, options, number, status):
    hosts.write("/run/rig/silent", "#!/bin/sh\ntouch /run/rig/asked\nexec cat > /dev/null\n")
    command = [
        harness.MPIEXEC,
        *options,
        "--ssh",
        "/run/rig/silent",
        "-H",
        "node1",
        "--npersocket",
        1,
        "true",
    ]
    with hosts.start(command) as job:
        hosts.shell("until rm /run/rig/asked; do sleep 0.01; done")
        os.kill(child_of(job), number)
        assert job.wait(30) == status
