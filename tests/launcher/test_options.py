"""The command line."""

import re

import harness
import pytest
from launching import HOST, RANK, complaint, lines, mpiexec


def echo(text):
    return ["sh", "-c", f"echo {text}"]


@pytest.mark.parametrize("option", [["-n", 3], ["-np", 3], ["--np", 3], ["--np=3"], ["-ppn", 3], ["-N", 3]])
def test_number_of_ranks(option):
    assert lines(mpiexec(*option, *echo("$PMI_RANK"))) == ["0", "1", "2"]


def test_mpirun_is_mpiexec_and_runs_one_rank_by_default():
    assert lines(harness.run([harness.MPIEXEC.with_name("mpirun"), *echo("$PMI_SIZE")])) == ["1"]


def test_options_that_other_launchers_need_are_accepted():
    options = (
        "--oversubscribe --allow-run-as-root --mca btl self,vader --map-by :OVERSUBSCRIBE --bind-to none"
    )
    assert lines(mpiexec(*options.split(), "-n", 2, "--", "echo", "-n", "--help")) == ["--help", "--help"]


def test_rank_variables():
    names = "$PMI_RANK $PMI_SIZE $MPI_LOCALRANKID $MPI_LOCALNRANKS $PMI_FD$PMIX_NAMESPACE"
    names += "".join(f" $OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"))
    result = mpiexec("-n", 2, *echo(names), env={"PMI_RANK": "5", "PMI_FD": "6", "PMIX_NAMESPACE": "outer"})
    assert lines(result) == ["0 2 0 2 220 0 2 0 2", "1 2 1 2 220 1 2 1 2"]


def test_sections_form_one_job():
    result = mpiexec("-usize", 9, "-n", 1, RANK, ":", "-n", 2, RANK, "describe")
    assert lines(result) == [f"{n}/3 host={HOST} local=3 app={min(n, 1)} universe=9" for n in range(3)]
    assert lines(mpiexec("-n", 1, RANK, "describe", env={"MPIEXEC_UNIVERSE_SIZE": "7"}))[0].endswith("=7")


@pytest.mark.parametrize(
    "options", ["-genv A 1 -genvlist A", "-genv A 1 -envlist A", "-envlist A -x A=1", "-env A 1 -envlist A"]
)
def test_a_list_of_variables_yields_to_an_option_that_sets_one(options):
    assert lines(mpiexec(*options.split(), "printenv", "A", env={"A": "inherited"})) == ["1"]


@pytest.mark.parametrize(
    ("option", "name"),
    [("-genv", "MPIEXEC_TIMEOUT"), ("-x", "I_MPI_JOB_TIMEOUT"), ("-env", "MPIEXEC_UNIVERSE_SIZE")],
)
def test_an_option_may_set_a_variable_of_mpiexecs(option, name):
    assert complaint(mpiexec(option, f"{name}=many", "true"), 2).startswith(f'{name} is "many"')


def test_variables_hold_for_one_section_or_all():
    show = echo("$PMI_RANK $A/$B/$C/$D")
    first = ["-env", "A", "a b", "-genv", "B", "b", "-x", "C=c=c", "-x", "D", "-x", "UNSET"]
    result = mpiexec(*first, *show, ":", "-env", "B=own", *show, env={"D": "d"})
    assert lines(result) == ["0 a b/b/c=c/d", "1 /own/c=c/d"]


def test_folders(tmp_path):
    for name in ("bin", "work"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/where").write_text('echo "$(pwd -P)"\n')
    (tmp_path / "bin/where").chmod(0o755)
    work = [str(tmp_path / "work")]
    assert lines(mpiexec("-wdir", "work", "-path", "none:bin", "where", cwd=tmp_path)) == work
    assert lines(mpiexec("-wdir", "work", "bin/where", cwd=tmp_path)) == work
    assert lines(mpiexec("-wdir", work[0], "printenv", "PWD")) == work
    assert lines(mpiexec("-wdir", "bin", "./where", cwd=tmp_path)) == [str(tmp_path / "bin")]
    assert lines(mpiexec("where", cwd=tmp_path / "bin")) == [str(tmp_path / "bin")]


@pytest.mark.parametrize(("soft", "ranks"), [("1:9", 5), ("2:10:2,3", 4), ("9:1:-3", 3), ("1,7", 1)])
def test_soft(soft, ranks):
    assert len(lines(mpiexec("-n", 5, "-soft", soft, "echo"))) == ranks


@pytest.mark.parametrize(
    ("option", "key", "value"),
    [
        ("-arch", "arch", "sun"),
        ("-file", "file", "notes"),
        ("-wdir", "wdir", "/"),
        ("-initial-errhandler", "mpi_initial_errhandler", "mpi_errors_return"),
    ],
)
def test_options_reach_the_environment_info(option, key, value):
    assert lines(mpiexec(option, value, RANK, "info", key)) == [value]


def test_config_file(tmp_path):
    (tmp_path / "job").write_text("# two programs\n-n 2 echo 'a  $b' \\\n c\r\n\n-n 1 echo d\\ e # comment\n")
    assert lines(mpiexec("-l", "-configfile", tmp_path / "job")) == ["[0] a  $b c", "[1] a  $b c", "[2] d e"]


def test_version_and_help():
    assert re.fullmatch(r"mpiexec \(Dunlin\) \d+\.\d+\.\d+", *lines(mpiexec("--version")))
    manual = "".join((harness.ROOT / f"docs/{page}.md").read_text() for page in ("mpiexec", "placement"))
    options = re.findall(r"(?<= )--?[a-zA-Z][a-z-]*", "".join(lines(mpiexec("--help"))))
    assert "--timeout" in options
    assert [option for option in options if f"`{option}" not in manual] == []


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("--hostfiel x true", "there is no option --hostfiel; did you mean --hostfile?"),
        ("-tag-ouput true", "did you mean --tag-output?"),
        ("- true", "there is no option -;"),
        ("", "no program is named"),
        ("true : -n 2", "no program is named"),
        ("-n", "-n needs N"),
        ("-n 0 true", '-n needs a number from 1 to 16777216, not "0"'),
        ("-n 2x true", 'not "2x"'),
        ("-n 99999999999999999999 true", "needs a number"),
        ("-n 16777216 true : true", "at most 16777216 ranks"),
        ("--tag-output=yes true", "takes no value"),
        ("-env A", "-env needs NAME VALUE"),
        ("-n 2 -soft 3:4 true", "allows no number of ranks from 1 to 2"),
        ("-soft 1:2:0 true", "allows no number"),
        ("--bind-to cpu0 true", '"cpu0" is none of hwthread, core'),
        ("--map-by ppr:2 true", "write ppr:N:LEVEL"),
        ("-f /none true", "cannot read /none: No such file"),
        ("-host -oProxyCommand=x true", "is not a host name"),
        ("-host a;b true", '"a;b" is not a host name'),
        ("-host a,,b true", '"" is not a host name'),
        ("-host a:0 true", '"0" is not a number of slots'),
        ("-n 4 -genv DUNLIN_SPIN_TIME soon true", 'DUNLIN_SPIN_TIME is "soon"'),
        ("true : -env DUNLIN_TRANSPORT tcp true", "did you mean DUNLIN_TRANSPORTS?"),
    ],
)
def test_mistakes(words, text):
    assert text in complaint(mpiexec(*words.split()), 2)


def test_a_bad_setting_is_reported_once():
    assert "DUNLIN_WAKEUPS" in complaint(mpiexec("-n", 4, RANK, env={"DUNLIN_WAKEUPS": "never"}), 2)
