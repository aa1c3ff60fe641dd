"""The file of tuples that the worker has given up on. Each is a line of JSON."""

import fcntl
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from hashlib import blake2b
from io import FileIO
from json.encoder import encode_basestring_ascii as quoted
from pathlib import Path
from typing import Any
from zlib import crc32

from anybolt.core.records import DeadLetters
from anybolt.state.errors import from_os_error
from anybolt.state.files import make_private, open_privately, sync
from anybolt.state.home import home, private_folder
from anybolt.state.json_rows import as_json_text
from anybolt.topology.model import Topology

_HOME_FOLDER = "dead"
_MARK_BYTES = 16


def dead_letter_path(topology: Topology) -> Path:
    """Beside the topology if that can be written, or else in its state directory or at home.

    A file that has letters stays in use, so every command finds what an earlier run wrote.
    """
    places = _places(topology)
    for path in places:
        make_private(path)  # an earlier version left it open to all
    usable = [path for path in places if _is_writable(path)]
    for path in usable:
        if os.path.exists(path):
            return path
    if places[0] in usable:
        return places[0]
    if topology.state is None:
        with suppress(OSError):  # the first letter's write will say why
            private_folder(_HOME_FOLDER)
    return places[1]


def other_letter_files(topology: Topology, in_use: Path) -> list[Path]:
    """Those left where this user cannot write, or written while `in_use` was out of reach."""
    found = filter(os.path.isfile, _places(topology))
    return [path for path in found if path.resolve() != in_use.resolve()]


def _places(topology: Topology) -> list[Path]:
    name = f"{topology.name}.dead.jsonl"
    in_state = [] if topology.state is None else [Path(topology.directory, topology.state, name)]
    # Topologies in different folders may have the same name.
    at_home = home() / _HOME_FOLDER / f"{crc32(os.fsencode(topology.directory)):08x}-{name}"
    beside = Path(topology.directory, name)
    if in_state and _is_a_release(topology, in_state[0]):
        return [*in_state, beside, at_home]
    return [beside, *in_state, at_home]


def _is_a_release(topology: Topology, in_state: Path) -> bool:
    """Its folder is behind a link, such as `current`, and its state will outlast the folder."""
    is_linked = topology.file and any(map(os.path.islink, Path(topology.file).parents))
    return bool(is_linked) and not in_state.resolve().is_relative_to(topology.directory)


def _is_writable(path: Path) -> bool:
    """The folder counts even if the file is there, since a redrive replaces the file."""
    real = os.path.realpath(path)
    if os.path.exists(real) and not os.access(real, os.R_OK | os.W_OK):
        return False
    return os.access(os.path.dirname(real), os.W_OK | os.X_OK)


def as_lines(letters: Iterable[DeadLetters], ids: Iterator[str] | None = None) -> bytes:
    return "".join([line for each in letters for line in _lines(each, ids)]).encode()


def _lines(letters: DeadLetters, ids: Iterator[str] | None) -> Iterator[str]:
    """What `json.dumps` gives for each record. The keys that all share are spelt only once."""
    envelope = letters.envelope
    head: dict[str, Any] = {"spout": envelope.sender[0]}
    if envelope.receiver:
        head = {"bolt": envelope.receiver[0], "task": envelope.receiver[1], "from": head["spout"]}
    elif envelope.direct:
        head["direct"] = envelope.direct
    head |= {"stream": envelope.stream, "fields": envelope.fields}
    tail: dict[str, Any] = {"time": datetime.now(UTC).isoformat(timespec="seconds")}
    tail |= {"rejected": True} if letters.rejected else {}
    before, after = json.dumps(head)[1:-1], json.dumps(tail)[1:-1]
    for row, reason in zip(as_json_text(letters.rows), letters.reasons, strict=True):
        its_id = f', "id": {quoted(next(ids))}' if ids else ""
        yield f'{{{before}, {row}, "reason": {quoted(reason)}, {after}{its_id}}}\n'


def append(path: Path, lines: bytes) -> None:
    """Return only once the letters are on disk. If it fails, none of them is in the file."""
    with _locked(path) as file:
        size = os.fstat(file.fileno()).st_size
        try:
            _write(path, file, lines)
        except OSError:
            with suppress(OSError):
                file.truncate(size)
            raise


def complete(path: Path, lines: bytes, is_first_attempt: bool) -> None:
    """Append those of these lines, which are all different, that an earlier attempt did not."""
    with _locked(path) as file, open(file.fileno(), "rb", closefd=False) as reader:
        missing, last = dict.fromkeys(lines.splitlines(keepends=True)), b""
        if not is_first_attempt:
            reader.seek(0)
            for last in reader:
                missing.pop(last, None)
        rest = b"".join(missing)
        if last and rest.startswith(last):  # That attempt ended within a line.
            _write(path, file, rest[len(last) :], starts_line=False)
        else:
            _write(path, file, rest)


def read(path: Path) -> Iterator[bytes]:
    """The lines that it has at the start, without their ends, and none that is blank."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)  # so that no append is half done
            left = os.fstat(file.fileno()).st_size
            fcntl.flock(file, fcntl.LOCK_UN)
            while line := file.readline(left):
                left -= len(line)
                if line.strip():
                    yield line.removesuffix(b"\n")
    except FileNotFoundError:
        return
    except OSError as error:
        raise from_os_error(f"read {path}", error) from error


def mark(line: bytes) -> bytes:
    """A short name for a line, by which it can be removed."""
    return blake2b(line, digest_size=_MARK_BYTES).digest()


def split_marks(marks: bytes) -> list[bytes]:
    return [marks[at : at + _MARK_BYTES] for at in range(0, len(marks), _MARK_BYTES)]


def remove(path: Path, marks: Iterable[bytes]) -> int:
    """Take out the first line with each mark, all at once, and return how many there were.

    A file with nothing left goes too.
    """
    if not ((unwanted := Counter(marks)) and path.exists()):
        return 0
    path, removed = path.resolve(), 0
    draft = path.with_name(f".new.{path.name}")
    with _locked(path), open(path, "rb") as old:
        try:
            with open(draft, "wb", opener=open_privately) as new:
                for line in old:
                    if unwanted.get(its_mark := mark(line.removesuffix(b"\n"))):
                        unwanted[its_mark] -= 1
                        removed += 1
                    else:
                        new.write(line)
            if draft.stat().st_size:
                sync(draft)
                os.rename(draft, path)
            else:
                path.unlink()
        finally:
            draft.unlink(missing_ok=True)
        sync(path.parent)
    return removed


@contextmanager
def _locked(path: Path) -> Iterator[FileIO]:
    try:
        while True:
            with open(path, "a+b", buffering=0, opener=open_privately) as file:
                fcntl.flock(file, fcntl.LOCK_EX)  # other workers append too
                if _is_at(path, file):  # It may have been replaced during the wait.
                    yield file
                    return
    except OSError as error:
        raise from_os_error(f"write {path}", error) from error


def _is_at(path: Path, file: FileIO) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _write(path: Path, file: FileIO, data: bytes, starts_line: bool = True) -> None:
    size = os.fstat(file.fileno()).st_size
    if not size:
        sync(path.parent)
    elif starts_line and os.pread(file.fileno(), 1, size - 1) != b"\n":
        data = b"\n" + data
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
    os.fsync(file.fileno())
