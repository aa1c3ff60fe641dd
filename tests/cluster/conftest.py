import pytest

from anybolt import LocalCluster, connect, list_topologies


@pytest.fixture
def cluster():
    with LocalCluster() as cluster:
        yield cluster


@pytest.fixture
def background(anybolt_home):
    """Kill what the test submitted, however it ends."""
    yield
    for overview in list_topologies():
        with connect(overview.name) as control:
            control.kill(0)
