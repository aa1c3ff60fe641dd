"""A window below a Kafka backlog and a bolt that fails, while everything is killed in turn."""

import json
import random
import signal
from collections import Counter
from contextlib import ExitStack

import pytest

from exact.killer import SEED, WORKER, below
from kafka_broker import Broker
from runtime.project import Project, send_signal
from support import wait_until

pytestmark = [pytest.mark.external, pytest.mark.timeout(600)]

EVENTS, KILLS, CALLS_PER_KILL, HOURS = 200_000, 20, 8000, 6
SHARES = [40, 25, 20, 10, 4, 1]  # of the events, for each partition. All cover the same hours.
VICTIMS = ["kafka.spout", "flaky_.py", "connectors.window", "files.bolt", "worker", "everything"]
# A byte in `calls` stands for 100 calls. It waits for `allowed` to be as long.
FLAKY = """
    import random
    class Flaky(Bolt):
        def process(self, tup):
            time.sleep(0.0002)  # so that queues are short, and windows close between the kills
            if random.random() < 0.01:
                with open("calls", "a") as file:
                    file.write(".")
                while os.path.getsize("calls") > os.path.getsize("allowed"):
                    time.sleep(0.01)
                raise ValueError("bad luck")
            self.emit(tup.values)
    Flaky().run()
"""


def events(rng):
    for partition, share in enumerate(SHARES):
        count = EVENTS * share // 100
        for n in range(count):
            at = 1_700_000_000 + n * HOURS * 3600 // count - rng.randint(0, 5)
            yield partition, {"page": f"p{rng.randrange(20)}", "ts": at, "size": rng.randrange(999)}


def topology(folder, brokers):
    project, fields = Project(folder), ["page", "ts", "size"]
    project.topology |= {"state": "state", "stateless": True}
    project.configure(workers=2)
    read = {"brokers": brokers, "topics": ["hits"], "group": "g", "scheme": "json"}
    # Small fetches of small batches, so that each partition is heard from early on.
    read |= {"stop_at_end": True, "settings": {"max.partition.fetch.bytes": "30000"}}
    project.spout("hits", use="read_kafka", parallelism=2, fields=fields, **{"with": read})
    project.bolt("flaky", FLAKY, parallelism=3, fields=fields)
    options = {"by": ["page"], "time": "ts", "size": 60, "lateness": 5}
    options["compute"] = {"n": "count", "bytes": {"sum": "size"}}
    inputs = [{"from": "flaky", "grouping": "fields", "by": ["page"]}]
    project.bolt("minutes", use="window", parallelism=2, inputs=inputs, **{"with": options})
    project.sink()
    return project


def test_no_tuple_is_late_and_each_result_comes_once(tmp_path):
    rng, counts, sums = random.Random(SEED), Counter(), Counter()
    backlog = list(events(rng))
    for _, it in backlog:
        counts[window := (it["page"], it["ts"] // 60 * 60)] += 1
        sums[window] += it["size"]
    calls, allowed, results_at_kills = tmp_path / "calls", tmp_path / "allowed", []

    def find(victim):
        assert run.poll() is None, project.log
        if victim == "everything":
            return [run.pid, *below(run.pid)]
        pattern = WORKER.replace("\\", "") if victim == "worker" else victim
        return [pid for pid, line in below(run.pid).items() if pattern in line]

    with Broker(tmp_path) as broker, ExitStack() as runs:
        broker.create_topic("hits", len(SHARES))
        records = [(None, json.dumps(it), partition) for partition, it in backlog]
        for at in range(0, EVENTS, 2000):
            broker.fill("hits", records[at : at + 2000])
        project = topology(tmp_path, broker.address)
        calls.touch()
        allowed.touch()
        run = runs.enter_context(project.started())
        for turn, victim in enumerate(rng.sample(VICTIMS * 4, KILLS), 1):
            allowed.write_text("." * (most := turn * CALLS_PER_KILL // 100))
            wait_until(lambda most=most: find("") and calls.stat().st_size > most - 30)
            found = wait_until(lambda victim=victim: find(victim))
            for pid in found if victim == "everything" else [rng.choice(found)]:
                send_signal(pid)
            results_at_kills.append(len(project.records("out")))
            if victim == "everything":
                assert run.wait() == -signal.SIGKILL
                run = runs.enter_context(project.started())
        allowed.write_text("." * EVENTS)
        assert run.wait() == 0, project.log

    print(f"{len(counts):,} results; at each kill there were {results_at_kills}")
    results = [((it["page"], it["start"]), it["n"], it["bytes"]) for it in project.records("out")]
    assert sorted(results) == sorted((window, n, sums[window]) for window, n in counts.items())
    assert not (tmp_path / "t.dead.jsonl").exists()  # where late tuples would be
    assert 0 < results_at_kills[-1] < len(results), "no window closed between the kills"
