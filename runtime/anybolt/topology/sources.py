"""The files that a topology's code is in, as far as can be told without running it."""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from anybolt.topology.model import Component, Topology
from anybolt.topology.programs import SOURCE_SUFFIXES

_CODE = (*SOURCE_SUFFIXES, ".go", ".sh", ".bash", ".rb", ".pl", ".php", ".lua", ".awk", ".jq")
_NOT_OWN = ("node_modules", "__pycache__", "site-packages")
_MOST_ENTRIES = 50_000  # nearest first, in case the folder is someone's whole home

Stamps = dict[Path, int]  # when each file was last written or replaced, in nanoseconds


def commands_of(component: Component) -> list[list[str]]:
    """The words of each program that the component itself names."""
    if component.use != "script":
        return [list(it) for it in (component.command, component.python, component.node) if it]
    if not isinstance(script := component.options["script"], str):
        return [list(script)]
    with suppress(ValueError):  # the shell knows more ways to quote
        return [shlex.split(stage) for stage in re.split(r"[|;&\n]+", script)]
    return []


def stamps_of(topology: Topology) -> Stamps:
    """The programs that it names, and all source files in its folder, which those may import."""
    files = set()
    for component in topology.components.values():
        cwd = Path(topology.directory, component.cwd)
        for words in commands_of(component):
            files |= {cwd / it for at, it in enumerate(words) if not at or it.endswith(_CODE)}
        if component.go:
            files |= set((cwd / component.go_program().package).glob("*.go"))
    return stamps_under(Path(topology.directory)) | stamps(files)


def discard_stale_bytecode(found: Stamps) -> None:
    """Python takes a file for unchanged if it has the same size and is dated the same second."""
    for source, stamp in found.items():
        pattern = f"__pycache__/{glob.escape(source.stem)}.*.pyc"
        for cached in source.parent.glob(pattern) if source.suffix == ".py" else ():
            with suppress(OSError):
                if cached.stat().st_mtime_ns <= stamp:
                    cached.unlink()


def stamps_under(folder: Path) -> Stamps:
    found = islice(_entries(folder), _MOST_ENTRIES)
    return stamps({Path(it.path) for it in found if it.name.endswith(_CODE)})


def stamps(files: set[Path]) -> Stamps:
    found = {}
    for path in files:
        with suppress(OSError, ValueError):
            # Tools that copy a file may keep its time of modification, but not this one.
            found[path] = path.stat().st_ctime_ns
    return found


def _entries(top: Path) -> Iterator[os.DirEntry[str]]:
    folders = [str(top)]
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for it in entries:
                if it.name.startswith(".") or it.name in _NOT_OWN:
                    continue
                yield it
                if it.is_dir(follow_symlinks=False):
                    folders.append(it.path)
