"""The lane: the fast path for a bolt's emits from `process`.

A row that is anchored to the present input alone needs no object of its own. Its values are added
to a flat list, `cells`. After each call, `marks` gets the length of that list, which tells the rows
of one input from those of the next. Rows of named streams go in another list, `tagged`, each with
its stream and the number of the call that emitted it. The two lists keep no order between them. So
while a bolt uses a stream that shares a reader with the default one, all rows are tagged.

Rows are added with no lock. Another thread closes the lane before it takes them. CPython switches
threads only at calls and loops, so there must be neither between the test of a width and the add.
"""

from collections.abc import Sequence
from threading import get_ident
from typing import Any

from anybolt_client._emits import CLOSED, Emit, Lineage, Route, rows_per_call
from anybolt_client._outbox import Outbox
from anybolt_client._spans import Arrival, Span, Spans
from anybolt_client._streams import Streams
from anybolt_client._tagged_rows import as_emits

_NAMED_STREAMS_ONLY = -2  # As a width, it leaves the lane open, but no row has this length.


class Lane:
    """Each task has one. To save a call, `Bolt.emit` adds to `cells`, and `Calls` to `marks`."""

    def __init__(self, task: int, streams: Streams, outbox: Outbox, is_usable: bool) -> None:
        self.thread = get_ident()
        self.cells: list[Any] = []
        self.marks: list[int] = []
        # The length of row that goes in, or CLOSED: for `emit(row)`, and with `anchors=[tup]`.
        self.width = self.anchored_width = CLOSED
        self._route = Route(task, "default", streams.fields.get("default", ()), anchored=True)
        self._open_width = (len(self._route.fields) or _NAMED_STREAMS_ONLY) if is_usable else CLOSED
        self.tagged: list[Any] = []
        self.tagged_widths: dict[str, int] = {}  # These count only while the lane is open.
        self._with_default = streams.ordered_with.get("default", set()) - {"default"}
        self._all_widths = {stream: len(fields) for stream, fields in streams.fields.items()}
        self._named_widths = {
            stream: width
            for stream, width in self._all_widths.items()
            if stream != "default" and stream not in self._with_default
        }
        self._tags_all = self._has_shared = False  # The second is about the present batch.
        self._streams, self._outbox = streams, outbox
        self._arrival: Arrival | None = None
        self._stop = 0
        self._start = self._acked_to = 0  # The first mark is for the input at `_start`.
        self._auto_ack = self.auto_anchor = False

    def begin(self, inputs: Span, auto_ack: bool, auto_anchor: bool) -> None:
        self._arrival, self._start, self._stop = inputs
        self._acked_to, self._auto_ack, self.auto_anchor = self._start, auto_ack, auto_anchor
        self._tags_all, self._has_shared = self._has_shared, False
        self.open()

    def end(self) -> None:
        self.close()
        self.empty_if_closed()
        self.ack_returned()
        self.marks.clear()
        self._arrival = None

    def open(self) -> None:
        if self.anchored_width == CLOSED:
            self._start += len(self.marks)
            self.marks.clear()
            self._tags_all |= self._has_shared
            self.tagged_widths = self._all_widths if self._tags_all else self._named_widths
            is_tagged = self._tags_all and self._open_width != CLOSED
            self.anchored_width = width = _NAMED_STREAMS_ONLY if is_tagged else self._open_width
            self.width = width if self.auto_anchor else CLOSED

    def close(self) -> None:
        self.width = self.anchored_width = CLOSED

    def make_way(self, stream: str) -> None:
        """A row is going around the lane, and later rows must not overtake it."""
        self._has_shared |= stream in self._with_default
        self.close()

    def has_rows(self) -> bool:
        return bool(self.cells or self.tagged)

    def add(self, stream: str, row: Sequence[Any], anchors: object, current: object) -> bool:
        """Return whether the row went in. It has to be anchored to the `current` input alone."""
        if anchors is None:
            is_own = self.auto_anchor
        else:
            is_own = type(anchors) is list and len(anchors) == 1 and anchors[0] is current
        if not (is_own and get_ident() == self.thread):
            return False
        is_tagged, call = stream in self.tagged_widths, len(self.marks)
        if stream == "default" and self.anchored_width > 0:
            self.cells += row
        elif is_tagged and self.anchored_width != CLOSED:
            self.tagged += (stream, row, call)
        else:
            return False
        return True

    def unfinished(self) -> Spans:
        """The inputs whose calls are not known to have returned."""
        start = self._acked_to if self._auto_ack else self._start + len(self.marks)
        return ((self._arrival, start, self._stop),) if self._arrival else ()

    def pass_over(self) -> None:
        """Do not ack the present call's input, or name it in the step."""
        if self._arrival:
            self.ack_returned()
            self._acked_to = self._start + len(self.marks) + 1

    def undo(self) -> None:
        """Drop the present call's rows."""
        if self._arrival:
            del self.cells[self.marks[-1] if self.marks else 0 :]
            while self.tagged and self.tagged[-1] == len(self.marks):
                del self.tagged[-3:]

    def ack_returned(self) -> None:
        """Ack the inputs whose calls have returned."""
        if self._arrival:
            returned = self._start + len(self.marks)
            if self._auto_ack and self._acked_to < returned:
                span = (self._arrival, self._acked_to, returned)
                self._outbox.ack((span,))
                # To ask of each call whether it changed state would cost more than to name all.
                self._outbox.step.changers.append(span)
                self._acked_to = returned
            self._outbox.look_for_acks(self._arrival)

    def empty_if_closed(self) -> None:
        """Move the rows to the outbox."""
        arrival, start = self._arrival, self._start
        if arrival is None or self.anchored_width != CLOSED:
            return
        if self.tagged:
            tagged = self.tagged[:]
            self.tagged.clear()
            self._has_shared = self._has_shared or not self._with_default.isdisjoint(tagged[::3])
            for emit in as_emits(tagged, self._route.task, self._streams, arrival, start):
                self._outbox.add(emit)
        if not self.cells:
            return
        cells, marks, width = self.cells[:], self.marks[:], len(self._route.fields)
        emit = Emit(self._route)
        emit.cells, emit.count = cells, len(cells) // width
        self.cells.clear()
        if not marks or marks[-1] < len(cells):  # The present call has emitted too.
            marks.append(len(cells))
        repeats = rows_per_call(marks, width)
        one_each = emit.count == len(marks) and repeats == b"\1\0\0\0" * len(marks)
        span = (arrival, start, start + len(marks))
        emit.lineage = Lineage(span, None, None if one_each else repeats)
        self._outbox.add(emit)
