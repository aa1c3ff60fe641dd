"""`validate` finds a syntax error in a component's file, and runs none of it."""

import pytest

from anybolt import TopologyError, load_topology
from anybolt.topology.syntax import check_syntax
from runtime.project import Project
from support import anybolt

PYTHON = "open('ran', 'w')\n", "if True\n"
NODE = "require('fs').writeFileSync('ran', '');\n", "let let = (;\n"
SHELL = "touch ran\n", "if true; fi\n"
SCRIPT = {"mode": "map", "fields": ["line"]}


def project_with(folder, file, code, keys):
    project = Project(folder)
    project.lines(1)
    (folder / file).write_text(code)
    (folder / file).chmod(0o755)
    project.bolt("it", **keys)
    return project.save()


@pytest.mark.parametrize(
    "file, codes, keys",
    [
        ("it.py", PYTHON, {"python": "it.py"}),
        ("it.py", PYTHON, {"command": ["python3", "-u", "it.py"]}),
        ("it.py", PYTHON, {"script": "cat | python3 it.py", **SCRIPT}),
        ("it.js", NODE, {"node": "it.js"}),
        ("it.js", NODE, {"node": "it.js:split"}),
        ("it.sh", SHELL, {"command": "bash it.sh"}),
        ("it", ("#!/usr/bin/env bash\n" + SHELL[0], SHELL[1]), {"command": ["./it"]}),
    ],
    ids=str,
)
def test_each_language_is_checked_by_its_own_tool(tmp_path, file, codes, keys):
    sound, mistake = codes
    check_syntax(load_topology(project_with(tmp_path, file, sound, keys)))
    line = sound.count("\n") + 1
    with pytest.raises(TopologyError, match=rf"(?s)bolts\.it: .*{file}\W+(line )?{line}"):
        check_syntax(load_topology(project_with(tmp_path, file, sound + mistake, keys)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "code",
    [
        "#!/bin/bash\nshopt -s extglob\ncase a in @(a|b)) ;; esac\n",
        "#!/bin/sh\n'''exec' python3 \"$0\"\n' '''\nprint(1)\n",
        "#!/usr/bin/env python3\nPK\x05\x06" + "\0" * 18,
    ],
    ids=["extglob", "launcher", "zipped"],
)
def test_what_only_looks_wrong_passes(tmp_path, code):
    check_syntax(load_topology(project_with(tmp_path, "it", code, {"command": ["./it"]})))


@pytest.mark.external
def test_go_and_ruby(tmp_path):
    (tmp_path / "go.mod").write_text("module it\n")
    code = "package main\n\nfunc main() { missing() }\n"
    with pytest.raises(TopologyError, match=r"it\.go:3.*undefined: missing"):
        check_syntax(load_topology(project_with(tmp_path, "it.go", code, {"go": "it.go"})))
    with pytest.raises(TopologyError, match=r"it\.rb:1"):
        check_syntax(
            load_topology(project_with(tmp_path, "it.rb", ")\n", {"command": "ruby it.rb"}))
        )


def test_the_command_refuses_it(tmp_path):
    file = project_with(tmp_path, "it.py", "".join(PYTHON), {"python": "it.py"})
    assert "SyntaxError" in anybolt("validate", file, status=2).stderr
