import pytest

from anybolt import LocalCluster


@pytest.fixture
def cluster():
    with LocalCluster() as cluster:
        yield cluster
