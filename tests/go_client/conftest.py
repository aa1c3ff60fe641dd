import subprocess

import pytest


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Build a Go package with the race detector, and return the program."""

    def build(folder):
        program = tmp_path_factory.mktemp("go") / folder.name
        subprocess.run(["go", "build", "-race", "-o", program], cwd=folder, check=True)
        return program

    return build
