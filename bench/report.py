"""Measures Dunlin beside the MPIs in $MPI_PEERS, and rewrites the marked sections of docs/performance.md."""

from __future__ import annotations

import argparse
import math
import re
import sys
import tempfile
import time
from pathlib import Path

import mpis
from contest import Contest
from sections import SECTIONS, Section


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="Dunlin's build folder or install")
    parser.add_argument("sections", nargs="*", help=f"from {', '.join(SECTIONS)}; all by default")
    parser.add_argument(
        "--effort", type=float, default=1, help="scales the time taken; 0 only tries things out"
    )
    parser.add_argument("--most-ranks", type=int, default=1024, help="the largest job to start")
    parser.add_argument(
        "--page",
        type=Path,
        default=mpis.SOURCES.parent / "docs/performance.md",
        help="the page to rewrite; its plots go beside it",
    )
    options = parser.parse_args()
    for name in options.sections:
        if name not in SECTIONS:
            parser.error(f"there is no section {name}; choose from {', '.join(SECTIONS)}")
    if not 0 <= options.effort < math.inf or options.most_ranks < 2:
        parser.error("--effort must be 0 or more, and --most-ranks 2 or more")
    return options


def text_around(page: Path, name: str) -> tuple[str, str]:
    """A section may hold no other mark, so that one whose end is missing cannot swallow the next."""
    text = page.read_text(encoding="utf-8")
    marked = re.search(rf"<!-- bench: {name} -->\n((?:(?!<!--).)*)<!-- end -->", text, re.DOTALL)
    if not marked:
        raise mpis.Failure(f"{page} lacks the lines <!-- bench: {name} --> and <!-- end -->")
    return text[: marked.start(1)], text[marked.end(1) :]


def publish(page: Path, name: str, section: Section) -> None:
    for path, drawing in section.plots.items():
        (page.parent / path).parent.mkdir(exist_ok=True)
        (page.parent / path).write_text(drawing, encoding="utf-8")
    body = "\n\n".join(section.paragraphs) + "\n"
    before, after = text_around(page, name)
    page.write_text(before + body + after, encoding="utf-8")
    print(body, flush=True)


def report(options: argparse.Namespace, scratch: Path) -> None:
    names = options.sections or list(SECTIONS)
    for name in names:
        text_around(options.page, name)
    dunlin = mpis.dunlin(options.prefix.resolve(), scratch)
    contest = Contest(dunlin, mpis.peers(scratch), options.effort, options.most_ranks)
    for name in names:
        began = time.monotonic()
        section = SECTIONS[name](contest)
        print(f"== {name}, in {time.monotonic() - began:.0f} s")
        publish(options.page, name, section)


def main() -> None:
    options = read_options()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            report(options, Path(scratch))
    except (mpis.Failure, OSError) as failure:
        sys.exit(f"bench: {failure}")


if __name__ == "__main__":
    main()
