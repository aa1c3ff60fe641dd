from anybolt import load_topology
from cluster.workload import worker_of
from support import wait_until, write_files

FILES = {
    "endless.py": """
        from anybolt_client import Spout

        class Endless(Spout):
            def next_columns(self, count):
                self.emit_columns([[0] * count])

        Endless().run()
    """,
    "gate.py": """
        import os
        import time
        from anybolt_client import Bolt

        class Gate(Bolt):
            def process_columns(self, batch):
                while not os.path.exists("open"):
                    time.sleep(0.01)

        Gate().run()
    """,
    "t.yaml": """
        config: {topology.workers: 2, topology.subprocess.timeout.secs: 600}
        spouts:
          endless: {python: endless.py, fields: [n]}
        bolts:
          gate: {python: gate.py, inputs: [{from: endless}]}
    """,
}


def test_a_blocked_bolt_holds_back_an_untracked_spout_in_another_worker(tmp_path, cluster):
    write_files(tmp_path, FILES)
    running = cluster.submit(load_topology(tmp_path / "t.yaml"))
    overview = running.overview()
    assert worker_of(overview, "endless") != worker_of(overview, "gate")
    wait_until(lambda: running.overview().totals["gate"].received)
    held_back = max(running.overview().totals["endless"].emitted for _ in range(100))
    (tmp_path / "open").touch()
    wait_until(lambda: running.overview().totals["gate"].acked > 10_000)
    totals = running.kill().components
    assert held_back < 1000
    assert totals["gate"].acked == totals["endless"].emitted
