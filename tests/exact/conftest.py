from functools import partial

import pytest

from anybolt import LocalCluster
from exact.word_chain import WordChain
from support import write_files
from third_party import pystorm_python

SPLIT = """
    from pystorm import Bolt

    class Split(Bolt):
        def process(self, tup):
            for word in tup.values[0].split():
                self.emit([word])

    Split().run()
"""


@pytest.fixture
def cluster():
    with LocalCluster() as cluster:
        yield cluster


@pytest.fixture
def pystorm_chain(tmp_path):
    """Makes a word chain whose split is an unmodified Storm client."""
    write_files(tmp_path, {"split_.py": SPLIT})
    return partial(WordChain, tmp_path, backlog=8000, command=[str(pystorm_python()), "split_.py"])
