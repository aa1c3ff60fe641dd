"""Draws a topology in Mermaid or DOT. Nodes are numbered, so a name is only ever a label."""

import re
from collections.abc import Iterator

from anybolt.topology.model import Component, Topology


def _label(component: Component) -> str:
    label = component.name + (f" ×{component.parallelism}" if component.parallelism > 1 else "")
    if component.tasks != component.parallelism:
        label += f" ({component.tasks} tasks)"
    return label


def _edges(topology: Topology) -> Iterator[tuple[int, int, str]]:
    ids = {name: index for index, name in enumerate(topology.components)}
    for bolt in topology.components.values():
        for each in bolt.inputs:
            label = each.grouping + (f" by {', '.join(each.by)}" if each.by else "")
            stream = "" if each.stream == "default" else f"{each.stream}: "
            yield ids[each.source], ids[bolt.name], stream + label


def _mermaid_text(text: str) -> str:
    """Labels are read as Markdown and HTML, so all but plain characters become entities."""
    unsafe = r"[^\w ,()×-]|(?<![^\W_])_|_(?![^\W_])|^[- ]"
    return '"' + re.sub(unsafe, lambda match: f"#{ord(match[0])};", text) + '"'


def mermaid(topology: Topology) -> str:
    lines = ["flowchart LR"]
    for index, component in enumerate(topology.components.values()):
        label = _mermaid_text(_label(component))
        lines.append(
            f"  n{index}([{label}])" if component.role == "spout" else f"  n{index}[{label}]"
        )
    lines += [f"  n{a} -->|{_mermaid_text(label)}| n{b}" for a, b, label in _edges(topology)]
    return "\n".join(lines)


def _dot_text(text: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"}
    return '"' + text.translate(str.maketrans(escapes)) + '"'


def dot(topology: Topology) -> str:
    lines = [f"digraph {_dot_text(topology.name)} {{", "  rankdir=LR;"]
    for index, component in enumerate(topology.components.values()):
        shape = "ellipse" if component.role == "spout" else "box"
        lines.append(f"  n{index} [label={_dot_text(_label(component))}, shape={shape}];")
    lines += [f"  n{a} -> n{b} [label={_dot_text(label)}];" for a, b, label in _edges(topology)]
    return "\n".join([*lines, "}"])
