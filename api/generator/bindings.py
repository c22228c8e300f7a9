"""Writes the C bindings: check and convert the arguments, call the core, report an error."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .kinds import HANDLES, KINDS
from .signatures import CALLBACKS_WITH_LARGE_TWIN, element_type, is_callback, signature
from .table import Area, Function, Parameter


class Binding:
    """The parts of one function's body, gathered parameter by parameter."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.locals: list[str] = []
        self.handle_checks: list[str] = []
        """Come first, so that a later error finds its handler."""
        self.checks: list[str] = []
        self.results: list[str] = []
        """Statements that run once the core was called, whatever it returned."""
        self.values = {"LARGE": "true" if function.large else "false"}
        """What stands for each name in the core function's argument list."""
        self.owner = ""
        unchecked = {part for each in function.parameters if each.kind == "blocks" for part in each.parts}
        plain = [each for each in function.parameters if each.name not in unchecked and not each.parts]
        for parameter in sorted(plain, key=lambda each: not self.has_errhandler(each)):
            self.values[parameter.name] = self.convert(parameter)
        for parameter in function.parameters:
            if parameter.parts:
                gather = self.buffer if parameter.kind == "buffer" else self.blocks
                self.values[parameter.name] = gather(parameter)

    @staticmethod
    def has_errhandler(parameter: Parameter) -> bool:
        is_input = parameter.direction != "out" and not parameter.raw
        return is_input and parameter.kind in HANDLES and HANDLES[parameter.kind].has_errhandler

    def convert(self, parameter: Parameter) -> str:
        if parameter.large_only and not self.function.large:
            return self.absent(parameter)
        if parameter.kind == "status":
            return self.status(parameter)
        if parameter.length is not None:
            return self.array(parameter)
        if parameter.kind in HANDLES and not parameter.raw:
            return self.handle(parameter)
        if is_callback(parameter):
            varies = parameter.kind in CALLBACKS_WITH_LARGE_TWIN
            return f"(any_function *){parameter.name}" if varies else parameter.name
        return self.input(parameter) if parameter.direction == "in" else self.output(parameter)

    @staticmethod
    def absent(parameter: Parameter) -> str:
        if parameter.length is None:
            return "0" if parameter.direction == "in" else "NULL"
        return "(struct numbers){0}" if parameter.varies else "NULL"

    def require_pointer(self, parameter: Parameter) -> None:
        if not parameter.nullable:
            self.checks.append(f'check_pointer({parameter.name}, "{parameter.name}")')

    def input(self, parameter: Parameter) -> str:
        kind = KINDS.get(parameter.kind)
        if kind and kind.check and not parameter.nullable:
            comm = f", {self.owner}" if kind.needs_comm else ""
            self.checks.append(f'{kind.check}({parameter.name}, "{parameter.name}"{comm})')
        return parameter.name

    def output(self, parameter: Parameter) -> str:
        name = parameter.name
        if parameter.kind != "choice":
            self.require_pointer(parameter)
        if not parameter.varies or element_type(parameter, self.function.large) != "int":
            return name
        initial = f"{name} ? *{name} : 0" if parameter.direction == "inout" else "0"
        self.locals.append(f"int64_t {name}_wide = {initial};")
        narrow = KINDS[parameter.kind].narrow
        self.results.append(f'if (!error)\n    error = {narrow}({name}_wide, "{name}", {name});')
        return f"&{name}_wide"

    def status(self, parameter: Parameter) -> str:
        name = parameter.name
        if parameter.direction != "out":
            self.checks.append(f'check_status({name}, "{name}")')
            return name
        wanted = parameter.length or "1"
        self.checks.append(f'check_status_output({name}, {wanted}, "{name}")')
        return f"abi_status_or_null({name})"

    def array(self, parameter: Parameter) -> str:
        name = parameter.name
        if parameter.length and not parameter.nullable:
            self.checks.append(f'check_array({name}, {parameter.length}, "{name}")')
        return f"NUMBERS({name})" if parameter.varies else name

    def handle(self, parameter: Parameter) -> str:
        name, kind = parameter.name, parameter.kind
        local = f"{name}_object"
        self.locals.append(f"struct {kind} *{local} = NULL;")
        if not self.owner and self.has_errhandler(parameter):
            self.owner = local
        if parameter.direction == "out":
            self.require_pointer(parameter)
        else:
            self.find_object(parameter, local)
        if parameter.direction == "in":
            return local
        store = f"*{name} = {kind}_to_handle({local});"
        self.results.append(f"if ({name})\n    {store}" if parameter.nullable else store)
        wanted = parameter.direction == "out" and parameter.nullable
        return f"{name} ? &{local} : NULL" if wanted else f"&{local}"

    def find_object(self, parameter: Parameter, local: str) -> None:
        name, kind = parameter.name, parameter.kind
        handle = name
        if parameter.direction == "inout":
            self.handle_checks.append(f'check_pointer({name}, "{name}")')
            handle = f"*{name}"
        check = f'check_{kind}({handle}, "{name}", &{local})'
        for buffer in self.function.parameters:
            if buffer.kind == "buffer" and buffer.parts[-1] == name:
                check = f'check_element_type({handle}, "{name}", {buffer.parts[0]}, &{local})'
        if parameter.nullable:
            check = (
                f"{handle} == {HANDLES[kind].namespace}_{HANDLES[kind].prefix}_NULL ? MPI_SUCCESS : {check}"
            )
        self.handle_checks.append(check)

    def buffer(self, parameter: Parameter) -> str:
        name = parameter.name
        count, datatype = parameter.parts
        self.locals.append(f"struct buffer {name}_buffer = {{(char *){name}, {count}, NULL}};")
        self.checks.append(f'check_buffer(&{name}_buffer, {self.values[datatype]}, "{name}", "{datatype}")')
        return f"&{name}_buffer"

    def blocks(self, parameter: Parameter) -> str:
        *numbers, datatype = (self.function.parameter(part) for part in parameter.parts)
        names = ", ".join(f'"{each.name}"' for each in (parameter, numbers[0], datatype, *numbers[1:]))
        fields = [f".address = (char *){parameter.name}", f".names = {{{names}}}"]
        for field, number in zip(("count", "displacement"), numbers):
            is_array = number.length is not None
            fields.append(f".{field}s = NUMBERS({number.name})" if is_array else f".{field} = {number.name}")
        is_array = datatype.length is not None
        fields.append(f".handle{'s' if is_array else ''} = {datatype.name}")
        fields.append(f".has_handles = {'true' if is_array else 'false'}")
        self.locals.append(f"struct blocks {parameter.name}_blocks = {{{', '.join(fields)}}};")
        return f"&{parameter.name}_blocks"

    def core_call(self) -> str:
        arguments = [self.argument(text) for text in self.function.arguments]
        if self.function.form:
            request = self.values.get("request", "NULL")
            arguments.append(f"&(const struct form){{{self.function.form}, {request}}}")
        return f"{self.function.target}({', '.join(arguments)})"

    def argument(self, text: str) -> str:
        return re.sub(r"(?<![>.\w])\w+", lambda name: self.values.get(name[0], name[0]), text)

    def beginning(self, manner: str) -> str:
        parameters = self.function.parameters
        buffers = [each for each in parameters if each.kind == "buffer"]
        if not buffers or not any(each.kind in ("dest", "source", "message") for each in parameters):
            return f'call_begin_{manner}("{self.function.name}")'
        sent = [f"(uintptr_t){each.parts[1]}" for each in buffers if each.direction != "out"] or ["0"]
        received = [f"(uintptr_t){each.parts[1]}" for each in buffers if each.direction != "in"] or ["0"]
        return f'call_begin_transfer("{self.function.name}", {sent[0]}, {received[0]})'

    def ending(self) -> str:
        """Names the objects that the program has to free."""
        made = [
            f"{each.name}_object"
            for each in self.function.parameters
            if each.kind in ("comm", "datatype", "request", "win")
            and each.direction == "out"
            and each.length is None
            and not each.raw
        ]
        first, second, *_ = [*made, "NULL", "NULL"]
        return f"call_end({first}, {second});"

    def body(self) -> Iterator[str]:
        flags = self.function.flags
        yield from (f"(void){each.name};" for each in self.function.visible)
        if self.function.returns:
            yield f"return {self.core_call()};"
            return
        if "query" in flags:
            manner = "anytime_query" if "anytime" in flags else "query"
        else:
            manner = "anytime" if flags & {"anytime", "tool"} else "running"
        yield from self.locals
        yield f"int error = {self.beginning(manner)};"
        if "fast_path" in flags:
            yield f"if (call_may_retry_fast_path(error) && {call_of(self.function, 'fast_path')}) {{"
            yield indent("call_end(NULL, NULL);\nreturn MPI_SUCCESS;")
            yield "}"
        yield from (f"if (!error)\n    error = {check};" for check in self.handle_checks + self.checks)
        yield "if (!error) {"
        yield from (indent(line) for line in [f"error = {self.core_call()};", *self.results])
        yield "}"
        owner = f"(struct owner *){self.owner or 'NULL'}"
        report = "error_for_tools(error)" if "tool" in flags else f"errhandler_raise({owner}, error)"
        yield f"if (unlikely(error))\n    error = {report};"
        if "query" not in flags:
            yield self.ending()
        yield "return error;"


def name_of(function: Function, form: str) -> str:
    return f"{form}_{function.name.removeprefix('MPI_').lower()}"


def call_of(function: Function, form: str) -> str:
    return f"{name_of(function, form)}({', '.join(each.name for each in function.visible)})"


def indent(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())


def definition(head: str, body: Iterator[str]) -> Iterator[str]:
    yield f"\n{head}\n{{"
    yield from (indent(line) for line in body)
    yield "}"


def source(area: Area) -> Iterator[str]:
    yield f"/* Generated from api/functions/{area.name}.api. */"
    yield from (f"#include {name}" for name in ['"abi/binding.h"', *area.includes])
    for function in area.functions:
        body = Binding(function).body()
        if "fast_path" in function.flags:
            checked = signature(function, name_of(function, "checked"))
            yield from definition(f"static NEVER_INLINE {checked}", body)
            body = iter(
                [
                    "library_mark(FAST_PATH_MARK);",
                    f"if (unlikely(!library_is_plain() || !{call_of(function, 'fast_path')}))",
                    indent(f"return {call_of(function, 'checked')};"),
                    "library_unmark();",
                    "return MPI_SUCCESS;",
                ]
            )
        yield from definition(f"EXPORT {signature(function, 'P' + function.name)}", body)
        yield f"EXPORT {signature(function, function.name)} WEAK_ALIAS(P{function.name});"
