"""What a client did wrong, or what its silence or its exit suggests. No I/O.

A host cannot see inside a client. So a guess needs evidence, such as a message that the client has
read and has never been seen to cope with, and is worded as a guess.
"""

import json
import re
from dataclasses import dataclass

from anybolt.core.executors.process import Process
from anybolt_bridge import messages as m

_SHOWN_BYTES = 200
_EXAMINED_BYTES = 1 << 16
_MESSAGE_START = re.compile(rb'\{[^\n]*"(command|pid)"')
_NO_ACTIVATE = "If it does not know `activate`, set `send_activate: false` on it"


@dataclass(frozen=True, slots=True)
class Fault:
    what: str  # completes a sentence about the component
    rules: tuple[str, ...] = ()  # of SPEC.md
    advice: str = ""  # only a guess has any
    is_clear: bool = False  # enough to be told long before the time-out
    is_hang: bool = False  # for which no rule can be named

    @property
    def headline(self) -> str:
        return self.what if self.advice else citing(self.what, self.rules)

    @property
    def hint(self) -> str:
        return self.advice and citing(self.advice, self.rules)


def citing(text: str, rules: tuple[str, ...]) -> str:
    return f"{text} (rule {' or '.join(rules)})" if rules else text


def in_unfinished(dialect: str, unfinished: bytes) -> Fault | None:
    """For a client that has gone quiet with these bytes written, which are no whole message."""
    start = 0
    if dialect == "json":
        if not (found := _MESSAGE_START.search(unfinished, 0, _EXAMINED_BYTES)):
            return None  # it is only printed text
        start = found.start()
    elif not unfinished:
        return None
    shown, last = unfinished[start : start + _SHOWN_BYTES], unfinished[-_SHOWN_BYTES:].rstrip()
    if dialect == "json" and (last.endswith((b"}", b"end")) or _starts_whole(unfinished[start:])):
        advice = "Each message needs a line feed, `end`, and another line feed"
        return Fault(f"wrote {shown!r} with no line `end` after it", ("F1",), advice, True)
    advice = "Does it flush its output before it waits?"
    return Fault(f"stopped in the middle of the message {shown!r}", ("F4",), advice, True)


def _starts_whole(data: bytes) -> bool:
    try:
        json.JSONDecoder().raw_decode(data[:_EXAMINED_BYTES].decode(errors="replace"))
    except (ValueError, RecursionError):
        return False
    return True


def in_silence(process: Process, last_was_emit: bool) -> Fault | None:
    """For a client that has read all its input, and owes an answer."""
    kind, hung = process.owed[0].kind, f"hung in {process.current_call()}"
    is_first = not process.has_answered(kind)
    if kind is m.Activate and is_first:
        advice = (
            "If that call has returned, it sent no `sync`" if process.extended else _NO_ACTIVATE
        )
        return Fault("has not answered `activate`", ("S1",), advice, True)
    if process.extended:
        is_batch = process.dialect == "batch"
        rule = "N2" if kind is m.Start else "D1" if is_batch else _sync_rule(process)
        return Fault(hung, (rule,), "If that call has returned, it sent or flushed no `sync`")
    if last_was_emit and process.may_await_task_ids:
        return _waiting_for_task_ids(process, hung)
    if process.component.role == "spout":
        return _silent_spout(process, hung)
    if kind is m.Start:
        advice = "Once it is set up, a bolt answers each tuple on `__heartbeat` with a `sync`"
        return Fault("has not answered its first heartbeat", ("B1",), advice, True)
    return None


def at_exit(process: Process, has_read_all: bool, last_was_emit: bool) -> Fault | None:
    """For a client that has ended by itself. `what` follows the words for its exit status."""
    if process.extended:
        return None
    kind = process.owed[0].kind if process.owed else None
    if kind and has_read_all and not process.has_answered(kind):
        if kind in (m.Activate, m.Deactivate):
            return Fault(f"after it read `{kind.__name__.lower()}`", ("S1",), _NO_ACTIVATE)
        if kind is m.Start:
            advice = "If user code got the tuple on `__heartbeat`, answer it with a `sync` instead"
            return Fault("after it read its first heartbeat", ("B2",), advice)
    # Stray task ids are read between calls, so an exit in the call that emitted has another cause.
    if process.is_new_to_task_ids and not last_was_emit:
        advice = 'If it took that bare array for a message, emit with "need_task_ids": false'
        if process.emitted_direct and process.component.direct_task_ids:
            advice = "If it expects no task ids after a direct emit, remove `direct_task_ids`"
        return Fault("after it was sent its first task ids", ("M3",), advice)
    ticks = (m.Tick, m.Flush) if process.settings.tick_tuple_freq_secs else ()
    if kind in ticks and not process.has_answered(*ticks):
        advice = "If user code took the tuple on `__tick` for data, look at its stream first"
        return Fault("after it was sent its first tick", ("B6",), advice)
    return None


def _sync_rule(process: Process) -> str:
    return "S1" if process.component.role == "spout" else "B1"


def _waiting_for_task_ids(process: Process, hung: str) -> Fault:
    is_first = not process.has_answered(m.Tuples, m.Next)
    what = "has not gone on after an emit" if is_first else hung
    advice = "If it waits for task ids that it did not ask for, none will come"
    if process.emitted_direct:
        advice = "If it waits for task ids after a direct emit, set `direct_task_ids: true`"
    return Fault(what, ("M4",), advice, is_first)


def _silent_spout(process: Process, hung: str) -> Fault:
    kind, earlier = process.owed[0].kind, process.answers_in_doubt() - {process.owed[0].kind}
    if kind is m.Deactivate and earlier <= {m.Start, m.Activate}:
        if earlier or process.has_answered(kind):
            return Fault(hung, ("S1",), _NO_ACTIVATE)
        advice = "A spout sends a `sync` after `deactivate` too. Or set `send_activate: false`"
        return Fault("has not answered `deactivate`", ("S1",), advice, True)
    if kind in (m.Ack, m.Fail) and not process.has_answered(kind):
        name = kind.__name__.lower()
        advice = f"A spout sends a `sync` after `{name}` too, even if it has no handler for that"
        return Fault(f"has not answered its first `{name}`", ("S1",), advice, True)
    names = " or ".join(sorted(f"`{it.__name__.lower()}`" for it in {kind, *earlier} - {m.Start}))
    advice = f"If no call is stuck, it has left out a `sync` for {names}"
    if m.Next in (kind, *earlier):
        advice += ", which is due even when there is nothing to emit"
    return Fault(hung, ("S1",), advice)
