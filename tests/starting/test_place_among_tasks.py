"""A built-in spout finds its place among its tasks without reading the whole list."""

import pytest

from anybolt.connectors.handshake import place_among_tasks


class Counted(dict):
    reads = 0

    def get(self, key):
        self.reads += 1
        return super().get(key)

    def items(self):
        self.reads += len(self)
        return super().items()


@pytest.mark.parametrize("sizes", [[1], [2], [1, 1, 1], [3, 5, 2], [7, 2000, 1]])
def test_each_task_finds_its_place_in_a_few_reads(sizes):
    places = [(name, (n, size)) for name, size in zip("abc", sizes) for n in range(size)]
    owners = Counted({str(task): name for task, (name, _) in enumerate(places, 1)})
    for task, (name, place) in enumerate(places, 1):
        context = {"task->component": owners, "taskid": task, "componentid": name}
        assert place_among_tasks(context) == place
    assert owners.reads <= 25 * len(places)
