"""mpiexec --check."""

import re
from pathlib import Path

import harness
import pytest
from launching import mpiexec

SOURCE = Path(__file__).with_name("mistakes.c")
BUFFERED = "works only because its message is buffered; a longer one would deadlock"
each_transport = pytest.mark.parametrize("transport", ["shm", "tcp"])


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("check") / "mistakes"
    harness.output_of([harness.MPICC, "-g", "-I", harness.ROOT / "tests/support", SOURCE, "-o", path])
    return path


def at(comment):
    lines = SOURCE.read_text().splitlines()
    return f"at mistakes.c:{next(number for number, line in enumerate(lines, 1) if comment in line)}"


def check(program, ranks, name, status, transport="shm"):
    result = mpiexec("-n", ranks, "--check", program, name, env={"DUNLIN_TRANSPORTS": transport})
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    return [line.strip() for line in result.stderr.splitlines()]


@each_transport
def test_a_correct_program_raises_no_alarm(program, transport):
    assert check(program, 3, "behave", 0, transport) == ["mpiexec: the check found 0 errors and 0 warnings"]


@each_transport
def test_types_that_differ(program, transport):
    receive, send = "MPI_Recv " + at("transfer's receive"), "MPI_Send " + at("transfer's send")
    envelope = "bytes from rank 0 to rank 1 with tag 5 on MPI_COMM_WORLD"
    assert check(program, 2, "mistype", 1, transport) == [
        "mpiexec: the check found 3 errors and 0 warnings",
        f"error: {receive} receives MPI_DOUBLE where {send} sent MPI_INT",
        f"once, in rank 1: byte 4 of 20 {envelope}",
        f"error: {receive} receives MPI_FLOAT where {send} sent MPI_INT",
        f"2 times, in rank 1; for example byte 0 of 8 {envelope}",
        f"error: {receive} receives MPI_LONG where {send} sent MPI_DOUBLE",
        f"once, in rank 1: byte 4 of 36 {envelope}",
    ]


def test_types_in_every_kind_of_call(program):
    assert [re.sub(r" at \S+", "", line) for line in check(program, 2, "ways", 1)[1::2]] == [
        "error: MPI_Mrecv receives MPI_INT where MPI_Issend sent MPI_CHAR",
        "error: MPI_Sendrecv_replace receives MPI_DOUBLE where MPI_Sendrecv_replace sent MPI_LONG",
        "error: MPI_Sendrecv_replace receives MPI_LONG where MPI_Sendrecv_replace sent MPI_DOUBLE",
        "error: MPI_Start receives MPI_FLOAT where MPI_Start sent MPI_SHORT",
    ]


@each_transport
@pytest.mark.parametrize(
    ("name", "ranks", "comment"),
    [("ring", 1, "ring's send"), ("ring", 4, "ring's send"), ("barrier", 3, "transfer's send")],
)
def test_reliance_on_buffering(program, transport, name, ranks, comment):
    assert check(program, ranks, name, 0, transport)[:2] == [
        "mpiexec: the check found 0 errors and 1 warning",
        f"warning: MPI_Send {at(comment)} {BUFFERED}",
    ]


def test_a_buffer_that_changes_in_flight(program):
    assert check(program, 2, "change", 1)[1:] == [
        f"error: MPI_Isend {at('changed send')} had its buffer changed before the send was completed",
        "once, in rank 1: 4004 bytes from rank 1 to rank 0 with tag 0 on MPI_COMM_WORLD",
    ]


def test_a_blocking_send_from_the_buffer_of_a_pending_receive(program):
    assert check(program, 2, "share", 0)[1:] == [
        f"warning: MPI_Ssend {at('shared send')} shares its buffer with a pending receive or another thread, "
        "which wrote to it during the call",
        "once, in rank 1: 4 bytes from rank 1 to rank 0 with tag 0 on MPI_COMM_WORLD",
    ]


def test_what_is_left_at_the_end(program):
    result = mpiexec("-n", 4, "--check", program, "leak", env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert [line.strip() for line in result.stderr.splitlines()] == [
        "mpiexec: the check found 0 errors and 5 warnings",
        f"warning: a communicator from MPI_Comm_dup {at('leaked communicator')} was never freed",
        "8 times, in ranks 0-3",
        f"warning: a datatype from MPI_Type_contiguous {at('leaked datatype')} was never freed",
        "3 times, in ranks 0, 2-3",
        f"warning: a message from MPI_Isend {at('lost send')} was never received",
        "once, in rank 1: 8 bytes from rank 0 to rank 1 with tag 9 on MPI_COMM_WORLD",
        f"warning: a request from MPI_Irecv {at('leaked receive')} was never completed",
        "once, in rank 0",
        f"warning: a window from MPI_Win_create {at('leaked window')} was never freed",
        "4 times, in ranks 0-3",
    ]
    assert result.returncode == 0


def test_every_message_that_has_arrived_by_the_end_is_counted(program):
    assert check(program, 1, "lose", 0)[1:] == [
        f"warning: a message from MPI_Isend {at('long send to nobody')} was never received",
        "8 times, in rank 0; for example 4096 bytes from rank 0 to rank 0 with tag 0 on MPI_COMM_WORLD",
    ]


@pytest.mark.parametrize("name", ["p2p/requests", "p2p/protocols"])
def test_the_library_behaves_as_usual(name):
    harness.assert_passed(harness.mpiexec(2, harness.program(name), env={"DUNLIN_CHECK": "on"}), 2)


def test_without_mpiexec_a_rank_prints_what_it_finds(program):
    result = harness.run([program, "ring"], env={"DUNLIN_CHECK": "on"})
    assert re.fullmatch(
        rf"dunlin: rank 0 on \S+: warning: MPI_Send at \S+ {BUFFERED}; 4 bytes .*\n", result.stderr
    )
