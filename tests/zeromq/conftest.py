import tempfile
from pathlib import Path

import pytest

from zeromq.attaching import Attaching


@pytest.fixture
def folder():
    """Shorter than pytest's own, which on macOS is too long to hold a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        yield Path(name)


@pytest.fixture
def project(folder):
    with Attaching(folder) as project:
        yield project
