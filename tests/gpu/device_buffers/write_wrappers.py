"""Writes a wrapper for each function of mpi.h that takes a buffer of the program's data."""

import re
import sys
from pathlib import Path

BUFFER = re.compile(r"void \*(buf|buffer|(send|recv|in|out|inout)buf|(origin|result|compare)_addr|base)$")
WITHOUT_DATA = re.compile(r"MPI_T_|MPI_Free_mem")

# A dynamic window's addresses must agree with those of MPI_Get_address.
ALWAYS_ON_DEVICE = ("MPI_Win_attach", "MPI_Win_detach")


def argument(function, parameter):
    name = re.search(r"(\w+)(\[\w*\])*$", parameter)[1]
    if not BUFFER.search(parameter):
        return name
    return f"device_alias({name})" if function in ALWAYS_ON_DEVICE else f"place_buffer({name})"


def wrappers(header):
    yield '#include "device_buffers.h"\n'
    for function, text in re.findall(r"^int (MPI_\w+)\((.*?)\);", header, re.MULTILINE | re.DOTALL):
        parameters = [parameter.strip() for parameter in text.split(",")]
        if any(map(BUFFER.search, parameters)) and not WITHOUT_DATA.match(function):
            arguments = ", ".join(argument(function, parameter) for parameter in parameters)
            yield f"int {function}({text})\n{{\n    return P{function}({arguments});\n}}\n"


if __name__ == "__main__":
    Path(sys.argv[2]).write_text("\n".join(wrappers(Path(sys.argv[1]).read_text())))
