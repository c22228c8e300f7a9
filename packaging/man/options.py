"""Prints the table of options in mpiexec's options.c as paragraphs of a manual page."""

import re
import sys
from pathlib import Path

ROW = r'\{"(-[^"]*)",\s*"([^"]*)",\s*\w+,\s*"([^"]*)"'

for names, value, meaning in re.findall(ROW, Path(sys.argv[1]).read_text(encoding="utf-8")):
    spellings = ", ".join(rf"\fB{name}\fR" for name in names.split())
    print(f".TP\n{spellings} \\fI{value}\\fR\n{meaning}".replace("-", r"\-"))
