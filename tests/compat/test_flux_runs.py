"""Small Maven projects run as they are, and each message leads to the next step."""

import json
import re
import shlex
import subprocess

import pytest

from anybolt import LocalCluster, load_topology
from anybolt.cluster.errors import RefusedError
from anybolt.topology.flux import LOG_CLASS, SHELL_CLASSES
from support import anybolt, write_files

SPOUT, BOLT = SHELL_CLASSES.values()
# It speaks multilang by itself. With the argument `old`, it dies of `activate`.
WORDS = """
    import json, os, sys
    def messages():
        for line in sys.stdin:
            if line != "end\\n":
                yield json.loads(line)
    def send(**message):
        print(json.dumps(message), "end", sep="\\n", flush=True)
    words, incoming = [["a", 1], ["b\\nc", None]], messages()
    next(incoming)
    send(pid=os.getpid())
    for message in incoming:
        if message["command"] == "activate" and "old" in sys.argv:
            sys.exit("what is that?")
        if message["command"] == "next" and words:
            send(command="emit", tuple=words.pop(0), id=len(words), need_task_ids=False)
        send(command="sync")
"""
LOGGED = ["from words: word='a', count=1", "from words: word='b\\nc', count=None"]


def project(folder, command, files):
    flux = {
        "name": "words",
        "spouts": [
            {"id": "words", "className": SPOUT, "constructorArgs": [command, ["word", "count"]]}
        ],
        "bolts": [{"id": "log", "className": LOG_CLASS}],
        "streams": [{"from": "words", "to": "log", "grouping": {"type": "SHUFFLE"}}],
    }
    files = {f"multilang/resources/{name}": text for name, text in files.items()}
    write_files(folder, files | {"pom.xml": "<project/>", "resources/t.yaml": json.dumps(flux)})


def run(folder, file="resources/t.yaml", status=0):
    return anybolt("run", file, "--until-idle", "0.5", cwd=folder, status=status).stderr


def logged(stderr):
    return re.findall(r"info +log\[1\]: (.*)", stderr)


def test_a_project_runs_as_it_is_and_log_info_bolt_logs(tmp_path):
    project(tmp_path, ["python3", "words.py"], {"words.py": WORDS})
    stderr = run(tmp_path)
    assert logged(stderr) == LOGGED
    assert re.search(r"^words +0 +2 +2 +0$", stderr, re.MULTILINE)


def test_advice_that_flux_cannot_hold_leads_through_the_import(tmp_path):
    project(tmp_path, ["python3", "words.py", "old"], {"words.py": WORDS})
    stderr = anybolt("run", "resources/t.yaml", cwd=tmp_path, status=1).stderr
    for part in stderr.split("ended with status"):  # the log, and the summary
        assert "`send_activate: false`" in part
        command = re.search(r"first convert it: anybolt (.*)", part)[1]
    anybolt(*shlex.split(command), cwd=tmp_path)
    own = tmp_path / "t.anybolt.yaml"
    own.write_text(own.read_text().replace("  words:\n", "  words:\n    send_activate: false\n"))
    assert logged(run(tmp_path, own)) == LOGGED


@pytest.mark.parametrize("command", ["state dump", "dead evict", "run --keep-open"])
def test_commands_that_need_state_say_to_import(tmp_path, command):
    project(tmp_path, ["cat"], {})
    stderr = anybolt(*command.split(), "resources/t.yaml", cwd=tmp_path, status=None).stderr
    assert "`state: DIR`" in stderr and "anybolt import flux resources/t.yaml" in stderr


def test_a_refused_rebalance_says_to_import(tmp_path):
    project(tmp_path, ["python3", "words.py"], {"words.py": WORDS})
    path = tmp_path / "resources/t.yaml"
    path.write_text(path.read_text().replace('"id": "words",', '"id": "words", "parallelism": 3,'))
    with LocalCluster() as cluster:
        running = cluster.submit(load_topology(path))
        with pytest.raises(RefusedError, match=r"`stateless: true`.*\n.*anybolt import flux"):
            running.rebalance(workers=3)


LIBRARIES = [
    ("python3", "bin/s.py", "import storm; open('ran', 'w')", "bin/storm.py"),
    ("node", "s.js", "require('./storm'); require('fs').writeFileSync('ran', '')", "storm.js"),
    ("ruby", "bin/s.rb", "require './storm'; File.write('ran', '')", "storm.rb"),
]


def advised_command(folder, interpreter, script, code):
    project(folder, [interpreter, script], {script: code, "package.json": "{}"})
    stderr = anybolt("run", "resources/t.yaml", cwd=folder, status=1).stderr
    assert "restarting" not in stderr
    return re.search(r"To get it:\n +(.*)", stderr)[1]


@pytest.mark.parametrize(("interpreter", "script", "code", "library"), LIBRARIES[:2])
def test_a_missing_library_is_traced_to_its_jar(tmp_path, interpreter, script, code, library):
    path = tmp_path / "multilang/resources" / library
    command = advised_command(tmp_path, interpreter, script, code)
    assert "-Dartifact=org.apache.storm:multilang-" in command
    assert command.endswith(f"resources/{path.name} -d {path.parent})")


@pytest.mark.external
@pytest.mark.parametrize(("interpreter", "script", "code", "library"), LIBRARIES)
def test_the_command_for_a_missing_library_works(tmp_path, interpreter, script, code, library):
    folder = tmp_path / "it's here"
    command = advised_command(folder, interpreter, script, code)
    subprocess.run(command, shell=True, check=True, cwd=folder)
    subprocess.run([interpreter, script], check=True, cwd=folder / "multilang/resources")
    assert all((folder / "multilang/resources" / it).exists() for it in (library, "ran"))
