from typing import Any

from anybolt_spec.cases.framing import end_of_input, expect_exit
from anybolt_spec.cases.messages import shapes
from anybolt_spec.cases.registry import bolt_case, both_cases
from anybolt_spec.errors import Violation
from anybolt_spec.events import Emit
from anybolt_spec.host import START_UP_TIMEOUTS
from anybolt_spec.links import ZmqLink
from anybolt_spec.roles import BoltHost, Role

# More than ZeroMQ's default high-water mark of 1,000 messages, and the system's buffers.
_BURST = 1500
_PAD = 2000


def _link(host: Role) -> ZmqLink:
    assert isinstance(host.link, ZmqLink)
    return host.link


both_cases("zeromq/hello", "Z1", "Says `hello` first, and once", "zmq")(shapes)


@bolt_case("zeromq/high-water-mark", "Z2", "Loses nothing while the host is busy", "program zmq")
def high_water_mark(host: BoltHost) -> None:
    host.start()
    burst(host, ["pad", _PAD])
    emitted = len(host.since(0, Emit))
    host.expect(emitted == _BURST, f"{_BURST} emits", emitted)


def burst(host: BoltHost, row: list[Any]) -> None:
    """Send the row many times while the kit reads nothing, and then wait for every verdict."""
    messages = [each for _ in range(_BURST) for each in host.tuples(row)]
    host.send(*messages)
    # The pause only builds up pressure. A client that waits passes however long it lasts.
    _link(host).stall(0.5)
    with host.blaming("Z2"):
        host.await_verdicts([each for message in messages for each in message.inputs])
        host.ping()


both_cases("zeromq/empty-message", "Z3", "Exits at an empty message", "zmq")(end_of_input)


@both_cases("zeromq/disconnect", "Z3", "Exits when the connection is lost", "zmq")
def disconnect(host: Role) -> None:
    host.start()
    host.work()
    host.transcript.add("kit", "the connection is closed")
    _link(host).disconnect()
    expect_exit(host)


@both_cases("zeromq/curve", "Z4", "Connects over TCP with CURVE", "zmq")
def curve(host: Role) -> None:
    host.endpoint = "curve"
    host.start()
    host.work()


@both_cases("zeromq/no-keys", "Z4", "Does not connect over TCP without keys", "zmq")
def no_keys(host: Role) -> None:
    host.endpoint = "plain-tcp"
    host.launch()
    if host.idle(START_UP_TIMEOUTS * host.bench.timeout, lambda: _link(host).peer):
        raise Violation("Z4", "no connection, with ANYBOLT_KEY_FILE unset", "`hello`, in the clear")
