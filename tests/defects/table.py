"""Defects of real clients, each as a change to one line of `client.py`."""

import sys
from pathlib import Path
from typing import NamedTuple

CLIENT = Path(__file__).with_name("client.py").read_text()


class Defect(NamedTuple):
    role: str
    rule: str
    right: str
    wrong: str
    run_says: str | None = None  # None if it is left to the kit
    settings: dict[str, float] | None = None  # shorter time-outs, for one that only waiting shows
    implies: tuple[str, ...] = ()  # rules that a run cannot tell from its own


_SILENCE = {"subprocess_timeout_secs": 0.5}
_SILENT_START = {"subprocess_start_timeout_secs": 2}
_SYNC = 'id=len(LINES))\n    wire.send("sync")'
_ACK = 'wire.send("ack", id=tup["id"])'
_HEARTBEAT = 'if tup["stream"] == "__heartbeat":'
_WAITS = 'while "task" not in keys and isinstance'
_DUMPS = 'json.dumps({"command": command, **keys}, ensure_ascii=False)'


def _no_sync(when):
    return _SYNC.replace("wire.send", f"{when} or wire.send")


DEFECTS = {
    "loses a message that is split across reads": Defect(
        "bolt", "F2", "while END not in", "if END not in"
    ),
    "doubles raw UTF-8": Defect(
        "bolt", "V1", "text.decode()", 'text.decode("latin-1")'
    ),
    "gives an id back as a number": Defect(
        "bolt", "B5", _ACK, 'wire.send("ack", id=int(tup["id"]))'
    ),
    "passes a heartbeat to user code": Defect(
        "bolt", "B2", _HEARTBEAT, "if False:", "after it read its first heartbeat"
    ),
    "ignores heartbeats": Defect(
        "bolt", "B1", _HEARTBEAT + '\n        wire.send("sync")', _HEARTBEAT + " pass",
        "has not answered its first heartbeat",
    ),
    "passes a tick to user code": Defect(
        "bolt", "B6", 'elif tup["stream"] != "__tick":', "else:", "its first tick"
    ),
    "does not escape a quote in log text": Defect(
        "bolt", "F1", 'self.send("log", msg=text)',
        """self.write('{"command": "log", "msg": "%s"}' % text)""",
        "a `log` message that is not valid JSON",
    ),
    "writes a dictionary and not JSON": Defect(
        "bolt", "F1", _DUMPS, 'str({"command": command, **keys})', "is not valid JSON"
    ),
    "prints to stdout": Defect(
        "bolt", "F1", 'self.send("log", msg=text)', "print(text, flush=True)", "printed to stdout"
    ),
    "writes no `end` line": Defect(
        "bolt", "F1", "text.encode() + END", 'text.encode() + b"\\n"', "no line `end`",
        settings=_SILENT_START,
    ),
    "writes no `end` line after a log": Defect(
        "bolt", "F1", 'self.send("log", msg=text)',
        'print(json.dumps({"command": "log", "msg": text}), flush=True)', "no line `end`",
    ),
    "answers the handshake with no `pid`": Defect(
        "bolt", "H1", '{"pid": os', '{"PID": os', "has no `pid`"
    ),
    "does not flush": Defect(
        "bolt", "F4", "sys.stdout.buffer.flush()", "pass", "Does it flush its output?",
        settings=_SILENT_START, implies=("H1",),
    ),
    "does not exit at the end of its input": Defect(
        "bolt", "F5", " or sys.exit()", "", "did not exit"
    ),
    "misspells a key": Defect("bolt", "M1", "tuple=values", "values=values", "has no `tuple`"),
    "emits one value too many": Defect(
        "bolt", "M2", "wire.emit([word],", "wire.emit([word, 1],", "expected 1 values"
    ),
    "crashes on task ids": Defect(
        "bolt", "M3", _WAITS, "while False and isinstance", "its first task ids"
    ),
    "waits for task ids after a direct emit": Defect(
        "bolt", "M4", _WAITS, "while isinstance", "set `direct_task_ids: true`",
        settings=_SILENCE,
    ),
    "waits for task ids that it did not ask for": Defect(
        "bolt", "M4", "tuple=values,", "tuple=values, need_task_ids=False,", "did not ask for",
        settings=_SILENCE,
    ),
    "never acks": Defect(
        "bolt", "B3", _ACK, "pass", "Does it ack or fail every tuple?",
        settings={"message_timeout_secs": 0.5},
    ),
    "fails a tuple and then acks it": Defect(
        "bolt", "B4", _ACK, f'wire.send("fail", id=tup["id"]); {_ACK}', "had already settled"
    ),
    "acks with an id of its own": Defect(
        "bolt", "B5", _ACK, 'wire.send("ack", id="id" + tup["id"])', "was never sent"
    ),
    "acks before its last emit": Defect(
        "bolt", "B5", _ACK, _ACK + '; wire.emit(["."], anchors=[tup["id"]])'
    ),
    "sends no sync after `ack`": Defect(
        "spout", "S1", _SYNC, _no_sync('command == "ack"'), "has not answered its first `ack`",
        settings=_SILENCE,
    ),
    "sends no sync after `activate`": Defect(
        "spout", "S1", _SYNC, _no_sync('command == "activate"'), "set `send_activate: false`",
    ),
    "sends no sync when it has nothing to emit": Defect(
        "spout", "S1", _SYNC, _no_sync('(command == "next" and not LINES)'),
        "hung in next", settings=_SILENCE,
    ),
}  # fmt: skip


def write_client(folder, role, defect=None):
    """Return its command."""
    code = CLIENT
    if defect:
        assert code.count(defect.right) == 1
        code = code.replace(defect.right, defect.wrong)
    (folder / "client.py").write_text(code)
    return [sys.executable, "-I", "-S", "client.py", role]


def install(project, role, defect=None):
    """Put the client into a topology, as the component `subject`."""
    command = write_client(project.folder, role, defect)
    if role == "spout":
        project.spout("subject", command=command, fields=["line"])
        project.bolt("tail", "for tup in raw.tuples(): raw.ack(tup)")
        return
    project.lines(2)
    streams = {"default": ["word"], "direct": ["count"]}
    takes_ticks = defect is None or defect.rule == "B6"
    config = {"topology.tick.tuple.freq.secs": 1} if takes_ticks else {}  # or as the input ends
    project.bolt("subject", command=command, streams=streams, config=config, stateless=True)
    inputs = [{"from": "subject", "stream": "direct", "grouping": "direct"}]
    project.bolt("tail", "for tup in raw.tuples(): raw.ack(tup)", inputs=inputs)
