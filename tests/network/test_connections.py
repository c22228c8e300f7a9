"""How connections between two jobs begin and end, over TCP and over pipes in shared memory."""

import harness
import pytest
import rigs

pytestmark = pytest.mark.sanitize


def play(scenario, rounds, transports, wrap=list, encrypt=""):
    command = wrap([harness.program("network/two_jobs"), scenario, rounds])
    result = harness.run(command, env={"DUNLIN_TRANSPORTS": transports, "DUNLIN_ENCRYPT": encrypt})
    assert (result.returncode, result.stdout, result.stderr) == (0, "", ""), f"TEST_SEED={harness.SEED}"


@pytest.mark.parametrize("transports", ["tcp", "shm"])
@pytest.mark.parametrize(
    ("scenario", "rounds"), [("cross", 1000), ("visit", 2000), ("come-and-go", 3000), ("die", 1), ("exit", 1)]
)
def test_two_jobs(scenario, rounds, transports):
    play(scenario, rounds, transports)


@pytest.mark.parametrize(
    ("scenario", "rounds"), [("cross", 20), ("visit", 10), ("come-and-go", 300), ("die", 1), ("exit", 1)]
)
def test_two_jobs_with_encryption(scenario, rounds):
    play(scenario, rounds, "tcp", encrypt="on")


def test_only_the_true_card_gets_in():
    play("forge", 1, "tcp")


def test_the_keyed_hash_is_siphash():
    play("hash", 1, "shm")


def test_a_stop_does_not_use_up_a_time_limit():
    play("stop", 1, "shm")


def test_jobs_on_one_host_need_no_interface():
    play("cross", 3, "", lambda command: rigs.isolated(command, loopback=False))
