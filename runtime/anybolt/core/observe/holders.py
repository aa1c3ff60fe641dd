"""Which bolts sit on tuples, whether or not a trace saw those tuples arrive."""

import numpy as np
from msgspec import Struct

from anybolt.core.arrays import UNTRACKED
from anybolt.core.engine import Engine
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.held import OPEN
from anybolt.core.executors.process import Phase
from anybolt.core.observe.origins import origin_of
from anybolt.core.observe.samples import BRIEF_CHARACTERS, Sample, sample
from anybolt_bridge.messages import Tuples

LONG_SECS = 1.0


class Holder(Struct):
    component: str
    tasks: tuple[int, ...]
    held: int  # tracked tuples that it has read, and has had for long
    oldest_secs: float
    root: Sample | None  # of the oldest, if this worker has its values
    settled: int
    timed_out: int
    call: str | None  # what it is in the middle of, if it has been silent for long
    silent_secs: float


def holders(engine: Engine, now: float) -> list[Holder]:
    bolts = [it for it in engine.graph.executors if it.component.role == "bolt"]
    found = [_describe(engine, executor, now) for executor in bolts]
    return [it for it in found if it.held or it.timed_out or it.call]


def _describe(engine: Engine, executor: Executor, now: float) -> Holder:
    held, stats, process = executor.held, executor.stats, executor.process
    long_secs = LONG_SECS
    if executor.inbox.unread and stats.acked and not stats.timed_out:  # it may only be slow
        long_secs = max(long_secs, executor.settings.message_timeout_secs / 3)
    unread = next((it.first for it in executor.owed if it.kind is Tuples), held.next_serial)
    places = held.having(OPEN)
    ages, refs = now - held.since[places], held.refs[places]
    tracked = (refs != 0) & (refs != UNTRACKED)
    stale = (ages >= long_secs) & (held.serials(places) < unread) & tracked
    # The acks of an executor that is not being read from may be in its pipe.
    heard = process.phase is Phase.RUNNING and not process.paused
    places, ages = places[stale & heard], ages[stale & heard]
    silent_secs = now - process.heard_at if heard and executor.owed else 0.0
    origin = origin_of(engine, held.refs[places[[ages.argmax()]]]) if len(places) else None
    return Holder(
        executor.name,
        executor.tasks,
        len(places),
        float(np.max(ages, initial=0)),
        sample(*origin, BRIEF_CHARACTERS) if origin else None,
        stats.acked + stats.failed,
        stats.timed_out,
        process.current_call() if silent_secs >= long_secs else None,
        silent_secs,
    )
