"""Every case. Each module is a section, and gates run in the order of these imports."""

from importlib import import_module

from anybolt_spec.cases.registry import CASE_SET, CASES, Case

__all__ = ["CASES", "CASE_SET", "SECTIONS", "Case"]

SECTIONS = (
    "handshake",
    "bolt",
    "spout",
    "framing",
    "values",
    "messages",
    "extensions",
    "state",
    "steps",
    "positions",
    "sinks",
    "batch",
    "windows",
    "origins",
    "zeromq",
)

for _section in SECTIONS:
    import_module(f"{__name__}.{_section}")
