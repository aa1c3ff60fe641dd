"""Runs the named sections, or all of them, and prints Markdown."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

SECTIONS = (
    "wordcount",
    "functions",
    "go",
    "clients",
    "groupings",
    "shapes",
    "small_messages",
    "scripts",
    "files",
    "csv_files",
    "read_http",
    "write_http",
    "postgres",
    "latency",
    "exact",
    "exact.values",
    "exact.large_state",
    "windows",
    "start_up",
    "footprint",
    "workers",
    "watching",
    "deploys",
    "against_storm",
    "against_quix",
    "nexmark",
    "sizes",
)
ON_REQUEST = ("soak",)

if unknown := set(sys.argv[1:]) - {*SECTIONS, *ON_REQUEST}:
    known = ", ".join(SECTIONS + ON_REQUEST)
    sys.exit(f"no section named {', '.join(sorted(unknown))}; there are: {known}")
for section in sys.argv[1:] or SECTIONS:
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        import_module(f"benchmarks.{section}").report(Path(scratch))
