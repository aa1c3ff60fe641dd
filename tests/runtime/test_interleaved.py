"""A bolt that keeps changing between streams, into bolts that read several of them."""

import json
import signal

import pytest

from anybolt.core.batch import Choice, Outgoing
from anybolt.core.observe.limits import Allowance
from anybolt.core.observe.tap import Tap, TapRequest
from anybolt_bridge.columns import Column, Rows
from anybolt_bridge.streams import INTERLEAVED
from anybolt_bridge.values import pack
from support import anybolt, read_jsonl, wait_until

COUNT = 3000
STREAMS = {"default": ["n"], "pair": ["n", "text"], "nested": ["n", "more"], "apart": ["n"]}
SHARED = ["default", "pair", "nested"]
ROWS_OF = """
    def rows_of(n):
        # A stretch on the default stream alone, and then ever-changing ones.
        if 1000 < n < 2000:
            return [("default", [n])]
        rows = [("default", [n]), ("pair", [n, f"é{n}"]), ("nested", [n, {"a": [n]}])]
        rows.append(("apart", [n]))
        return [rows[(n * n + at) % 4] for at in range(n % 3)]
"""
SENDERS = {
    "python": """
    class Mix(Bolt):
        def process(self, tup):
            for stream, values in rows_of(int(tup.values[0])):
                self.emit(values, stream=None if stream == "default" else stream)
    Mix().run()
""",
    "frames of one row": """
    class Mix(Bolt):
        def process_columns(self, batch):
            for tup in batch:
                for stream, values in rows_of(int(tup.values[0])):
                    self.emit(values, stream=stream, anchors=[tup])
    Mix().run()
""",
    "json": """
    for tup in raw.tuples():
        for stream, values in rows_of(int(tup["tuple"][0])):
            raw.emit(*values, stream=stream, anchors=[tup["id"]])
        raw.ack(tup)
""",
}
READERS = {
    "each": """
    class Each(Bolt):
        def process(self, tup):
            record(f"each{self.task_id}", [tup.stream, tup.values._asdict()])
    Each().run()
""",
    "columns": """
    class Columns(Bolt):
        def process_columns(self, batch):
            for row in zip(*batch.columns):
                record("columns", [batch.stream, dict(zip(batch.fields, row))])
    Columns().run()
""",
    "classic": """
    for tup in raw.tuples():
        record("classic", [tup["stream"], tup["tuple"]])
        raw.ack(tup)
""",
}


def emitted(streams):
    exec(ROWS_OF.strip(), scope := {})
    rows = [row for n in range(COUNT) for row in scope["rows_of"](n)]
    return [[stream, values] for stream, values in rows if stream in streams]


def named(rows):
    return [[stream, dict(zip(STREAMS[stream], values))] for stream, values in rows]


def from_mix(streams=SHARED, **grouping):
    return [{"from": "mix", "stream": stream, **grouping} for stream in streams]


@pytest.mark.parametrize("sender", SENDERS)
def test_each_reader_gets_its_streams_in_the_order_of_the_emits(project, sender):
    project.lines(COUNT)
    project.bolt("mix", ROWS_OF + SENDERS[sender], streams=STREAMS)
    by_n = from_mix(grouping="fields", by=["n"])
    project.bolt("each", READERS["each"], inputs=by_n, tasks=2)
    project.bolt("columns", READERS["columns"], inputs=from_mix())
    project.bolt("classic", READERS["classic"], inputs=from_mix(["pair", "nested"]))
    (project.folder / "f.py").write_text("def same(n):\n    return n\n")
    project.bolt("same", python="f.py:same", fields=["n"], inputs=from_mix(["apart", "pair"]))
    project.sink()
    project.run()
    everything = named(emitted(SHARED))
    assert project.records("columns") == everything
    assert project.records("classic") == emitted(["pair", "nested"])
    assert project.output() == [values[0] for _, values in emitted(["apart", "pair"])]
    shares = [read_jsonl(path) for path in project.folder.glob("each[0-9]*")]
    assert len(shares) == 2
    assert sum(map(len, shares)) == len(everything)
    for share in shares:
        keys = {values["n"] for _, values in share}
        assert share == [row for row in everything if row[1]["n"] in keys]


def test_tuples_in_flight_and_dead_letters_keep_their_own_stream_through_a_kill(project):
    project.topology |= {"state": "state", "stateless": True}
    project.lines(COUNT)
    project.bolt("mix", ROWS_OF + SENDERS["python"], streams=STREAMS)
    held_up = """
    class HeldUp(Bolt):
        def process(self, tup):
            if tup["n"] > 2900:
                open("stuck", "w").close()
            while tup["n"] > 2900 and not os.path.exists("go"):
                time.sleep(0.01)
            if tup["n"] % 500 == 2:
                raise NeverRetry("unwanted")
            self.emit([[tup.stream, tup.values._asdict()]])
    HeldUp().run()
    """
    project.bolt("held_up", held_up, fields=["row"], inputs=from_mix())
    project.sink()

    def stored():
        lines = anybolt("state", "dump", project.save(), status=None).stdout.splitlines()
        return {
            it.get("stream") for it in map(json.loads, lines) if it.get("component") == "held_up"
        }

    with project.started() as run:
        wait_until((project.folder / "stuck").exists)
        wait_until(lambda: stored() >= set(SHARED))
        run.send_signal(signal.SIGKILL)
    (project.folder / "go").touch()
    project.run(status=None)
    everything = named(emitted(SHARED))
    assert project.output() == [row for row in everything if row[1]["n"] % 500 != 2]
    (letters,) = map(read_jsonl, project.folder.glob("*dead*.jsonl"))
    unwanted = [row for row in everything if row[1]["n"] % 500 == 2]
    assert [[it["stream"], dict(zip(it["fields"], it["tuple"]))] for it in letters] == unwanted


def test_a_reader_that_fails_and_crashes_in_two_workers_passes_on_each_tuple_once(project):
    project.topology |= {"state": "state", "stateless": True}
    project.configure(workers=2)
    project.lines(COUNT)
    project.bolt("mix", ROWS_OF + SENDERS["json"], streams=STREAMS)
    flaky = """
    class Flaky(Bolt):
        def process(self, tup):
            self.emit([[tup.stream, tup.values._asdict()]])
            if tup["n"] == 2501 and first_time("crash"):
                os._exit(1)
            if tup["n"] % 500 == 2 and first_time(f"{tup.stream}{tup['n']}"):
                raise ValueError("not yet")
    Flaky().run()
    """
    by_n = from_mix(grouping="fields", by=["n"])
    project.bolt("flaky", flaky, fields=["row"], inputs=by_n, tasks=2, parallelism=2)
    project.sink()
    project.run()
    assert (project.folder / "crash").exists()
    assert sorted(project.output(), key=str) == sorted(named(emitted(SHARED)), key=str)


def test_an_unreadable_value_stops_only_a_function_that_takes_its_field(project):
    project.configure(serializations={"thing": 20})
    project.lines(20)
    rows_of = """
    def rows_of(n):
        return [("nested", [n, 1]), ("pair", [n, ExtType(20, b"x") if n == 7 else 1])]
"""
    streams = {"nested": ["n", "text"], "pair": ["n", "text"]}
    project.bolt("mix", rows_of + SENDERS["python"], streams=streams)
    (project.folder / "f.py").write_text(
        "from anybolt_client import register_type\n"
        "register_type('thing', complex, bytes, int)\n"
        "def number(n):\n    return n\n"
        "def text(text):\n    return text\n"
    )
    project.bolt("text", python="f.py:text", fields=["text"], inputs=from_mix(streams))
    project.bolt("number", python="f.py:number", fields=["n"], inputs=from_mix(streams))
    project.sink()
    assert "bolt 'text': cannot read field 'text' from 'mix'" in project.run(status=1)
    assert project.output() == [n for n in range(20) for _ in streams]


@pytest.mark.parametrize("stream", [None, "pair"])
@pytest.mark.parametrize("is_packed", [True, False])
def test_a_tap_shows_each_tuple_on_its_own_stream(stream, is_packed):
    columns = [["default", "pair", "default"], [[1], [2, "b"], [3]]]
    rows = Rows(3, [Column(pack(it)) if is_packed else Column(values=it) for it in columns], 8)
    tap = Tap(TapRequest("viewer", "mix", 1000, stream=stream), Allowance(1, 1))
    tap.emitted(None, None, Outgoing("mix", INTERLEAVED, 1, rows, Choice([]), None, []), 10.0)
    samples, left_out = tap.buffer.take()
    shown = sorted((it.stream, it.values) for it in samples)
    others = [] if stream else [("default", ["1"]), ("default", ["3"])]
    assert (shown, left_out) == ([*others, ("pair", ["2", '"b"'])], 0)
