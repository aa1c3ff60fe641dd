"""The numbered rules, read from SPEC.md so that the kit cannot misquote them."""

import re
from dataclasses import dataclass
from pathlib import Path

_RULE = re.compile(r"^- \*\*([A-Z]\d+)\*\* (.*(?:\n  .*)*)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    text: str
    is_storms: bool

    @property
    def is_must(self) -> bool:
        return "MUST" in self.text


def _read_rules() -> dict[str, Rule]:
    # A wheel has the file in the package. A checkout has it one folder up.
    package = Path(__file__).parent
    folder = package if (package / "SPEC.md").exists() else package.parent
    spec = (folder / "SPEC.md").read_text(encoding="utf-8")
    part_two = spec.index("\n# Part two")
    return {
        match[1]: Rule(match[1], " ".join(match[2].split()), match.start() < part_two)
        for match in _RULE.finditer(spec)
    }


RULES = _read_rules()

LIKELY_CAUSES = {
    "F1": "Something else writes to standard output. Keep a private copy of descriptor 1 for the "
    "protocol, and point 1 at standard error.",
    "F2": "The reader takes one read for one message, or decodes text before a message is whole. "
    "Gather bytes until a message ends, and keep the rest.",
    "F3": "The reader has a fixed buffer or a limit on the length of a line.",
    "F4": "Output is buffered, and not flushed before the next blocking read.",
    "F5": "The read loop takes the end of input for an empty line, or a thread or a timer keeps "
    "the process alive.",
    "F6": "Messages are decoded into a fixed record that refuses other keys.",
    "V1": "The codec converts values: text through a locale's encoding, integers through floats, "
    "bytes into text. Or it has a low limit on nesting.",
    "V2": "The encoder's error is logged and swallowed, or the encoder writes a stand-in such as "
    "null. Let the error reach the code that fails the input.",
    "V3": "The decoder has no fallback for extension codes that it does not know.",
    "H1": "The program does not start, logs before it answers, or speaks another dialect.",
    "H2": "The client never creates the file.",
    "H3": "Names are turned into identifiers, such as the attributes of a record.",
    "M1": "A key or a command is missing or misspelt, or a value has the wrong type. Leave out an "
    "optional key that would be null.",
    "M2": "The emit's stream or its number of values differs from the handshake's "
    "`stream->outputfields`.",
    "M3": "The client takes the next message after an emit for its task ids. Queue whatever is not "
    "an array, and go on reading.",
    "M4": "The client reads task ids after every emit. None come after a direct emit, or when "
    "`need_task_ids` is false.",
    "M5": "The library drops or overrides an argument, or the test program does not do what "
    "TEST_PROGRAM.md says.",
    "B1": "Heartbeats are not told from data. They have the stream `__heartbeat` and the task -1.",
    "B2": "Heartbeats go down the same path as data. Answer `sync`, and do nothing else.",
    "B3": "Some path neither acks nor fails. If the bolt holds tuples until a tick, pass "
    "--conf topology.tick.tuple.freq.secs=1.",
    "B4": "The automatic ack does not check whether user code has settled the tuple already.",
    "B5": "The id was converted, to a number for example, or the ack is sent before the emit.",
    "B6": "A tick reaches code that expects the fields of a data tuple.",
    "B7": "Ticks go down the same path as data. They have the stream `__tick`.",
    "B8": "The emit has no `anchors`, so a failure downstream is not replayed.",
    "B9": "The error is caught and logged, and the automatic ack still follows.",
    "S1": "Some path through the command loop has no `sync`, or has two. Look at the default "
    "handlers, and at commands that the client does not know.",
    "S2": "The id is converted on the way, or the two handlers are mixed up.",
    "S3": "The spout blocks until it has data, so it hears no acks meanwhile.",
    "S4": "A thread or a timer goes on emitting after `deactivate`.",
    "N1": "The client uses an extension without looking for `anybolt` in the handshake, or always "
    "names the same dialect.",
    "N2": "`start` is taken for a tuple or for an unknown command.",
    "N3": "The client makes one instance, or tasks share an instance's attributes.",
    "X1": "The client says `done` outside a `next`, or remembers it after a `fail`.",
    "X2": "The hook is not called, or its emits are buffered until after the `sync`.",
    "X3": "Changes are sent after the ack or only with a later message, or a value that is changed "
    "in place goes unnoticed.",
    "X4": "Changes are not undone when the call raises.",
    "X5": "The host's `state` is not understood or not applied in order, user code is set up "
    "before `start`, or keys are encoded as they come and not in one form.",
    "X6": "The client does not look at the offer's `state`.",
    "X7": "The error's message is not copied into `reason`.",
    "X8": "The client marks every `unavailable` alike, or takes too many errors or too few for a "
    "failed connection.",
    "C1": "`__finish` and `__abort` go down the same path as data, or are taken for ticks. Tell "
    "them by their stream. Their one value is the request's id.",
    "C2": "The handler runs with no current tuple, as a tick's does, so nothing is anchored or "
    "acked.",
    "E1": "The step is ended only along with an ack, or with the next input. End it whenever the "
    "client has no more to do, and before `done`.",
    "E2": "Only calls that change state are noted, or only the last call, or not the held tuples "
    "that a call acks. Or verdicts are flushed before the `step`.",
    "E3": "The list of inputs is not emptied after a `step`, or an input joins it before its call "
    "has succeeded.",
    "E4": "State is undone only when the call raises, or the other inputs are acked, or they are "
    "failed as if they were to blame.",
    "E5": "A step ends in the middle of a call or after one that raised, or the position is sent "
    "late or not restored. Or a spout with no position accepts `steps`.",
    "E6": "The client does not look for `steps` in the offer.",
    "E7": "The step lacks `notify`, or user code is told at once, or the `count` of `saved` is "
    "taken for calls of user code and not for steps.",
    "K1": "The ack goes before the write, or the number is not that of the last tuple written, or "
    "tasks share one `id`. Or a bolt that stores no number says `exact`.",
    "K2": "A delivery is written or skipped as a whole, or the offer's `acked` is ignored.",
    "K3": "The sink does not compare `after` with its own number, or takes `number` less 1 for "
    "it, or blames the tuple for the gap.",
    "K4": "The number is read once, and then kept in memory.",
    "K5": "The stored number is not compared with `last`, or the exit status is not 78.",
    "D1": "A kind of request is not counted, or `state` or `task_ids` is.",
    "D2": "The columns, anchor arrays and `count` are not kept in step.",
    "D3": "Acks and emits have separate buffers, and the acks are flushed first.",
    "D4": "Emits are buffered by stream. Two streams can reach the same task.",
    "D5": "The columns are zipped into rows without a check of their lengths.",
    "D6": "A replay keeps its old serial, or each task has its own counter.",
    "D7": "The client ignores the `count` of `next`.",
    "D8": "Output is flushed only at the end of a batch.",
    "D9": "The client ignores the offer's `max_frame_bytes`.",
    "D10": "The client does not look for `wake` in the offer, keeps the message in a buffer, or "
    "forgets a wake that came during a turn.",
    "W1": "`timing` waits for the first tuple, or is buffered until after the `sync`.",
    "W2": "Acks are flushed before times, or a late tuple's time is left out, or the floats are "
    "not 64-bit and little-endian.",
    "W3": "Windows close in a later call than the watermark's, or a task with none sends no "
    "`floor`.",
    "W4": "The client works out a watermark of its own from its tuples, keeps the last watermark "
    "and not the highest, does not store how far it has closed, or ignores `finished`.",
    "O1": "The client passes on user code's origins without waiting for `list_origins`.",
    "O2": "An origin is listed only when it is first read.",
    "O3": "The message is sent from within user code, ahead of the call's emits or its `step`.",
    "O4": "A request replaces the one before it, or the client waits for an origin that the task "
    "does not have.",
    "Z1": "The client ignores ANYBOLT_ENDPOINT, or does not begin with the one message `hello`.",
    "Z2": "The client sends without blocking, and ignores the error.",
    "Z3": "ZeroMQ reconnects silently. Watch the socket's monitor for a disconnection, and treat "
    "an empty message as the end.",
    "Z4": "The client treats ANYBOLT_KEY_FILE as optional, or does not use its keys.",
}
