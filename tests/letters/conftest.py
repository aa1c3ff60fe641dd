import pytest

from anybolt import load_topology
from anybolt.state.dead_letters import dead_letter_path
from state.test_dead_command import picky


@pytest.fixture
def topology(tmp_path):
    """words -> picky -> sink, with no `state:`."""
    return load_topology(picky(tmp_path, state=False).save())


@pytest.fixture
def path(topology):
    return dead_letter_path(topology)
