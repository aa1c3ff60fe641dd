import pytest

from windows.host import COMMANDS, Host


@pytest.fixture(params=COMMANDS)
def client(request):
    return request.param


@pytest.fixture
def host(client, tmp_path):
    """Make a host, in each client in turn, with a task for each map of settings."""
    hosts = []

    def make(*settings, **options):
        hosts.append(Host(client, tmp_path, list(settings), **options))
        return hosts[-1]

    yield make
    for each in hosts:
        each.close()
