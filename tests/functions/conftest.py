import pytest

from functions.host import FunctionHost
from runtime.project import Project


@pytest.fixture
def launch(tmp_path):
    """Run source that defines the function `it`."""
    hosts = []

    def launch(source, dialect="batch", **options):
        hosts.append(FunctionHost(tmp_path, source, dialect, **options))
        return hosts[-1]

    yield launch
    for host in hosts:
        host.close()


@pytest.fixture
def start(launch):
    return lambda *arguments, **options: launch(*arguments, **options).start()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
