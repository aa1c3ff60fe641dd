"""The simulation is exact on every seed, and goes wrong without any one of the rules.

ANYBOLT_TEST_SEEDS=2000 makes the long version.
"""

import os
from collections import Counter

import numpy as np
import pytest

from anybolt.core.acking.verdicts import Verdicts
from anybolt.core.checkpoints.checkpointer import Checkpointer
from anybolt.core.engine import Engine
from anybolt.core.executors import closure
from anybolt.core.executors.inputs import Inputs
from anybolt.core.executors.revoked import Revoked
from anybolt.core.executors.sink_outbox import SinkOutbox
from anybolt.core.executors.steps import Steps
from anybolt.core.steps.releaser import Releaser
from anybolt.state import checkpoints, dead_letters
from anybolt_bridge.messages import Step
from core import exact_clients as clients
from core.exact_simulation import Worker, World

SEEDS = int(os.environ.get("ANYBOLT_TEST_SEEDS", "40"))
FAULTS = {"crash", "restart", "lost worker", "killed run", "broken link", "stop"}


@pytest.mark.timeout(60 + 2 * SEEDS)
@pytest.mark.parametrize("half", [0, 1])
def test_state_output_and_dead_letters_are_exact_whatever_goes_wrong(half):
    seen = Counter()
    for seed in range(half, SEEDS, 2):
        try:
            seen += World(seed).run().seen
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    print(dict(seen))
    assert seen.keys() >= FAULTS | {"restored tuples"}


def test_with_no_faults_tuples_keep_their_order():
    for seed in range(5):
        assert World(seed, faults=False).run().last_arrivals


def nothing(*_):
    return None


def after(method, change):
    def changed(self, *arguments):
        result = method(self, *arguments)
        change(self, *arguments)
        return result

    return changed


def without_marks(patch):
    greeted = Engine.greeted

    def greet(engine, executor, greeting, now):
        greeted(engine, executor, greeting, now)
        executor.process.marks_steps &= not executor.is_spout

    patch(Engine, "greeted", greet)
    patch(Verdicts, "break_promise", nothing)
    say = clients.Process.say
    patch(clients.Source, "say", lambda self, event: type(event) is Step or say(self, event))


def in_any_order(steps):
    for emit in [it for it in steps._queue if it.is_decided]:
        steps._queue.remove(emit)
        yield from filter(None, [emit.accepted()])


def keeping_memory(patch):
    memories = {}

    def start_process(world, kind, worker, executor, states):
        process = kind(world, worker, executor, states)
        before = memories.get(key := (world, executor.tasks))
        if kind is clients.Count and before and before.worker is not worker:
            process.memory = before.memory
        memories[key] = process
        return process

    patch(World, "start_process", start_process)


def taking_old_frames(world, label):
    return [it for it in world.workers if it.alive and it.index == label.receiver[0]]


def losing_early_frames(patch):
    """As if a worker that has yet to hear of a new epoch dropped that epoch's frames."""
    receivers = World.receivers
    patch(
        Worker,
        "__init__",
        after(Worker.__init__, lambda it, world, *_: setattr(it, "born", world.now)),
    )
    patch(
        World,
        "receivers",
        lambda world, label: [
            it
            for it in receivers(world, label)
            if world.now > it.born + 0.1 * it.index * (it.epoch > 2)
        ],
    )


def taking_any_epoch(patch):
    is_new = checkpoints.is_new

    def lenient(db, manifest, part):
        part.epoch = manifest.epoch
        return is_new(db, manifest, part)

    patch(checkpoints, "is_new", lenient)


def keeping_unfinished(db, manifest):
    manifest.epoch += 1
    if manifest.unfinished:
        manifest.logs |= manifest.unfinished.logs
        manifest.unfinished = None


def remembering_numbers(patch):
    def begin(sink):
        sink.acked = {it: sink.own_number(it) for it in sink.acked}
        sink.own_number = sink.acked.get

    def write(sink, task, number, row):
        sink.acked[task] = number

    patch(clients.Sink, "begin", after(clients.Sink.begin, begin))
    patch(clients.Sink, "write", after(clients.Sink.write, write))


def writing_letters_at_once(patch):
    def write(worker):
        if letters := worker.engine._verdicts.take_letters():
            with open(worker.world.letters, "ab") as file:
                file.write(dead_letters.as_lines(letters))

    patch(Worker, "perform_effects", after(Worker.perform_effects, write))


def setting(owner, name, value):
    return lambda patch: patch(owner, name, value)


def not_awaiting_letters(sink, *_):
    sink._letter_uncut = False


MARK = Steps.mark
# Each takes a rule out.
RULES = {
    "emits are held back": setting(
        Steps, "hold_anchored", lambda steps, emit, _: steps.keep_in_line(emit)
    ),
    "inputs that share an emit share a step": setting(
        closure, "connected", lambda size, *_: np.arange(size)
    ),
    "a change names its inputs": setting(
        Steps, "mark", lambda steps, mark, now: MARK(steps, Step(), now)
    ),
    "changes commit in order": setting(closure.Closure, "_keep_steps_in_order", nothing),
    "dropped changes restart the process": setting(Releaser, "_restart", nothing),
    "a step with a timed-out input is dropped": setting(
        Revoked, "among", lambda _, serials: serials < 0
    ),
    "emits leave in order": setting(Steps, "take_released", in_any_order),
    "a new process gets the last whole step": setting(Checkpointer, "unsaved", lambda *_: []),
    "a checkpoint has held tuples": setting(Inputs, "in_flight", lambda _: []),
    "a checkpoint has tuples on links": setting(Checkpointer, "arrived", nothing),
    "a position comes with its emits": without_marks,
    "a checkpoint counts once all parts are stored": setting(
        Checkpointer, "own_part_stored", after(Checkpointer.own_part_stored, Checkpointer._count)
    ),
    "the store refuses parts of older epochs": taking_any_epoch,
    "the store discards unfinished checkpoints": setting(
        checkpoints, "raise_epoch", keeping_unfinished
    ),
    "links drop frames of older epochs": setting(World, "receivers", taking_old_frames),
    "links hold frames of newer epochs": losing_early_frames,
    "a rollback restarts processes with state": keeping_memory,
    "a sink waits for the checkpoint": setting(
        SinkOutbox,
        "put",
        after(SinkOutbox.put, lambda sink, _: (sink.cut(), sink.checkpoint_counts())),
    ),
    "a sink skips what it has": setting(clients.Sink, "has_written", lambda *_: False),
    "a sink leaves no gap": setting(clients.Sink, "would_leave_gap", lambda *_: False),
    "a sink reads its number again": remembering_numbers,
    "a refused row passes after its letter": setting(
        SinkOutbox, "failed", after(SinkOutbox.failed, not_awaiting_letters)
    ),
    "dead letters are in the checkpoint": writing_letters_at_once,
    "dead letters are written once": setting(
        dead_letters, "complete", lambda path, lines, _: dead_letters.append(path, lines)
    ),
}
# Few seeds show this, so one that did is tried first.
LIKELY_SEEDS = {"the store refuses parts of older epochs": [93]}


@pytest.mark.parametrize("rule", RULES)
def test_the_simulation_goes_wrong_without(rule, monkeypatch):
    RULES[rule](monkeypatch.setattr)
    with pytest.raises(AssertionError):
        for seed in [*LIKELY_SEEDS.get(rule, []), *range(300)]:
            World(seed, faults=rule != "emits leave in order").run()
