"""Checks a script's syntax, and that the programs which it names can be found."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from anybolt.connectors.script.pipelines import Outline
from anybolt.topology.builtin import Mistakes
from anybolt.topology.model import Component
from anybolt.topology.programs import command_problem, search_path_of

SHELL = "/bin/sh"
_PLAIN_WORD = re.compile(r"[\w./+-]+")


def check_programs(component: Component, directory: str) -> Mistakes:
    script, where = component.options.get("script"), (Path(directory), search_path_of(component))
    if isinstance(script, str):
        yield from (("script", problem) for problem in _shell_problems(script, *where))
    elif script and (problem := command_problem(script, *where)):
        yield "script", problem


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
    stages = Outline(source).stages
    # In anything more than one pipeline, an earlier command may provide a later one.
    if stages and stages[-1].final and all(stage.feeds_another for stage in stages[:-1]):
        for stage in stages:
            words = [word.text if _PLAIN_WORD.fullmatch(word.text) else "" for word in stage.words]
            problem = command_problem(words, cwd, search_path) if words and words[0] else None
            if problem and not _is_in_shell(words[0]):
                yield problem


def _is_in_shell(name: str) -> bool:
    """Whether it is one of the shell's own commands, such as `cd`."""
    found = _ask_shell("-c", 'PATH=/dev/null; command -v -- "$1"', "sh", name)
    return "/" not in name and not found.returncode
