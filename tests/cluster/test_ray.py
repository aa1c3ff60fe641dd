import json
import shutil
import sys
import time

import pytest

from cluster.ray_nodes import ADDRESS, three_nodes
from cluster.workload import Load
from support import ANYBOLT, REPO, read_jsonl, wait_until, write_files

pytestmark = [pytest.mark.external, pytest.mark.timeout(900)]

COUNT = """
    from anybolt_client import Bolt

    class Count(Bolt):
        def process(self, tup):
            self.state["calls"] = calls = self.state.get("calls", 0) + 1
            self.emit([tup["request"], calls])

        def cleanup(self):
            self.logger.warning("goodbye")

    Count().run()
"""
LEAST = """
    from anybolt_client import Bolt

    class Least(Bolt):
        def initialize(self, conf, context):
            self.counts = []

        def process(self, tup):
            self.counts.append(tup["calls"])

        def finish_request(self, request):
            self.emit([request, min(self.counts)])
            self.counts.clear()

    Least().run()
"""
FETCH = """
import sys, urllib.request as it
try:
    answer = it.urlopen(sys.argv[1], sys.argv[2].encode() or None)
except it.HTTPError as error:
    answer = error
print(answer.read().decode())
"""


@pytest.fixture
def ray():
    with three_nodes() as cluster:
        yield cluster


def places(ray):
    (entry,) = json.loads(ray.anybolt("list", "--json").stdout)
    assert (entry["name"], entry["status"]) == ("load", "running")
    return [(place["host"], place["restarts"]) for place in entry["places"]]


def add_counting_calls(file):
    """Each task of `count` stores the number of calls, and the answer is the least of those."""
    topology = json.loads(file.read_text())
    topology["spouts"]["calls"] = {"use": "rpc_calls", "with": {"functions": ["count"]}}
    topology["bolts"] |= {
        "count": {
            "python": "count.py",
            "fields": ["request", "calls"],
            "stateless": True,
            "tasks": 3,
            "inputs": [{"from": "calls", "stream": "count", "grouping": "all"}],
        },
        "least": {
            "python": "least.py",
            "fields": ["request", "calls"],
            "stateless": True,
            "coordinated": True,
            "inputs": [{"from": "count"}],
        },
        "answers": {"use": "rpc_results", "inputs": [{"from": "least"}]},
    }
    write_files(
        file.parent, {file.name: json.dumps(topology), "count.py": COUNT, "least.py": LEAST}
    )


def look(ray):
    """All at once, since each command takes seconds to reach Ray. Return a way to ask `ui`."""
    top, ui = ray.start("top", "load", "--json"), ray.start("ui")
    tap = ray.start("tap", "load", "stamp", "--json", "-n", 3)
    trace = ray.start("trace", "load", "-n", 1)
    components = {it["name"]: it for it in json.load(top.stdout)["components"]}
    assert {it["worker"] for it in components["count"]["executors"]} >= {1, 2}
    assert components["stamp"]["totals"]["acked"]
    assert [json.loads(line)["component"] for line in tap.stdout] == ["stamp"] * 3
    assert "lines[" in trace.stdout.read()
    origin, token = ui.stdout.readline().strip().split("/?")

    def fetch(path, query="", **body):
        address, data = f"{origin}{path}?{token}&{query}", json.dumps(body) if body else ""
        return ray.head.run(sys.executable, "-c", FETCH, address, data).stdout

    return fetch


def use_dashboard(fetch):
    assert "<title>anybolt</title>" in fetch("/")
    wait_until(lambda: 'anybolt_active{topology="load"} 1.0' in fetch("/metrics"))
    wait_until(lambda: '"outcome": "acked"' in fetch("/api/view", "name=load"))
    wait_until(lambda: '"waiting": 0' in fetch("/api/letters", name="load"))
    assert json.loads(fetch("/api/topologies")) == ["load"]
    assert "Deactivated." in fetch("/api/action", name="load", action="deactivate")
    wait_until(lambda: '"verdict": "inactive"' in fetch("/healthz"))
    assert "Activated." in fetch("/api/action", name="load", action="activate")


def test_a_topology_survives_a_rebalance_a_partition_and_a_lost_node(ray, tmp_path):
    (folder := tmp_path / "topology").mkdir()
    load = Load(folder, 2, data=tmp_path, state="state")
    add_counting_calls(load.file)
    shutil.copytree(REPO / "clients/node/lib", folder / "node_modules/anybolt-client")
    shutil.copytree(REPO / "node_modules/msgpackr", folder / "node_modules/msgpackr")
    ray.anybolt("submit", load.file)
    assert "running already" in ray.anybolt("submit", load.file, status=1).stderr
    shutil.rmtree(folder)  # the nodes have only what Ray brought them
    _, second, third = ray.nodes
    with load:
        load.catch_up()
        assert ray.head.run(*ANYBOLT, "call", "load", "count").stdout == "1\n"
        executors = ["-e", "stamp=6", "-e", "parse=3", "-e", "count=3"]
        ray.anybolt("rebalance", "load", "--workers", 3, *executors)
        assert sorted(places(ray)) == [(node.ip, 0) for node in ray.nodes]
        load.catch_up()
        assert second.run(*ANYBOLT, "call", "load", "count", "--ray", ADDRESS).stdout == "2\n"
        use_dashboard(fetch := look(ray))
        follower = ray.start("logs", "load", "-f")

        ray.plug(second, False)
        time.sleep(10)
        assert load.read() < load.written - 1000, "the partition held nothing up"
        ray.plug(second, True)
        load.catch_up()
        assert {restarts for _, restarts in places(ray)} == {0}

        third.destroy()
        load.catch_up()
    load.check()
    hosts, restarts = zip(*places(ray))
    assert third.ip not in hosts
    assert sum(restarts) == 1
    assert ray.head.run(*ANYBOLT, "call", "load", "count").stdout == "3\n"
    assert "load finished" in ray.anybolt("kill", "load").stderr
    assert sorted(row["number"] for row in read_jsonl(load.output)) == list(range(load.written))
    for log in (follower.stdout.read(), ray.anybolt("logs", "load").stdout):
        assert "was lost with its node" in log
        assert "goodbye" in log.partition("was lost")[2].partition("load finished")[0]
        assert "load finished" in log
    assert json.loads(ray.anybolt("list", "--json").stdout) == []
    wait_until(lambda: "It ended with status 0." in fetch("/api/ending", "name=load"))
    wait_until(lambda: "no topology is running" in fetch("/healthz"))
