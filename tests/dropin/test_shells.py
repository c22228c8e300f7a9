"""Completion in bash and zsh, and the module file, as the build folder and an install have them."""

import os
import pty
import re
import shutil
import subprocess

import harness
import pytest
from launching import read_until

SHARE = harness.BUILD / "share"
PATH = f"{harness.BUILD}/bin:/usr/bin:/bin"

COMPLETIONS = {
    "dunlin en": "env",
    "dunlin env o": "openmpi",
    "dunlin status --j": "--json",
    "dunlin help doc": "doctor",
    "mpiexec -n 2 --ab": "--abi",
    "mpiexec -genvl": "-genvlist",
    "mpirun --bind-to so": "socket",
    "mpirun -bootstrap fo": "fork",
    "mpiexec -n 2 dunli": "dunlin",
}


def offered_by_bash(*words):
    script = """source "$0/bash-completion/completions/$1"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        $(complete -p "$1" | grep -o '_dunlin\\w*') "$1" "${@: -1}" "${@: -2:1}"
        printf '%s\\n' "${COMPREPLY[@]}" """
    return harness.output_of(["bash", "-c", script, SHARE, *words], env={"PATH": PATH}).split()


@pytest.mark.parametrize("line", COMPLETIONS)
def test_bash(line):
    assert offered_by_bash(*line.split())[0] == COMPLETIONS[line]


def test_bash_offers_every_option():
    starts = re.findall(r"^ (?: -\S+)+", harness.output_of([harness.MPIEXEC, "--help"]), re.MULTILINE)
    assert offered_by_bash("mpiexec", "-") == " ".join(starts).split()


def test_zsh():
    """Types into a real shell. Ctrl-T prints the line and clears it."""
    setup = (
        f"fpath=({SHARE}/zsh/site-functions /usr/share/zsh/functions/Completion{{,/Base,/Unix,/Zsh}}); "
        "autoload compinit; compinit -u -D; bindkey -e; "
        'show() { print -r "<<${BUFFER% }>""> "; BUFFER= }; zle -N show; bindkey ^T show; echo re""ady\n'
    )
    terminal, other_end = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), other_end)
    command = ["setsid", "--ctty", harness.need_program("zsh"), "-fi"]
    with subprocess.Popen(command, env={"PATH": PATH, "TERM": "vt100"}, **streams) as shell:
        try:
            os.write(terminal, setup.encode())
            read_until(terminal, b"ready")
            for line, word in COMPLETIONS.items():
                os.write(terminal, f"{line}\t\x14".encode())
                shown = read_until(terminal, b">> ").decode()
                assert f"<<{line.rpartition(' ')[0]} {word}>>" in shown
        finally:
            shell.kill()
            os.close(terminal)
            os.close(other_end)


def test_module_file(tmp_path):
    """The install is moved to a folder with a space, and its module file is reached through a link."""
    start = "/usr/share/modules/init/bash"
    harness.need(os.path.exists(start), "environment-modules")
    prefix = tmp_path / "my dunlin"
    shutil.copytree(SHARE / "modulefiles", prefix / "share/modulefiles")
    (prefix / "bin").symlink_to(harness.BUILD / "bin")
    (tmp_path / "site/dunlin").mkdir(parents=True)
    file = next((prefix / "share/modulefiles/dunlin").iterdir())
    (tmp_path / "site/dunlin" / file.name).symlink_to(file)
    script = f"""source {start}; module use {tmp_path}/site; module load dunlin; command -v mpiexec
        mpiexec -n 1 printenv MPI_HOME; module unload dunlin; echo $PATH"""
    output = harness.output_of(["bash", "-c", script], env={"PATH": "/usr/bin"})
    assert output.splitlines() == [f"{prefix}/bin/mpiexec", str(prefix), "/usr/bin"]
