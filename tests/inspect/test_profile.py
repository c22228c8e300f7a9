"""mpiexec --profile and --trace."""

import json
import os
import re

import harness
import rigs
from launching import HOST, complaint, mpiexec

TIMED = harness.program("inspect/timed")


def counts_in(profile):
    return {name: int(count) for name, count in re.findall(r"^  (MPI_\w+) +(\d+) ", profile, re.MULTILINE)}


def events_in(path, phase="X"):
    return [event for event in json.loads(path.read_text("utf-8"))["traceEvents"] if event["ph"] == phase]


def test_the_profile_counts_calls_and_names_the_straggler():
    result = mpiexec("-n", 3, "--profile", TIMED, "straggle")
    assert (result.returncode, result.stdout) == (0, "")
    heading, calls, ranks, pairs = result.stderr.split("\n\n")
    assert re.fullmatch(
        r"mpiexec: profile of 3 ranks over [\d.]+ s: [\d.]+% of the time in MPI, [\d.]+% waiting", heading
    )
    expected = {"MPI_Send": 5, "MPI_Recv": 3, "MPI_Barrier": 3, "MPI_Waitany": 1, "MPI_Finalize": 3}
    assert expected.items() <= counts_in(calls).items()
    rows = [line.split() for line in ranks.splitlines()[1:]]
    assert [row[0] for row in rows] == ["0", "1", "2"]
    assert float(rows[2][1]) >= 0.2
    assert re.search(r"^  rank 0 waited [\d.]+ s for rank 2$", pairs, re.MULTILINE)


def test_a_large_job_fits_a_screen():
    profile = mpiexec("-n", 20, "--profile", TIMED, "straggle").stderr
    assert "... 4 more, between these in their time outside MPI" in profile
    assert len(profile.splitlines()) < 50


def test_the_trace_is_json_whatever_the_names(tmp_path):
    name = os.fsdecode(b'"a\\\n\x01 \xc3\xa9\xf0\x9f\x90\xa6 \xff\xed\xa0\x80\xc3')
    result = mpiexec("-n", 2, "--trace", tmp_path / "t", TIMED, "straggle", name)
    assert (result.returncode, result.stderr) == (0, "")
    waits = [event for event in events_in(tmp_path / "t") if event["pid"] == 0 and len(event["args"]) > 1]
    names = {event["args"]["communicator"] for event in waits}
    assert '"a\\\n\x01 é\U0001f426 ' + "\ufffd" * 5 in names
    assert {event["args"].get("waited for rank") for event in waits} == {1}
    tracks = {event["args"].get("name") for event in events_in(tmp_path / "t", "M")}
    assert tracks == {f"rank 0 on {HOST}", f"rank 1 on {HOST}", None}


def test_polls_are_merged_and_no_call_is_lost(tmp_path):
    result = mpiexec("--trace", tmp_path / "t", "--profile", TIMED, "poll")
    assert {"MPI_Iprobe": 2000, "MPI_Send": 3000}.items() <= counts_in(result.stderr).items()
    events = events_in(tmp_path / "t")
    polls = [event["args"]["calls"] for event in events if event["name"] == "MPI_Iprobe"]
    assert sum(polls) == 2000 > len(polls)
    assert sum(event["name"] == "MPI_Send" for event in events) == 3000


def test_a_failed_job_keeps_what_it_had_gathered(tmp_path):
    result = mpiexec("-n", 2, "--profile", "--trace", tmp_path / "t", TIMED, "fail")
    assert result.returncode == 7
    assert {"MPI_Barrier": 2, "MPI_Recv": 1}.items() <= counts_in(result.stderr).items()
    assert result.stderr.endswith("called MPI_Abort with code 7\n")
    (last,) = [event for event in events_in(tmp_path / "t") if event["name"] == "MPI_Recv"]
    assert last["args"] == {"calls": 1, "waited for rank": 1, "communicator": "solver", "unfinished": True}


def test_across_hosts(tmp_path):
    with rigs.Cluster() as cluster:
        result = cluster.mpiexec(4, "--profile", "--trace", tmp_path / "t", TIMED, "straggle")
    assert counts_in(result.stderr)["MPI_Barrier"] == 4
    assert "rank 3 on node2" in {event["args"].get("name") for event in events_in(tmp_path / "t", "M")}
    barriers = [event for event in events_in(tmp_path / "t") if event["name"] == "MPI_Barrier"]
    assert (
        max(event["ts"] for event in barriers) <= min(event["ts"] + event["dur"] for event in barriers) + 5000
    )


def test_what_goes_wrong_is_said(tmp_path):
    assert complaint(mpiexec("--trace", tmp_path, "true"), 2).endswith("Is a directory")
    assert complaint(mpiexec("--trace", "/dev/full", TIMED, "poll"), 1).endswith("No space left on device")
    assert complaint(mpiexec("--profile", "true"), 0).startswith("no rank reported")
