"""The host's side of Storm's multilang, in JSON or msgpack. No I/O."""

from collections import deque
from collections.abc import Sequence
from itertools import count, repeat
from typing import Any

import numpy as np

from anybolt_bridge import messages as m
from anybolt_bridge.classic_gather import HEARTBEAT_ID, ClassicGatherer
from anybolt_bridge.classic_wire import ClassicMessage, JsonWire, MsgpackWire
from anybolt_bridge.columns import Rows
from anybolt_bridge.errors import BadValueError, ProtocolError
from anybolt_bridge.streams import INTERLEAVED
from anybolt_bridge.terms import SYSTEM, SYSTEM_TASK, Terms, undeliverable

# An idle spout may sleep in every `next` that it has been sent, so few are sent at once.
_MOST_NEXTS = 50
_WORK = frozenset(["emit", "ack", "fail", "sync"])


def _system_tuple(
    tuple_id: str, comp: str | None, stream: str, values: list[Any]
) -> dict[str, Any]:
    return {"id": tuple_id, "comp": comp, "stream": stream, "task": SYSTEM_TASK, "tuple": values}


class ClassicDialect:
    def __init__(self, terms: Terms, wire: JsonWire | MsgpackWire) -> None:
        self._terms = terms
        self._wire = wire
        self.gatherer = ClassicGatherer(terms, self._answered)
        self.extended = False
        self.last_was_emit = False  # no verdict or sync has followed it
        self._output: list[bytes] = []
        self._heartbeat = wire.write([_system_tuple(HEARTBEAT_ID, None, "__heartbeat", [])])
        self._system_ids = count(int(HEARTBEAT_ID) - 1, -1)
        # A sync does not say what it answers, so each entry is [syncs due, requests they answer].
        self._owed: deque[list[int]] = deque()
        self._since_heartbeat = 0  # a bolt's requests since the last heartbeat
        self._unparsed_bytes = 0
        self._nexts = 0
        self._emitted_before = 0  # when the last run of nexts was sent

    def feed(self, data: bytes, questions: list[m.Question]) -> None:
        self._unparsed_bytes += len(data)
        self.take_in(self._wire.read(data), questions)

    def take_in(self, messages: list[ClassicMessage], questions: list[m.Question]) -> None:
        if not messages:
            return
        size, self._unparsed_bytes = self._unparsed_bytes, 0
        for message in reversed(messages):  # the events do not keep this order
            if message.command in _WORK:
                self.last_was_emit = message.command == "emit"
                break
        self.gatherer.gather(messages, size, questions)

    def send(self, command: m.Command) -> None:
        if type(command) is m.TaskIds:
            self._write([command.tasks])
        elif type(command) is m.State:
            self._send_state(command)
        elif type(command) is m.Start and self.extended:
            self._write([{"command": "start"}])
            self._owed.append([1, 1])
        elif self._terms.role == "bolt":
            if type(command) is m.Tuples:
                self._write_tuples(command)
            else:
                self._write(self._for_bolt(command))
            self._since_heartbeat += 1
        elif turns := self._for_spout(command):
            self._write(turns)
            self._owed.append([len(turns), 1])
        elif self._owed:
            self._owed[-1][1] += 1
        else:
            self.gatherer.add(m.Sync(1))

    def take_output(self) -> bytes:
        if self._since_heartbeat:
            self._output.append(self._heartbeat)
            self._owed.append([1, self._since_heartbeat])
            self._since_heartbeat = 0
        output = b"".join(self._output)
        self._output.clear()
        return output

    def _write(self, messages: list[Any]) -> None:
        self._output.append(self._wire.write(messages))

    def _answered(self, syncs: int) -> int:
        requests = 0
        while syncs and self._owed:
            oldest = self._owed[0]
            used = min(syncs, oldest[0])
            syncs -= used
            oldest[0] -= used
            if not oldest[0]:
                requests += self._owed.popleft()[1]
        return requests

    def _for_bolt(self, command: m.Command) -> list[dict[str, Any]]:
        seconds = self._terms.tick_seconds
        values: list[Any]
        if self.extended and type(command) is m.Flush:
            stream, values = "__flush", []
        elif self.extended and type(command) is m.Cleanup:
            stream, values = "__cleanup", [command.finished]
        elif seconds and isinstance(command, m.Flush | m.Tick):
            stream, values = "__tick", [int(seconds) if seconds == int(seconds) else seconds]
        else:
            return []
        return [_system_tuple(str(next(self._system_ids)), SYSTEM, stream, values)]

    def _write_tuples(self, tuples: m.Tuples) -> None:
        def write(rows: Sequence[int], columns: list[list[Any]]) -> None:
            comp, task = tuples.comp, tuples.source
            ids = map(str, map(tuples.first.__add__, rows))
            streams, lists = (
                columns
                if tuples.stream == INTERLEAVED
                else (repeat(tuples.stream), zip(*columns) if columns else repeat(()))
            )
            messages = [
                {"id": tuple_id, "comp": comp, "stream": stream, "task": task, "tuple": values}
                for tuple_id, stream, values in zip(ids, streams, lists)
            ]
            if tuples.number is not None:
                for row, message in zip(rows, messages):
                    number = tuples.number + row
                    message.update(number=number, after=number - 1 if row else tuples.after)
            self._write(messages)

        try:
            write(range(tuples.count), list(map(self._wire.check, tuples.columns)))
        except BadValueError:
            if tuples.stream == INTERLEAVED:
                for part in m.runs_of(tuples):
                    self._write_tuples(part)
                return
            rows = Rows(tuples.count, tuples.columns, 0)
            refused = rows.refusals(
                self._terms.input_fields(tuples),
                lambda column: self._wire.write([self._wire.check(column)]),
            )
            for fail in undeliverable(tuples, refused):
                self.gatherer.add(fail)
            kept = np.delete(np.arange(rows.count), list(refused))
            write(kept.tolist(), [column.take(kept).values() for column in rows.columns])

    def _for_spout(self, command: m.Command) -> list[dict[str, Any]]:
        if type(command) is m.Next:
            nexts = self._count_nexts(command.count)
            each = command.count // nexts if self.extended else 1
            return [{"command": "next", "id": ""} | ({"count": each} if each > 1 else {})] * nexts
        if type(command) is m.Saved:
            return [{"command": "saved", "id": "", "count": command.count}]
        name = type(command).__name__.lower()
        if isinstance(command, m.Ack | m.Fail):
            ids = map(self.gatherer.spout_ids.pop, m.serials_in(command.ranges))
            if type(command) is m.Fail and self.extended:
                reason = (command.reason or "").encode(errors="backslashreplace").decode()
                return [{"command": name, "id": spout_id, "reason": reason} for spout_id in ids]
            return [{"command": name, "id": spout_id} for spout_id in ids]
        if (isinstance(command, m.Activate | m.Deactivate) and self._terms.send_activate) or (
            type(command) is m.Cleanup and self.extended
        ):
            return [{"command": name, "id": ""}]
        return []

    def _count_nexts(self, wanted: int) -> int:
        """How many `next`s to send: doubled while each yields a tuple, up to `wanted` tuples."""
        emitted = self.gatherer.emitted - self._emitted_before
        if emitted >= self._nexts > 0:
            enough = wanted * self._nexts // emitted
            self._nexts = max(1, min(2 * self._nexts, enough, _MOST_NEXTS))
        else:
            self._nexts = 1
        self._emitted_before = self.gatherer.emitted
        return self._nexts

    def _send_state(self, state: m.State) -> None:
        message: dict[str, Any] = {"command": "state", "expires": None, "deleted": []}
        for name in ("keys", "values", "expires", "deleted"):
            if (column := getattr(state, name)) is not None:
                try:
                    message[name] = self._wire.check(column)
                except BadValueError as error:
                    raise ProtocolError(
                        f"its stored state cannot be sent to it: {error}"
                    ) from error
        self._write([message])
