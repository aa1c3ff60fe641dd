import json
import threading
from concurrent.futures import ThreadPoolExecutor

from anybolt import load_topology
from anybolt.rpc import call
from rpc.running import running
from support import REPO

EXAMPLE = REPO / "examples/reach"


def test_two_hundred_concurrent_calls_each_get_the_exact_reach():
    network = json.loads((EXAMPLE / "network.json").read_text())
    reach = {"example.com/never-shared": 0} | {
        link: len({each for sharer in sharers for each in network["followers"].get(sharer, [])})
        for link, sharers in network["sharers"].items()
    }
    links = (list(reach) * 200)[:200]
    together = threading.Barrier(len(links))

    def ask(link):
        together.wait()
        return call("reach", "reach", link)

    with running(load_topology(EXAMPLE / "reach.yaml")) as run:
        with ThreadPoolExecutor(len(links)) as pool:
            assert list(pool.map(ask, links)) == [reach[link] for link in links]
        executors = [it for report in run.overview().reports for it in report.executors]
        assert {it.worker for it in executors if it.component == "distinct"} == {0, 1}
        assert run.kill().status == 0
