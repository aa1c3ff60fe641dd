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
from anybolt.topology.registry import connector_of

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


def files_of(component: Component, topology: Topology) -> set[Path]:
    """Those of its programs. One that is on PATH gives a path with no file."""
    cwd = Path(topology.directory, component.cwd)
    if component.go:
        return set((cwd / component.go_program().package).glob("*.go"))
    commands = commands_of(component)
    return {cwd / it for words in commands for it in words if it == words[0] or it.endswith(_CODE)}


def texts_of(component: Component, topology: Topology) -> Iterator[bytes]:
    for path in files_of(component, topology):
        with suppress(OSError, ValueError):
            if path.name.endswith(_CODE):
                yield path.read_bytes()


def stamps_of(topology: Topology) -> Stamps:
    """The programs that it names, and all source files in its folder, which those may import."""
    named, data = set(), set()
    for it in topology.components.values():
        named |= files_of(it, topology)
        if spec := connector_of(it):  # an output may be named like code
            paths = spec.absolute_paths(spec.parse(it))
            data |= {Path(topology.directory, it.cwd, path) for path in paths}
    found = stamps_under(Path(topology.directory)) | stamps(named)
    return {path: stamp for path, stamp in found.items() if path not in data}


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
