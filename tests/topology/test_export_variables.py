"""An export names each variable in a way that Flux can fill in, and has the value of none."""

import re

import pytest
import yaml

from anybolt.topology.flux_export import export_file, export_flux
from support import anybolt

VALUES = {"API_KEY": "made-up-0123", "WHERE": "two words", "N": "7", "TICK": "9", "FIELD": "noun"}
TEXT = """
    name: job-${N}
    config:
      topology.workers: ${N}
      topology.environment: {SHARED: "${API_KEY}"}
      deep: {list: ["${WHERE}", 1, "${API_KEY} and ${WHERE} }"], count: "${N}"}
      unset: ${NOT_SET:-fallback}
      text: $${API_KEY}
    spouts:
      s:
        command: cat --key=${API_KEY} ${WHERE}
        env: {KEY: "${API_KEY}"}
        fields: ["${FIELD}"]
        parallelism: ${N:-2}
    bolts:
      b:
        script: sed s/a/b/
        mode: map
        batch_size: ${N}
        config: {topology.tick.tuple.freq.secs: "${TICK}"}
        inputs: [{from: s, grouping: fields, by: ["${FIELD}"]}]
"""


def filled_in(text):
    """As Flux does it: once for each line, from its last `${` to its last `}`."""
    return re.sub(r"(?m)^(.*)\$\{ENV-(.+)\}", lambda it: it[1] + VALUES[it[2]], text)


@pytest.fixture
def environment(monkeypatch):
    for name, value in VALUES.items():
        monkeypatch.setenv(name, value)


def test_flux_gets_the_same_topology_from_the_names(load, folder, environment, monkeypatch):
    with_values = yaml.safe_load(export_flux(load(TEXT)).text)
    with_values["spouts"][0]["configMethods"][0]["args"][0].pop("SHARED")  # Storm hands it down
    del with_values["bolts"][0]["configMethods"][1]
    result = anybolt("export", "--flux", "t.yaml", cwd=folder)
    assert not [value for value in VALUES.values() if value in result.stdout]
    assert "--env-filter" in result.stderr
    assert yaml.safe_load(filled_in(result.stdout)) == with_values
    assert with_values["config"]["unset"] == "fallback"

    for name in VALUES:
        monkeypatch.delenv(name)
    unset = export_file(folder / "t.yaml").text
    assert unset == result.stdout


def test_an_export_loads_here_too_and_is_exported_as_it_is(load, folder, environment):
    original = load(TEXT.partition("bolts:")[0].replace("text: $${API_KEY}", ""))
    text = export_file(folder / "t.yaml").text
    again = load(text)
    assert (again.config, again.components) == (original.config, original.components)
    assert export_file(folder / "t.yaml").text == text


def test_a_variable_that_flux_cannot_fill_in(load, folder, monkeypatch):
    text = """
        spouts: {s: {command: cat, fields: [a]}}
        bolts: {b: {command: cat, inputs: [{from: s, grouping: "${HOW:-all}"}]}}
    """
    load(text)
    assert "ALL" in export_file(folder / "t.yaml").text
    monkeypatch.setenv("HOW", "global")
    export = export_file(folder / "t.yaml")
    assert not export.text and export.obstacles[0].startswith("bolts.b.inputs.0.grouping: ")
