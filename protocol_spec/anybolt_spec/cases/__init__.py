"""Every case. Each module is a section, and gates run in the order of these imports."""

from importlib import import_module

from anybolt_spec.cases.registry import CASE_SET, CASES, OUTSIDE, Case

__all__ = ["CASES", "CASE_SET", "OUTSIDE", "SECTIONS", "Case"]

SECTIONS = (
    "handshake",
    "bolt",
    "spout",
    "framing",
    "values",
    "messages",
    "extensions",
    "coordination",
    "state",
    "spout-state",
    "steps",
    "positions",
    "sinks",
    "batch",
    "windows",
    "origins",
    "zeromq",
)

for _module in (*SECTIONS, "outside"):
    import_module(f"{__name__}.{_module.replace('-', '_')}")
