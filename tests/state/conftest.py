import pytest

from state.counting import word_count


@pytest.fixture
def counter(tmp_path):
    return word_count(tmp_path)
