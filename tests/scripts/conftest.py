import json
import queue
import subprocess
import threading

import pytest

from anybolt.connectors.script.bundles import Bundle as Window
from anybolt.connectors.script.bundles import to_pieces
from anybolt.connectors.script.script import Script
from anybolt.connectors.script.spec import ScriptOptions
from anybolt_client.tuples import Arrival, Batch, Source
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
            batch = Batch(Source("source", "default", 1, ["line"]), span, [lines])
            return mode.run(Window(list(to_pieces(batch, wrapped))))

        mode.ask, mode.logs = ask, logs
        return mode

    yield start
    for mode in started:
        mode.close()


class Storm:
    """A host that makes no offer, as Apache Storm does."""

    def __init__(self, folder, arguments, fields, input_fields, conf):
        self.process = subprocess.Popen(
            [*ANYBOLT, "wrap", *arguments],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.seen = []
        self._messages = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        context = {
            "taskid": 1,
            "componentid": "script",
            "stream->outputfields": {"default": fields},
            "source->stream->fields": {"source": {"default": input_fields}} if input_fields else {},
        }
        self.send({"pidDir": str(folder), "conf": conf, "context": context})
        assert self._messages.get(timeout=90) == {"pid": self.process.pid}

    def _read(self):
        for line in self.process.stdout:
            if line != b"end\n":
                self._messages.put(json.loads(line))
        self._messages.put(None)

    def send(self, *messages):
        self.process.stdin.write("".join(json.dumps(m) + "\nend\n" for m in messages).encode())
        self.process.stdin.flush()

    def send_tuples(self, *rows, first=0):
        header = {"comp": "source", "stream": "default", "task": 2}
        self.send(*({**header, "id": str(n), "tuple": row} for n, row in enumerate(rows, first)))

    def heartbeat(self):
        self.send({"id": "h", "comp": None, "stream": "__heartbeat", "task": -1, "tuple": []})

    def all(self, *commands):
        return [message for message in self.seen if message["command"] in commands]

    def wait_for(self, count, *commands):
        while len(self.all(*commands)) < count:
            message = self._messages.get(timeout=90)
            assert message, self.process.stderr.read().decode()
            self.seen.append(message)
        return self.all(*commands)

    def ending(self):
        """Its exit status and its stderr."""
        return self.process.wait(90), self.process.stderr.read().decode()

    def close(self):
        self.process.kill()
        self._reader.join()
        self.process.__exit__(None, None, None)


@pytest.fixture
def storm(tmp_path):
    hosts = []

    def start(*arguments, fields=("line",), input_fields=("line",), conf=None):
        hosts.append(Storm(tmp_path, arguments, fields, input_fields, conf or {}))
        return hosts[-1]

    yield start
    for host in hosts:
        host.close()


@pytest.fixture
def run_scripts(tmp_path):
    """Runs `read_file -> bolt -> write_file` for each bolt. `rows[name]` is what came out."""

    def run(text, bolts, status=0, config=None, spout=None):
        (tmp_path / "input.txt").write_text(text)
        topology = {
            "name": "scripts",
            "config": config or {},
            "spouts": {"source": spout or {"use": "read_file", "with": {"path": "input.txt"}}},
            "bolts": {
                name: bolt | {"inputs": [{"from": "source"}]} for name, bolt in bolts.items()
            },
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
