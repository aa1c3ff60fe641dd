"""Real clients under the kit: ours, the tutorial's and other people's."""

import os
import re
import shlex
import shutil
import sys
import tomllib

import pytest

from anybolt_spec.results import read_report
from conformance import matrix
from conformance.kit import EXAMPLES, broken_rules, conform
from support import REPO

COMMANDS = {
    "python": [sys.executable, "program.py"],
    "node": ["node", "program.js"],
    "shell": ["bash", "program.sh"],
}
TUTORIAL = (REPO / "docs" / "write-a-client.md").read_text()
# json on stdio and msgpack on ZeroMQ take every case. The two other pairs differ from those only
# on the wire. ANYBOLT_TEST_IN_FULL=1 gives them every case too.
WIRE_ONLY = {
    ("msgpack", "stdio"): ("framing", "values"),
    ("json", "zmq"): ("framing", "values", "zeromq"),
}
IN_FULL = bool(os.environ.get("ANYBOLT_TEST_IN_FULL"))


def declared(client):
    manifest = tomllib.loads((EXAMPLES / client / "manifest.toml").read_text())
    for dialect in manifest.get("dialects", ["json"]):
        for transport in manifest.get("transports", ["stdio"]):
            sections = () if IN_FULL else WIRE_ONLY.get((dialect, transport), ())
            # ZeroMQ repeats the cases on stdio, so it waits for the long suite.
            marks = [pytest.mark.external] * (transport == "zmq")
            yield pytest.param(client, dialect, transport, sections, marks=marks)


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL)


def assert_all_pass(results):
    assert [each for each in results if each["status"] != "pass"] == []


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("client", "dialect", "transport", "sections"),
    [way for client in COMMANDS for way in declared(client)],
)
def test_our_clients_pass_with_no_warning(client, dialect, transport, sections, tmp_path):
    options = ["--manifest", "manifest.toml", "--dialect", dialect, "--transport", transport]
    options += [word for section in sections for word in ("--case", section)]
    _, results = conform(
        tmp_path, "client", *options, command=COMMANDS[client], cwd=EXAMPLES / client
    )
    assert_all_pass(results)


def test_the_tutorial_shows_the_very_files_that_are_checked():
    *library, bolt = blocks("ruby")
    assert "\n".join(library) == (EXAMPLES / "ruby" / "multilang.rb").read_text()
    assert bolt == (EXAMPLES / "ruby" / "split.rb").read_text()


@pytest.mark.external
@pytest.mark.parametrize("line", blocks("sh"), ids=lambda line: line.split()[2])
def test_the_tutorials_commands_pass(line, tmp_path):
    arguments, command = (shlex.split(part) for part in line.split(" -- "))
    _, results = conform(tmp_path, *arguments[2:], command=command, cwd=EXAMPLES / "ruby")
    assert_all_pass(results)


@pytest.mark.external
def test_the_tutorial_without_its_flush_fails_on_that_rule(tmp_path):
    shutil.copy(EXAMPLES / "ruby" / "split.rb", tmp_path)
    library = (EXAMPLES / "ruby" / "multilang.rb").read_text()
    (tmp_path / "multilang.rb").write_text(re.sub(r".*# F4\n", "", library))
    bolt = ["ruby", tmp_path / "split.rb"]
    _, results = conform(tmp_path, "bolt", "--tuple", '["a"]', command=bolt, status=1, timeout=3)
    assert broken_rules(results) == {"handshake/reply-bolt": "F4"}


@pytest.mark.external
@pytest.mark.timeout(900)
def test_other_libraries_have_their_known_defects_and_the_docs_show_just_those(tmp_path):
    reports = matrix.run_all(tmp_path)
    defects = [
        ("pystorm", "framing/print-bolt", "F1", "hello"),
        ("pystorm", "values/refuses-unencodable", "V2", "an ack, after the emits []"),
        ("pystorm", "values/refuses-nan", "V2", "an ack, after the emits []"),
        ("pystorm", "bolt/fail", "B4", "`fail` and then `ack`"),
        ("pystorm", "handshake/field-names", "H3", "an exit with status 1"),
        ("pyleus", "messages/direct-bolt", "M4", "until the kit sent task ids"),
        ("storm-js", "spout/default-activate", "S1", "no such answer"),
        ("storm-js", "spout/default-ack", "S1", "no such answer"),
    ]
    for library, case, rule, came in defects:
        (finding,) = (r.finding for r in read_report(reports[library]).results if r.case == case)
        assert (finding.rule, came in finding.came) == (rule, True), (library, finding)
    assert matrix.table(reports.values()) in (REPO / "docs" / "conformance.md").read_text()


@pytest.mark.parametrize(
    ("role", "case"), [("exact-sink", "sinks"), ("window-bolt", "windows")], ids=["sink", "window"]
)
def test_a_bolt_that_needs_an_extension_to_start_passes_from_outside(role, case, tmp_path):
    options = ["--dialect", "batch", "--tuple", '["write", 1]', "--fields", "do,value"]
    options += ["--conf", f'test.folder="{tmp_path}"', "--env", f"ANYBOLT_TEST_ROLE={role}"]
    options += ["--output", "value", "--case", case, "--case", "handshake/field-names"]
    command = COMMANDS["python"]
    _, results = conform(tmp_path, "bolt", *options, command=command, cwd=EXAMPLES / "python")
    assert_all_pass(results)
    assert case in {each["case"].partition("/")[0] for each in results}
