"""`anybolt graph` draws every component and input, and names stay text."""

import html
import json
import re

from anybolt.topology.drawing import dot, mermaid
from support import anybolt


def test_graph_command(load, folder):
    load("""
        spouts:
          end: {python: spout.py, streams: {new_words: [word]}}
        bolts:
          count:
            python: bolt.py
            parallelism: 2
            inputs: [{from: end, stream: new_words, grouping: fields, by: [word]}]
    """)
    assert anybolt("graph", "t.yaml", cwd=folder).stdout.splitlines() == [
        "flowchart LR",
        '  n0(["end"])',
        '  n1["count ×2"]',
        '  n0 -->|"new_words#58; fields by word"| n1',
    ]
    drawing = anybolt("graph", "t.yaml", "--format", "dot", cwd=folder).stdout
    assert '  n0 -> n1 [label="new_words: fields by word"];\n}' in drawing


def test_names_stay_text(load):
    name = '_a_"]; click <b>`x`</b> **&lt; #35; | \\N\\'
    topology = load(json.dumps({"spouts": {name: {"python": "spout.py"}}}))
    [label] = re.findall(r'n0\(\["([\w #;]*)"\]\)$', mermaid(topology))
    assert html.unescape(label.replace("#", "&#")) == name and not label.startswith("_")
    [label] = re.findall(r'n0 \[label=("(?:[^"\\]|\\.)*"), shape=ellipse\];', dot(topology))
    assert html.unescape(json.loads(label)) == name
