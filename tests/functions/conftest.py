import pytest

from functions.host import FunctionHost
from runtime.project import Project


@pytest.fixture
def launch(tmp_path, closed_at_end):
    """Run source that defines the function `it`."""

    def launch(source, dialect="batch", **options):
        return closed_at_end(FunctionHost(tmp_path, source, dialect, **options))

    return launch


@pytest.fixture
def start(launch):
    return lambda *arguments, **options: launch(*arguments, **options).start()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
