"""Starting under Slurm, MPICH's Hydra and Open MPI's mpirun."""

import re
import subprocess

import harness
import pytest

SCENARIO = harness.program("network/scenario")
CASUALTY = harness.program("network/casualty")
TRAFFIC = harness.program("network/traffic")

# After any program's abort, one of mpirun's daemons may hang and keep a pipe open.
THROUGH_FILES = 'cd $(mktemp -dp /run); "$@" >out 2>errors; status=$?; cat out; cat errors >&2; exit $status'


@pytest.fixture(scope="module")
def slurm(cluster):
    cluster.start_slurm()


@pytest.fixture(params=["pmi2", "pmix", "hydra", "mpirun"])
def launch(request, cluster):
    """Runs a command with two ranks on each of the first hosts."""

    def words(ranks):
        hosts = cluster.hosts[: -(-ranks // 2)]
        slots = ",".join(f"{host}:2" for host in hosts)
        if request.param == "hydra":
            hydra = harness.need_conda("mpich") / "bin/mpiexec"
            return [hydra, "-launcher-exec", "/run/rig/bin/ssh", "-iface", "eth0", "-hosts", slots]
        if request.param == "mpirun":
            return [
                harness.need_conda("openmpi") / "bin/mpirun",
                "--allow-run-as-root",
                "--bind-to",
                "none",
                "--host",
                slots,
            ]
        request.getfixturevalue("slurm")
        return ["srun", f"--mpi={request.param}", "-N", len(hosts), "--distribution=cyclic"]

    def run(ranks, *command):
        result = cluster.run(
            ["sh", "-c", THROUGH_FILES, "-", *words(ranks), "-n", ranks, *command], timeout=60
        )
        # mpirun prints this when its own ssh starts quickly.
        result.stderr = re.sub(r".*plm:ssh: Warning: setpgid.*\n", "", result.stderr)
        return result

    return run


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_ranks_share_memory_within_a_host_and_use_tcp_between(launch, ranks):
    harness.assert_passed(launch(ranks, TRAFFIC), ranks)


def test_a_program_that_a_rank_starts_is_a_job_of_its_own(launch):
    harness.assert_passed(launch(2, SCENARIO, "child"), 2)


def test_spawning(launch):
    harness.assert_passed(launch(3, harness.program("dynamic/spawn")), 3)


def test_children_go_to_another_host_of_the_allocation(cluster, slurm):
    srun = ["srun", "--mpi=pmi2", "-N", 2, "-n", 2, "-w", "node1,node2"]
    result = cluster.run([*srun, harness.program("dynamic/scenario"), "spawn_on_host", "node2"])
    harness.assert_passed(result, 2)
    assert "node2" in result.stdout.splitlines()


def test_a_session_can_be_opened_again(launch):
    harness.assert_passed(launch(3, harness.program("network/reopen")), 3)


def test_abort_ends_the_job(launch):
    result = launch(3, SCENARIO, "abort")
    assert result.returncode != 0
    assert "MPI_Abort" in result.stderr


@pytest.mark.parametrize("victim", [1, 4], ids=["same host", "another host"])
def test_ranks_whose_settings_differ_are_named(launch, victim):
    setting = "DUNLIN_TRANSPORTS=tcp" if victim == 1 else "DUNLIN_CHECK=on"
    script = f'[ "$PMI_RANK$PMIX_RANK" = {victim} ] && export {setting}; exec "$0" greet'
    result = launch(5 if victim == 4 else 2, "sh", "-c", script, SCENARIO)
    assert result.returncode != 0
    assert f"differs in {setting.partition('=')[0]}" in result.stderr


def srun_together(cluster, commands):
    """Runs each with ranks 0 and 1 on node1, 2 and 3 on node2, and 4 on node3, all in one allocation."""
    srun = "srun --overlap --mem=0 --mpi=pmi2 -N3 -n5 -m plane=2"
    lines = [
        f"({srun} {command} >{index} 2>&1; echo status $? >>{index}) &"
        for index, command in enumerate(commands)
    ]
    folder = cluster.shell("mktemp -dp /run").strip()
    result = cluster.run(
        ["salloc", "-Q", "-N3", "--exclusive", "sh", "-c", "\n".join([*lines, "wait"])],
        env={"DUNLIN_LINK_TIMEOUT": "3"},
        cwd=folder,
    )
    assert result.returncode == 0, result
    return [cluster.read(f"{folder}/{index}") for index in range(len(commands))]


def test_a_death_ends_a_step_although_slurm_lets_it_go_on(cluster, slurm):
    """The victim has a neighbour, is the first of its host, or is alone there. Errors return."""
    cases = [(state, victim) for state in ("waiting", "testing", "finalizing") for victim in (3, 2, 4)]
    cases += [("connected", 4), ("forking", 3)]
    outputs = srun_together(cluster, [f"{CASUALTY} {state} {victim}" for state, victim in cases])
    for (state, victim), output in zip(cases, outputs):
        assert re.search(rf"rank {victim} on node\d (is lost|cannot be reached)", output), (state, output)
        assert "status 0" not in output


def test_a_death_before_the_job_has_started_ends_the_step(cluster, slurm):
    early = "sh -c '[ $PMI_RANK = {} ] && {}; exec $0 greet' " + str(SCENARIO)
    commands = [early.format(3, "exit 1"), early.format(4, "exit 1"), early.format(4, "sleep 9")]
    neighbour, alone, late = srun_together(cluster, commands)
    assert "1 of the 2 tasks on node2 ended before all had joined" in neighbour
    assert "its tasks ended before all had joined" in alone
    assert "status 0" not in neighbour + alone
    assert late.count("passed on rank") == 5 and "status 0" in late, late


def test_a_step_may_be_stopped_while_it_starts(cluster, slurm):
    script = '[ $PMI_RANK = 1 ] && echo $SLURM_JOB_ID.$SLURM_STEP_ID && read -r line; exec "$0" greet'
    srun = ["srun", "--mpi=pmi2", "--input=1", "-N2", "-n2", "sh", "-c", script, SCENARIO]
    job = cluster.start(srun, env={"DUNLIN_LINK_TIMEOUT": "3"})
    step = job.stdout.readline().strip()
    cluster.shell(f"scancel -s STOP {step}; sleep 4; scancel -s CONT {step}")
    output, errors = job.communicate("\n", timeout=60)
    assert (job.returncode, output.count("passed on rank")) == (0, 2), errors


def test_a_rank_that_has_closed_its_session_and_exited_is_no_casualty(cluster, slurm):
    for output in srun_together(cluster, [f"{CASUALTY} leaving {rank}" for rank in (2, 3, 4)]):
        assert output == "status 0\n"


def test_ranks_that_cannot_pass_memory_are_different_hosts(cluster):
    """Each is in a container with its own network, whatever the launcher believes."""
    hydra = harness.need_conda("mpich") / "bin/mpiexec"
    enter = 'exec nsenter -t $(cat /run/rig/pids/node$((PMI_RANK % 2 + 1))) -n -u "$0"'
    harness.assert_passed(cluster.run([hydra, "-n", 4, "sh", "-c", enter, TRAFFIC]), 4)


def test_srun_without_pmi_fails_and_says_what_to_do(cluster, slurm):
    result = cluster.run(["srun", "--mpi=none", "-n", 2, SCENARIO, "greet"])
    assert (result.returncode != 0, result.stdout) == (True, "")
    assert "use srun --mpi=pmi2" in result.stderr


@pytest.mark.parametrize("words", [["srun", "--mpi=none", "-n", 1], ["salloc", "--quiet", "-n", 4]])
def test_a_single_task_of_slurm_is_a_job_of_one_rank(cluster, slurm, words):
    harness.assert_passed(cluster.run([*words, SCENARIO, "alone"]), 1)


def test_a_wrapper_that_closes_the_descriptor_is_reported(cluster):
    hydra = harness.need_conda("mpich") / "bin/mpiexec"
    result = cluster.run([hydra, "-n", 2, "bash", "-c", 'eval "exec $PMI_FD>&-"; "$0" greet', SCENARIO])
    assert result.returncode != 0
    assert "PMI_FD was closed" in result.stderr


def test_the_declarations_of_pmix_agree_with_its_header(tmp_path):
    harness.need_program("pkg-config")
    flags = harness.run(["pkg-config", "--cflags", "--libs", "pmix"])
    harness.need(flags.returncode == 0, "pmix.h")
    facts = [
        "X_SCOPE_GLOBAL == PMIX_GLOBAL && X_RANK_WILDCARD == PMIX_RANK_WILDCARD",
        *(f"X_TYPE_{name} == PMIX_{name}" for name in ("BOOL", "STRING", "UINT32")),
        *(f"!strcmp(X_KEY_{name}, PMIX_{name})" for name in ("JOB_SIZE", "COLLECT_DATA")),
        "!strcmp(X_KEY_UNIVERSE_SIZE, PMIX_UNIV_SIZE) && !strcmp(X_KEY_APP_NUMBER, PMIX_APPNUM)",
    ]
    for ours, theirs, last, their_last in [
        ("process", "proc", "rank", "rank"),
        ("value", "value", "flag", "data"),
        ("info", "info", "value", "value"),
    ]:
        facts.append(f"sizeof(struct x_{ours}) == sizeof(pmix_{theirs}_t)")
        facts.append(f"offsetof(struct x_{ours}, {last}) == offsetof(pmix_{theirs}_t, {their_last})")
    includes = f'#include <assert.h>\n#include <pmix.h>\n#include "{harness.ROOT}/src/boot/pmix_abi.h"\n'
    source = includes + "int main(void) {" + "".join(f"assert({fact});\n" for fact in facts) + "}"
    command = ["cc", "-D_GNU_SOURCE", "-xc", "-", "-o", tmp_path / "check", *flags.stdout.split()]
    subprocess.run(command, input=source, text=True, check=True)
    subprocess.run([tmp_path / "check"], check=True)
