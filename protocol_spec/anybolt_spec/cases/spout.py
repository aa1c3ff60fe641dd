import time
from contextlib import suppress
from typing import Any

from anybolt_spec.cases.registry import spout_case
from anybolt_spec.errors import Silent, Violation
from anybolt_spec.events import Emit
from anybolt_spec.handshake import OWN_TASK
from anybolt_spec.roles import SpoutHost, same

LONG_RUN = 100
LONG_RUN_SECS = 10.0
TURNS_IN_STEP = 20
_IDS = ["a", "", "17", 17, 0, -1, 2**53 - 1, 1.5, False, ["p", 1], {"offset": 2}, "é\n"]


def steps(count: int) -> list[list[Any]]:
    return [["emit", number, f"id{number}"] for number in range(count)]


@spout_case("spout/next", "S1", "Answers `activate` and `next`", gate=True)
def answers(host: SpoutHost) -> None:
    host.begin(*steps(1))
    host.next()
    host.next()


@spout_case("spout/every-command", "S1", "Answers each kind of command with one sync", gate=True)
def every_command(host: SpoutHost) -> None:
    host.begin(*steps(2))
    emits = host.pull(2)
    host.settle("ack", emits[:1])
    host.settle("fail", emits[1:2])
    host.turn(host.wire.command("deactivate"))
    host.turn(host.wire.command("activate"))
    host.next()
    host.expect_no_more_syncs()


@spout_case("spout/emits-then-sync", "S1", "Sends the sync after the emits")
def emits_then_sync(host: SpoutHost) -> None:
    host.begin(*steps(3))
    if host.component:
        # A thread may emit between turns, but it would not keep in step with `next` for so long.
        if all(_emits_just_after_sync(host) for _ in range(TURNS_IN_STEP)):
            came = f"the sync and then the emits, {TURNS_IN_STEP} times in a row"
            cause = "The command loop sends `sync` before it runs the code for `next`."
            raise Violation("S1", "the emits of a `next`, and then its sync", came, cause)
        return
    for turn in range(1, 4):
        host.next()
        emits = host.since(0, Emit)
        host.expect(len(emits) >= turn, f"the emit of step {turn} before its sync", emits)


def _emits_just_after_sync(host: SpoutHost) -> bool:
    activate = host.wire.command("activate")
    return bool(not host.next() and host.turn(activate) and not host.turn(activate))


@spout_case("spout/long-run", "S1", "Answers commands that are sent without waiting")
def long_run(host: SpoutHost) -> None:
    host.begin(*steps(LONG_RUN))
    emits: list[Emit] = []
    enough_at = time.monotonic() + LONG_RUN_SECS
    for _ in range(LONG_RUN // 5):
        acks = [host.verdict("ack", emit) for emit in emits if emit.id is not None]
        emits = host.turn(*acks, *[host.wire.next(OWN_TASK, 1) for _ in range(5)])
        # A spout that idles or sleeps in `next`, or emits much, is given fewer turns.
        if not emits or len(host.events) > 20 * LONG_RUN or time.monotonic() > enough_at:
            break
    host.expect_no_more_syncs()


@spout_case("spout/default-activate", "S1", "Syncs when user code has no `activate`", "program")
def default_activate(host: SpoutHost) -> None:
    host.program_role = "bare-spout"
    host.begin()
    host.turn(host.wire.command("deactivate"))


@spout_case("spout/default-ack", "S1", "Syncs when user code has no `ack` or `fail`", "program")
def default_ack(host: SpoutHost) -> None:
    host.program_role = "bare-spout"
    with suppress(Silent):  # that is the finding of spout/default-activate
        host.begin(*steps(2))
    host.ledger.unanswered.clear()
    emits = host.pull(2)
    host.expect_values(emits, [0, 1], "M5")
    host.settle("ack", emits[:1])
    host.settle("fail", emits[1:])


@spout_case("spout/tracking", "M5", "Tracks the tuples that have an id, and no others", "program")
def tracking(host: SpoutHost) -> None:
    host.begin(*[["emit", "value", id] for id in [None, *_IDS]])
    emits = host.pull(1 + len(_IDS))
    host.expect_values(emits, ["value"] * (1 + len(_IDS)))
    for emit, id in zip(emits, [None, *_IDS]):
        if id is None:
            host.expect(emit.id is None, "an emit with no id", emit)
        else:
            host.expect(emit.id is not None, f"a tracked emit for the id {id!r}", emit)


def _settle_every_id(host: SpoutHost, verb: str) -> list[Emit]:
    """Give a verdict on ids of every type, in reverse, and return the spout's reports."""
    host.begin(*[["emit", "value", id] for id in _IDS])
    emits = host.pull(len(_IDS))
    host.expect_values(emits, ["value"] * len(_IDS), "M5")
    host.settle(verb, emits[::-1])
    ids = [id for id, emit in zip(_IDS, emits) if emit.id is not None]
    reports = host.pull(len(ids))
    host.expect_values(reports, [[verb, id] for id in ids[::-1]])
    return reports


@spout_case("spout/ack", "S2", "Hands each ack to user code, with its id", "program")
def ack(host: SpoutHost) -> None:
    _settle_every_id(host, "ack")


@spout_case("spout/replay", "S2", "Hands each fail to user code, which replays", "program")
def replay(host: SpoutHost) -> None:
    replayed = _settle_every_id(host, "fail")[0]
    host.settle("ack", [replayed])
    came = [emit.value for emit in host.pull(1)]
    host.expect(same([["ack", _IDS[-1]]], came), "the ack of the replayed tuple", came)


@spout_case("spout/idle", "S3", "Answers `next` within a second")
def idle(host: SpoutHost) -> None:
    host.begin()
    # The best of several tries, so that a busy machine is not taken for a slow spout.
    for _ in range(5):
        asked = time.monotonic()
        if host.next() or time.monotonic() - asked <= 1:
            return
    raise Violation("S3", "a sync within a second", "five that each took longer")


@spout_case("spout/deactivate", "S4", "Emits nothing while it is deactivated")
def deactivate(host: SpoutHost) -> None:
    host.begin(*steps(10))
    host.next()
    host.request(host.wire.command("deactivate"), rule="S1")
    mark = len(host.events)
    for _ in range(3):
        host.request(host.wire.command("deactivate"), rule="S1")
    emitted = [emit.values for emit in host.since(mark, Emit)]
    host.expect(not emitted, "no emits", emitted)
