"""Checks that the programs, files and endpoints that a topology names can be found."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from anybolt.connectors.script.pipelines import find_stages
from anybolt.topology.model import Attach, Component
from anybolt.topology.problems import suggest

SHELL = "/bin/sh"
_PLAIN_WORD = re.compile(r"[\w./+-]+")
_INTERPRETER = re.compile(r"(python|pypy|node|nodejs|ruby|perl|php|lua|bash|sh|zsh|dash)[0-9.]*")
_TCP = re.compile(r"tcp://.+:(?P<port>[0-9]{1,5})")


def program_problems(component: Component, directory: Path) -> Iterator[tuple[str, str]]:
    """Each as (the component's key, message)."""
    cwd = directory / component.cwd
    if not os.path.isdir(cwd):
        yield "cwd", f"there is no directory {cwd}."
        return
    search_path = component.env.get("PATH", os.environ.get("PATH", os.defpath))
    script = component.options.get("script") if component.use == "script" else None
    for key, words in [("command", component.command), ("script", script)]:
        if isinstance(words, str):
            yield from ((key, text) for text in _shell_problems(words, cwd, search_path))
        elif words and (problem := _command_problem(words, cwd, search_path)):
            yield key, problem
    file = component.python[0] if component.python else "-"
    if not file.startswith("-") and (problem := missing_file(file, cwd)):
        yield "python", problem
    interpreter = component.interpreter
    if interpreter and (problem := _missing_program(interpreter, cwd, search_path)):
        yield "interpreter", problem
    if component.attach and (problem := _attach_problem(component.attach, directory)):
        yield "attach", problem


def syntax_problem(source: str) -> str | None:
    try:
        result = _ask_shell("-n", "-c", "--", source)
    except OSError as error:
        return f"the script cannot be given to {SHELL} ({error.strerror}): put it in a file"
    complaint = result.stderr.decode(errors="replace").strip()
    return f"the script is not valid for {SHELL}: {complaint}" if result.returncode else None


def _ask_shell(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([SHELL, *arguments], stdin=subprocess.DEVNULL, capture_output=True)


def _shell_problems(source: str, cwd: Path, search_path: str) -> Iterator[str]:
    if "\0" in source:  # reported with the options
        return
    if problem := syntax_problem(source):
        hint = " If the line holds ` #`, which starts a YAML comment, put it in a `|` block."
        yield f"{problem}.{hint if 'quote' in problem or 'matching' in problem else ''}"
        return
    stages = find_stages(source)
    # In anything more than one pipeline, an earlier command may provide a later one.
    if stages and stages[-1].final and all(stage.feeds_another for stage in stages[:-1]):
        for stage in stages:
            words = [word.text if _PLAIN_WORD.fullmatch(word.text) else "" for word in stage.words]
            problem = _command_problem(words, cwd, search_path) if words and words[0] else None
            if problem and not _is_in_shell(words[0]):
                yield problem


def _is_in_shell(name: str) -> bool:
    """Whether it is one of the shell's own commands, such as `cd`."""
    found = _ask_shell("-c", 'PATH=/dev/null; command -v -- "$1"', "sh", name)
    return "/" not in name and not found.returncode


def _command_problem(words: Sequence[str], cwd: Path, search_path: str) -> str | None:
    program, *arguments = words
    problem = _missing_program(program, cwd, search_path)
    if not problem and _INTERPRETER.fullmatch(Path(program).name):
        return _no_script(arguments, cwd)
    return problem


def missing_file(name: str, directory: Path) -> str | None:
    path = directory / name
    if os.path.exists(path):
        return None
    try:
        neighbours = os.listdir(path.parent)
    except (OSError, ValueError):
        neighbours = []
    fix = suggest(path.name, neighbours)
    return f"there is no file `{name}` in {directory}. {fix if fix.endswith('?') else ''}".strip()


def _missing_program(program: str, cwd: Path, search_path: str) -> str | None:
    if "/" in program:
        if os.path.isfile(cwd / program) and os.access(cwd / program, os.X_OK):
            return None
        return missing_file(program, cwd) or f"`{program}` is not executable. Run chmod +x on it."
    folders = [str(cwd / folder) for folder in search_path.split(os.pathsep)]
    if shutil.which(program, path=os.pathsep.join(folders)):
        return None
    fix = "Install it, or give its path."
    if os.path.isfile(cwd / program):
        fix = f"Write ./{program}, or put its interpreter first."
    elif "=" in program:
        fix = "No shell runs the command, so put variables under `env`."
    elif " " in program:
        fix = "In a list, make each argument an item of its own."
    return f"the program `{program}` is not on PATH. {fix}"


def _no_script(arguments: list[str], cwd: Path) -> str | None:
    """Any other option may take a value, so what follows it cannot be judged."""
    script = next((word for word in arguments if word != "-u"), "-")
    is_file_name = Path(script).suffix and not script.startswith("-") and "{" not in script
    return missing_file(script, cwd) if is_file_name else None


def _attach_problem(attach: Attach, directory: Path) -> str | None:
    tcp = _TCP.fullmatch(attach.endpoint)
    if not (tcp and 0 < int(tcp["port"]) < 65536) and not re.match("ipc://.", attach.endpoint):
        return f"`{attach.endpoint}` is not an endpoint. Write ipc://PATH or tcp://HOST:PORT."
    if attach.endpoint.startswith("ipc://@"):
        return "an abstract socket is open to every user. Write ipc://PATH."
    if tcp and not attach.keys:
        return (
            "TCP needs keys. Run `anybolt keygen DIR`, and write {endpoint: …, keys: DIR/host.key}."
        )
    return missing_file(attach.keys, directory) if attach.keys else None


def custom_grouping_problem(reference: str, directory: Path) -> str | None:
    """The user's code is not run here, so this only looks for the file and the name in it."""
    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        return f"`{reference}` names no class. Write file.py:Class or package.module:Class."
    if not source.endswith(".py"):
        return None
    if problem := missing_file(source, directory):
        return problem
    try:
        code = (directory / source).read_text(errors="replace")
    except OSError as error:
        return f"`{source}` cannot be read: {error.strerror}."
    if re.search(rf"\b{name}\b|import \*", code):
        return None
    return f"`{source}` has no `{name}`. " + suggest(name, re.findall(r"class (\w+)", code))
