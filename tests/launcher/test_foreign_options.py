"""Each option of another launcher works, is ignored, or is refused with what to use instead."""

import re
import shutil

import harness
import pytest
from launching import complaint, lines, mpiexec

HELP_COMMANDS = {
    "Open MPI 4": lambda: [harness.need_program("mpirun.openmpi"), "--allow-run-as-root", "--help", "all"],
    "Open MPI 5": lambda: [harness.need_conda("openmpi") / "bin/prterun", "--help"],
    "Hydra": lambda: [harness.need_conda("mpich") / "bin/mpiexec", "--help"],
    "Intel MPI": lambda: [harness.need_conda("impi") / "bin/mpiexec.hydra", "--help"],
}


def options_in(text):
    """Those at the start of a line. Open MPI 5 has a table, which breaks long names after a dash."""
    text = text.replace('" | "', '" or "')
    cells = " ".join(line.split("|")[1].strip() for line in text.splitlines() if line.startswith("|"))
    if cells:
        return set(re.findall(r'"(--?\w[\w-]*)', cells.replace("- ", "-")))
    starts = re.findall(r"^ {0,4}(-\w\S*|--\w\S*)", text, re.MULTILINE)
    return {name for start in starts for name in re.split("[|/]", start)}


@pytest.mark.parametrize(
    "launcher", [*list(HELP_COMMANDS)[:-1], pytest.param("Intel MPI", marks=pytest.mark.long)]
)
def test_every_option_in_the_help_is_known(launcher):
    options = options_in(harness.run(HELP_COMMANDS[launcher]()).stdout)
    assert len(options) > 35
    assert " ".join(name for name in sorted(options) if "there is no option" in mpiexec(name).stderr) == ""


def tables():
    return {path.name: path.read_text() for path in (harness.ROOT / "tools/mpiexec/cli").glob("*options.c")}


def foreign_names():
    rows = re.findall(r'(?:IGNORED|REFUSED)\(((?:\s*"[^"]*")+)', tables()["foreign_options.c"])
    return " ".join(rows).replace('"', "").split()


def test_no_option_is_defined_twice():
    own = re.findall(
        r"(?<= )--?[a-zA-Z][\w-]*", " ".join(re.findall(r"^ (?: -\S+)+", mpiexec("-h").stdout, re.M))
    )
    names = [name.lstrip("-") for name in own + foreign_names()]
    assert len(names) > 150
    assert {name for name in names if names.count(name) > 1} == set()


def test_ignored_options_take_their_values():
    options = "-v --get-stack-traces -demux poll --personality ompi --tmpdir=/tmp -silent-abort"
    options += " -usize INFINITE --timeout 0 -n 2"
    assert lines(mpiexec(*options.split(), "echo", "a")) == ["a", "a"]


@pytest.mark.parametrize(
    ("words", "variables", "text"),
    [
        ("-disable-auto-cleanup", {}, "-disable-auto-cleanup is not supported; to let the other ranks go on"),
        ("--xterm=0", {}, "--xterm is not supported; start a debugger"),
        ("--mca orte_abort_on_non_zero_status 0", {}, "--mca orte_abort_on_non_zero_status is not supported"),
        ("", {"I_MPI_GTOOL": "gdb:0"}, "I_MPI_GTOOL is not supported"),
        ("-launcher manual", {}, 'no launcher "manual"; use ssh'),
        ("-rmk cobalt", {}, "give the file of its hosts with -f"),
        ("", {"HYDRA_HOST_FILE": "/none"}, "HYDRA_HOST_FILE: cannot read /none"),
        ("", {"I_MPI_PORT_RANGE": "9:1"}, "I_MPI_PORT_RANGE needs a range of ports"),
        ("--mca btl_tcp_port_min_v4 x", {}, "--mca btl_tcp_port_min_v4 needs a number"),
        ("--mca plm_rsh_no_tree_spawn maybe", {}, 'needs 1 or 0, not "maybe"'),
        ("--append-env PATH /bin", {}, "as in PATH[:]"),
        ("--report-pid /none/pid", {}, "cannot write /none/pid"),
    ],
)
def test_refusals(words, variables, text):
    assert text in complaint(mpiexec(*words.split(), "true", env=variables), 2)


def test_intels_trace_does_not_overwrite_the_program(tmp_path):
    program = shutil.copy("/bin/echo", tmp_path)
    for words in ([program, "true"], ["-n", 2, program]):
        assert "needs a file to write the timeline to" in complaint(mpiexec("-trace", *words), 2)
    assert lines(mpiexec(program, "intact")) == ["intact"]


def test_parameters_that_cannot_matter_pass():
    options = (
        "--mca orte_abort_on_non_zero_status 1 --mca plm isolated --mca plm_rsh_agent absent --mca pml ob1"
    )
    variables = {"I_MPI_FAULT_CONTINUE": "off", "I_MPI_HYDRA_BOOTSTRAP": "slurm", "I_MPI_FABRICS": "shm:ofi"}
    assert lines(mpiexec(*options.split(), "echo", "a", env=variables)) == ["a"]


@pytest.mark.parametrize(
    ("words", "variables", "expected"),
    [
        (
            "--mca btl_tcp_if_include eth0,10.0.0.0/8",
            {"OMPI_MCA_btl_tcp_if_include": "x"},
            "eth0,10.0.0.0/8/",
        ),
        ("-x OMPI_MCA_btl_tcp_if_exclude=lo", {}, "^lo/"),
        ("", {"I_MPI_HYDRA_IFACE": "ib0", "I_MPI_PORT_RANGE": "50000:50100"}, "ib0/50000-50100"),
        ("-iface ib1", {"HYDRA_IFACE": "ib0", "MPIEXEC_PORT_RANGE": "0:0"}, "ib1/"),
        ("--mca btl_tcp_port_min_v4 2000 --mca btl_tcp_port_range_v4 100", {}, "/2000-2099"),
        ("--mca oob_tcp_dynamic_ipv4_ports 3000-3100,4000", {}, "/3000-3100"),
        (
            "",
            {"DUNLIN_PORTS": "7-8", "MPICH_PORT_RANGE": "1:2", "DUNLIN_INTERFACES": "a", "HYDRA_IFACE": "b"},
            "/7-8",
        ),
    ],
)
def test_network_settings(words, variables, expected):
    show = ["sh", "-c", "echo $DUNLIN_TCP_INTERFACES/$DUNLIN_PORTS"]
    assert lines(mpiexec(*words.split(), *show, env=variables)) == [expected]


def show_for_each(*programs, **variables):
    show = ["sh", "-c", "echo $PMI_RANK $A/$B", ":"]
    words = [word for options in programs for word in (*options.split(), *show)]
    return [line.split()[1] for line in lines(mpiexec(*words, env=variables))]


def test_x_belongs_to_its_program_and_the_first_serves_the_others():
    assert show_for_each("-x A=1 -x B=1", "-x A=2", "") == ["1/1", "2/1", "1/1"]
    assert show_for_each("", "-x A=2", "", B="b") == ["/b", "2/b", "/b"]
    assert show_for_each("-x A=1", "-x A*", A="a") == ["1/", "a/"]
    assert show_for_each("--append-env A[:] z --prepend-env A[,] y --append-env B[:] z", A="a") == ["y,a:z/z"]


def test_open_mpis_list_of_variables():
    assert show_for_each("-x B=x --mca mca_base_env_list A=1;B=2", "") == ["1/x", "1/x"]
    assert show_for_each("--mca mca_base_env_list_delimiter +", OMPI_MCA_mca_base_env_list="A=;+B=2") == [
        ";/2"
    ]


def test_tune_files(tmp_path):
    files = {
        "a": "\ufeff# two\r\n-x A=1 -x B=1\r\n",
        "b": "mca_base_env_list = B=2 \r\n",
        "c": "\0\1",
        "d": "what",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert show_for_each(f"--tune {tmp_path}/a,{tmp_path}/b -tune {tmp_path}/c") == ["1/2"]
    assert '"what" is none of NAME = VALUE' in complaint(mpiexec("--tune", tmp_path / "d", "true"), 2)


def test_intels_config_file_may_have_a_line_of_options(tmp_path):
    (tmp_path / "job").write_text("\ufeff-genv A 1 -gwdir /usr\n-n 1 printenv A\n-n 1 pwd\n-wdir / pwd\n")
    assert lines(mpiexec("-configfile", tmp_path / "job")) == ["/", "/usr", "1"]


def test_report_pid():
    result = harness.run(["sh", "-c", 'echo $$; exec "$0" --report-pid - true', harness.MPIEXEC])
    first, second = lines(result)
    assert first == second


def test_a_suggestion_is_offered_only_if_it_is_close():
    assert complaint(mpiexec("--boostrap"), 2) == "there is no option --boostrap; did you mean -bootstrap?"
    assert complaint(mpiexec("--colour"), 2) == "there is no option --colour; --help lists them all"
    assert "did you mean" not in harness.run([harness.DUNLIN, "frobnicate"]).stderr


def test_every_command_of_dunlin_has_help():
    for name in re.findall(r"^  (\w+)", harness.output_of([harness.DUNLIN, "help"]), re.MULTILINE):
        text = harness.output_of([harness.DUNLIN, name, "--help"])
        assert text.startswith(f"usage: dunlin {name}")
        assert text == harness.output_of([harness.DUNLIN, "help", name])


def test_the_manual_lists_what_is_ignored_or_refused():
    manual = (harness.ROOT / "docs/migrating.md").read_text().lower()
    variables = " ".join(re.findall(r'\{find_\w+,\s*"([^"]*)"', tables()["foreign_options.c"])).split()
    names = foreign_names() + [name for name in variables if not name.startswith(("prte_", "plm_ssh_"))]
    assert [name for name in names if not re.search(f"`{name.lower()}[` ]", manual)] == []
