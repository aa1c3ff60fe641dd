from anybolt_spec.cases.registry import bolt_case, both_cases, spout_case
from anybolt_spec.errors import Violation
from anybolt_spec.events import Emit, Outgoing
from anybolt_spec.handshake import OWN_TASK
from anybolt_spec.roles import BoltHost, Role, SpoutHost
from anybolt_spec.wire.classic import JsonWire

MEBIBYTE = 1 << 20
_WIDE = "é€😀"
_UNKNOWN = {"x-unknown": {"command": "sync", "id": [1]}}
# More than a usual output buffer holds, so it reaches the kit before the process ends.
_PRINTED = ["hello", *["a long line. " * 260] * 6]


def _single_bytes(data: bytes) -> list[bytes]:
    head, tail = data[:-250], data[-250:]
    return [head, *(bytes([byte]) for byte in tail)]


def _inside_characters(data: bytes) -> list[bytes]:
    wide = _WIDE.encode()
    starts = [at for at in range(len(data)) if data.startswith(wide, at)]
    cuts = [at + offset for at in starts for offset in range(1, len(wide))]
    return [data[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(data)])]


@both_cases("framing/byte-by-byte", "F2", "Reads messages that come a byte at a time")
def byte_by_byte(host: Role) -> None:
    host.cut = _single_bytes
    with host.blaming("F2"):
        host.start()
        host.work()


@bolt_case("framing/many-in-one-read-bolt", "F2", "Reads many messages at once", gate=True)
def many_for_bolt(host: BoltHost) -> None:
    host.start()
    heartbeats = [host.wire.signal("heartbeat") for _ in range(30)]
    with host.blaming("F2"):
        host.ping(*heartbeats)


@spout_case("framing/many-in-one-read-spout", "F2", "Reads many messages at once", gate=True)
def many_for_spout(host: SpoutHost) -> None:
    host.start()
    with host.blaming("F2"):
        host.turn(*[host.wire.command(name) for name in ["activate", "deactivate"] * 5])


def _wide_tuple(host: BoltHost, number: int) -> None:
    if host.component is None:
        host.expect_values(host.do("echo", _WIDE).emits, [_WIDE])
        return
    # Only the id of an existing bolt's input is sure to come back.
    (outgoing,) = host.tuples(host.sample())
    if host.accepted != "batch":
        outgoing.message["id"] = outgoing.inputs[0].id = f"{_WIDE}{number}"
    host.acked(host.feed([outgoing]))


@bolt_case("framing/split-character", "F2", "Reads a character that is split across reads")
def split_character(host: BoltHost) -> None:
    host.start()
    if isinstance(host.wire, JsonWire):
        host.wire.escapes_text = False
    with host.blaming("V1"):
        _wide_tuple(host, 1)
    host.cut = _inside_characters
    with host.blaming("F2"):
        _wide_tuple(host, 2)


@both_cases("framing/large-handshake", "F3", "Reads a handshake of over 1 MiB")
def large_handshake(host: Role) -> None:
    host.setting.conf["test.padding"] = "x" * MEBIBYTE
    host.start()
    host.work()


@bolt_case("framing/large-tuple", "F3", "Reads a tuple of over 1 MiB", "text-input")
def large_tuple(host: BoltHost) -> None:
    def padded(size: int) -> list[Outgoing]:
        row = host.sample()
        last_text = max(at for at, value in enumerate(row) if isinstance(value, str))
        row[last_text] += "x" * size
        return host.tuples(row)

    host.start()
    # An existing bolt may exit at any altered text, and then size would not be the cause.
    control = host.feed(padded(1), may_exit=True)
    if host.link.is_closed:
        host.require_accepted(control.inputs[0], "its input with the text made longer")
    outcome = host.feed(padded(MEBIBYTE))
    if host.component is None:
        host.expect_values(outcome.emits, outcome.inputs[0].values[1:])


@bolt_case("framing/flush", "F4", "Sends a verdict without waiting for more input")
def flush(host: BoltHost) -> None:
    host.start()
    for _ in range(3):
        (outgoing,) = host.tuples(host.sample())
        host.send(outgoing)
        host.await_verdicts(outgoing.inputs)


@both_cases("framing/end-of-input", "F5", "Exits when its input ends", "stdio")
def end_of_input(host: Role) -> None:
    host.start()
    host.work()
    host.end_input()
    expect_exit(host)


@both_cases("framing/last-words", "F5", "Does not answer the end of its input", since=2)
def last_words(host: Role) -> None:
    host.start()
    host.work()
    host.expect_clean_end()


def expect_exit(host: Role) -> None:
    if not host.exits():
        raise Violation(host.rule, "an exit", f"none in {host.bench.timeout:g} s")


@bolt_case("framing/unknown-keys-bolt", "F6", "Ignores keys that it does not know")
def unknown_keys_for_bolt(host: BoltHost) -> None:
    host.setting.unknown_keys = _UNKNOWN
    with host.blaming("F6"):
        host.start()
        messages = [*host.tuples(host.sample()), host.wire.signal("heartbeat")]
        for outgoing in messages:
            outgoing.message |= _UNKNOWN
        host.acked(host.feed(messages))


@spout_case("framing/unknown-keys-spout", "F6", "Ignores keys that it does not know")
def unknown_keys_for_spout(host: SpoutHost) -> None:
    host.setting.unknown_keys = _UNKNOWN
    with host.blaming("F6"):
        host.begin()
        outgoing = host.wire.next(OWN_TASK, 1)
        outgoing.message |= _UNKNOWN
        host.turn(outgoing)


@both_cases("framing/clean-output", "F1", "Writes only messages")
def clean_output(host: Role) -> None:
    host.start()
    for _ in range(3):
        host.work()
    if host.component:  # as in set 1. For a test program, framing/last-words sees the end
        host.expect_clean_end(only_framing=True)


@bolt_case("framing/print-bolt", "F1", "Survives a `print` in user code", "program")
def print_in_bolt(host: BoltHost) -> None:
    host.start()
    for text in _PRINTED:
        host.do("print", text)


@spout_case("framing/print-spout", "F1", "Survives a `print` in user code", "program")
def print_in_spout(host: SpoutHost) -> None:
    host.begin(*[["print", text, None] for text in _PRINTED], ["emit", "after", None])
    for _ in range(len(_PRINTED) + 1):
        host.next()
    host.expect_values(host.since(0, Emit), ["after"], "M5")
