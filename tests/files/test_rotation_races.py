"""A rotation is many system calls, and any of them may come between two of the reader's."""

import gzip
import itertools
import os
import random
from contextlib import suppress
from pathlib import Path

import pytest

from files.readers import Readers

SEEDS = range(int(os.environ.get("ANYBOLT_TEST_SEEDS", "6")))


def _is_open(path):
    status = os.stat(path)
    for descriptor in os.listdir("/dev/fd"):
        with suppress(OSError):
            if os.path.samestat(os.fstat(int(descriptor)), status):
                return True
    return False


class World:
    """Writes numbered lines and rotates them as logrotate does, a system call at a time."""

    def __init__(self, rng, how, compress, header):
        self.rng, self.how, self.compress, self.header = rng, how, compress, header
        self.lines, self._clock = [], itertools.count(2 * 10**18, 10**9)
        self._deleted = []
        os.mkdir(".deleted")
        self._append("app.log", b"")

    def steps(self):
        for generation in range(self.rng.randrange(2, 7)):
            for _ in range(self.rng.randrange(4)):
                yield self._write("app.log")
            yield from self._rotate(generation)
            yield "rotated"
        yield self._write("app.log")

    def _write(self, path):
        count = self.rng.choice([1, 3, 400])
        lines = [
            f"{n} {self.rng.random()}" for n in range(len(self.lines), len(self.lines) + count)
        ]
        if self.header and not os.path.getsize(path):
            lines.insert(0, "id value")
        self.lines += lines
        self._append(path, "".join(line + "\n" for line in lines).encode())

    def _remove(self, path):
        """It is only moved away, so that the seed decides when its inode is used again."""
        os.rename(path, hidden := f".deleted/{next(self._clock)}")
        self._deleted.append(hidden)

    def _create(self, path):
        if os.path.exists(path) or not self._deleted or self.rng.random() < 0.3:
            return
        if not _is_open(old := self.rng.choice(self._deleted)):
            self._deleted.remove(old)
            os.truncate(old, 0)
            os.rename(old, path)

    def _append(self, path, data):
        self._create(path)
        with open(path, "ab") as file:
            file.write(data)
        os.utime(path, ns=(now := next(self._clock), now))

    def _copy(self, data, path):
        self._create(path)
        with open(path, "wb"):
            for part in (b"", data[: len(data) // 2], data[len(data) // 2 :]):
                yield self._append(path, part)

    def _rotate(self, generation):
        if self.compress == "later" and generation:
            yield from self._gzip("app.log.1")
        for number in range(generation, 0, -1):
            suffix = ".gz" if self.compress else ""
            yield os.rename(f"app.log.{number}{suffix}", f"app.log.{number + 1}{suffix}")
        if self.how == "copytruncate":
            yield from self._copy(Path("app.log").read_bytes(), "app.log.1")
            os.truncate("app.log", 0)
            yield self._append("app.log", b"")
        elif self.how == "renamecopy":
            yield os.rename("app.log", "app.log.tmp")
            yield self._append("app.log", b"")
            yield from self._copy(Path("app.log.tmp").read_bytes(), "app.log.1")
            yield self._remove("app.log.tmp")
        else:
            yield os.rename("app.log", "app.log.1")
            yield self._append("app.log", b"")
            if self.rng.random() < 0.5:  # the writer has not opened the new file yet
                yield self._write("app.log.1")
        if self.compress == "at once":
            yield from self._gzip("app.log.1")

    def _gzip(self, path):
        yield from self._copy(gzip.compress(Path(path).read_bytes()), path + ".gz")
        yield os.utime(path + ".gz", ns=(time := os.stat(path).st_mtime_ns, time))
        yield self._remove(path)


class Interleaving:
    """Lets the world go on just before some of the reader's system calls.

    Up to one whole rotation may fit into one of the reader's turns.
    """

    def __init__(self, monkeypatch):
        self.steps, self.is_done, self._is_held = None, True, True
        for name in ("stat", "scandir", "open", "pread"):
            monkeypatch.setattr(os, name, self._wrap(getattr(os, name)))

    def begin(self, steps, rng):
        self.steps, self.is_done, self._rng = steps, False, rng
        self._chance = rng.choice([0, 0.02, 0.2])

    def advance(self, count):
        self._is_held = True
        self.is_done = len(list(itertools.islice(self.steps, count))) < count
        self._is_held = self.is_done

    def _wrap(self, function):
        def call(*arguments, **options):
            if not self._is_held and self._rng.random() < self._chance:
                self._is_held = True
                steps = itertools.islice(self.steps, self._rng.choice([1, 1, 5]))
                self._is_held = "rotated" in steps
            return function(*arguments, **options)

        return call


@pytest.mark.parametrize("how", ["rename", "copytruncate", "renamecopy"])
@pytest.mark.parametrize("compress", [None, "at once", "later"])
@pytest.mark.parametrize("path", ["app.log", "app.log*"])
@pytest.mark.parametrize("follow", [False, True])
def test_each_line_is_read_once(start, monkeypatch, tmp_path, how, compress, path, follow):
    monkeypatch.setattr("time.sleep", lambda _: None)
    interleaving = Interleaving(monkeypatch)
    for seed in SEEDS:
        (folder := tmp_path / str(seed)).mkdir()
        os.chdir(folder)
        rng = random.Random(f"{seed} {how} {compress} {path} {follow}")
        world = World(rng, how, compress, header=rng.random() < 0.3)
        readers = Readers(start, rng, path, rng.choice([1, 1, 2]), follow=follow)
        interleaving.begin(world.steps(), rng)
        while not interleaving.is_done:
            interleaving.advance(rng.choice([1, 1, 3, 20]))
            readers.act()
        lines = sorted(itertools.chain(*readers.finish()))
        assert (lines, readers.rejected) == (sorted(world.lines), []), seed
