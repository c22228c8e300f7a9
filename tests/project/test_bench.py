"""`make bench` fills in the marked sections of a page. No test here judges a time."""

import os
import re
import sys
from xml.etree import ElementTree

import harness
import pytest

MARKED = re.compile(r"<!-- bench: (\w+) -->\n(.*?)<!-- end -->", re.DOTALL)


@pytest.fixture
def page(tmp_path):
    text = (harness.ROOT / "docs/performance.md").read_text()
    (tmp_path / "page.md").write_text(MARKED.sub(r"<!-- bench: \1 -->\nold\n<!-- end -->", text))
    return tmp_path / "page.md"


def report(page, *sections):
    command = [sys.executable, harness.ROOT / "bench/report.py", harness.BUILD, *sections]
    options = ["--effort=0", "--most-ranks=4", "--page", page]
    return harness.run([*command, *options], env={"MPI_PEERS": str(page.parent)})


def cells(section, label):
    (row,) = [line for line in section.splitlines() if line.startswith(f"| {label} |")]
    return row.removeprefix(f"| {label} |").strip(" |").split(" | ")


def test_every_section_is_rewritten_and_nothing_else(page):
    before = page.read_text()
    result = report(page)
    assert (result.returncode, result.stderr) == (0, "")
    assert MARKED.sub("", page.read_text()) == MARKED.sub("", before)
    sections = dict(MARKED.findall(page.read_text()))
    assert all("|---|" in section for section in sections.values())
    assert cells(sections["host"], "case | bytes")[:2] == ["Dunlin", "Dunlin, sandbox"]
    assert 0.05 < float(cells(sections["start"], "MiB for each rank | 2")[0]) < 100
    plots = re.findall(r"\]\((.*\.svg)\)", sections["sweep"])
    assert len(plots) == 2
    for plot in plots:
        lines = ElementTree.parse(page.parent / plot).findall("{*}polyline")
        assert max(len(line.get("points").split()) for line in lines) == 27


def test_one_section_runs_beside_a_peer_that_works_and_one_that_does_not(page):
    (page.parent / "mpich").symlink_to(harness.need_conda("mpich"))
    os.makedirs(page.parent / "impi/bin")
    (page.parent / "impi/bin/mpiexec").touch()
    result = report(page, "start")
    assert result.returncode == 0 and "warning: Intel MPI" in result.stderr, result.stderr
    sections = dict(MARKED.findall(page.read_text()))
    start = sections.pop("start")
    assert set(sections.values()) == {"old\n"}
    assert cells(start, " | ranks") == ["Dunlin", "MPICH", "Intel MPI"]
    assert [cell == "–" for cell in cells(start, "milliseconds | 2")] == [False, False, True]


def test_mistakes_are_named_before_anything_runs(page):
    assert "there is no section hots" in report(page, "hots").stderr
    page.write_text(page.read_text().replace("sweep -->\nold\n<!-- end -->", "sweep -->\n"))
    result = report(page)
    assert (result.returncode, result.stdout) == (1, "")
    assert "lacks the lines <!-- bench: sweep -->" in result.stderr
