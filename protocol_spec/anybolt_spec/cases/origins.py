from functools import partial

from anybolt_spec.cases.registry import spout_case
from anybolt_spec.events import CaughtUp, Emit, Event, Origins
from anybolt_spec.handshake import OWN_TASK
from anybolt_spec.roles import SpoutHost
from anybolt_spec.wire.batch import request

_case = partial(spout_case, needs="program offer batch origins", since=2)

_ENTRIES = [["emit", "a1", "a"], ["emit", "b1", "b"], ["emit", "a2", "a"], ["emit", "b2", "b"]]


def _begin(host: SpoutHost, finite: bool = False, asks: bool = True) -> None:
    host.program_role = "origin-spout"
    host.setting.conf |= {"test.steps": _ENTRIES, "test.finite": finite}
    start(host, asks)
    host.require_steps()


def start(host: SpoutHost, asks: bool = True) -> None:
    host.offer().add_checkpoints("spout")
    host.offer().event_time = True
    host.start()
    host.require(host.reply.origins, "event_time")
    host.turn(*[request("list_origins")] * asks, host.wire.command("activate"))


def _read_all(host: SpoutHost) -> list[Emit]:
    emits = host.pull(len(_ENTRIES))
    host.expect_values(emits, [value for _, value, _ in _ENTRIES], "M5")
    host.next()
    return emits


def catch_up(host: SpoutHost, id: int, *origins: str) -> None:
    host.turn(request("catch_up", task=OWN_TASK, id=id, origins=origins), rule="D1")


def _expect_read_before(host: SpoutHost, event: Event, origin: str) -> None:
    after = host.since(host.events.index(event), Emit)
    too_late = [emit for emit in after if emit.origin == origin]
    host.expect(not too_late, f"no emit from {origin!r} after {event}", too_late)


@_case("origins/not-asked", "O1", "Names no origin until it is asked")
def not_asked(host: SpoutHost) -> None:
    _begin(host, finite=True, asks=False)
    _read_all(host)


@_case("origins/lists", "O2", "Lists every origin at once, and names each emit's")
def lists(host: SpoutHost) -> None:
    _begin(host)
    emits = _read_all(host)
    host.wait(lambda: host.since(0, Origins), "`origins`")
    first = host.since(0, Origins)[0]
    host.expect(sorted(first.opened) == ["a", "b"], "both origins in the first list", first)
    for emit, (*_, origin) in zip(emits, _ENTRIES):
        host.expect(emit.origin == origin, f"the origin {origin!r}", emit, "M5")


@_case("origins/ended", "O3", "Ends an origin after its last emit and that emit's step")
def ended(host: SpoutHost) -> None:
    def reports() -> dict[str, Origins]:
        return {name: each for each in host.since(0, Origins)[::-1] for name in each.ended}

    _begin(host, finite=True)
    _read_all(host)
    host.wait(lambda: "a" in reports(), "`ended` for the origin 'a'", "M5")
    for name, report in reports().items():
        _expect_read_before(host, report, name)


@_case("origins/caught-up", "O3", "Has caught up only after the emits that were due")
def caught_up(host: SpoutHost) -> None:
    _begin(host)
    catch_up(host, 1, "a")
    _read_all(host)
    host.wait(lambda: host.since(0, CaughtUp), "`caught_up`", "O4")
    _expect_read_before(host, host.since(0, CaughtUp)[0], "a")


@_case("origins/answers", "O4", "Answers each catch_up, even for an origin that it lacks")
def answers(host: SpoutHost) -> None:
    _begin(host)
    for id, origins in enumerate([["a", "b"], ["b"], ["unknown"]], 1):
        catch_up(host, id, *origins)
    host.turn(request("behind", task=OWN_TASK, origins=["b", "a"]), rule="D1")
    _read_all(host)
    host.wait(lambda: len(host.since(0, CaughtUp)) >= 3, "a `caught_up` for each of 3 requests")
    came = sorted(each.id for each in host.since(0, CaughtUp))
    host.expect(came == [1, 2, 3], "the ids 1, 2 and 3", came)
