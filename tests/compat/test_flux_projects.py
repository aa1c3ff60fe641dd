"""Flux as Storm's manual and Maven projects write it."""

import pytest
import yaml

from anybolt.topology.flux import SHELL_CLASSES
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
