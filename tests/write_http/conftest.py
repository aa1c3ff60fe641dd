import pytest

from runtime.project import Project
from write_http.receiver import Receiver


class Posting(Project):
    def post(self, receiver, keys=None, **options):
        given = {"use": "write_http", "with": {"url": receiver.url} | options}
        self.bolt("post", **given, **keys or {})

    def change(self, **options):
        self.topology["bolts"]["post"]["with"] |= options

    def keep_state(self):
        self.topology["state"] = ".state"

    def letters(self):
        return {int(it["tuple"][0]): it["reason"] for it in self.records("t.dead.jsonl")}


@pytest.fixture
def project(tmp_path):
    return Posting(tmp_path)


@pytest.fixture(params=["with state", "without"])
def either(project, request):
    if request.param == "with state":
        project.keep_state()
    return project


@pytest.fixture
def receiver(closed_at_end):
    return closed_at_end(Receiver())
