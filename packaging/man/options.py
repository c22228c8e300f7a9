"""Prints the tables of options in mpiexec's folder cli as sections of a manual page."""

import re
import sys
from pathlib import Path

TEXT = r'((?:"(?:[^"\\]|\\.)*"\s*)+)'
ROW = rf"\{{\s*{TEXT},\s*{TEXT},\s*\w+,\s*{TEXT},"


def joined(literals: str) -> str:
    return "".join(re.findall(r'"((?:[^"\\]|\\.)*)"', literals)).replace('\\"', '"')


def print_group(name: str, sources: list[str]) -> None:
    """A group without a title is left out, as in the help."""
    for source in sources:
        group = re.search(rf'struct option_group {name} =\s*\{{\s*"([^"]*)",\s*(\w+),', source)
        if not group:
            continue
        print(f".SS {group[1]}")
        table = source.split(f"struct known_option {group[2]}[] = {{")[1].split("\n};")[0]
        for names, value, meaning in (map(joined, row) for row in re.findall(ROW, table)):
            spellings = ", ".join(rf"\%\fB{spelling}\fR" for spelling in names.split())
            print(f".TP\n{spellings} \\fI{value}\\fR\n{meaning}".replace("-", r"\-"))


folder = Path(sys.argv[1])
texts = [path.read_text(encoding="utf-8") for path in folder.glob("*.c")]
order = (folder / "options.c").read_text(encoding="utf-8").split("groups[] =")[1].split(";")[0]
for group_name in re.findall(r"&(\w+)", order):
    print_group(group_name, texts)
