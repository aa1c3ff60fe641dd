"""State and dead letters of workers on other machines, kept on the supervisor's disk."""

import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec import convert

from anybolt.cluster import wire
from anybolt.cluster.errors import ControlError
from anybolt.core.records import Change, DeadLetters, Part, TaskKey
from anybolt.state.errors import DiskFullError
from anybolt.state.storage import Storage


class RemoteStorage:
    """The worker's end. A call returns once the other end has it on disk."""

    def __init__(self, connection: socket.socket, index: int, incarnation: int) -> None:
        self._connection = connection
        self._who = index, incarnation
        self._calls = 0

    def load(self, tasks: list[TaskKey]) -> list[list[Change]]:
        return [[Change(*change) for change in log] for log in self._call("load", tasks)]

    def save(self, part: Part) -> None:
        self._call("save", part)

    def commit(self, changes: list[tuple[TaskKey, Change]]) -> None:
        self._call("commit", changes)

    def append_letters(self, letters: list[DeadLetters]) -> None:
        self._call("append_letters", letters)

    def compact_grown(self) -> None:
        """The `StorageServer` sees to this."""

    def close(self) -> None:
        self._connection.close()

    def _call(self, verb: str, argument: object) -> Any:
        self._calls += 1
        request = wire.encode([*self._who, self._calls, verb, argument])
        value = wire.decode_reply(wire.exchange(self._connection, request))
        if isinstance(value, ControlError):
            raise value
        if isinstance(value, dict):
            raise DiskFullError(value["full"])
        return value


class StorageServer:
    """The supervisor's end, for any thread."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._thread = ThreadPoolExecutor(1)
        self._latest: dict[int, tuple[int, int]] = {}
        self._written: dict[int, tuple[int, int]] = {}

    def answer(self, request: bytes) -> bytes:
        try:
            return wire.encode_reply(self._thread.submit(self._do, *wire.decode(request)).result())
        except DiskFullError as error:
            return wire.encode_reply({"full": str(error)})
        except Exception as error:
            return wire.encode_reply(ControlError(str(error)))

    def close(self) -> None:
        self._thread.submit(self._storage.close)
        self._thread.shutdown()

    def _do(self, index: int, incarnation: int, number: int, verb: str, argument: Any) -> object:
        # A worker that was cut off may still be running, and must not undo its successor's work.
        if (incarnation, number) < self._latest.get(index, (0, 0)):
            raise ControlError(f"worker {index} has been replaced")
        self._latest[index] = incarnation, number
        if verb == "load":
            return self._storage.load(convert(argument, list[TaskKey]))
        if self._written.get(index) == (incarnation, number):  # Ray repeats a call with no reply
            return None
        if verb == "save":
            self._storage.save(convert(argument, Part))
        elif verb == "commit":
            self._storage.commit(convert(argument, list[tuple[TaskKey, Change]]))
        else:
            self._storage.append_letters(convert(argument, list[DeadLetters]))
        self._written[index] = incarnation, number
        if verb != "append_letters":
            self._storage.compact_grown()
        return None
