"""Has each language's own tool look at the components' files. None of them runs the code.

That takes a process for each file, so a run leaves it out: it would find the same as it starts.
"""

import os
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from anybolt.topology.model import Component, Topology
from anybolt.topology.problems import Place, Problem, TopologyError
from anybolt.topology.programs import script_of
from anybolt.topology.secrets import mask_for
from anybolt.topology.sources import commands_of
from anybolt.topology.wiring import keys_of

_COMPILE = """import sys
sys.tracebacklimit = 0
compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec")"""
# Perl is missing since `perl -c` runs BEGIN blocks and imports.
_CHECKS = {
    "python": ("-I", "-S", "-c", _COMPILE),
    "pypy": ("-I", "-S", "-c", _COMPILE),
    "node": ("--check",),
    "nodejs": ("--check",),
    "ruby": ("-c",),
    "php": ("-l",),
    "bash": ("-n", "-O", "extglob"),  # `-n` would not run the `shopt` that turns that on
    **dict.fromkeys(("sh", "dash", "zsh"), ("-n",)),
}
_SHEBANG = re.compile(rb"#! *(?:\S*/env +(?:-S +)?)?(\S+)")
_HANDS_OVER = re.compile(rb"#!.*sh\n(#.*\n)*\W*exec\b")
_NODE_NOISE = re.compile(r"\n\s+at .*|\nNode\.js v.*")
_PATIENCE_SECS = 60
_TYPESCRIPT = (".ts", ".mts", ".cts")  # `node --check` does not strip types


class _Check(NamedTuple):
    command: tuple[str, ...]
    cwd: Path
    env: tuple[tuple[str, str], ...]


def check_syntax(topology: Topology) -> None:
    """Raises TopologyError."""
    owners: dict[_Check, Component] = {}
    for component in topology.components.values():
        for command, cwd in _commands(component, Path(topology.directory, component.cwd)):
            owners.setdefault(_Check(command, cwd, tuple(component.env.items())), component)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        complaints = list(threads.map(_complaint, owners))
    place = Place(os.path.basename(topology.file or topology.name))
    mask = mask_for(topology.secrets)
    problems = [
        Problem(place, mask(f"its code does not compile:\n{text}"), keys_of(component))
        for component, text in zip(owners.values(), complaints)
        if text
    ]
    if problems:
        raise TopologyError(problems)


def _commands(component: Component, cwd: Path) -> Iterator[tuple[tuple[str, ...], Path]]:
    if component.go:
        yield ("go", "build", "-o", os.devnull, "."), cwd / component.go_program().package
    for words in filter(None, commands_of(component)):
        if component.python or component.node:
            usual = sys.executable if component.python else "node"
            language = "python" if component.python else "node"
            interpreter, file = component.interpreter or usual, words[0]
        else:
            script = script_of(words)
            interpreter, file = (words[0], script) if script else _by_shebang(words[0], cwd)
            language = Path(interpreter).name.rstrip("0123456789.")
        is_checkable = os.path.isfile(cwd / file) and not file.endswith(_TYPESCRIPT)
        if is_checkable and language in _CHECKS and not _is_wrapped(cwd / file):
            yield (interpreter, *_CHECKS[language], os.path.join(os.curdir, file)), cwd


def _is_wrapped(path: Path) -> bool:
    """A zipped program, or one that a shell starts and hands over to another language."""
    with suppress(OSError), path.open("rb") as file:
        return bool(_HANDS_OVER.match(file.read(4096))) or zipfile.is_zipfile(file)
    return False


def _by_shebang(program: str, cwd: Path) -> tuple[str, str]:
    try:
        with open(cwd / program, "rb") as file:
            found = _SHEBANG.match(file.readline(4096))
    except (OSError, ValueError):
        found = None
    return os.fsdecode(found[1]) if found and "/" in program else "", program


def _complaint(check: _Check) -> str | None:
    try:
        result = subprocess.run(
            check.command,
            cwd=check.cwd,
            env=os.environ | dict(check.env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_PATIENCE_SECS,
        )
    except (OSError, subprocess.TimeoutExpired):  # neither shows a mistake in the code
        return None
    said = _NODE_NOISE.sub("", result.stdout).strip().replace("\t", "    ")
    return "    " + said.replace("\n", "\n    ") if result.returncode else None
