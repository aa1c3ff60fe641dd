"""The random kills again, on three nodes. ANYBOLT_TEST_KILLS sets their number."""

import pytest

from cluster.ray_nodes import Node, three_nodes
from exact.killer import COMPONENTS, KILLS, WORKER, Killer, below
from runtime.project import send_signal
from support import wait_until

pytestmark = [pytest.mark.external, pytest.mark.timeout(300 + 60 * KILLS)]


def test_each_running_total_is_written_once_though_nodes_are_lost(pystorm_chain, tmp_path):
    chain = pystorm_chain(3)
    file = chain.ship(tmp_path / "topology")

    def submit_if_ended():
        """Ray takes a moment to notice a dead supervisor, and to end its workers."""
        result = ray.anybolt("submit", file, status=None)
        assert not result.returncode or "running already" in result.stderr, result.stderr
        return not result.returncode

    def lose_node():
        def with_workers():
            others = [node for node in ray.nodes[1:] if node.is_up]
            return [it for it in others if "worker_main" in str(below(it.pid))]

        chain.await_flow(timeout=200)
        ray.add_node()
        if not with_workers():  # all have fled to the head, and a new run spreads them again
            lose_supervisor(send_signal)
            chain.await_flow(timeout=200)
        killer.kill(killer.rng.choice(with_workers()), how=Node.destroy)

    def lose_supervisor(kill):
        (supervisor,) = killer.find("^ray::SupervisorActor")
        kill(supervisor)
        wait_until(submit_if_ended)

    with three_nodes() as ray:
        killer = Killer(chain, lambda: [it.pid for it in ray.nodes if it.is_up], lambda: None)
        strikes = {name: killer.one_of(pattern) for name, pattern in COMPONENTS.items()}
        strikes |= {"node": lose_node, "supervisor": lambda: lose_supervisor(killer.kill)}
        strikes["worker"] = killer.one_of(WORKER)
        strikes["worker's actor"] = killer.one_of("^ray::WorkerActor")
        ray.anybolt("submit", file)
        try:
            with chain:
                killer.go(strikes, patience=200)
            wait_until(lambda: chain.written() >= chain.fed)
            ray.anybolt("kill", "t")
        finally:
            print(ray.anybolt("logs", "t", status=None).stdout)
    print(killer)
    chain.check()
