"""Rebalances with `state:`, while tuples are moving."""

import pytest

from anybolt import load_topology
from anybolt.cluster.errors import ControlError
from anybolt.cluster.links.links import Links
from anybolt.cluster.supervisor import rebalance
from anybolt.core.batch import Batch
from cluster.workload import pids, worker_of
from exact.word_chain import WordChain
from runtime.project import send_signal
from state.counting import totals
from support import wait_until

# On each tick it says how many words came since the last, and numbers what it says.
TALLY = """
    class Tally(Bolt):
        def process(self, tup):
            self.state["words"] = self.state.get("words", 0) + 1
        def process_tick(self, tup):
            self.state["ticks"] = ticks = self.state.get("ticks", 0) + 1
            self.emit([ticks, self.state.pop("words", 0)])
        def cleanup(self):
            self.process_tick(None)
    Tally().run()
"""


@pytest.fixture
def chain(tmp_path):
    return WordChain(tmp_path)


def submit(cluster, chain):
    return cluster.submit(load_topology(chain.save()))


def log_of(running):
    return "\n".join(line.text for line in running.logs())


def stop_and_check(running, chain):
    result = running.kill()
    assert (result.status, result.problems) == (0, [])
    chain.finish()
    chain.check()


def test_from_a_lone_worker_to_several_and_back(chain, cluster):
    """The sink and a bolt that works on ticks move too, and nothing goes back to a checkpoint."""
    keys = {"fields": ["tick", "words"], "stateless": True, "inputs": [{"from": "upper"}]}
    chain.bolt("tally", TALLY, config={"topology.tick.tuple.freq.secs": 0.01}, **keys)
    chain.bolt("ticks", use="write_file", **{"with": {"path": "ticks"}})
    running, homes = submit(cluster, chain), {"sink": set(), "tally": set(), "ticks": set()}
    with chain:
        for workers, counts in [(4, 4), (2, 3), (1, 1)]:
            chain.await_flow()
            running.rebalance(workers, {"count": counts})
            overview = running.overview()
            assert len({place.pid for place in overview.workers}) == workers
            for name, seen in homes.items():
                seen.add(worker_of(overview, name).index)
        chain.await_flow()
    assert "checkpoint" not in log_of(running)
    assert len(homes["tally"]) > 1 and len(homes["sink"] | homes["ticks"]) > 1, homes
    stop_and_check(running, chain)
    ticks = chain.records("ticks")
    assert [it["tick"] for it in ticks] == list(range(1, len(ticks) + 1))
    assert sum(it["words"] for it in ticks) == chain.fed
    assert totals(chain.folder / "state", "tally") == {"ticks": len(ticks)}


@pytest.mark.parametrize("before, after", [(1, 2), (3, 1)])
def test_what_does_not_drain_in_time_moves_by_way_of_the_checkpoint(chain, cluster, before, after):
    chain.configure(workers=before)
    running = submit(cluster, chain)
    with chain:
        chain.await_flow()
        old = pids(running.overview()) - {running.overview().pid}
        with chain.outage():
            running.rebalance(after, {"count": 3}, wait=0)
            overview = running.overview()
        chain.await_flow()
    assert len(overview.workers) == after and old.isdisjoint(pids(overview))
    assert "not drained after 0 s; the rest goes on from the last checkpoint" in log_of(running)
    stop_and_check(running, chain)


def test_it_is_refused_if_that_would_restart_a_bolt_with_memory(chain, cluster):
    chain.topology["bolts"]["split"]["stateless"] = False
    running = submit(cluster, chain)
    with chain:
        chain.await_flow()
        before = pids(running.overview())
        refusal = r"nothing was changed.*restarts every process.*'split'.*--drop-state"
        with chain.outage(), pytest.raises(ControlError, match=refusal):
            running.rebalance(executors={"count": 3}, wait=0)
        assert pids(running.overview()) == before
        chain.await_flow()
    stop_and_check(running, chain)


def test_what_a_cleanup_emits_and_cannot_settle_moves_too(chain, cluster, monkeypatch):
    parting = """
        class It(Bolt):
            def process(self, tup):
                pass
            def cleanup(self):
                if first_time("parted"):
                    open("outage", "w").close()
                    self.state["parted"] = True
                    self.emit(["w0"])
        It().run()
    """
    chain.bolt("parting", parting, fields=["line"], stateless=True, tasks=2)
    chain.topology["bolts"]["parting"]["inputs"] = [{"from": "lines"}]
    chain.topology["bolts"]["split"]["inputs"].append({"from": "parting"})
    monkeypatch.setattr(rebalance, "patience_secs", lambda _: 1)
    running = submit(cluster, chain)
    with chain:
        chain.await_flow()
        assert running.rebalance(executors={"parting": 2}) == {"parting": 1}
        (chain.folder / "outage").unlink()
        chain.await_flow()
    assert "did not settle after the cleanup; the rest goes on" in log_of(running)
    assert running.kill().status == 0
    chain.finish()
    chain.true["W0"] += len(totals(chain.folder / "state", "parting"))  # both count, or neither
    chain.check()


def test_a_worker_that_a_rebalance_added_is_lost(chain, cluster):
    """The first worker has shared the supervisor's process so far, and goes back with the rest."""
    running = submit(cluster, chain)
    with chain:
        chain.await_flow()
        running.rebalance(2)
        for index in (1, 0):
            chain.await_flow()
            overview = running.overview()
            assert overview.workers[index].pid != overview.pid
            send_signal(overview.workers[index].pid)
            wait_until(lambda index=index: running.overview().workers[index].restarts)
        chain.await_flow()
        running.rebalance(1)
        chain.await_flow()
    assert log_of(running).count("restarting all workers from the last checkpoint") == 2
    stop_and_check(running, chain)


def test_a_link_that_loses_tuples_takes_all_back_to_the_checkpoint(chain, cluster, monkeypatch):
    """The first worker is in this process, where one of its frames can be made to vanish."""
    send, lost = Links._send, []

    def lose_once(self, worker, link):
        if not lost and any(isinstance(it, Batch) for it in link.waiting):
            lost.extend(link.waiting)
            link.waiting.clear()
            link.sent += 1
        send(self, worker, link)

    running = submit(cluster, chain)
    with chain:
        running.rebalance(2)
        chain.await_flow()
        monkeypatch.setattr(Links, "_send", lose_once)
        wait_until(lambda: "has lost tuples with a link; restarting all" in log_of(running))
        chain.await_flow()
    stop_and_check(running, chain)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_stop_with_no_time_to_drain_leaves_tuples_to_the_next_run(chain, cluster, workers):
    chain.configure(workers=workers)
    running = submit(cluster, chain)
    with chain:
        chain.await_flow()
        with chain.outage():
            result = running.kill(0)
    assert result.status == 1
    assert "tuples unfinished" in result.problems[0] and "next run goes on" in result.problems[0]
    assert chain.written() < chain.fed
    chain.configure(workers=3 - workers)
    chain.finish()
    chain.check()
