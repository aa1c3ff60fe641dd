"""Where a Flux file's scripts are. Storm runs them in the folder `resources/` of the built jar."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise, product
from pathlib import Path
from xml.etree import ElementTree

from anybolt.topology.programs import script_of

_BUILD_FILES = ("pom.xml", "build.gradle", "build.gradle.kts", "project.clj")
_BESIDE = ("resources", "multilang/resources", ".")
_USUAL = ("multilang/resources", "src/main/multilang/resources", "src/main/resources/resources")
_BUILT = "target/classes/resources"
_BASEDIR = re.compile(r"\$\{(project\.)?basedir\}")


class Layout:
    def __init__(self, directory: Path) -> None:
        """`directory` holds the Flux file, and has no symbolic link in it."""
        self._directory = directory

    @cached_property
    def project(self) -> Path | None:
        """The nearest folder with a build file."""
        folders = product((self._directory, *self._directory.parents), _BUILD_FILES)
        return next((it for it, name in folders if os.path.isfile(it / name)), None)

    @cached_property
    def folders(self) -> list[str]:
        """Those that may hold scripts, the likeliest first, relative to the Flux file."""
        found = [self._directory / it for it in _BESIDE]
        if self.project:
            found += _declared(self.project)
            found += [self.project / it for it in (*_USUAL, _BUILT)]
        found += [self._directory.parent / it for it in ("multilang/resources", "resources")]
        existing = filter(os.path.isdir, found)
        return list(dict.fromkeys(os.path.relpath(it, self._directory) for it in existing))

    def working_directory(self, command: Sequence[str]) -> str:
        for folder, name in product(self.folders, _named_files(command)):
            if os.path.isfile(self._directory / folder / name):
                return folder
        script = script_of(command)
        if script and not os.path.isabs(script):  # so that the error is about the likeliest folder
            return next((it for it in self.folders if it != "." and not it.endswith(_BUILT)), ".")
        return "."


def _declared(project: Path) -> Iterator[Path]:
    """The folders that the pom puts into the jar as `resources/`."""
    try:
        pom = ElementTree.parse(project / "pom.xml")
    except (OSError, ElementTree.ParseError, ValueError, LookupError):  # the usual places remain
        return
    for resource in pom.iterfind(".//{*}resources/{*}resource"):
        folder = project / _BASEDIR.sub(".", resource.findtext("{*}directory", "").strip())
        target = resource.findtext("{*}targetPath", "").strip().strip("/")
        if target in ("", ".", "resources"):
            yield folder if target == "resources" else folder / "resources"


def _named_files(words: Sequence[str]) -> list[str]:
    """What a command may mean to run: a script, a Python module, or either inside `sh -c`."""
    parts = [part for word in words for part in word.split()]
    modules = [name.replace(".", "/") for flag, name in pairwise(parts) if flag == "-m"]
    files = [module + ending for module in modules for ending in (".py", "/__main__.py")]
    return [name for name in (*words, *parts, *files) if not os.path.isabs(name)]
