"""The manual's links lead somewhere, and the README leads to every page."""

import re

import harness

README = harness.ROOT / "README.md"
CONTRIBUTING = harness.ROOT / "CONTRIBUTING.md"
PAGES = sorted((harness.ROOT / "docs").glob("*.md"))


def links_of(page):
    for target in re.findall(r"\]\(([^):]+)\)", page.read_text()):
        path, _, anchor = target.partition("#")
        yield (page.parent / path if path else page).resolve(), anchor


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve():
    broken = [
        (page.name, target.name, anchor)
        for page in (README, CONTRIBUTING, *PAGES)
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_readme_links_every_page():
    linked = {target for target, _ in links_of(README)}
    assert [page.name for page in PAGES if page.resolve() not in linked] == []


def test_the_architecture_names_files_that_exist():
    names = re.findall(r"`([\w/]+\.(?:c|h|def|py))`", (harness.ROOT / "docs/architecture.md").read_text())
    paths = [str(path) for top in ("src", "tools", "tests") for path in (harness.ROOT / top).rglob("*.*")]
    assert names
    assert [name for name in names if not any(path.endswith(f"/{name}") for path in paths)] == []
