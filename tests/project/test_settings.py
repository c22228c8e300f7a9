"""Settings are listed from the one table, and mistakes in them are named."""

import re

import harness
import pytest

pytestmark = pytest.mark.sanitize

NAMES = re.findall(r'_SETTING\(\w+, "(\w+)"', (harness.ROOT / "src/base/settings.def").read_text())


def info(**env):
    return harness.output_of([harness.DUNLIN, "info"], env=env)


def test_info_lists_everything():
    text = info()
    assert re.match(r"Dunlin \d+\.\d+\.\d+\nstandard: MPI 5\.0.*\ntransports: shm.*, tcp", text)
    assert re.findall(r"^(DUNLIN_\w+)=", text, re.MULTILINE) == NAMES


def test_manual_gives_every_setting_with_its_default():
    manual = (harness.ROOT / "docs/settings.md").read_text()
    rows = re.findall(r"^\| `(DUNLIN_\w+)` \| (?:`(\w+)`|all|none) \|", manual, re.MULTILINE)
    shown = info(**dict.fromkeys(NAMES, ""))
    assert sorted(rows) == sorted(re.findall(r"^(DUNLIN_\w+)=(\w*)", shown, re.MULTILINE))


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ("DUNLIN_BUFFER_LIMIT=2048k", "DUNLIN_BUFFER_LIMIT=2M  (default: "),
        ("DUNLIN_BUFFER_LIMIT=5G", "DUNLIN_BUFFER_LIMIT=5G  (default: "),
        ("DUNLIN_SPIN_TIME=0", "DUNLIN_SPIN_TIME=0  (default: "),
        ("DUNLIN_SINGLE_COPY=OFF", "DUNLIN_SINGLE_COPY=off  (default: auto)"),
        ("DUNLIN_SINGLE_COPY=", "DUNLIN_SINGLE_COPY=auto  ["),
        ("DUNLIN_TRANSPORTS=tcp", "transports: shm (turned off), tcp, ucx (turned off), ofi (turned off)\n"),
        ("DUNLIN_TRANSPORTS=tcp, shm", "transports: shm, tcp, ucx (turned off), ofi (turned off)\n"),
        ("DUNLIN_ROOT=/opt/dunlin", "DUNLIN_ROOT is set, but is not a setting"),
    ],
)
def test_value_is_taken(setting, shown):
    name, value = setting.split("=")
    assert shown in info(**{name: value})


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("DUNLIN_SPIN_TIME=soon", "must be a whole number"),
        ("DUNLIN_SPIN_TIME=1.5", "must be a whole number"),
        ("DUNLIN_SPIN_TIME=%s%n", '"%s%n"'),
        ("DUNLIN_SPIN_TIME=-1", "must be from 0 to"),
        ("DUNLIN_BUFFER_LIMIT=99999999999999999999", "must be a whole number"),
        ("DUNLIN_BUFFER_LIMIT=99999999999G", "must be a whole number"),
        ("DUNLIN_SINGLE_COPY=of", "did you mean off?"),
        ("DUNLIN_SINGLE_COPY=never", "none of auto|off"),
        ("DUNLIN_TRANSPORTS=shm,tpc", "did you mean tcp?"),
        ("DUNLIN_TRANSPORTS=,", "names none of shm|tcp"),
        pytest.param("DUNLIN_INTERFACES=" + "x" * 5000, "longer than", id="long"),
        ("DUNLIN_PORTS=20100-20000", "must be a range of ports from 1 to 65535 with the lower first"),
        ("DUNLIN_PORTS=0-100", "must be a range of ports"),
        ("DUNLIN_PORTS=65000-65536", "must be a range of ports"),
        ("DUNLIN_PORTS=20000-", "must be a range of ports"),
        ("DUNLIN_PORTS=20000,20100", "must be a range of ports"),
        ("DUNLIN_ENCRYPT=yes", "none of auto|on|off"),
        ("DUNLIN_ENCRYPTION=on", "did you mean DUNLIN_ENCRYPT?"),
        ("DUNLIN_TRANSPORT=tcp", "did you mean DUNLIN_TRANSPORTS?"),
        ("DUNLIN_spin_time=1", "did you mean DUNLIN_SPIN_TIME?"),
        ("DUNLIN_BUFFER=5", "did you mean DUNLIN_BUFFER_LIMIT?"),
    ],
)
def test_mistake_is_named(setting, complaint):
    name, value = setting.split("=")
    program = harness.program("project/profiling")
    for command in ([harness.DUNLIN, "info"], [program], [harness.MPIEXEC, "-n", 3, program]):
        result = harness.run(command, env={name: value})
        assert result.returncode > 0
        assert result.stdout == ""
        assert result.stderr.count(name + " ") == 1
        assert complaint in result.stderr


def test_unknown_command():
    result = harness.run([harness.DUNLIN, "inof"])
    assert (result.returncode, result.stderr) == (2, 'dunlin: "inof" is not a command; did you mean info?\n')
