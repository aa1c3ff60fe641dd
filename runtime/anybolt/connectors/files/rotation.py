"""Where rotation may have put a file's content."""

import os
import re
import stat
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

Identity = tuple[int, int]

IN_TRANSIT = ".tmp"  # ends a name between two steps, as of logrotate's `renamecopy`
PACKED_SUFFIXES = ".gz", ".bz2", ".xz"
_MOST_SUBDIRECTORIES = 100  # more are a tree of data, which is too slow to search
_SEPARATOR = re.compile(r"(?<=.)[-._]")
_NUMBER = re.compile(r"(?P<number>[-._]\d[-._:T\d]*?)(?P<extension>\.[^.\d][^.]*)?")
_GENERATION = re.compile(r"\.\d+|(?:\D*\d){6}.*")  # a count, or a date
_COMPRESSED = re.compile(r"\.(?:gz|bz2|xz|zst|lz4|zip)$")


class Found(NamedTuple):
    """A file as it was when a directory was listed."""

    path: str
    stat: os.stat_result

    @property
    def identity(self) -> Identity:
        return self.stat.st_dev, self.stat.st_ino

    @property
    def modified(self) -> int:
        return self.stat.st_mtime_ns


class Kinship(IntEnum):
    """How surely a name is a rotated one of app.log."""

    NONE = 0
    SIMILAR = 1  # app.log.old, app.log.gz
    NUMBERED = 2  # app-2.log, which may as well be another log, and app.log.tmp
    GENERATION = 3  # app.log.1, app.1.log, app.log-20240131.gz


def regular_files(paths: Iterable[str]) -> Iterator[Found]:
    for path in paths:
        with suppress(OSError):
            if stat.S_ISREG((status := os.stat(path)).st_mode):
                yield Found(path, status)


def uncompressed_name(path: str) -> str:
    return _COMPRESSED.sub("", path)


def source_name(path: str) -> str:
    """Of the file that this one is being, or has been, compressed from."""
    return uncompressed_name(path.removesuffix(IN_TRANSIT))


def is_suffixed(path: str, log: str) -> bool:
    """app.log.1 is hardly another file's name, as app-20240131.log may be."""
    return os.path.basename(path).startswith(os.path.basename(log))


def is_compressed_name(path: str) -> bool:
    return bool(_COMPRESSED.search(path))


@lru_cache(4096)
def originals(name: str) -> dict[str, Kinship]:
    """The names that this one may be a rotated name of. None of them has a directory."""
    base = uncompressed_name(name)
    found = {base: Kinship.SIMILAR} if base != name else {}
    for cut in map(re.Match.start, _SEPARATOR.finditer(base)):
        found[base[:cut]] = Kinship.NUMBERED if base[cut:] == IN_TRANSIT else Kinship.SIMILAR
        if numbered := _NUMBER.fullmatch(base, cut):
            is_sure = _GENERATION.fullmatch(numbered["number"])
            found[base[:cut]] = Kinship.NUMBERED
            original = base[:cut] + (numbered["extension"] or "")
            found[original] = Kinship.GENERATION if is_sure else Kinship.NUMBERED
    return found


def kinship(path: str, log: str) -> Kinship:
    return originals(os.path.basename(path)).get(os.path.basename(log), Kinship.NONE)


def is_archived(path: str, log: str) -> bool:
    """Whether it has a name that rotation gives, and not one that an editor might."""
    return kinship(path, log) >= Kinship.NUMBERED


def has_become_compressed(old_path: str, path: str) -> bool:
    return is_compressed_name(path) and not is_compressed_name(old_path)


def shape(path: str) -> str:
    """What the names of one log's generations have in common."""
    return re.sub(r"\d+", "0", uncompressed_name(os.path.basename(path)))


class _Listing:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError):
            entries += os.scandir(directory or ".")
        self._names = sorted(entry.name for entry in entries)
        self._by_stem: dict[str, dict[str, list[str]]] = {}
        self.links = {entry.name for entry in entries if entry.is_symlink()}

    def __contains__(self, name: str) -> bool:
        at = bisect_left(self._names, name)
        return self._names[at : at + 1] == [name]

    def rotated_names(self, name: str) -> Iterable[Found]:
        stem, names = name.rpartition(".")[0] or name, self._names
        if (by_original := self._by_stem.get(stem)) is None:
            # In ASCII, "-" and "." come just before "/", and "_" just before "`".
            alike = names[bisect_left(names, stem + "-") : bisect_left(names, stem + "/")]
            alike += names[bisect_left(names, stem + "_") : bisect_left(names, stem + "`")]
            if alike in ([], [name]):
                return ()
            by_original = self._by_stem[stem] = defaultdict(list)
            for other in alike:
                for original in originals(other):
                    by_original[original].append(other)
        return self._files(by_original.get(name, ()))

    @cached_property
    def by_inode(self) -> dict[int, Found]:
        return {file.stat.st_ino: file for file in self._files(self._names)}

    @cached_property
    def subdirectories(self) -> list[str]:
        with suppress(OSError), os.scandir(self._directory or ".") as entries:
            names = [it.name for it in entries if it.is_dir() and not it.name.startswith(".")]
            if len(names) <= _MOST_SUBDIRECTORIES:
                return [os.path.join(self._directory, name) for name in sorted(names)]
        return []

    def _files(self, names: Iterable[str]) -> Iterator[Found]:
        return regular_files(os.path.join(self._directory, name) for name in names)


class Neighbours:
    """Finds rotated files. Each directory is listed only once, so one of these is soon stale."""

    def __init__(self) -> None:
        self._listing = cache(_Listing)

    def with_inode(self, path: str, inode: int) -> list[Found]:
        listings = (self._listing(directory) for directory, _ in self._places(path))
        return [file for listing in listings if (file := listing.by_inode.get(inode))]

    def rotated_names(
        self, path: str, elsewhere: Iterable[str] = (), below: bool = False
    ) -> list[tuple[Found, Kinship]]:
        """Oldest first. They are beside it, `elsewhere`, or with `below` one directory down."""
        found: dict[Identity, tuple[Found, Kinship]] = {}
        for directory, name in self._places(path):
            others = [*elsewhere, *(self._listing(directory).subdirectories if below else ())]
            # A directory with a file of the same name has another log's generations.
            listings = [it for it in map(self._listing, others) if name not in it]
            for listing in (self._listing(directory), *listings):
                for file in listing.rotated_names(name):
                    found.setdefault(file.identity, (file, kinship(file.path, name)))
        return sorted(found.values(), key=lambda each: _age(each[0]))

    def _places(self, path: str) -> list[tuple[str, str]]:
        directory, name = place = os.path.split(path)
        is_link = name in self._listing(directory).links
        return [place, os.path.split(os.path.realpath(path))] if is_link else [place]


def _age(file: Found) -> tuple[int, int, str]:
    """Times are coarse. Between equal ones, app.log.2 is older than app.log.1."""
    count = re.search(r"\.(\d{1,5})(?:\.\D\w*)*$", file.path)
    return file.modified, -int(count[1]) if count else 0, file.path
