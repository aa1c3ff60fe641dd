"""The JSON Schema takes what the loader takes, and refuses wrong shapes."""

import json

import pytest
import yaml
from jsonschema import Draft7Validator

from anybolt.topology.schema import topology_schema
from support import anybolt

TEXT = """
name: t
config: {topology.workers: "${W:-2}", topology.max.spout.pending: null, mine: [1]}
spouts:
  s: {use: read_file, with: {path: [book.txt], follow: true}}
bolts:
  a: {script: cat, mode: map, with: {timeout: 2}, inputs: [{from: s}]}
  b:
    command: [cat, 10]
    env: {PORT: 8080}
    parallelism: 2
    inputs: [{from: a, grouping: fields, by: [line]}]
"""


def test_the_printed_schema_accepts_a_valid_topology(load):
    load(TEXT)
    schema = json.loads(anybolt("schema").stdout)
    Draft7Validator.check_schema(schema)
    Draft7Validator(schema).validate(yaml.safe_load(TEXT))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("name:", "nmae:"),
        ('"${W:-2}"', "two"),
        ("use: read_file", "use: write_file"),
        ("follow:", "folow:"),
        ("timeout: 2", "timeout: 0"),
        ("parallelism: 2", "parallelism: 0"),
        ("parallelism: 2", "python: bolt.py"),
        ("parallelism: 2", "config: {topology.workers: 2}"),
        ("grouping: fields", "grouping: field"),
        ("{from: s}", "{}"),
    ],
)
def test_the_schema_and_the_loader_refuse_the_same(problems, right, wrong):
    text = TEXT.replace(right, wrong)
    assert problems(text)
    assert not Draft7Validator(topology_schema()).is_valid(yaml.safe_load(text))
