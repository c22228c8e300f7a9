"""Reads the API table. Its format is described in api/README.md."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from .abis import ABIS, Abi
from .kinds import HANDLES, KINDS

FLAGS = {"anytime", "query", "tool", "forms", "twin", "fast_path"}
ENTRY = re.compile(
    r"(?P<name>\w+)\((?P<parameters>.*?)\)(?P<flags>[\w ]*?)(?: returns (?P<returns>\w+))?"
    r"(?: replaced by (?P<successor>\w+))?(?: -> (?P<target>\w+)(?:\((?P<arguments>.*)\))?)?"
)
PARAMETER = re.compile(
    r"(?:(?P<name>\w+): )?(?P<marks>(?:(?:large|raw|out|inout) )*)(?P<kind>\w+)"
    r"(?:\((?P<parts>[\w, ]+)\))?(?P<nullable>\?)?(?:\[(?P<length>\w*)\])?"
)


class TableError(Exception):
    """A mistake in the table."""


@dataclass(frozen=True)
class Constant:
    name: str
    c_type: str
    value: int
    """For a handle that is a symbol's address, its value as an integer."""
    symbol: str = ""
    """The exported object or function whose address it is."""
    is_variable: bool = False
    """Programs read it from an exported variable of its name."""
    successor: str = ""
    """What replaces it, if MPI has removed it."""


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str
    direction: str = "in"
    nullable: bool = False
    raw: bool = False
    large_only: bool = False
    length: str | None = None
    """None for a scalar, and empty for an array whose length the core knows."""
    parts: tuple[str, ...] = ()
    """The parameters that a buffer absorbs."""

    @property
    def varies(self) -> bool:
        return self.kind in KINDS and bool(KINDS[self.kind].large)


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[Parameter, ...]
    flags: frozenset[str]
    returns: str
    """Empty for a function that returns an error code."""
    target: str
    arguments: tuple[str, ...]
    variadic: bool
    successor: str
    """What replaces it, if MPI has removed it."""
    large: bool = False
    form: str = ""

    def parameter(self, name: str) -> Parameter:
        return next(parameter for parameter in self.parameters if parameter.name == name)

    @property
    def visible(self) -> list[Parameter]:
        """The parameters of this form's C signature."""
        return [each for each in self.parameters if self.large or not each.large_only]


@dataclass(frozen=True)
class Area:
    name: str
    includes: list[str]
    functions: list[Function]


def entries(path: Path) -> list[str]:
    text = re.sub(r"#.*", "", path.read_text(encoding="utf-8"))
    return [" ".join(entry.split()) for entry in re.split(r"\n(?=\S)", text) if entry.strip()]


def parse_constant(name: str, c_type: str, text: str) -> Constant:
    if text[0] == "&" or text[0].isalpha():
        symbol, _, integer = text.removeprefix("&").partition(":")
        return Constant(name, c_type, int(integer or 0), symbol)
    value = int(text.removeprefix("="), 0)
    signed = value - 2**32 if value >= 2**31 else value
    return Constant(name, c_type, signed, is_variable=text[0] == "=")


def read_constants(path: Path, abi: Abi) -> list[Constant]:
    return [
        replace(parse_constant(name, c_type, values[abi.column]), successor="".join(values[len(ABIS) :]))
        for name, c_type, *values in map(str.split, entries(path))
        if values[abi.column] != "-"
    ]


def split_list(text: str) -> list[str]:
    """Splits at the commas that are outside parentheses."""
    return [item.strip() for item in re.findall(r"(?:[^,(]|\([^)]*\))+", text)]


def parse_parameter(text: str) -> Parameter:
    match = PARAMETER.fullmatch(text)
    if not match:
        raise TableError(f"cannot read the parameter '{text}'")
    kind, marks = match["kind"], match["marks"].split()
    if kind not in KINDS and kind not in HANDLES and not kind.startswith("MPI_"):
        raise TableError(f"unknown kind '{kind}'")
    return Parameter(
        name=match["name"] or kind,
        kind=kind,
        direction=next((mark for mark in marks if mark.endswith("out")), "in"),
        nullable=bool(match["nullable"]),
        raw="raw" in marks,
        large_only="large" in marks,
        length=match["length"],
        parts=tuple(split_list(match["parts"] or "")),
    )


def parse_function(entry: str) -> Function:
    match = ENTRY.fullmatch(entry)
    if not match:
        raise TableError("cannot read the entry")
    flags = frozenset(match["flags"].split())
    if flags - FLAGS:
        raise TableError(f"unknown flags {sorted(flags - FLAGS)}")
    items = split_list(match["parameters"])
    parameters = tuple(parse_parameter(item) for item in items if item != "...")
    if match["arguments"] is None:
        absorbed = {part for parameter in parameters for part in parameter.parts}
        arguments = [each.name for each in parameters if each.name not in absorbed]
    else:
        arguments = split_list(match["arguments"])
    return Function(
        name=f"MPI_{match['name']}" if not match["name"].startswith("MPIX_") else match["name"],
        parameters=parameters,
        flags=flags,
        returns=match["returns"] or "",
        target=match["target"] or "",
        arguments=tuple(arguments),
        variadic="..." in items,
        successor=f"MPI_{match['successor']}" if match["successor"] else "",
    )


def with_forms(function: Function) -> list[Function]:
    if "forms" not in function.flags:
        return [function]
    stem = function.name.removeprefix("MPI_")
    request = Parameter("request", "request", "out")
    info = Parameter("info", "info", nullable=True)
    nonblocking = (*function.parameters, request)
    persistent = (*function.parameters, info, request)
    return [
        replace(function, form="FORM_BLOCKING"),
        replace(function, form="FORM_NONBLOCKING", name=f"MPI_I{stem.lower()}", parameters=nonblocking),
        replace(function, form="FORM_PERSISTENT", name=f"MPI_{stem}_init", parameters=persistent),
    ]


def with_large_twin(function: Function) -> Iterator[Function]:
    yield function
    if "twin" in function.flags or any(each.varies for each in function.parameters):
        yield replace(function, name=f"{function.name}_c", large=True)


def entries_for(path: Path, abi: Abi) -> Iterator[str]:
    """An entry "for ABI..." limits the ones after it to those ABIs."""
    applies = True
    for entry in entries(path):
        if entry.startswith("for "):
            applies = abi.name in entry.split()
        elif applies:
            yield entry


def read_area(path: Path, abi: Abi) -> Area:
    area = Area(path.stem, [], [])
    for entry in entries_for(path, abi):
        if entry.startswith("include "):
            area.includes.append(entry.removeprefix("include "))
            continue
        try:
            function = parse_function(entry)
        except TableError as error:
            raise TableError(f"{path}: {entry.partition('(')[0]}: {error}") from None
        area.functions.extend(twin for form in with_forms(function) for twin in with_large_twin(form))
    return area
