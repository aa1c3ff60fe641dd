"""What a new user does first."""

import json
import os
import subprocess

from support import NODE_CERTIFICATES

TOTALS = {"a": 2, "spout": 1, "emits": 2, "tuples": 3, "bolt": 1, "reads": 1, "and": 1, "more": 1}


def shell(*command, cwd, **env):
    """Run a command with nothing of this checkout in its environment."""
    hidden = ("NODE_PATH", "PYTHONPATH", "VIRTUAL_ENV", "PYTEST_ADDOPTS")
    env = {name: value for name, value in os.environ.items() if name not in hidden} | env
    env |= NODE_CERTIFICATES
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def totals_in(output):
    return {row["word"]: row["count"] for row in map(json.loads, output.splitlines())}


def start_project(programs, folder, language):
    """`programs` is the folder that holds anybolt and pytest."""
    shell(programs / "anybolt", "init", "my project", "--lang", language, cwd=folder)
    project = folder / "my project"
    assert totals_in(shell(programs / "anybolt", "run", "topology.yaml", cwd=project)) == TOTALS
    assert "2 passed" in shell(programs / "pytest", "-q", cwd=project)
    return project
