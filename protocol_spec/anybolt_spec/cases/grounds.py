"""What each case rests on: the cases for things that it uses, and is not about.

A case that fails along with one that it rests on is reported as following from that one. That
hides any fault of its own, so leave out a ground whose defect would show under its own rule anyway.
"""

from fnmatch import fnmatchcase

from anybolt_spec.cases.registry import CASES, Case

_LARGE = (
    "framing/large-* framing/print-* bolt/long-run spout/long-run extensions/long-run values/deep "
    "batch/slow batch/frame-limit batch/large-turn zeromq/high-water-mark"
)
_TICKS = "bolt/tick-is-not-data batch/requests-bolt windows/stays-open"
_DIRECT = "batch/anchor-sets batch/emit-then-ack batch/order"
_RAISES = (
    "values/refuses-* extensions/no-offer-bolt extensions/fail-reason extensions/inferred-outage "
    "state/failed-call state/not-allowed state/no-offer steps/failed-call batch/row-too-large "
    "coordination/failed-finish"
)
_RESTORED = (
    "state/*-keys state/changed-in-place state/before-set-up state/expired state/per-task "
    "windows/restart"
)
_ACCEPTED = (
    "extensions/* state/* spout-state/* steps/* positions/* sinks/* batch/* windows/* origins/*"
)

# A case, and those that rest on it. A `*` matches only cases of its own role, and a key may stand
# for NAME-bolt and NAME-spout. The earliest entry that fails is the cause. An entry rests only on
# those above it, so there is no circle.
RESTING_ON = {
    "extensions/start": _ACCEPTED,
    "framing/byte-by-byte": f"framing/split-character {_LARGE}",
    "zeromq/high-water-mark": "*/long-run",
    "framing/flush": "steps/held extensions/extend batch/slow bolt/*-is-not-data",
    "framing/end-of-input": "framing/last-words-* framing/clean-output-*",
    "framing/clean-output": "framing/last-words-*",
    "framing/large-handshake": "framing/large-tuple",
    "handshake/own-pid": "handshake/pid-file-*",
    "handshake/own-name": "handshake/other-names",
    "handshake/field-names": "handshake/other-names",
    "messages/streams": f"*/other-names */direct-* */task-ids-* positions/task-ids {_DIRECT}",
    "messages/direct": _DIRECT,
    "messages/origin": "handshake/other-names",
    "values/text": "values/conf",
    "values/unicode": "values/raw-utf8 framing/split-character handshake/other-names",
    "values/raw-utf8": "framing/split-character",
    "bolt/heartbeat-is-not-data": "bolt/anchors steps/state coordination/anchors",
    "bolt/tick": _TICKS,
    "bolt/tick-is-not-data": "windows/stays-open",
    "bolt/anchors": "bolt/multi-anchor batch/anchor-sets */coordination coordination/anchors",
    "bolt/exception": _RAISES,
    "bolt/multi-anchor": "extensions/flush steps/settled-later",
    "spout/emits-then-sync": "spout/* values/conf framing/print-* messages/* extensions/* batch/*",
    "spout/tracking": "spout/ack spout/replay",
    "spout/ack": "spout/replay extensions/reject batch/tasks-*",
    "spout/replay": "extensions/done batch/serials",
    "extensions/cleanup": "steps/no-input windows/stays-open",
    "extensions/fail-kind": "extensions/inferred-outage",
    "coordination/finish": "coordination/anchors coordination/failed-finish */coordination",
    "coordination/anchors": "extensions/coordination",
    "coordination/abort": "extensions/coordination",
    "batch/tasks": "state/per-task spout-state/per-task",
    "batch/count": "batch/wake",
    "batch/frame-limit": "batch/row-too-large",
    "state/before-ack": "state/in-order state/*-keys state/changed-in-place state/expiry steps/*",
    "state/restore": _RESTORED,
    "state/failed-call": "steps/failed-call steps/partly-failed",
    "spout-state/restore": "spout-state/per-task positions/resumes",
    "steps/once": "steps/*",
    "steps/state": "steps/*",
    "positions/ends-steps": "positions/*",
    "positions/covers": "positions/resumes positions/task-ids positions/failed-call",
    "sinks/writes": "sinks/*",
    "sinks/repeats": "sinks/acked sinks/other-writer",
    "windows/timing": "windows/*",
    "windows/times": "windows/*",
    "windows/stays-open": "windows/*",
    "windows/watermark": "windows/*",
    "windows/stays-closed": "windows/restart",
    "origins/lists": "origins/*",
}


def rests_on(case: Case) -> list[str]:
    """A gate rests on nothing, since the other cases run only if it passes."""
    names = []
    for stem, text in () if case.gate else RESTING_ON.items():
        ground, patterns = CASES.get(stem) or CASES[f"{stem}-{case.role}"], text.split()
        if ground.name == case.name:
            break
        is_matched = any(fnmatchcase(case.name, pattern) for pattern in patterns)
        if case.name in patterns or (is_matched and ground.role == case.role):
            names.append(ground.name)
    return names
