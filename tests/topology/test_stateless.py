"""`stateless` at the top level is the default for a user's own bolts."""

import pytest
import yaml
from jsonschema import Draft7Validator

from anybolt.topology.builder import TopologyBuilder
from anybolt.topology.schema import topology_schema

TEXT = """
stateless: true
spouts:
  own: {python: spout.py, fields: [key]}
  lines: {use: read_file, with: {path: book.txt}}
bolts:
  plain: {python: bolt.py, inputs: [{from: own}]}
  keeper: {python: bolt.py, stateless: false, inputs: [{from: own}]}
  map: {script: cat, mode: map, inputs: [{from: lines}]}
  stream: {script: sort, mode: stream, inputs: [{from: lines}]}
  vouched: {script: cat, mode: stream, stateless: true, inputs: [{from: lines}]}
"""


def stateless(topology):
    return {name for name, it in topology.components.items() if it.stateless}


@pytest.mark.parametrize("unset", ["", "stateless: false"])
def test_it_reaches_only_own_bolts_that_say_nothing(load, unset):
    without = stateless(load(TEXT.replace("stateless: true", unset, 1)))
    assert without == {"lines", "map", "vouched"}
    assert stateless(load(TEXT)) == without | {"plain"}


def test_the_builder_has_it_too(folder):
    builder = TopologyBuilder("t", stateless=True, directory=folder)
    builder.set_spout("own", python="spout.py", fields=["key"])
    builder.set_bolt("plain", python="bolt.py").shuffle_grouping("own")
    builder.set_bolt("keeper", python="bolt.py", stateless=False).shuffle_grouping("own")
    assert stateless(builder.build()) == {"plain"}


def test_the_schema_and_the_loader_want_a_truth_value(problems):
    schema, wrong = Draft7Validator(topology_schema()), TEXT.replace("true", "[plain]", 1)
    schema.validate(yaml.safe_load(TEXT))
    assert not schema.is_valid(yaml.safe_load(wrong))
    (problem,) = problems(wrong)
    assert problem.startswith("1: stateless: ")
