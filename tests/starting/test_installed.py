"""anybolt as a new user gets it: installed, in an empty folder, far from any checkout."""

import sys

import pytest

from starting.new_user import TOTALS, shell, start_project, totals_in
from support import REPO

pytestmark = [pytest.mark.external, pytest.mark.timeout(600)]


def install(folder, *requirements):
    shell(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    programs = folder / "venv/bin"
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    shell(*pip, "install", "--quiet", "--no-compile", *requirements, cwd=folder)
    where = shell(programs / "python", "-c", "import anybolt; print(anybolt.__file__)", cwd=folder)
    assert where.startswith(str(folder))
    return programs


def test_from_a_wheel_init_run_and_the_generated_test_work_in_each_language(tmp_path):
    shell(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, REPO, cwd=tmp_path)
    programs = install(tmp_path, *tmp_path.glob("*.whl"), "pytest")
    for language in ("python", "node", "go", "shell"):
        (tmp_path / language).mkdir()
        start_project(programs, tmp_path / language, language)


def test_from_a_git_url_a_topology_runs(tmp_path):
    anybolt = install(tmp_path, f"git+{REPO.as_uri()}") / "anybolt"
    shell(anybolt, "init", "project", "--lang", "shell", cwd=tmp_path)
    assert totals_in(shell(anybolt, "run", "project/topology.yaml", cwd=tmp_path)) == TOTALS
