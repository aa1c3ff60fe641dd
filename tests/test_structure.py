"""The rules of docs/architecture.md that import-linter cannot state."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parent.parent
RUNTIME = ROOT / "runtime" / "anybolt"
EXECUTORS = RUNTIME / "core" / "executors"
PARTS = ("executor", "process", "inbox", "inputs", "held", "feeder", "source", "retries", "stats")
PARTS += ("steps", "sink_outbox")
# The check goes by names. These hold other objects, which have a field of the same name.
OTHERS = {
    "self",
    "slot",
    "link",
    "row",
    "emit",
    "batch",
    "message",
    "manifest",
    "self.losses",
    "self._losses",
    "self._totals[name]",
}


def test_no_module_imports_itself_by_any_way_round(monkeypatch):
    """import-linter compares siblings, so it misses a circle through an `__init__.py`."""
    monkeypatch.syspath_prepend(ROOT)
    packages = ("anybolt", "anybolt_bridge", "anybolt_client", "anybolt_spec", "benchmarks")
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {it: graph.find_modules_directly_imported_by(it) for it in graph.modules}
    TopologicalSorter(imports).prepare()
    imports["anybolt.core.arrays"].add("anybolt")
    with pytest.raises(CycleError):
        TopologicalSorter(imports).prepare()


@pytest.mark.parametrize("package", ["core", "cluster"])
def test_a_large_package_keeps_its_files_in_folders(package):
    assert 0 < len(list((RUNTIME / package).glob("*.py"))) <= 12


def executor_fields():
    nodes = [it for part in PARTS for it in ast.walk(parse(EXECUTORS / f"{part}.py"))]
    declared = [it.target for it in nodes if isinstance(it, ast.AnnAssign)]
    assigned = [it for it in nodes if isinstance(it, ast.Attribute) and type(it.ctx) is ast.Store]
    return {it.attr for it in assigned} | {it.id for it in declared if isinstance(it, ast.Name)}


def parse(path):
    return ast.parse(path.read_text())


def foreign_writes(tree, fields):
    """Assignments to such a field, or to an item of it, on what may be part of an executor."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute | ast.Subscript) and type(node.ctx) is not ast.Load:
            target = node.value if isinstance(node, ast.Subscript) else node
            if getattr(target, "attr", None) in fields and ast.unparse(target.value) not in OTHERS:
                yield ast.unparse(node)


def test_only_its_own_folder_assigns_to_an_executor_or_its_parts():
    fields = executor_fields()
    for mistake in ("it.cleaned = 1", "self.a.process.phase = 1", "it.held.since[0] += 1"):
        assert list(foreign_writes(ast.parse(mistake), fields))
    files = [
        path
        for package in ("core", "worker", "cluster", "state", "testing")
        for path in (RUNTIME / package).rglob("*.py")
        if path.parent != EXECUTORS
    ]
    found = [(path.name, it) for path in files for it in foreign_writes(parse(path), fields)]
    assert len(files) > 50 and found == []


def test_every_path_on_the_architecture_page_exists():
    page = (ROOT / "docs" / "architecture.md").read_text()
    paths = set(re.findall(r"`(\w+/[\w/.]*)`", page))
    bases = (ROOT, RUNTIME, RUNTIME / "core", RUNTIME / "cluster")
    missing = {path for path in paths if not any((base / path).exists() for base in bases)}
    assert len(paths) > 40 and missing == set()
