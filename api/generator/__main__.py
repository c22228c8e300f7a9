"""python -m generator ABI OUTPUT: writes the header, the handle conversions and the bindings."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from . import bindings, handles
from .abis import ABIS, Abi
from .fortran import glue, modules
from .header import Header
from .table import TableError, read_area, read_constants

API = Path(__file__).resolve().parent.parent


def write(path: Path, lines: Iterable[str]) -> None:
    """Leaves an unchanged file alone, so that what depends on it is not rebuilt."""
    text = "\n".join(lines) + "\n"
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def generate(abi: Abi, output: Path) -> None:
    constants = read_constants(API / "constants.txt", abi)
    callbacks = read_area(API / "callbacks.api", abi)
    areas = [read_area(path, abi) for path in sorted((API / "functions").glob("*.api"))]
    objects = handles.predefined_objects(constants)
    write(output / "include/mpi.h", Header(abi, constants, callbacks, is_public=True).lines(areas))
    write(output / "api/mpi_types.h", Header(abi, constants, callbacks, is_public=False).lines(areas))
    write(output / "api/indices.h", handles.indices_header(objects))
    write(output / "api/handles.h", handles.handles_header(abi, objects))
    write(output / "api/handles.c", handles.handles_source(abi, constants, objects))
    for area in areas:
        write(output / f"bindings/{area.name}.c", bindings.source(area))
    write(output / "fortran/glue.c", glue.source(abi, constants, areas))
    write(output / "include/mpif.h", modules.include_file(abi, constants))
    write(output / "fortran/mpi.f90", modules.source(abi, constants, callbacks, areas))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("abi", choices=ABIS)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    try:
        generate(ABIS[arguments.abi], arguments.output)
    except TableError as error:
        sys.exit(str(error))


main()
