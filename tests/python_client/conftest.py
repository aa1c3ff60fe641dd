import pytest

from python_client.host import Host


@pytest.fixture
def launch(tmp_path):
    """Run the source of a component, whose class is named `It`."""
    hosts = []

    def launch(source, dialect="batch", host=Host, **options):
        hosts.append(host(tmp_path, source, dialect, **options))
        return hosts[-1]

    yield launch
    for host in hosts:
        host.close()


@pytest.fixture
def start(launch):
    return lambda *arguments, **options: launch(*arguments, **options).start()
