import json
from contextlib import suppress

import pytest

from anybolt.connectors.script.bundles import Bundle, to_pieces
from anybolt.connectors.script.script import Script
from anybolt.connectors.script.spec import ScriptOptions
from anybolt_client._spans import Arrival
from anybolt_client.tuples import Batch, TupleSource
from scripted_host import ScriptedHost, data, framed
from support import ANYBOLT, anybolt, read_jsonl


@pytest.fixture
def start_mode():
    """Makes a mode with real processes and no host. `ask(lines)` runs one window."""
    started = []

    def start(mode_class, script, *extra, fields=("line",), max_line_bytes=64 << 20, **options):
        name = mode_class.__name__.removesuffix("Mode").lower()
        logs = []
        given = ScriptOptions(script=script, mode=name, **options)
        wrapped = Script(given, fields, [("line",)], logs.append, max_line_bytes)
        mode = mode_class(wrapped, *extra)
        started.append(mode)

        def ask(lines):
            span = (Arrival(range(len(lines))), 0, len(lines))
            batch = Batch(TupleSource("source", "default", 1, ["line"]), span, [lines])
            return mode.run(Bundle(list(to_pieces(batch, wrapped))))

        mode.ask, mode.logs = ask, logs
        return mode

    yield start
    for mode in started:
        mode.close()


class Storm(ScriptedHost):
    """A host that makes no offer, as Apache Storm does."""

    def __init__(self, folder, arguments, fields, input_fields, conf):
        role = "bolt" if input_fields else "spout"
        super().__init__(folder, [*ANYBOLT, "wrap", *arguments], "storm", role, tasks=[1])
        self.launch()
        context = {
            "componentid": "script",
            "stream->outputfields": {"default": fields},
            "source->stream->fields": {"source": {"default": input_fields}} if input_fields else {},
        }
        self.greet(context, conf)
        assert self.reply == {"pid": self.process.pid}

    def send(self, message):
        self.asked += 1
        self.write(framed(message))

    def send_tuples(self, *rows, first=0):
        tuples = [data(n, *row, comp="source") for n, row in enumerate(rows, first)]
        self.write(b"".join(map(framed, tuples)))

    def heartbeat(self):
        self.request("heartbeat", wait=False)

    def all(self, *commands):
        return [message for message in self.messages if message["command"] in commands]

    def wait_for(self, count, *commands):
        self.until(lambda: len(self.all(*commands)) >= count)
        return self.all(*commands)

    def ending(self):
        """Its exit status and its stderr."""
        with suppress(EOFError):
            self.until(lambda: False)
        return self.status(), self.stderr


@pytest.fixture
def storm(tmp_path, closed_at_end):
    def start(*arguments, fields=("line",), input_fields=("line",), conf=None):
        return closed_at_end(Storm(tmp_path, arguments, fields, input_fields, conf or {}))

    return start


@pytest.fixture
def run_scripts(tmp_path):
    """Runs `read_file -> bolt -> write_file` for each bolt. `rows[name]` is what came out."""

    def run(text, bolts, status=0, config=None, spout=None, **top):
        (tmp_path / "input.txt").write_text(text)
        topology = {
            "name": "scripts",
            "config": config or {},
            "spouts": {"source": spout or {"use": "read_file", "with": {"path": "input.txt"}}},
            "bolts": {
                name: bolt | {"inputs": [{"from": "source"}]} for name, bolt in bolts.items()
            },
            **top,
        }
        outputs = list(bolts) or ["source"]
        for name in outputs:
            writer = {"use": "write_file", "with": {"path": f"{name}.jsonl"}}
            topology["bolts"][f"{name}_out"] = writer | {"inputs": [{"from": name}]}
        (tmp_path / "topology.yaml").write_text(json.dumps(topology))
        result = anybolt("run", "topology.yaml", cwd=tmp_path, status=status)
        result.rows = {name: read_jsonl(tmp_path / f"{name}.jsonl") for name in outputs}
        result.lines = {
            name: sorted(row.get("line") or "" for row in rows)
            for name, rows in result.rows.items()
        }
        result.dead = [row for path in tmp_path.glob("*.dead.jsonl") for row in read_jsonl(path)]
        return result

    return run
