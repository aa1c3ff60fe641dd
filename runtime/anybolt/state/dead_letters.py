"""The file of tuples that the worker has given up on. Each is a line of JSON."""

import fcntl
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path
from typing import Any

from anybolt.core.records import DeadLetters
from anybolt.state.errors import from_os_error
from anybolt.state.files import sync
from anybolt.state.json_rows import as_json
from anybolt.topology.model import Topology


def dead_letter_path(topology: Topology) -> Path:
    return Path(topology.directory, f"{topology.name}.dead.jsonl")


def as_lines(letters: Iterable[DeadLetters], ids: Iterator[str] | None = None) -> bytes:
    records = (record for each in letters for record in _records(each))
    if ids:
        records = (record | {"id": next(ids)} for record in records)
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def _records(letters: DeadLetters) -> Iterator[dict[str, Any]]:
    envelope = letters.envelope
    head: dict[str, Any] = {"spout": envelope.sender[0]}
    if envelope.receiver:
        head = {"bolt": envelope.receiver[0], "task": envelope.receiver[1], "from": head["spout"]}
    elif envelope.direct:
        head["direct"] = envelope.direct
    head |= {"stream": envelope.stream, "fields": envelope.fields}
    tail = {"reason": letters.reason, "time": datetime.now(UTC).isoformat(timespec="seconds")}
    for row in as_json(letters.rows):
        yield head | row | tail | ({"rejected": True} if letters.rejected else {})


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


def read(path: Path) -> list[bytes]:
    """Every line, without its end."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            return [line.removesuffix(b"\n") for line in file]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise from_os_error(f"read {path}", error) from error


def remove(path: Path, lines: Iterable[bytes]) -> None:
    """Take out the first copy of each line, all at once. A file with nothing left goes too."""
    if not path.exists():
        return
    unwanted, path = Counter(lines), path.resolve()
    draft = path.with_name(f".new.{path.name}")
    with _locked(path), open(path, "rb") as old:
        try:
            with open(draft, "wb") as new:
                shutil.copymode(path, draft)
                for line in old:
                    if unwanted[text := line.removesuffix(b"\n")]:
                        unwanted[text] -= 1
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


@contextmanager
def _locked(path: Path) -> Iterator[FileIO]:
    try:
        while True:
            with open(path, "a+b", buffering=0) as file:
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
