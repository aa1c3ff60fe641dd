import pytest

from python_client.host import Host


@pytest.fixture
def launch(tmp_path, closed_at_end):
    """Run the source of a component, whose class is named `It`."""

    def launch(source, dialect="batch", host=Host, **options):
        return closed_at_end(host(tmp_path, source, dialect, **options))

    return launch


@pytest.fixture
def start(launch):
    return lambda *arguments, **options: launch(*arguments, **options).start()
