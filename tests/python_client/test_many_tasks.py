"""What a process holds for each task does not grow with their number."""

from runtime.project import Project

SHARES = """
    maps, confs = set(), set()
    class It(Bolt):
        def initialize(self, conf, context):
            assert context["taskid"] == self.task_id and len(context["task->component"]) == 51
            maps.add(id(context["task->component"]))
            confs.add(id(conf))
        def process(self, tup):
            record("copies", [len(maps), len(confs)])
    It().run()
"""


def test_tasks_share_the_map_of_all_tasks_and_nothing_else(tmp_path):
    project = Project(tmp_path)
    project.lines(1)
    project.bolt("many", SHARES, tasks=50)
    project.run()
    assert project.records("copies") == [[1, 50]]
