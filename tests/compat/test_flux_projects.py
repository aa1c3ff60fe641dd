"""Flux as Storm's manual and Maven projects write it."""

from pathlib import Path

import pytest
import yaml

from anybolt.topology.flux import SHELL_CLASSES
from anybolt.topology.flux_advice import followable
from anybolt.topology.loader import load_topology
from anybolt.topology.problems import TopologyError
from support import write_files


def flux(command=("cat",), bolt=None, grouping=None, **top):
    def vertex(section, *arguments):
        return {"id": section, "className": SHELL_CLASSES[section], "constructorArgs": arguments}

    stream = {"from": "spouts", "to": "bolts", "grouping": grouping or {"type": "SHUFFLE"}}
    spouts, bolts = [vertex("spouts", ["cat"], ["word"])], [vertex("bolts", command) | (bolt or {})]
    return yaml.safe_dump({"spouts": spouts, "bolts": bolts, "streams": [stream], **top})


@pytest.fixture
def load(tmp_path):
    def load(text, name="flux.yaml"):
        write_files(tmp_path, {name: text})
        return load_topology(tmp_path / name)

    return load


@pytest.mark.parametrize(
    ("resource", "file"),
    [(False, "src/main/resources/configs/shared.yaml"), (True, "/configs/shared.yaml")],
)
def test_an_include_is_found_where_storm_finds_it(load, tmp_path, monkeypatch, resource, file):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"src/main/resources/configs/shared.yaml": "config: {a: 1}"})
    text = flux(includes=[{"resource": resource, "file": file}])
    assert load(text, "src/main/resources/configs/flux.yaml").config == {"a": 1}


@pytest.mark.parametrize(
    ("command", "file"),
    [
        (["python3", "-m", "bolts.count"], "bolts/count.py"),
        (["python3", "-m", "count"], "count/__main__.py"),
        (["sh", "-c", "exec python3 count.py"], "count.py"),
    ],
)
def test_a_module_or_a_shells_script_runs_in_resources(load, tmp_path, command, file):
    write_files(tmp_path, {f"resources/{file}": ""})
    assert load(flux(command)).components["bolts"].cwd == "resources"


def test_tasks_may_be_set_for_the_whole_topology(load):
    topology = load(flux(bolt={"numTasks": 2}, config={"topology.tasks": 3}))
    assert [component.tasks for component in topology.components.values()] == [3, 2]


@pytest.mark.parametrize(("own", "expected"), [(None, 600), (90, 90)])
def test_the_supervisors_time_out_is_the_default_for_subprocesses(load, own, expected):
    config = {"supervisor.worker.timeout.secs": 600, "topology.subprocess.timeout.secs": own}
    topology = load(flux(config=config))
    assert topology.settings(topology.components["bolts"]).subprocess_timeout_secs == expected


def test_properties_call_their_setters(load):
    properties = [{"name": "defaultStream", "value": ["n"]}, {"name": "env", "value": {"A": "b"}}]
    bolt = load(flux(bolt={"properties": properties})).components["bolts"]
    assert (bolt.streams, bolt.env) == ({"default": ("n",)}, {"A": "b"})
    with pytest.raises(TopologyError, match=r"properties\[0\]: .* no method `setColour`"):
        load(flux(bolt={"properties": [{"name": "colour", "value": "red"}]}))


def test_a_fields_grouping_on_no_fields_is_global(load):
    topology = load(flux(grouping={"type": "FIELDS", "args": []}))
    assert topology.components["bolts"].inputs[0].grouping == "global"


POM = """<project xmlns="http://maven.apache.org/POM/4.0.0"><build><resources>
    <resource><directory>${basedir}/output</directory></resource>
    <resource><directory>py</directory><targetPath>resources</targetPath></resource>
</resources></build></project>"""


@pytest.mark.parametrize(
    ("file", "scripts", "build"),
    [
        ("resources/t.yaml", "multilang/resources", {}),
        ("src/main/resources/t.yaml", "multilang/resources", {"pom.xml": "<not xml"}),
        ("src/main/resources/a/t.yaml", "src/main/resources/resources", {"build.gradle": ""}),
        ("t.yaml", "src/main/multilang/resources", {"pom.xml": POM}),
        ("conf/t.yaml", "output/resources", {"pom.xml": POM}),
        ("conf/t.yaml", "py", {"pom.xml": POM, "target/classes/resources/b.sh": "stale"}),
        ("conf/t.yaml", "target/classes/resources", {"pom.xml": POM}),
        ("resources/t.yaml", "resources", {"multilang/resources/b.sh": "further away"}),
    ],
)
def test_scripts_are_found_where_maven_takes_them_from(load, tmp_path, file, scripts, build):
    write_files(tmp_path, build | {f"{scripts}/b.sh": ""})
    topology = load(flux(["sh", "b.sh"]), file)
    assert Path(topology.directory, topology.components["bolts"].cwd).samefile(tmp_path / scripts)


@pytest.mark.parametrize(
    ("script", "words"),
    [("cuont.py", "Did you mean `count.py`"), ("splitsentence.py", "storm:flux-wrappers")],
)
def test_a_missing_script_is_sought_among_the_others(load, tmp_path, script, words):
    write_files(tmp_path, {"multilang/resources/count.py": ""})
    with pytest.raises(TopologyError, match=rf"in \S+/multilang/resources\. .*{words}"):
        load(flux(["python3", script]), "resources/t.yaml")


@pytest.mark.parametrize(
    ("command", "words"),
    [(["python", "b.py"], "Write `python3`"), (["./b.py"], "though python3 is")],
)
def test_a_missing_python_suggests_python3(load, tmp_path, monkeypatch, command, words):
    write_files(tmp_path, {"b.py": "#!/usr/bin/env python\n", "bin/cat": "", "bin/python3": ""})
    for program in ("b.py", "bin/cat", "bin/python3"):
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(TopologyError, match=words):
        load(flux(command))
    (tmp_path / "bin/python3").unlink()
    with pytest.raises(TopologyError) as caught:
        load(flux(command))
    assert words not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("org.apache.storm.kafka.bolt.KafkaBolt", "`use: write_kafka`.*\n.* anybolt import flux"),
        ("org.apache.storm.bolt.JoinBolt", "`use: join`"),
        ("com.example.kafka.LoginBolt", "No built-in is like it"),
        (SHELL_CLASSES["spouts"], f"Did you mean {SHELL_CLASSES['bolts']}"),
    ],
)
def test_a_java_class_is_named_with_the_nearest_built_in(load, name, words):
    with pytest.raises(TopologyError, match=f"{name}, .*{words}") as caught:
        load(flux(bolt={"className": name}))
    assert len(caught.value.problems) == 1


@pytest.mark.parametrize("key", ["topology.state.provider", "topology.bolts.window.length.count"])
def test_a_setting_that_our_own_keys_replace_says_to_import(load, key):
    with pytest.raises(TopologyError, match="anybolt import flux"):
        load(flux(config={key: 5}))


def test_only_advice_with_our_keys_and_only_for_flux_says_to_import():
    advice = "set `stateless: true` on it"
    assert followable(advice, "my t.yaml").endswith("anybolt import flux 'my t.yaml'")
    assert followable(advice, None) == advice
    for text in ("a `state` message came", "set `topology.max.retries: 3`"):
        assert followable(text, "t.yaml") == text
