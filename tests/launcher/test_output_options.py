"""The options for input and output, which do what they do in the launchers that they come from."""

import hashlib
import os
import random
import re
import resource
import shlex

import harness
import pytest
import rigs
from launching import HOST, complaint, lines, mpiexec, read_until, running, wait_until

TALK = ["sh", "-c", "echo out ${OMPI_COMM_WORLD_RANK-$PMI_RANK}; echo error >&2"]
OUTPUT, ERROR = "out 0\n", "error\n"
ONE_FOLDER = {"rank.0/stdout": OUTPUT, "rank.0/stderr": ERROR}


def labelled(label):
    return label.replace("STREAM", "stdout") + OUTPUT, label.replace("STREAM", "stderr") + ERROR, {}


def within(folder):
    return {f"{folder}/{name}": text for name, text in ONE_FOLDER.items()}


# For each launcher and its options: the output, the errors and the files of one rank.
CASES = {
    ("openmpi4", "--tag-output"): labelled("[1,0]<STREAM>:"),
    ("openmpi4", "--mca orte_tag_output 1"): labelled("[1,0]<STREAM>:"),
    ("openmpi4", "--timestamp-output"): labelled("DATE<STREAM>:"),
    ("openmpi4", "--timestamp-output --tag-output"): labelled("DATE[1,0]<STREAM>:"),
    ("openmpi4", "--output-filename a/%r"): (OUTPUT, ERROR, within("a/%r/1")),
    ("openmpi4", "--output-filename a:nojobid,nocopy"): ("", "", within("a")),
    ("openmpi5", "--output tag,timestamp"): labelled("[DATE][1,0]<STREAM>: "),
    ("openmpi5", "--output rank"): labelled("[0]<STREAM>: "),
    ("openmpi5", "--output tag-detailed"): labelled("[1,0][HOST:PID]<STREAM>: "),
    ("openmpi5", "--output tag-fullname"): labelled("[prterun-HOST-PID@1,0]<STREAM>: "),
    ("openmpi5", "--output merge-stderr-to-stdout"): (OUTPUT + ERROR, "", {}),
    ("openmpi5", "--output dir=a:nocopy"): ("", "", within("a/prterun-HOST-PID@1")),
    ("openmpi5", "--output-directory a"): (OUTPUT, ERROR, within("a/prterun-HOST-PID@1")),
    ("openmpi5", "--output file=d/a"): (
        OUTPUT,
        ERROR,
        {"d/a.prterun-HOST-PID@1.0.out": OUTPUT, "d/a.prterun-HOST-PID@1.0.err": ERROR},
    ),
    ("mpich", "-prepend-pattern '%r %g %p %h %% '"): labelled("0 0 0 HOST % "),
    ("mpich", "-l -outfile-pattern o.%r.%h"): ("", "[0] " + ERROR, {"o.0.HOST": "[0] " + OUTPUT}),
    ("mpich", "-errfile-pattern e.%r"): (OUTPUT, "", {"e.0": ERROR}),
    ("impi", "-outfile-pattern o -errfile-pattern e"): ("", "", {"o": OUTPUT, "e": ERROR}),
    ("impi", "-prepend-timestamp"): labelled("NUMERIC : "),
}


def plain(text):
    text = re.sub(r"\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}", "DATE", text)
    text = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "NUMERIC", text)
    text = re.sub(rf"\b({re.escape(HOST)}|{re.escape(HOST.split('.')[0])})\b", "HOST", text)
    return re.sub(r"(?<=HOST[-:])[1-9]\d*", "PID", text)


def files_in(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {plain(str(path.relative_to(folder))): plain(path.read_text()) for path in paths}


def outcome(command, options, folder, env=None):
    result = harness.run([command, *shlex.split(options), "-n", 1, *TALK], cwd=folder, env=env)
    assert result.returncode == 0, result.stderr
    return plain(result.stdout), plain(result.stderr), files_in(folder)


@pytest.mark.parametrize(("launcher", "options"), CASES)
def test_labels_and_files(tmp_path, launcher, options):
    assert outcome(harness.MPIEXEC, options, tmp_path) == CASES[launcher, options]


@pytest.mark.long
@pytest.mark.parametrize(("launcher", "options"), CASES)
def test_the_real_launchers_agree(tmp_path, launcher, options):
    env = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    if launcher == "openmpi4":
        command = harness.need_program("mpirun.openmpi")
    else:
        command = harness.need_conda(launcher.removesuffix("5")) / "bin/mpiexec"
    output, errors, files = outcome(command, options, tmp_path, env)
    expected = CASES[launcher, options]
    # Open MPI 5 fails to write a second file to a folder, and the order of two merged streams is open.
    if "PMIX_ERR_EXISTS" in errors:
        assert files and files.items() <= expected[2].items()
    else:
        assert (sorted(output.splitlines()), errors, files) == (
            sorted(expected[0].splitlines()),
            *expected[1:],
        )


def test_merged_streams_keep_their_order_and_leave_mpiexecs_own_apart(tmp_path):
    script = "echo a; echo b >&2; echo c; exit 3"
    result = mpiexec("--merge-stderr-to-stdout", "--output-filename", "o", "sh", "-c", script, cwd=tmp_path)
    assert complaint(result, 3).endswith("exited with status 3")
    assert (result.stdout, files_in(tmp_path)) == ("a\nb\nc\n", {"o/1/rank.0/stdout": "a\nb\nc\n"})


def test_tags_tell_the_streams_apart_in_one_log():
    command = ["sh", "-c", '"$@" 2>&1', "-", harness.MPIEXEC, "--tag-output", *TALK]
    assert lines(harness.run(command)) == ["[1,0]<stderr>:error", "[1,0]<stdout>:out 0"]


def test_ranks_that_share_a_file_keep_their_lines_apart(tmp_path):
    (tmp_path / "all").write_text("from an earlier run\n")
    script = "for n in $(seq 50); do printf $PMI_RANK; printf $PMI_RANK; echo; done"
    assert lines(mpiexec("-n", 4, "-outfile-pattern", "all", "sh", "-c", script, cwd=tmp_path)) == []
    assert sorted((tmp_path / "all").read_text().split()) == sorted(["00", "11", "22", "33"] * 50)


def test_a_spawned_job_has_a_folder_of_its_own(tmp_path):
    assert (
        lines(mpiexec("--output-filename", "o:nocopy", harness.program("launcher/spawner"), cwd=tmp_path))
        == []
    )
    assert files_in(tmp_path)["o/2/rank.3/stdout"] == "3 HOST\n"


@pytest.mark.parametrize("ranks", [80, pytest.param(2100, marks=pytest.mark.long)])
def test_files_outnumber_the_descriptors_that_mpiexec_keeps_for_them(tmp_path, ranks):
    limit = ranks * 4 + 200
    script = "echo a; echo b >&2; cat; echo $PMI_RANK; echo c >&2"
    words = ["-n", ranks, "-s", "all", "--output-filename", "o:nojobid,nocopy", "sh", "-c", script]
    with running(
        *words, cwd=tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    ) as job:
        wait_until(lambda: len(list(tmp_path.glob("o/*/std*"))) == 2 * ranks)
        assert len(os.listdir(f"/proc/{job.pid}/fd")) < 2 * ranks
        assert (job.communicate(timeout=60), job.returncode) == ((b"", b""), 0)
    width = len(str(ranks))
    expected = {f"o/rank.{rank:0{width}}/stdout": f"a\n{rank}\n" for rank in range(ranks)}
    assert files_in(tmp_path) == expected | {name[:-3] + "err": "b\nc\n" for name in expected}


def test_a_folder_that_cannot_be_made_stops_the_job_before_it_starts(tmp_path):
    (tmp_path / "file").touch()
    result = mpiexec("--output-filename", "file/o", "touch", "started", cwd=tmp_path)
    assert complaint(result, 1) == "cannot make the folder file/o for the job's output: Not a directory"
    assert not (tmp_path / "started").exists()


def test_what_a_file_cannot_take_is_shown_and_fails_the_job(tmp_path):
    (tmp_path / "o.0").symlink_to("/dev/full")
    result = mpiexec("-outfile-pattern", "o.%r", "echo", "kept", cwd=tmp_path)
    assert complaint(result, 1) == "cannot write the job's output to o.0: No space left on device"
    assert result.stdout == "kept\n"


def test_a_disk_that_fills_up_ends_the_job(tmp_path):
    rigs.need_namespaces()
    script = 'mount -t tmpfs -o size=64k none "$0"; exec "$@" >/dev/null'
    words = [harness.MPIEXEC, "-n", 2, "-outfile-pattern", tmp_path / "%r", "yes"]
    assert "No space left" in complaint(
        harness.run(["unshare", "-m", "sh", "-ec", script, tmp_path, *words]), 1
    )


@pytest.mark.parametrize(
    ("options", "readers"),
    [("--stdin 2", {2}), ("--stdin none", set()), ("--stdin all", {0, 1, 2, 3}), ("-s 0,2-3", {0, 2, 3})],
)
def test_who_reads_the_input(options, readers):
    data = random.Random(harness.SEED).randbytes(300_000).hex()
    sums = [hashlib.md5(data.encode() if rank in readers else b"").hexdigest() for rank in range(4)]
    result = mpiexec(*options.split(), "-l", "-n", 4, "md5sum", stdin=data)
    assert lines(result) == [f"[{rank}] {text}  -" for rank, text in enumerate(sums)]


def test_a_rank_that_reads_late_holds_nobody_up(tmp_path):
    late = ["sh", "-c", "until [ -e done ]; do sleep 0.01; done; wc -c"]
    result = mpiexec(
        "-s", "all", "sh", "-c", "wc -c; touch done", ":", *late, stdin="x" * 2_000_000, cwd=tmp_path
    )
    assert lines(result) == ["2000000"] * 2


@pytest.mark.long
def test_the_backlog_of_input_is_limited(tmp_path):
    late = ["sh", "-c", "until [ -e go ]; do sleep 0.01; done; wc -c"]
    with open(tmp_path / "input", "w+b") as source:
        source.truncate(400_000_000)
        with running("-s", "all", "wc", "-c", ":", *late, stdin=source, cwd=tmp_path) as job:
            assert b"256 MiB behind" in read_until(job.stderr, b"\n")
            (tmp_path / "go").touch()
            assert job.communicate(timeout=60)[0] == b"400000000\n" * 2


@pytest.mark.long
@pytest.mark.parametrize(("ranks", "readers"), [("3", {3}), ("all", {0, 1, 2, 3, 4}), ("1-2", {1, 2})])
def test_input_and_files_on_several_hosts(cluster, tmp_path, ranks, readers):
    words = ["-s", ranks, "-outfile-pattern", tmp_path / "%r.%p.%h", "wc", "-c"]
    assert lines(cluster.mpiexec(5, *words, stdin="x" * 3_000_000)) == []
    names = {rank: f"{rank}.{rank // 2}.node{rank // 2 + 1}" for rank in range(5)}
    assert files_in(tmp_path) == {name: f"{3_000_000 * (rank in readers)}\n" for rank, name in names.items()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--stdin 2 -n 2", "rank 2 is to get standard input, but the last rank is 1"),
        ("-s 3-1", "needs a rank, a list such as"),
        ("-s 1,", "needs a rank, a list such as"),
        ("-prepend-pattern %x", "but not %x"),
        ("-outfile-pattern=", "needs a name"),
        ("--output dir", "needs a name"),
        ("--output colour", 'does not know "colour"'),
        ("--output-filename a:fast", 'does not know "fast"'),
        ("--output xml", "use --tag-output"),
        ("--mca ess_base_stream_buffering 1", "stdbuf -oL"),
        ("--grace-period soon", "needs a number of seconds"),
        ("--forward-signals KILL", "cannot pass on signal 9"),
    ],
)
def test_mistakes(options, message):
    assert message in complaint(mpiexec(*options.split(), "true"), 2)
