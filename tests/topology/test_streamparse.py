"""Real streamparse projects import, and run unedited."""

import os
import re
import signal
import subprocess

import pytest

from anybolt.topology.loader import load_topology
from anybolt.topology.model import Input
from support import ANYBOLT, anybolt, wait_until, write_files
from third_party import streamparse_python

pytestmark = pytest.mark.external


@pytest.fixture
def project(tmp_path, monkeypatch):
    programs = streamparse_python().parent
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("LEIN_ROOT", "1")  # sparse asks for this under root, whatever the command
    subprocess.run(["sparse", "quickstart", "wc"], cwd=tmp_path, check=True, capture_output=True)
    return tmp_path / "wc"


@pytest.mark.parametrize("serializer", ["json", "msgpack"])
def test_the_quickstart_project_imports_and_runs(project, serializer):
    config = project / "config.json"
    config.write_text(config.read_text().replace('"json"', f'"{serializer}"'))
    anybolt("import", "streamparse", "topologies/wordcount.py", cwd=project)
    bolt = load_topology(project / "wordcount.yaml").components["count_bolt"]
    assert (bolt.parallelism, bolt.cwd, bolt.dialect or "json") == (2, "src", serializer)

    log = project / "log"
    with log.open("w") as stream:
        run = subprocess.Popen([*ANYBOLT, "run", project / "wordcount.yaml"], stderr=stream)
    try:
        counted = re.compile(r"counted \[[\d,]+\] words")
        wait_until(lambda: run.poll() is not None or counted.search(log.read_text()))
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 0, log.read_text()
        assert counted.search(log.read_text())
    finally:
        run.kill()
        run.wait()


def test_environments_streams_and_shell_bolts(project):
    config = (
        '{"envs": {"dev": {}, "prod": {"ssh_password": "hunter2", "options": {"a": 1, "b": 1}}}}'
    )
    source = """
        from streamparse import Grouping, ShellBolt, Stream, Topology
        from spouts.words import WordSpout

        print("noise")

        class Mixed(Topology):
            config = {"b": "${HOME}"}
            words = WordSpout.spec(par={"dev": 1, "prod": 3}, config={"c": "no"})
            sort = ShellBolt.spec(
                command="sh", script="sort.sh", inputs=[words], outputs=[Stream(["w"], name="odd")]
            )
            sink = ShellBolt.spec(command="cat", script="", inputs={sort["odd"]: Grouping.GLOBAL})
    """
    write_files(project, {"config.json": config, "topologies/m.py": source, "src/sort.sh": ""})
    command = ["import", "streamparse", project / "topologies/m.py"]
    assert "`dev`, `prod`" in anybolt(*command, status=2).stderr
    anybolt(*command, "--env", "prod")
    assert "hunter2" not in (project / "m.yaml").read_text()
    topology = load_topology(project / "m.yaml")
    words, sort, sink = topology.components.values()
    assert topology.config == {"a": 1, "b": "${HOME}"}
    assert (words.parallelism, words.config) == (3, {"c": "no"})
    assert (sort.command, sort.streams) == (("sh", "sort.sh"), {"odd": ("w",)})
    assert (sink.command, sink.streams) == (("cat",), {})
    assert sink.inputs == (Input(source="sort", stream="odd", grouping="global"),)
    assert "--force" in anybolt(*command, "--env", "dev", status=2).stderr


def test_a_java_component_is_named_and_nothing_is_written(project):
    source = """
        from streamparse import JavaSpout, Topology

        class Java(Topology):
            kafka = JavaSpout.spec(full_class_name="com.example.Kafka", args_list=[], outputs=["x"])
    """
    write_files(project, {"topologies/j.py": source})
    result = anybolt("import", "streamparse", "topologies/j.py", cwd=project, status=2)
    assert "`kafka` is the Java class com.example.Kafka" in result.stderr
    assert not (project / "j.yaml").exists()
