"""Checks that the programs, files and endpoints that a topology names can be found."""

import codecs
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from anybolt.topology.connector import Mistakes
from anybolt.topology.model import Attach, Component, GoProgram
from anybolt.topology.problems import suggest
from anybolt.topology.registry import connector_of
from anybolt.topology.storm_jars import jar_advice

SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
NO_SHEBANG = "If it is a script, give it a #! line, or put its interpreter first in the command."

_INTERPRETER = re.compile(r"(python|pypy|node|nodejs|ruby|perl|php|lua|bash|sh|zsh|dash)[0-9.]*")
_SHELL = re.compile(r"(ba|da|z)?sh")
_MODULE = re.compile(r"\w+(\.\w+)*")
_TCP = re.compile(r"tcp://.+:(?P<port>[0-9]{1,5})")


def is_module(source: str) -> bool:
    """Whether a function's source is named as for `import`, and not as a file."""
    return bool(_MODULE.fullmatch(source)) and not source.endswith(SOURCE_SUFFIXES)


def program_problems(component: Component, directory: Path) -> Mistakes:
    cwd = directory / component.cwd
    if not os.path.isdir(cwd):
        yield "cwd", f"there is no directory {cwd}."
        return
    search_path = component.env.get("PATH", os.environ.get("PATH", os.defpath))
    if spec := connector_of(component):
        yield from spec.check_programs(component, str(cwd), search_path)
    if component.command and (problem := command_problem(component.command, cwd, search_path)):
        yield "command", problem
    file = (component.python or component.node or ["-"])[0]
    is_file = not (file.startswith("-") or (component.function and is_module(file)))
    if is_file and (problem := missing_file(file, cwd)):
        yield "python" if component.python else "node", problem
    interpreter = component.interpreter or (component.node and "node")
    if interpreter and (problem := _missing_program(interpreter, cwd, search_path)):
        yield "interpreter" if component.interpreter else "node", problem
    if component.go and (problem := _go_problem(component.go_program(), cwd, search_path)):
        yield "go", problem
    if component.attach and (problem := _attach_problem(component.attach, directory)):
        yield "attach", problem


def command_problem(words: Sequence[str], cwd: Path, search_path: str) -> str | None:
    problem = _missing_program(words[0], cwd, search_path)
    if not problem and (script := script_of(words)):
        return missing_file(script, cwd)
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
    fix = fix if fix.endswith("?") else jar_advice(path) or ""
    return f"there is no file `{name}` in {os.path.realpath(directory)}. {fix}".strip()


def shebang_problem(program: str, cwd: Path, search_path: str | None) -> str | None:
    """The system would say that the program itself is missing. Without a PATH, `env` passes."""
    try:
        if not os.path.isfile(cwd / program):
            return None
        with open(cwd / program, "rb") as file:
            line = file.readline(4096).removesuffix(b"\n")
    except OSError:
        return None
    if line.startswith(codecs.BOM_UTF8 + b"#!"):
        return f"a byte order mark hides the #! line of `{program}`. Save it without one."
    words = re.findall(r"[^ \t]+", os.fsdecode(line[2:])) if line.startswith(b"#!") else []
    if not words:
        return None
    by_env = Path(words[0]).name == "env" and len(words) == 2 and not words[1].startswith("-")
    interpreter = words[1] if by_env else words[0]
    # Perl, for one, allows CR after an option.
    is_shell = _SHELL.fullmatch(Path(interpreter).name)
    if interpreter.endswith("\r") or (is_shell and line.endswith(b"\r")):
        fix = f"perl -pi -e 's/\\r$//' {shlex.quote(str(cwd / program))}"
        return f"the #! line of `{program}` ends in CRLF. Give the file Unix line ends: {fix}"
    if not os.path.exists(cwd / words[0]):
        fault = f"{words[0]}, which does not exist"
    elif by_env and search_path is not None and not _find(interpreter, cwd, search_path):
        fault = f"{interpreter}, which is not on PATH"
        if _means_python3(interpreter, cwd, search_path):
            fault += ", though python3 is"
    else:
        return None
    return (
        f"the #! line of `{program}` names {fault}. Correct that line, or put an interpreter "
        "first in the command."
    )


def _find(program: str, cwd: Path, search_path: str) -> str | None:
    folders = [str(cwd / folder) for folder in search_path.split(os.pathsep)]
    return shutil.which(
        os.path.join(cwd, program) if "/" in program else program, path=os.pathsep.join(folders)
    )


def _means_python3(program: str, cwd: Path, search_path: str) -> bool:
    return bool(re.fullmatch(r"python(2[.0-9]*)?", program) and _find("python3", cwd, search_path))


def _missing_program(program: str, cwd: Path, search_path: str) -> str | None:
    if found := _find(program, cwd, search_path):
        return shebang_problem(program if "/" in program else found, cwd, search_path)
    if "/" in program:
        if os.path.isdir(cwd / program):
            return f"`{program}` is a directory. Name the program in it."
        return missing_file(program, cwd) or f"`{program}` is not executable. Run chmod +x on it."
    fix = "Install it, or give its path."
    if os.path.isfile(cwd / program):
        chmod = "" if os.access(cwd / program, os.X_OK) else " and run chmod +x on it"
        fix = f"Write ./{program}{chmod}, or put its interpreter first."
    elif _means_python3(program, cwd, search_path):
        fix = "Write `python3` in its place"
        fix += ", or activate a virtual environment." if program == "python" else "."
    elif "=" in program:
        fix = "No shell runs the command, so put variables under `env`."
    elif " " in program:
        fix = "In a list, make each argument an item of its own."
    return f"the program `{program}` is not on PATH. {fix}"


def script_of(words: Sequence[str]) -> str | None:
    """The file that an interpreter is to run.

    Looks past `-u` only: any other option may take a value that looks like a file.
    """
    if not words or not _INTERPRETER.fullmatch(Path(words[0]).name):
        return None
    script = next((word for word in words[1:] if word != "-u"), "-")
    is_file_name = Path(script).suffix and not script.startswith("-") and "{" not in script
    return script if is_file_name else None


def _go_problem(program: GoProgram, cwd: Path, search_path: str) -> str | None:
    if problem := missing_file(program.path, cwd):
        return problem
    if not any((cwd / program.package).glob("*.go")):
        return f"`{program.path}` is no Go source. Name a program that is built under `command`."
    if not _find("go", cwd, search_path):
        return (
            "the program `go` is not on PATH. Install Go, or name a built program under `command`."
        )
    return None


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
