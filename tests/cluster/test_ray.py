import json
import shutil
import tempfile
import time
from contextlib import ExitStack

import pytest

from cluster.ray_nodes import Cluster
from cluster.workload import Load
from support import REPO

pytestmark = [pytest.mark.external, pytest.mark.timeout(900)]


@pytest.fixture
def ray():
    with ExitStack() as resources:
        # A short path, since Ray puts sockets under it.
        scratch = resources.enter_context(tempfile.TemporaryDirectory(prefix="r", dir="/tmp"))
        yield Cluster(scratch, resources)


def places(ray):
    (entry,) = json.loads(ray.anybolt("list", "--json").stdout)
    assert (entry["name"], entry["status"]) == ("load", "running")
    return [(place["host"], place["restarts"]) for place in entry["places"]]


def test_a_topology_survives_a_rebalance_a_partition_and_a_lost_node(ray, tmp_path):
    (folder := tmp_path / "topology").mkdir()
    load = Load(folder, 2, data=tmp_path, state="state")
    shutil.copytree(REPO / "clients/node/lib", folder / "node_modules/anybolt-client")
    shutil.copytree(REPO / "node_modules/msgpackr", folder / "node_modules/msgpackr")
    ray.anybolt("submit", load.file)
    assert "running already" in ray.anybolt("submit", load.file, status=1).stderr
    shutil.rmtree(folder)  # the nodes have only what Ray brought them
    _, second, third = ray.nodes
    with load:
        load.catch_up()
        ray.anybolt("rebalance", "load", "--workers", 3, "-e", "stamp=6", "-e", "parse=3")
        assert sorted(places(ray)) == [(node.ip, 0) for node in ray.nodes]
        load.catch_up()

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
    assert "was lost with its node" in ray.anybolt("logs", "load").stdout
    assert "load finished" in ray.anybolt("kill", "load").stderr
    assert json.loads(ray.anybolt("list", "--json").stdout) == []
