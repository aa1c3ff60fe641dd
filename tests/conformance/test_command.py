"""`anybolt conform`: components from outside, selection, known failures and reports."""

import shlex
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from conformance.kit import FAULTY, broken_rules, conform
from support import ANYBOLT, anybolt, write_files

COMPONENTS = {
    "split.py": """
        from anybolt_client import Bolt

        class Split(Bolt):
            def process(self, tup):
                for word in tup.values[0].split():
                    self.emit([word, len(word)])

        Split().run()
    """,
    "holder.py": """
        from anybolt_client import Bolt

        class Holder(Bolt):
            auto_ack = False
            held = ()

            def process(self, tup):
                self.held = [*self.held, tup]

            def process_tick(self, tup):
                self.ack(self.held)
                self.held = ()

        Holder().run()
    """,
    "stateful.py": """
        from anybolt_client import Bolt

        class Remember(Bolt):
            def process(self, tup):
                self.state["last"] = tup.values[0]

        Remember().run()
    """,
    "counter.py": """
        from anybolt_client import Spout

        class Counter(Spout):
            number = 0

            def next_tuple(self):
                self.number += 1
                self.emit([self.number], tup_id=self.number)

        Counter().run()
    """,
}


@pytest.fixture
def check(tmp_path):
    """Check one of COMPONENTS."""
    write_files(tmp_path, COMPONENTS)

    def run(arguments, file, **options):
        command = [sys.executable, tmp_path / file]
        return conform(tmp_path, *shlex.split(arguments), command=command, **options)[1]

    return run


@pytest.mark.parametrize("dialect", ["json", "batch"])
@pytest.mark.parametrize(
    ("arguments", "file"), [("""bolt --tuple '["a b"]'""", "split.py"), ("spout", "counter.py")]
)
def test_a_sound_component_passes_with_no_test_program(check, arguments, file, dialect):
    results = check(f"{arguments} --dialect {dialect}", file)
    assert {each["status"] for each in results} == {"pass"}
    assert {"H1", "F1", "F2", "F3", "F5"} <= {each["rule"] for each in results}


def test_a_bolt_that_holds_tuples_gets_ticks_if_its_conf_asks(check):
    options = "--conf topology.tick.tuple.freq.secs=1 --case bolt --case framing/flush"
    results = check(f"bolt --tuple [1] {options}", "holder.py")
    assert {each["status"] for each in results} == {"pass"}


def test_a_bolt_that_keeps_state_is_checked_with_an_offer(check):
    results = check("bolt --tuple [1] --offer --case extensions", "stateful.py")
    assert [each["status"] for each in results] == ["pass"] * 4


def test_a_tuple_that_the_bolt_fails_gives_no_pass(check):
    gate, case = check("bolt --tuple [1] --case bolt/tick", "split.py", status=1)
    assert (gate["case"], gate["status"]) == ("bolt/settles", "not run")
    assert "does not accept the tuple: [1]" in gate["why_not_run"]
    assert (case["status"], case["blocked_by"]) == ("not run", "bolt/settles")


@pytest.mark.parametrize(
    ("fault", "more", "case", "rule"),
    [
        ("H3", [], "handshake/field-names", "H3"),
        ("F2-character", [], "framing/split-character", "F2"),
        ("F3", [], "framing/large-handshake-bolt", "F3"),
        ("B6", [], "bolt/tick", "B6"),
        ("none", ["--output", "a,b"], "bolt/settles", "M2"),
    ],
)
def test_faults_are_found_from_outside(fault, more, case, rule, tmp_path):
    options = ["--tuple", '["echo", "a"]', "--case", case, *more]
    _, results = conform(tmp_path, "bolt", *options, command=[*FAULTY, fault], status=1)
    assert broken_rules(results) == {case: rule}


def test_a_failure_is_explained_and_its_rerun_command_repeats_it(tmp_path):
    finished, _ = conform(tmp_path, "client", "--case", "B4", command=[*FAULTY, "B4"], status=1)
    details = finished.stdout.partition("fail    bolt/fail (json stdio)\n")[2].splitlines()
    said = {line[:16].strip(): line[16:] for line in details[:5]}
    assert said["Rule"] == "B4: A bolt MUST NOT settle a tuple twice."
    assert said["Expected"] == "one verdict for each tuple"
    assert said["Came"].startswith("`fail` and then `ack`")
    assert "automatic ack" in said["Likely cause"]
    assert any(" ms ← " in line and '"ack"' in line for line in details)
    again = subprocess.run(
        [*ANYBOLT, *shlex.split(said["Rerun"])[1:]], capture_output=True, text=True
    )
    assert (again.returncode, ": 1 fail (" in again.stdout) == (1, True)


def test_a_broken_should_warns_and_leaves_the_status_0(tmp_path):
    _, results = conform(tmp_path, "client", "--case", "bolt/anchors", command=[*FAULTY, "B8"])
    assert [each["status"] for each in results] == ["warn"]


def test_the_storm_profile_has_only_part_one_and_makes_no_offer(tmp_path):
    options = ["--tuple", '["echo", 1]', "--profile", "storm"]
    _, results = conform(tmp_path, "bolt", *options, command=[*FAULTY, "N2"])
    assert {each["rule"][0] for each in results} == set("HBFM")
    assert not [line for each in results for line in each["transcript"] if '"anybolt"' in line[2]]


@pytest.mark.parametrize(
    ("fault", "status", "said"),
    [("B4", 0, "1 known"), ("none", 1, "Take it off the known failures")],
)
def test_known_failures_are_strict_both_ways(fault, status, said, tmp_path):
    known = tmp_path / "known.txt"
    known.write_bytes(
        b"\xef\xbb\xbf# as Notepad saves it\r\n\r\nbolt/fail json  # why\r\nbolt/tick"
    )
    options = ["--case", "bolt/fail", "--known-failures", known]
    finished, _ = conform(tmp_path, "client", *options, command=[*FAULTY, fault], status=status)
    assert said in finished.stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("client --case bolt/tik -- true", "Did you mean bolt/tick?"),
        ("client --case bolt --case state -- true", "nothing would run for state"),
        ("client --case-set 99 -- true", "there is no case set 99"),
        ("client --manifest good.toml --dialect batch -- true", "nothing would run for batch"),
        ("client --manifest bad.toml -- true", "bad.toml: Invalid enum value 'bytez'"),
        ("client --manifest stateful.toml -- true", "`state` needs `offer`"),
        ("client --manifest absent.toml -- true", "cannot read absent.toml"),
        ("client --known-failures known.txt -- true", "known.txt:2: this client has no case"),
        ("client -- no-such-program", "no-such-program is not a program"),
        ("bolt --tuple '\"a\"' -- true", "must be a JSON list"),
        ("bolt --tuple [NaN] -- true", "JSON cannot carry the float nan"),
        ("bolt --tuple [1] --fields a,b -- true", "--fields names 2, but --tuple has 1"),
        ("matrix good.toml --html out.html", "good.toml is not a report"),
    ],
)
def test_bad_usage_is_named_and_exits_with_2(arguments, said, tmp_path):
    files = {
        "good.toml": b"\xef\xbb\xbfname = 'x'\r\n",
        "bad.toml": 'features = ["bytez"]',
        "stateful.toml": 'features = ["state"]',
        "known.txt": "bolt/fail\nbolt/fail zmq\n",
    }
    write_files(tmp_path, files)
    assert said in anybolt("conform", *shlex.split(arguments), cwd=tmp_path, status=2).stderr


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_what_a_client_writes_stays_text_in_every_report(tmp_path):
    markup = "</pre><script>x</script>]]>[red]"
    write_files(tmp_path, {"manifest.toml": 'name = "<img src=x>"'})
    options = ["--manifest", "manifest.toml", "--case", "spout/next", "--junit", "out/junit.xml"]
    command = ["printf", rf"{markup}\033[2J\0\377"]
    finished, _ = conform(tmp_path, "client", *options, command=command, status=1, cwd=tmp_path)
    shown = rf"{markup}\x1b[2J\x00\xff"
    assert shown in finished.stdout

    suite = ElementTree.parse(tmp_path / "out" / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("2", "1", "1")
    assert shown in suite.find("testcase/failure").text

    anybolt("conform", "matrix", "report.json", "report.json", "--html", "m.html", cwd=tmp_path)
    page = Page(tmp_path / "m.html")
    assert shown in page.text
    assert not {"script", "img", "link"} & {tag for tag, _ in page.tags}
    links = {attributes["href"][1:] for tag, attributes in page.tags if tag == "a"}
    panels = {attributes["id"] for tag, attributes in page.tags if tag == "section"}
    assert (len(panels), links - panels) == (4, {"closed"})


def test_a_component_that_is_given_its_name_keeps_it(tmp_path):
    options = ["spout", "--name", "lines", "--case", "handshake/own-name-spout"]
    conform(tmp_path, *options, command=[*FAULTY, "H3-own"])
