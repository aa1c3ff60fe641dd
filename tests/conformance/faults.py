"""Each fault of faulty_client.py, and the case that is to find it in each form of the command."""

import re
from dataclasses import dataclass, replace

from msgspec.structs import replace as replace_fields

from anybolt_spec.cases import CASES
from anybolt_spec.plan import applicable
from anybolt_spec.subject import Component, Subject, Variant
from conformance.kit import FAULTY, FAULTY_MANIFEST

# A fault, its case, and then any of: dialects (json by default), `waits` if the fault shows as
# silence, and for a component, its name in COMPONENTS.
_IN_A_TEST_PROGRAM = """
    F1 framing/print-bolt
    F1-nan values/refuses-nan
    F2 framing/byte-by-byte-spout
    F2-character framing/split-character
    F3 framing/large-tuple
    F6 framing/unknown-keys-bolt
    V1 values/text
    V1-latin values/raw-utf8
    V2 values/refuses-unencodable
    V3 values/extension-types batch
    H1 handshake/reply-bolt
    H1-parent handshake/own-pid-spout
    H2 handshake/pid-file-spout
    H3 handshake/field-names
    M1 messages/shapes-bolt
    M2 messages/declared-streams
    M5 messages/streams
    B2 bolt/heartbeat
    B2-data bolt/heartbeat-is-not-data
    B4 bolt/fail
    B5 bolt/ids
    B5-early bolt/anchors
    B6 bolt/tick
    B7 bolt/tick-is-not-data
    B8 bolt/anchors
    B9 bolt/exception
    S1-twice spout/every-command
    S1-early spout/emits-then-sync
    S2 spout/ack
    S4 spout/deactivate
    N1 extensions/no-offer-bolt
    N3 batch/tasks-bolt batch
    X1 extensions/done
    X2 extensions/cleanup-bolt
    X3 state/before-ack
    X4 state/failed-call
    X5 state/restore
    X5-refuses state/restore
    X6 state/not-allowed
    X7 extensions/fail-reason
    E1-done positions/ends-steps batch
    D2 batch/anchor-sets batch
    D3 batch/emit-then-ack batch
    D4 batch/order batch
    D5 batch/short-column batch
    D6 batch/serials batch
    D7 batch/count batch
    D9 batch/row-too-large batch
    Z1 zeromq/hello-spout
    Z4 zeromq/no-keys-spout
    F1-quote messages/log
    F1-buffered framing/last-words-bolt
    F5-junk framing/last-words-bolt json batch
    F5-junk framing/last-words-spout json msgpack
    F5-ack framing/last-words-bolt
    F5-sync spout/every-command
    H3-own handshake/own-name-bolt
    H3-own handshake/own-name-spout
    C1 coordination/finish
    C1-abort coordination/abort
    C2 coordination/anchors json batch
    B9-finish coordination/failed-finish
    X4 spout-state/failed-call
    X5 spout-state/restore
    X6 spout-state/not-allowed
    N1-state spout-state/no-offer
    N3-state spout-state/per-task batch
    D9-turn batch/large-turn batch
    D10 batch/no-wake batch
    N1-steps steps/not-offered json batch
    N1-exact sinks/not-offered json batch
    X8 extensions/inferred-outage json batch
    X8-given extensions/inferred-outage json batch
    E2 steps/state json batch
    E2-late steps/state json batch
    E2-emits steps/unanchored json batch
    E2-held steps/acked-in-call json batch
    E2-fail steps/settled-later json batch
    E2-columns steps/columns json batch
    E3 steps/once json batch
    E3-undone steps/failed-call json batch
    E4 steps/partly-failed json batch
    E4-acks steps/partly-failed json batch
    E4-alone steps/partly-failed json batch
    E5 positions/covers json batch
    E5-restore positions/resumes json batch
    E5-waits positions/task-ids json batch
    E5-raise positions/failed-call json batch
    E5-accepts positions/none-kept json batch
    E6 steps/not-offered json batch
    E6 positions/not-offered json batch
    E7 positions/saved json batch
    E7-count positions/saved json batch
    E7-silent positions/saved json batch
    K1 sinks/failed-write json batch
    K1-first sinks/writes json batch
    K1-accepts sinks/ordinary-bolt json batch
    K2 sinks/repeats json batch
    K2-acked sinks/acked json batch
    K3 sinks/gap json batch
    K3-alone sinks/gap json batch
    K3-dense sinks/dead-letters json batch
    K4 sinks/other-writer json batch
    K5 sinks/older-copy json batch
    K5-status sinks/older-copy json batch
    W1 windows/timing batch
    W1-late windows/times batch
    W2 windows/times batch
    W2-late windows/times batch
    W3 windows/watermark batch
    W3-step windows/watermark batch
    W3-floor windows/watermark batch
    W4 windows/stays-open batch
    W4-lower windows/stays-closed batch
    O1 origins/not-asked batch
    O2 origins/lists batch
    O3 origins/ended batch
    O3-step origins/ended batch
    O3-soon origins/caught-up batch
    W4-stop windows/stop batch
    W4-restart windows/restart batch
    F2-many framing/many-in-one-read-bolt waits
    F4 framing/flush waits
    F4-always handshake/reply-spout waits
    F5 framing/end-of-input-spout waits
    M3 messages/interleaved waits
    M4 messages/direct-bolt waits
    B1 bolt/heartbeat waits
    B3 bolt/settles waits
    S1 spout/every-command waits
    S3 spout/idle waits
    N2 extensions/start-spout waits
    D1 batch/requests-bolt batch waits
    D8 batch/slow batch waits
    Z1-never zeromq/hello-spout waits
    Z2 zeromq/high-water-mark waits
    Z3 zeromq/disconnect-spout waits
    E1 steps/held json batch waits
    E1-cleanup steps/no-input json batch waits
    E1-spout positions/ends-steps json batch waits
    O4 origins/answers batch waits
    F4 messages/task-ids-spout waits
    F4-syncs spout/next waits
    S1-never spout/next waits
    X3-spout spout-state/sends waits
    D1-roots steps/roots batch waits
    D10-silent batch/wake batch waits
"""
_IN_A_COMPONENT = """
    F1 framing/clean-output-bolt prints
    F2 framing/byte-by-byte-bolt
    F3 framing/large-tuple
    F4 bolt/settles without-offer waits
    F5-junk framing/clean-output-bolt
    F5-ack framing/last-words-bolt
    F6 framing/unknown-keys-bolt
    V1-latin framing/split-character
    H1 handshake/reply-bolt
    H2 handshake/pid-file-bolt
    H3 handshake/field-names
    M1 messages/shapes-bolt
    M2 messages/declared-streams
    M3 bolt/settles waits
    M4 bolt/settles directs waits
    B1 bolt/heartbeat waits
    B2-data bolt/heartbeat-is-not-data
    B3 bolt/settles waits
    B4 bolt/one-verdict fails
    B5 bolt/ids
    B6 bolt/tick
    B7-fails bolt/tick-is-not-data
    B8 bolt/anchors
    N1-state bolt/settles tallies-without-offer
    N2 extensions/start-bolt waits
    N3-first batch/tasks-bolt batch
    X2 extensions/cleanup-bolt
    X3 state/before-ack tallies
    X5-refuses state/restore tallies
    X6 state/not-allowed tallies
    E1-never steps/state tallies waits
    E2 steps/state tallies
    E3 steps/state tallies
    E6 bolt/settles tallies
    K2-acked sinks/acked sink
    K3 sinks/gap sink
    K3-dense sinks/gap sink batch
    C2 coordination/anchors
    D1 batch/requests-bolt batch waits
    D2 bolt/settles batch
    D3 bolt/settles batch
    D5 batch/short-column batch
    D6 bolt/one-verdict roots batch
    D9 batch/frame-limit pads batch
    W1-late windows/watermark window batch
    W2 windows/watermark window batch
    W3-floor windows/watermark window batch
    Z1 zeromq/hello-bolt
    Z2-acks zeromq/high-water-mark pads waits
    Z3 zeromq/disconnect-bolt waits
    Z4 zeromq/no-keys-bolt

    F1 framing/clean-output-spout printing-spout
    F2 framing/byte-by-byte-spout
    F3 framing/large-handshake-spout
    F4-syncs spout/next waits
    F5-junk framing/last-words-spout
    F6 framing/unknown-keys-spout
    H1 handshake/reply-spout
    H2 handshake/pid-file-spout
    H3-own handshake/own-name-spout
    M1 messages/shapes-spout
    M2 spout/next
    M3 spout/long-run waits
    M4 spout/next direct-spout waits
    S1-early spout/emits-then-sync
    S3 spout/idle idle-spout waits
    S4 spout/deactivate
    N1-state spout/next spout-without-offer
    N2 extensions/start-spout waits
    N3-unknown spout/next batch
    X1-early spout/next
    X2-spout extensions/cleanup-spout waits
    X5-refuses spout-state/restore stateful-spout
    X6 spout-state/not-allowed stateful-spout
    E1-spout positions/ends-steps position waits
    E6 spout/next position-without-steps
    D1-spout batch/requests-spout batch waits
    D2 spout/next batch
    D6 spout/next batch
    D9 batch/large-turn wide-spout batch
    D10 spout/next waking-spout batch
    O1 origins/not-asked origins batch
    O3-step origins/answers origins batch
    O4-unknown origins/answers origins batch waits
    Z1 zeromq/hello-spout
    Z3 zeromq/disconnect-spout waits
    Z4 zeromq/no-keys-spout
"""
_OUTPUTS = {"default": ["value"], "direct": ["value"]}


def _bolt(*sample, role="bolt", **more):
    return role, Component(list(sample), ["do", "value"], outputs=_OUTPUTS, **more)


def _spout(*entries, role="spout", **more):
    conf = {"test.steps": list(entries), "test.finite": False}
    return role, Component(outputs=_OUTPUTS, conf=conf, **more)


_POSITION = [["emit", [number], None] for number in range(3)]
# The role that faulty_client.py takes, and what the command line says of it.
COMPONENTS = {
    "bolt": _bolt("echo", "a"),
    "without-offer": _bolt("echo", "a"),
    "prints": _bolt("print", "a"),
    "directs": _bolt("direct", 7),
    "fails": _bolt("fail", "why"),
    "roots": _bolt("root", "a"),
    "pads": _bolt("pad", 5000),
    "tallies": _bolt("tally", "a"),
    "tallies-without-offer": _bolt("tally", "a"),
    "sink": _bolt("write", "a", role="exact-sink", needs_everything=True),
    "window": _bolt("count", 1, role="window-bolt", needs_everything=True),
    "spout": _spout(*[["emit", number, number] for number in range(50)]),
    "idle-spout": _spout(),
    "printing-spout": _spout(["print", "a", None]),
    "direct-spout": _spout(["direct", 7, None]),
    "wide-spout": _spout(["emit", "x" * 70_000, None]),
    "waking-spout": _spout(["wake", None, None]),
    "stateful-spout": _spout(["put", ["a", 1], None]),
    "spout-without-offer": _spout(["put", ["a", 1], None]),
    "position": _spout(*_POSITION, role="position-spout", needs_everything=True),
    "position-without-steps": _spout(*_POSITION, role="position-spout"),
    "origins": _spout(*[["emit", "value", "a"]] * 3, role="origin-spout"),
}


@dataclass(frozen=True)
class Fault:
    name: str
    case: str
    dialect: str
    component: str | None
    waits: bool

    def __str__(self):
        return f"{self.form} {self.name} {self.case} {self.dialect}"

    @property
    def rule(self):
        return re.match(r"[A-Z]\d+", self.name)[0]

    @property
    def form(self):
        return CASES[self.case].role if self.component else "client"

    @property
    def variant(self):
        return Variant(self.dialect, "zmq" if self.case.startswith("zeromq/") else "stdio")

    def subject(self, folder):
        command = [*FAULTY, self.name]
        if not self.component:
            return Subject(command, FAULTY_MANIFEST)
        role, component = COMPONENTS[self.component]
        features = () if self.component.endswith("without-offer") else ("offer", "coordination")
        manifest = replace_fields(FAULTY_MANIFEST, roles=(self.form,), features=features)
        component = replace(component, conf={**component.conf, "test.folder": str(folder)})
        return Subject(command, manifest, component, {"ANYBOLT_TEST_ROLE": role})

    def job(self, subject):
        jobs = {(case.name, way): (case, way) for case, way in applicable(subject)}
        return jobs[self.case, self.variant]


def _read(table, is_component):
    for name, case, *words in filter(None, map(str.split, table.splitlines())):
        component = next((word for word in words if word in COMPONENTS), CASES[case].role)
        for dialect in [word for word in words if word in FAULTY_MANIFEST.dialects] or ["json"]:
            yield Fault(name, case, dialect, component if is_component else None, "waits" in words)


FAULTS = [*_read(_IN_A_TEST_PROGRAM, False), *_read(_IN_A_COMPONENT, True)]
