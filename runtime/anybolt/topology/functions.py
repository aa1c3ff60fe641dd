"""Bolts that are plain functions: how one is named, and what can be checked without running it."""

import ast
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from anybolt.topology.model import Component, Function, Input, Topology, share_a_key
from anybolt.topology.problems import Report, suggest
from anybolt.topology.programs import SOURCE_SUFFIXES, is_module
from anybolt.topology.wiring import keys_of, streams_in_doubt
from anybolt_bridge.functions import LOADING_VARIABLE, Parameter, ParameterError, sources_of

FUNCTION_KEYS = ("setup", "concurrency", "timeout", "ordered")
_NOTHING = ("None", "()", "[]")
_GO_WITH_STATE = re.compile(r"anybolt\.(Map|FlatMap|Filter)State[(\[]")
_REFERENCE = re.compile(r"(?P<source>[^-].*):(?P<name>[\w$]+)")


def split_reference(text: str, cwd: Path) -> tuple[str, str] | None:
    """The file or module and the name in `words.py:split`. None for a program and its arguments."""
    if not (found := _REFERENCE.fullmatch(text)):
        return None
    source = found["source"]
    is_file = os.path.isfile(cwd / source) or (
        source.endswith(SOURCE_SUFFIXES) and " " not in source
    )
    return (source, found["name"]) if is_file or is_module(source) else None


def function_from(name: str, entry: Mapping[str, Any], inputs: Sequence[Input]) -> Function:
    keys: dict[str, dict[str, tuple[str, ...]]] = {}
    for it in inputs if share_a_key(inputs) else ():
        keys.setdefault(it.source, {})[it.stream] = it.by
    return Function(
        name=name, keys=keys, **{key: entry[key] for key in FUNCTION_KEYS if key in entry}
    )


def is_go_function(bolt: Component, directory: Path) -> bool:
    """Whether its source has it as `"name": anybolt.MapState(…)` or the like, and only so."""
    if not (bolt.go and (program := bolt.go_program()).arguments):
        return False
    entry = re.compile(rf'^\s*"{re.escape(program.arguments[0])}":\s*(\S*)', re.MULTILINE)
    found = []
    with suppress(OSError, ValueError):  # that is reported with the other programs
        for file in (directory / bolt.cwd / program.package).glob("*.go"):
            if not file.name.endswith("_test.go"):
                found += entry.findall(file.read_text(errors="replace"))
    return bool(found) and all(map(_GO_WITH_STATE.match, found))


def loading_problem() -> str | None:
    """A file that both has a bolt's function and runs the topology would start it for ever."""
    if not (file := os.environ.get(LOADING_VARIABLE)):
        return None
    return (
        f'{file} runs a topology when it is imported. Put that under `if __name__ == "__main__":`'
    )


def check_function(bolt: Component, topology: Topology, report: Report) -> None:
    function, keys = bolt.function, keys_of(bolt)
    assert function
    if bolt.role == "spout":
        report.add(keys, "only a bolt can be a function. Write a spout as a class.")
    elif bolt.coordinated:
        report.add((*keys, "coordinated"), "needs `finish_request`, so write the bolt as a class.")
    elif bolt.streams.keys() - {"default"}:
        message = "a function emits on its default stream alone. For others, write a class."
        report.add((*keys, "streams"), message)
    elif bolt.streams.get("default") == () and topology.subscribers(bolt.name):
        report.add((*keys, "fields"), "a function's results need at least one field. Name one.")
    elif function.setup in bolt.options:
        report.add((*keys, "setup"), "has the name of an option. Rename one.")
    elif bolt.python and not report.troubled(*keys) and not is_module(bolt.python[0]):
        _check_python(bolt, function, topology, report)


def _check_python(bolt: Component, function: Function, topology: Topology, report: Report) -> None:
    """What the source does not show, as with a decorator, is left for the client to check."""
    assert bolt.python
    file, keys = bolt.python[0], keys_of(bolt)
    try:
        code = Path(topology.directory, bolt.cwd, file).read_bytes()
        module = ast.parse(code, file)
    except (SyntaxError, ValueError) as error:
        if not bolt.interpreter:  # Another Python may know more syntax.
            report.add((*keys, "python"), f"`{file}` is not valid Python: {error}.")
        return
    except OSError as error:
        report.add((*keys, "python"), f"`{file}` cannot be read: {error.strerror}.")
        return
    defined = [it for it in module.body if isinstance(it, ast.FunctionDef | ast.AsyncFunctionDef)]
    plain = {it.name: it for it in defined if not it.decorator_list}
    words = set(re.findall(r"import \*|\w+", code.decode(errors="replace")))
    for key, name in {"python": function.name, "setup": function.setup}.items():
        if name and words.isdisjoint([name, "import *"]):
            fix = suggest(name, [it.name for it in defined])
            report.add((*keys, key), f"`{file}` has no `{name}`. {fix}")
    for each in defined:
        if each.name == function.name and (line := _dropped_result(each)):
            message = f"`{each.name}` yields, so what it returns on line {line} would be lost."
            report.add((*keys, "python"), f"{message} Yield that too, and then return nothing.")
    assigned = {
        it.id for it in ast.walk(module) if isinstance(it, ast.Name) and type(it.ctx) is ast.Store
    }
    if function.name in plain and function.name not in assigned:
        _check_parameters(_parameters(plain[function.name].args), bolt, topology, report)


def _dropped_result(function: ast.FunctionDef | ast.AsyncFunctionDef) -> int | None:
    """The line on which a generator returns a value, if it does."""
    nodes: list[ast.AST] = [*function.body]
    for node in nodes:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            nodes += ast.iter_child_nodes(node)
    if not any(isinstance(it, ast.Yield | ast.YieldFrom) for it in nodes):
        return None
    results = [it.value for it in nodes if isinstance(it, ast.Return) and it.value]
    return next((it.lineno for it in results if ast.unparse(it) not in _NOTHING), None)


def _parameters(arguments: ast.arguments) -> list[Parameter]:
    positional = [*arguments.posonlyargs, *arguments.args]
    needed = len(positional) - len(arguments.defaults)
    named = zip(arguments.kwonlyargs, arguments.kw_defaults)
    return [
        *(Parameter(it.arg, at >= needed) for at, it in enumerate(positional)),
        *(Parameter(it.arg, default is not None) for it, default in named),
    ]


def _check_parameters(
    parameters: list[Parameter], bolt: Component, topology: Topology, report: Report
) -> None:
    function, keys = bolt.function, (*keys_of(bolt), "python")
    assert function
    given = [*bolt.options, *filter(None, [function.setup])]
    for each in bolt.inputs:
        source = topology.components[each.source]
        if streams_in_doubt(source, report) or each.stream not in source.streams:
            continue
        fields = source.streams[each.stream]
        try:
            sources = sources_of(parameters, fields, given, bool(function.keys))
        except ParameterError as error:
            report.add(keys, f"for tuples from `{source.name}`, {error}")
            continue
        if sources.get("state") == "state" and "state" in fields:
            message = f"`state` is the key's state here, not the field of `{source.name}`."
            report.warn(keys, f"{message} For that field, take `**fields`.")
