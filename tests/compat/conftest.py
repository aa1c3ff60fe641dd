import shutil
from pathlib import Path

import pytest

from runtime.project import Project


@pytest.fixture
def project(tmp_path):
    shutil.copytree(Path(__file__).with_name("programs"), tmp_path, dirs_exist_ok=True)
    return Project(tmp_path)
