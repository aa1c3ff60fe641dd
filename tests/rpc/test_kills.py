"""Coordinated requests in a topology with `state:`, through `kill -9` of the whole run."""

import subprocess

import pytest

from rpc.running import PROGRAMS
from support import ANYBOLT, anybolt, read_jsonl, wait_until, write_files

# While the file `hold` exists, the request `20` stays open, with all its tuples counted.
FAN = """
    import sys, time
    from pathlib import Path
    from anybolt_client import Bolt

    class Fan(Bolt):
        def process(self, tup):
            for _ in range(int(tup["line"])):
                self.emit([tup["line"], "add"])
            if tup["line"] == "20":
                self.emit([tup["line"], "wait"], stream="gate")

    class Gate(Bolt):
        def process(self, tup):
            while Path("hold").exists():
                time.sleep(0.02)

    globals()[sys.argv[1]]().run()
"""

SUM = """
    from anybolt_client import Bolt

    class Sum(Bolt):
        def process(self, tup):
            self.state["sum"] = self.state.get("sum", 0) + tup["count"]

        def cleanup(self):
            self.emit(["sum", self.state["sum"]])

    Sum().run()
"""

TOPOLOGY = """
    state: saved
    stateless: true
    config: {{topology.workers: {workers}}}
    spouts:
      lines: {{use: read_file, with: {{path: in.txt}}}}
    bolts:
      fan:
        python: [fan.py, Fan]
        fields: [request, order]
        streams: {{gate: [request, order]}}
        inputs: [{{from: lines}}]
      gate: {{python: [fan.py, Gate], inputs: [{{from: fan, stream: gate}}]}}
      count:
        python: {count}
        coordinated: true
        fields: [request, count]
        inputs: [{{from: fan}}]
      sum: {{python: sum.py, fields: [request, count], inputs: [{{from: count}}]}}
      out: {{use: write_file, with: {{path: out.jsonl}}, inputs: [{{from: count}}, {{from: sum}}]}}
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_each_request_has_one_result_though_the_run_is_killed(tmp_path, workers):
    topology = TOPOLOGY.format(workers=workers, count=PROGRAMS / "count.py")
    lines = "".join(f"{n}\n" for n in range(1, 41))
    write_files(tmp_path, {"t.yaml": topology, "fan.py": FAN, "sum.py": SUM, "in.txt": lines})
    (tmp_path / "hold").touch()
    with subprocess.Popen([*ANYBOLT, "run", "t.yaml"], cwd=tmp_path) as first:
        try:
            wait_until(lambda: len(read_jsonl(tmp_path / "out.jsonl")) == 39)
        finally:
            first.kill()
    (tmp_path / "hold").unlink()
    anybolt("run", "t.yaml", cwd=tmp_path)
    results = [(row["request"], row["count"]) for row in read_jsonl(tmp_path / "out.jsonl")]
    assert sorted(results) == sorted([*[(str(n), n) for n in range(1, 41)], ("sum", 820)])
