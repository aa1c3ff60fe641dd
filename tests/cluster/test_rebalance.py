from collections import Counter

import pytest

from anybolt import load_topology
from anybolt.cluster.errors import ControlError, RefusedError
from cluster.workload import Load, pids
from support import read_jsonl, wait_until, write_files

COUNT = """
    from anybolt_client import Bolt

    class Count(Bolt):
        def initialize(self, conf, context):
            self.counts = self.state if conf.get("stored") else {}

        def process(self, tup):
            self.counts[tup["key"]] = count = self.counts.get(tup["key"], 0) + 1
            if self.counts is self.state:
                self.emit([count, tup["key"], self.task_id])

        def cleanup(self):
            if self.counts is not self.state:
                for key, count in self.counts.items():
                    self.emit([count, key, self.task_id])

    Count().run()
"""


def counting(folder, stamp, **more):
    write_files(folder, {"count.py": COUNT})
    return Load(folder, 1, stamp={"command": None, "python": "count.py"} | stamp, **more)


def process_ids(running, component):
    reports = running.overview().reports
    return {it.pid for report in reports for it in report.executors if it.component == component}


def pass_through(load, running, count):
    load.write(count)
    wait_until(lambda: running.overview().totals["lines"].acked == load.written)


def test_up_and_down_under_load_loses_repeats_and_moves_nothing(tmp_path, cluster):
    load = Load(tmp_path, 1)
    running = cluster.submit(load_topology(load.file))
    with load:
        for workers, executors in [(3, {"stamp": 3, "parse": 2}), (2, {}), (1, {"stamp": 1})]:
            load.catch_up()
            cluster.rebalance("load", workers, executors)
            overview = running.overview()
            assert len({place.pid for place in overview.workers}) == workers
            for name, count in executors.items():
                assert len(process_ids(running, name)) == count
        load.catch_up()
    load.check()
    result = running.kill()
    assert result.status == 0
    assert len(read_jsonl(load.output)) == load.written
    assert {total.acked for total in result.components.values()} == {load.written}


def test_only_the_executors_that_change_are_restarted(tmp_path, cluster):
    running = cluster.submit(load_topology(Load(tmp_path, 1).file))
    before, stamps = pids(running.overview()), process_ids(running, "stamp")
    assert running.rebalance(1, {"stamp": 2}) == {}
    assert running.rebalance(executors={"stamp": 3}) == {"stamp": 2}
    assert before - pids(running.overview()) == stamps


def test_a_classic_bolt_has_a_process_for_each_task_and_keeps_it(tmp_path, cluster):
    load = counting(tmp_path, {"dialect": "json", "stateless": False, "tasks": 2})
    running = cluster.submit(load_topology(load.file))
    before = process_ids(running, "stamp")
    assert running.rebalance(executors={"stamp": 1}) == {}
    assert process_ids(running, "stamp") == before
    pass_through(load, running, 40)


def test_a_bolt_with_memory_needs_drop_state_and_then_cleans_up(tmp_path, cluster):
    load = counting(tmp_path, {"stateless": False})
    running = cluster.submit(load_topology(load.file))
    pass_through(load, running, 80)
    before = pids(running.overview())
    with pytest.raises(RefusedError, match=r"'stamp'.*--drop-state"):
        running.rebalance(executors={"stamp": 1})
    assert pids(running.overview()) == before
    running.rebalance(executors={"stamp": 1}, drop_state=True)
    pass_through(load, running, 40)
    assert running.kill().status == 0
    assert Counter(row["number"] for row in read_jsonl(load.output)) == {2: 40, 1: 40}


def test_stored_state_follows_its_task(tmp_path, cluster):
    load = counting(tmp_path, {"config": {"stored": True}}, state="state")
    running = cluster.submit(load_topology(load.file))
    pass_through(load, running, 40)
    running.rebalance(2, {"stamp": 3})
    pass_through(load, running, 40)
    assert [row["number"] for row in read_jsonl(load.output)] == [1] * 40 + [2] * 40


def test_wrong_requests_change_nothing(tmp_path, cluster):
    load = Load(tmp_path, 1)
    running = cluster.submit(load_topology(load.file))
    for request, reason in [
        ({"executors": {"stamp": 10**6}}, "at most [0-9,]+ tasks"),
        ({"executors": {"stamp": 0}}, "at least 1 executor"),
        ({"executors": {"stomp": 1}}, "no component 'stomp'"),
        ({"workers": 0}, "workers"),
        ({"workers": 2, "wait": -1}, "wait"),
    ]:
        with pytest.raises(RefusedError, match=reason):
            running.rebalance(**request)
    pass_through(load, running, 10)


def test_a_spout_that_cannot_drain_is_not_restarted(tmp_path, cluster):
    files = {
        "once.py": """
            from anybolt_client import Spout

            class Once(Spout):
                sent = False

                def next_tuple(self):
                    if not self.sent:
                        self.sent = True
                        self.emit([1], tup_id=1)

            Once().run()
        """,
        "hold.py": """
            from anybolt_client import Bolt

            class Hold(Bolt):
                auto_ack = False

                def process(self, tup):
                    pass

            Hold().run()
        """,
        "t.yaml": """
            config: {topology.message.timeout.secs: 600}
            spouts:
              once: {python: once.py, tasks: 2, fields: [n]}
            bolts:
              hold: {python: hold.py, inputs: [{from: once}]}
        """,
    }
    write_files(tmp_path, files)
    running = cluster.submit(load_topology(tmp_path / "t.yaml"))
    try:
        wait_until(lambda: running.overview().totals["hold"].received == 2)
        with pytest.raises(ControlError, match=r"nothing was changed: 'once'.* 2 tuples pending"):
            running.rebalance(executors={"once": 2}, drop_state=True, wait=0)
    finally:
        running.kill(0)


def test_a_spout_that_would_start_over_needs_drop_state(tmp_path, cluster):
    files = {
        "once.py": """
            from anybolt_client import Spout

            class Once(Spout):
                def initialize(self, conf, context):
                    self.memory = self.state if conf.get("stored") else {}

                def next_tuple(self):
                    if not self.memory.get("sent"):
                        self.memory["sent"] = True
                        self.emit([1], tup_id=1)

            Once().run()
        """,
        "t.yaml": """
            spouts:
              plain: {python: once.py, tasks: 2, fields: [n]}
              stored: {python: once.py, tasks: 2, fields: [n], config: {stored: true}}
              queue: {python: once.py, tasks: 2, fields: [n], stateless: true}
            bolts:
              out:
                use: write_file
                with: {path: out.jsonl}
                inputs: [{from: plain}, {from: stored}, {from: queue}]
        """,
    }
    write_files(tmp_path, files)
    running = cluster.submit(load_topology(tmp_path / "t.yaml"))
    wait_until(lambda: running.overview().totals["out"].acked == 6)
    with pytest.raises(RefusedError, match=r"spout 'plain'.* repeat its input.*--drop-state"):
        running.rebalance(executors={"plain": 2})
    assert running.rebalance(executors={"stored": 2, "queue": 2}) == {"stored": 1, "queue": 1}
    assert running.rebalance(executors={"plain": 2}, drop_state=True) == {"plain": 1}
    wait_until(lambda: running.overview().totals["plain"].acked == 4)
    assert running.kill().components["stored"].emitted == 2
