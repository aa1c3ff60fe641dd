"""A secret is in nothing that a run shows or keeps about itself, and its tuples stay whole."""

import json

import pytest

from anybolt import connect
from dashboard.stage import ask
from observe.running import dashboard
from runtime.project import Project
from support import anybolt, wait_until

VALUE = 'Zq9/made "up"+Xw7\nsecond-Vy5-line'
TRACES = ("Zq9", "Xw7", "Vy5")  # these are the same in every encoding

TALKER = """
    import json, urllib.parse
    class Talker(Bolt):
        def process(self, tup):
            key = os.environ["K"]
            forms = " ".join([key, repr(key), json.dumps(key), urllib.parse.quote(key)])
            print("printed", forms, file=sys.stderr, flush=True)
            self.log("logged " + forms)
            self.report_metric("calls to " + key, {key: 1})
            raise NeverRetry("refused " + forms)
    Talker().run()
"""
ECHO = """
    class Echo(Spout):
        def next_tuple(self):
            time.sleep(0.02)
            self.emit([os.environ["K"]], tup_id=time.time())
    Echo().run()
"""


def assert_clean(text):
    assert "${DSN}" in text or "${API_KEY}" in text, text
    assert not [trace for trace in TRACES if trace in text], text


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("DSN", VALUE)
    project = Project(tmp_path)
    project.topology["secrets"] = ["DSN"]
    return project


@pytest.mark.parametrize(
    ("workers", "state", "log_format"), [(1, None, "text"), (2, "state", "json")]
)
def test_the_log_the_reasons_and_the_state(project, workers, state, log_format):
    project.topology["state"] = state
    project.configure(workers=workers)
    project.lines(1)
    project.bolt("talker", TALKER, env={"K": "${DSN}"})
    other = 'record("seen", [os.environ.get("DSN")]); Bolt.process = lambda *_: None; Bolt().run()'
    project.bolt("other", other, inputs=[{"from": "lines"}])
    log = project.run("--log-format", log_format, status=1)
    assert all(word in log for word in ("printed", "logged", "refused"))
    assert_clean(log)
    (letter,) = project.records("t.dead.jsonl")
    assert_clean(letter["reason"])
    assert project.records("seen") == [[None]]
    for path in project.folder.glob("state/*"):
        assert not any(trace.encode() in path.read_bytes() for trace in TRACES), path


def test_every_view_of_a_submitted_topology(project, anybolt_home):
    project.configure(max_retries=0)
    project.spout("echo", ECHO, fields=["key"], env={"K": "${DSN}"})
    project.bolt("talker", TALKER, env={"K": "${DSN}"}, config={"topology.debug": True})
    anybolt("submit", project.save())
    try:
        letters = wait_until(lambda: project.records("t.dead.jsonl"))
        assert letters[0]["tuple"] == [VALUE]
        tapped = anybolt("tap", "t", "echo", "-n1", "--json").stdout
        assert json.loads(tapped)["values"] == {"key": "${DSN}"}
        for view in ("top t --json", "trace t -n1", "wire t talker --seconds 1", "logs t"):
            assert_clean(anybolt(*view.split()).stdout)
        with dashboard() as (origin, token):
            assert_clean(ask(origin, "/metrics", token).text)
        with connect("t") as control:
            assert_clean(repr(control.overview()))
    finally:
        anybolt("kill", "t", "-w0", status=None)
    assert_clean((anybolt_home / "logs/t.log").read_text())
    assert_clean(anybolt("dead", "list", project.save()).stdout)


def test_the_end_of_a_run_and_a_failed_submit(project, monkeypatch):
    """The topology does not name this one, so every component inherits it."""
    monkeypatch.setenv("API_KEY", VALUE)
    monkeypatch.delenv("DSN")
    project.spout("s", command=["sh", "-c", "printenv API_KEY >&2; exit 78"])
    assert_clean(project.run(status=1).partition("ended with status 1")[2])
    assert_clean(anybolt("submit", project.save(), status=1).stderr)


def test_a_grouping_that_raises(project):
    (project.folder / "route.py").write_text(
        "class Late:\n"
        "    def __init__(self, key): self.key = key\n"
        "    def choose_tasks(self, task, values): raise ValueError(self.key)\n"
        "class Early:\n"
        "    def __init__(self, key): raise ValueError(key)\n"
    )
    project.lines(1)
    for name in ("Early", "Late"):
        custom = {"grouping": "custom", "class": f"route.py:{name}", "with": {"key": "${DSN}"}}
        project.sink(inputs=[{"from": "lines", **custom}])
        assert_clean(project.run(status=1))
    assert_clean(project.records("t.dead.jsonl")[0]["reason"])


def test_the_reason_that_a_caller_is_given(project):
    project.spout("calls", **{"use": "rpc_calls", "with": {"functions": ["f"]}})
    project.bolt("talker", TALKER, env={"K": "${DSN}"}, inputs=[{"from": "calls", "stream": "f"}])
    anybolt("submit", project.save())
    try:
        assert_clean(anybolt("call", "t", "f", "x", status=1).stderr)
    finally:
        anybolt("kill", "t", status=None)
